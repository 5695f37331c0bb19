//! Compares a replay with its recording, step by step.

use std::collections::HashMap;
use std::io;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use runpen_agents::AUXILIARY_THREAD;
use runpen_files::OsText;
use runpen_snapshot::{Node, git};
use runpen_store::{Ending, Exit, Hash, Objects, RootKind, Stream};
use runpen_timeline::{Command, Exchange, Timeline};
use serde::Serialize;

use crate::difference::{excerpt, excerpts, first_in_json};
use crate::normalise::{Normalisers, readable};
use crate::rpc::parameters;
use crate::{Difference, Kind};

/// Larger files are told apart by size and hash alone.
const MAX_QUOTED_FILE: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Identical,
    Drifted,
    Diverged,
}

#[derive(Clone, Debug, Serialize)]
pub struct Judgement {
    pub verdict: Verdict,
    /// Of the kind that decided the verdict.
    pub first_difference: Option<Difference>,
}

/// `scratch` is an empty folder. The replay's content must be readable through `replayed`
/// together with the recording's.
pub fn judge(recorded: &Timeline, replayed: &Timeline, scratch: &Path) -> io::Result<Judgement> {
    let answered = replayed
        .exchanges
        .iter()
        .filter_map(|exchange| Some((exchange.request.answered_by?, exchange)));
    let mut judge = Judge {
        sides: [recorded, replayed],
        answered: answered.collect(),
        normalisers: Normalisers::of(recorded.agent),
        scratch,
        drift: None,
        in_background: recorded
            .commands
            .iter()
            .filter(|it| recorded.is_background(it))
            .map(|it| &it.text)
            .collect(),
    };
    Ok(match (judge.divergence()?, judge.drift) {
        (Some(found), _) => Judgement { verdict: Verdict::Diverged, first_difference: Some(found) },
        (None, Some(found)) => {
            Judgement { verdict: Verdict::Drifted, first_difference: Some(found) }
        }
        (None, None) => Judgement { verdict: Verdict::Identical, first_difference: None },
    })
}

struct Judge<'a> {
    /// The recording, then the replay.
    sides: [&'a Timeline; 2],
    /// The replay's exchanges, by the number of the recorded one that answered each.
    answered: HashMap<u32, &'a Exchange>,
    normalisers: Normalisers,
    scratch: &'a Path,
    drift: Option<Difference>,
    in_background: Vec<&'a OsText>,
}

type Found = io::Result<Option<Difference>>;

impl Judge<'_> {
    fn divergence(&mut self) -> Found {
        let [recorded, replayed] = self.sides;
        let last = recorded.steps().max(replayed.steps());
        // Steps that ran side by side have no order, and no state of the files between them.
        let main: Vec<_> =
            recorded.exchanges.iter().filter(|exchange| exchange.request.step.is_some()).collect();
        let is_concurrent =
            |pair: &[&Exchange]| pair[0].overlaps(pair[1]) && pair[1].request.prompt.is_some();
        let unordered_from = main
            .windows(2)
            .find(|pair| is_concurrent(pair))
            .map_or(last, |pair| pair[0].during_step.saturating_sub(1));
        for steps in (0..unordered_from).map(|step| step..=step).chain([unordered_from..=last]) {
            let found = match self.requests(&steps)? {
                None if self.is_only_requests() => None,
                None => match self.commands(&steps)? {
                    None if recorded.is_settled_at(steps.end().saturating_add(1)) => {
                        self.files(*steps.end())?
                    }
                    found => found,
                },
                found => found,
            };
            if found.is_some() {
                return Ok(found);
            }
        }
        if self.is_only_requests() {
            return Ok(None);
        } else if let Some(found) = self.tool_calls() {
            return Ok(Some(found));
        }
        let exits = self.sides.map(|side| side.exit);
        Ok((exits[0] != exits[1])
            .then(|| Difference::new(last, Kind::ExitCode, "the agent", exits.map(describe_exit))))
    }

    /// A replay that runpen only served shows it nothing else.
    fn is_only_requests(&self) -> bool {
        self.sides[1].agent.name() == runpen_agents::ATTACHED.name()
    }

    fn tool_calls(&self) -> Option<Difference> {
        let [mut expected, mut made] = self.sides.map(|side| {
            let calls = side.rpc_calls().into_iter().filter(|call| call.tool().is_some());
            let told = calls.map(|it| {
                (it.request.step, format!("{}: {}", it.server, parameters(&it.request.json)))
            });
            told.collect::<Vec<_>>()
        });
        expected.retain(|(_, call)| {
            made.iter().position(|(_, it)| it == call).map(|at| made.remove(at)).is_none()
        });
        let (step, _) = expected.first().or(made.first())?;
        let values =
            [&expected, &made].map(|calls| calls.first().map(|(_, call)| excerpt(call, 0)));
        Some(Difference::new(*step, Kind::Mcp, "a call to an MCP server", values))
    }

    fn requests(&mut self, steps: &RangeInclusive<u32>) -> Found {
        let [recorded, replayed] = self.sides;
        let within = |exchange: &&Exchange| steps.contains(&exchange.during_step);
        let describe = |exchange: &Exchange| {
            let prompt =
                exchange.request.prompt.as_ref().map(|prompt| format!(": {}", excerpt(prompt, 0)));
            format!(
                "a request on the {} thread{}",
                exchange.request.thread,
                prompt.unwrap_or_default()
            )
        };
        let mut unused = recorded.exchanges.iter().filter(within).filter(|exchange| {
            // A side request that the agent did not wait for may as well never be sent.
            let was_awaited = exchange
                .response
                .as_ref()
                .is_some_and(|response| response.ending != Ending::ClientLeft);
            !self.answered.contains_key(&exchange.request.exchange)
                && (was_awaited || exchange.request.step.is_some())
        });
        let unanswered =
            replayed.exchanges.iter().filter(within).find(|it| {
                it.request.answered_by.is_none() && it.request.thread != AUXILIARY_THREAD
            });
        match (unused.next(), unanswered) {
            (Some(expected), Some(asked)) if expected.request.thread == asked.request.thread => {
                let found = self.compare_requests(expected, asked)?;
                let values = [Some(describe(expected)), Some(describe(asked))];
                let found = found.unwrap_or_else(|| {
                    Difference::new(asked.during_step, Kind::Step, "the next request", values)
                });
                return Ok(Some(Difference { kind: Kind::Step, ..found }));
            }
            (_, Some(asked)) => {
                let values = [None, Some(describe(asked))];
                return Ok(Some(Difference::new(
                    asked.during_step,
                    Kind::Step,
                    "a request with no recorded answer",
                    values,
                )));
            }
            (Some(expected), None) => {
                let place = format!("request {}, never sent again", expected.request.exchange);
                return Ok(Some(Difference::new(
                    expected.during_step,
                    Kind::Step,
                    place,
                    [Some(describe(expected)), None],
                )));
            }
            (None, None) => {}
        }
        for expected in recorded.exchanges.iter().filter(within) {
            if let Some(asked) =
                self.answered.get(&expected.request.exchange).filter(|_| self.drift.is_none())
            {
                self.drift = self.compare_requests(expected, asked)?;
            }
        }
        Ok(None)
    }

    fn compare_requests(&self, expected: &Exchange, asked: &Exchange) -> Found {
        let found = |field: &str, values| {
            Difference::new(
                expected.during_step,
                Kind::Request,
                format!("request {}: {field}", expected.request.exchange),
                values,
            )
        };
        if expected.request.url != asked.request.url {
            return Ok(Some(found("URL", excerpts(&expected.request.url, &asked.request.url))));
        }
        let a = self.normalisers.request(&self.sides[0].run.body(expected.request.body)?);
        let b = self.normalisers.request(&self.sides[1].run.body(asked.request.body)?);
        Ok(first_in_json(Some(&a), Some(&b))
            .map(|(path, values)| found(path.strip_prefix('.').unwrap_or("body"), values)))
    }

    fn commands(&mut self, steps: &RangeInclusive<u32>) -> Found {
        // A side thread keeps no time with the main one, so its commands are compared at the end.
        let [expected, mut ran] = self.sides.map(|side| {
            let last = self.sides[0].steps();
            // So are those in the background, which a replay that stopped early has cut off.
            let is_background = |it: &Command| self.in_background.contains(&&it.text);
            side.commands
                .iter()
                .filter(|it| {
                    steps.contains(&it.step.filter(|_| !is_background(it)).unwrap_or(last))
                })
                .collect::<Vec<_>>()
        });
        let name = |command: &Command| format!("`{}`", excerpt(&command.text.lossy(), 0));
        let step_of = |command: &Command| command.step.unwrap_or(command.during_step);
        for (at, command) in expected.iter().enumerate() {
            // Calls of one answer run side by side, so their order does not count.
            let is_same =
                |other: &&Command| (&other.text, &other.cwd) == (&command.text, &command.cwd);
            let same_exit =
                ran.iter().position(|other| is_same(other) && other.exit == command.exit);
            let is_repeated = expected[at + 1..].iter().any(is_same);
            let position =
                if is_repeated { same_exit } else { None }.or(ran.iter().position(is_same));
            let Some(again) = position.map(|position| ran.remove(position)) else {
                let place_of = |it: &Command| format!("{} in {}", name(it), it.cwd.lossy());
                let instead = ran.iter().find(|other| {
                    !expected.iter().any(|it| (&it.text, &it.cwd) == (&other.text, &other.cwd))
                });
                let values = [Some(place_of(command)), instead.map(|it| place_of(it))];
                return Ok(Some(Difference::new(
                    step_of(command),
                    Kind::Command,
                    "a command",
                    values,
                )));
            };
            if command.exit != again.exit {
                let exits = [command.exit, again.exit].map(describe_exit);
                return Ok(Some(Difference::new(
                    step_of(command),
                    Kind::ExitCode,
                    name(command),
                    exits,
                )));
            }
            // A kill cuts a server's output anywhere. What the model saw of it is in the requests.
            let was_cut = self.in_background.contains(&&command.text)
                && !matches!(command.exit, Some(Exit::Code(_)));
            if self.drift.is_none() && !was_cut {
                let (a, b) = (self.output(0, command)?, self.output(1, again)?);
                // Where one side had a single file for both streams, their order is lost on the other.
                let lines = |text: &str| {
                    text.lines().map(str::to_owned).collect::<std::collections::BTreeSet<_>>()
                };
                if a != b && (command.merged == again.merged || lines(&a) != lines(&b)) {
                    self.drift = Some(Difference::new(
                        step_of(command),
                        Kind::Output,
                        name(command),
                        excerpts(&a, &b),
                    ));
                }
            }
        }
        Ok(ran.first().map(|extra| {
            Difference::new(step_of(extra), Kind::Command, "a command", [None, Some(name(extra))])
        }))
    }

    fn output(&self, side: usize, command: &Command) -> io::Result<String> {
        let side = self.sides[side];
        let bytes =
            [side.output(command, Stream::Stdout)?, side.output(command, Stream::Stderr)?].concat();
        Ok(self.normalisers.text(&readable(&bytes)))
    }

    fn files(&self, step: u32) -> Found {
        let [Some(expected), Some(found)] = self.sides.map(|side| side.state_after(step)) else {
            return Ok(None);
        };
        let objects = &self.sides[1].run.objects;
        for (root, (&a, &b)) in
            self.sides[0].launch.covered_roots().zip(expected.trees.iter().zip(&found.trees))
        {
            let repositories = if root.kind == RootKind::Git {
                vec![(PathBuf::new(), [Some(a), Some(b)])]
            } else {
                let changes = runpen_snapshot::diff(objects, a, b)?;
                // A file says more than the new folder that it is in.
                if let Some(change) = changes
                    .iter()
                    .find(|change| change.files() != (false, false))
                    .or(changes.first())
                {
                    let values =
                        describe_nodes(objects, [change.before.as_ref(), change.after.as_ref()])?;
                    let path = Timeline::shown_path(root, &change.path);
                    return Ok(Some(Difference::new(
                        step,
                        Kind::File,
                        path.to_string_lossy(),
                        values,
                    )));
                }
                git::changed_folders(objects, [a, b])?
            };
            for (path, trees) in repositories.into_iter().filter(|(_, trees)| trees[0] != trees[1])
            {
                if let Some(found) = git::compare(objects, trees, self.scratch)? {
                    let place =
                        format!("{}: {}", Timeline::shown_path(root, &path).display(), found.place);
                    return Ok(Some(Difference::new(step, Kind::Git, place, found.values)));
                }
            }
        }
        Ok(None)
    }
}

fn describe_exit(exit: Option<Exit>) -> Option<String> {
    Some(exit.map_or("no end".into(), |exit| exit.to_string()))
}

fn describe_nodes(objects: &Objects, nodes: [Option<&Node>; 2]) -> io::Result<[Option<String>; 2]> {
    let text = |content: &Hash, size: &u64| -> io::Result<_> {
        let bytes = (*size <= MAX_QUOTED_FILE).then(|| objects.get(*content)).transpose()?;
        Ok(bytes
            .and_then(|bytes| String::from_utf8(bytes).ok())
            .filter(|text| !text.contains('\0')))
    };
    if let [
        Some(Node::File { content: a, size: a_size, .. }),
        Some(Node::File { content: b, size: b_size, .. }),
    ] = nodes
        && a != b
        && let (Some(a), Some(b)) = (text(a, a_size)?, text(b, b_size)?)
    {
        return Ok(excerpts(&a, &b));
    }
    Ok(nodes.map(|node| {
        node.map(|node| match node {
            Node::File { content, size, mode, .. } => {
                format!("{size} bytes, mode {mode:o}, hash {}", content.short())
            }
            Node::Symlink { target, .. } => format!("a link to {}", target.lossy()),
            Node::Dir { mode, .. } => format!("a folder, mode {mode:o}"),
            Node::LeftOut(reason) => reason.describe().to_owned(),
        })
    }))
}
