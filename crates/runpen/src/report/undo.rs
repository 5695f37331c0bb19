//! What an undo, a redo or an apply did, and what it left.

use std::collections::BTreeSet;
use std::path::Path;

use runpen_run::Error;
use runpen_snapshot::{Change, is_in_git};
use runpen_store::{Exit, RootKind};
use runpen_timeline::{ChangeKind, Timeline};
use runpen_undo::{Entry, Outcome, Plan};
use serde_json::json;

use super::kind_word;
use crate::args::Writing;
use crate::output::{self, DIM, RED, YELLOW, counted, hint_line, one_line};

const MAX_LISTED: usize = 40;
/// Commands whose effect is on another machine.
const PUBLISHING: [[&str; 2]; 7] = [
    ["git", "push"],
    ["gh", "create"],
    ["gh", "merge"],
    ["npm", "publish"],
    ["cargo", "publish"],
    ["terraform", "apply"],
    ["kubectl", "apply"],
];

/// What the run did after a checkpoint that no file holds.
pub fn beyond_reach(run: &Timeline, checkpoint: usize) -> Vec<String> {
    let since = run.checkpoint_times[checkpoint];
    let publishes = |text: &str| {
        let has = |part: &str, [program, verb]: &[&str; 2]| {
            part.split_whitespace().skip_while(|it| it != program).any(|it| it == *verb)
        };
        text.split([';', '&', '|', '\n', '(']).any(|part| PUBLISHING.iter().any(|it| has(part, it)))
    };
    let commands =
        run.commands.iter().filter(|it| it.started_us > since && publishes(&it.text.lossy()));
    let mut all: Vec<_> = commands
        .map(|it| format!("`{}`, at step {}", one_line(&it.text.lossy(), 100), it.during_step))
        .collect();
    let visits =
        run.run.records.iter().filter(|it| it.at_us > since).filter_map(|it| match &it.event {
            runpen_store::Event::Visit(visit)
                if visit.problem.is_none() && (visit.by_command || visit.rpc.is_some()) =>
            {
                Some(format!("{}:{}", visit.host, visit.port))
            }
            _ => None,
        });
    all.extend(
        BTreeSet::from_iter(visits).into_iter().map(|it| format!("whatever was sent to {it}")),
    );
    let servers =
        run.rpc_calls().into_iter().filter(|it| it.tool().is_some()).map(|it| it.server.to_owned());
    all.extend(
        BTreeSet::from_iter(servers)
            .into_iter()
            .map(|it| format!("whatever the MCP server `{it}` did")),
    );
    let is_open = run.launch.switches.no_box || run.launch.open_door.is_some();
    all.extend((is_open && !run.commands.is_empty()).then(|| {
        "whatever commands did on the network or, with no box, outside the project".into()
    }));
    all
}

#[derive(Clone, Copy, PartialEq)]
pub enum Deed {
    Undo,
    Redo,
    Apply,
}

pub struct Report<'a> {
    pub run: &'a Timeline,
    pub deed: Deed,
    pub how: &'a Writing,
    pub beyond: Vec<String>,
}

impl Report<'_> {
    pub fn is_stopped_by(&self, plan: &Plan) -> bool {
        !plan.conflicts.is_empty() && !self.how.force
    }

    fn shown(&self, path: &Path) -> String {
        path.strip_prefix(self.run.run.summary.project.path())
            .unwrap_or(path)
            .to_string_lossy()
            .into()
    }

    fn is_gits(&self, entry: &Entry) -> bool {
        is_in_git(entry.path.path())
            || self
                .run
                .launch
                .roots
                .iter()
                .any(|it| it.kind == RootKind::Git && it.path == entry.root)
    }

    /// The status is 1 if conflicts stopped it.
    pub fn tell(&self, plan: &Plan, outcome: &Outcome) -> Result<Exit, Error> {
        let (gits, others): (Vec<_>, Vec<_>) = outcome.done.iter().partition(|it| self.is_gits(it));
        let kind_of = |it: &Entry| {
            ChangeKind::of(&Change {
                path: Default::default(),
                before: it.from.clone(),
                after: it.to.clone(),
            })
        };
        let files: Vec<_> = others
            .iter()
            .filter_map(|it| Some((kind_of(it)?, self.shown(&it.full_path()))))
            .collect();
        let is_told = |it: &&&Entry| {
            let path = it.path.path();
            kind_of(it).is_some()
                && !path.iter().any(|it| it == "logs")
                && (path.iter().any(|it| it == "refs")
                    || path.ends_with("HEAD")
                    || path.ends_with("index"))
        };
        let git: Vec<_> = gits
            .iter()
            .filter(is_told)
            .map(|it| self.shown(&it.full_path()).trim_start_matches(".git/").to_owned())
            .collect();
        let [conflicts, outside] = [&plan.conflicts, &plan.outside]
            .map(|all| Vec::from_iter(all.iter().map(|it| self.shown(it))));
        let left = plan
            .left
            .iter()
            .chain(&outcome.left)
            .map(|(path, why)| format!("{}: {why}", self.shown(path)));
        let left: Vec<_> = left.chain(self.beyond.iter().cloned()).collect();
        let (id, is_stopped) = (&self.run.run.summary.id, self.is_stopped_by(plan));
        let status = Exit::Code(is_stopped.into());
        if self.how.json {
            let changes: Vec<_> =
                files.iter().map(|(kind, path)| json!({"path": path, "kind": kind})).collect();
            let is_written = !is_stopped && !self.how.dry_run && !outcome.done.is_empty();
            let report = json!({"run": id, "written": is_written, "changes": changes, "git": git, "conflicts": conflicts, "outside": outside, "not_undone": left});
            return output::print_json(&report).map(|()| status);
        }

        let list = |title: String, lines: Vec<String>| {
            let more = (lines.len() > MAX_LISTED)
                .then(|| format!("… and {} more; `--json` has all", lines.len() - MAX_LISTED));
            let shown: String = lines
                .into_iter()
                .take(MAX_LISTED)
                .chain(more)
                .map(|it| format!("  {it}\n"))
                .collect();
            if shown.is_empty() { shown } else { format!("{title}\n{shown}") }
        };
        let plain = |all: &[String]| all.iter().map(|it| one_line(it, 300)).collect::<Vec<_>>();
        let [name, back, unreached] = match self.deed {
            Deed::Undo => ["undo", "redo", "taken back"],
            Deed::Redo => ["redo", "redo", "taken back"],
            Deed::Apply => ["apply", "undo", "applied"],
        };
        if is_stopped {
            let title = format!(
                "{RED}error:{RED:#} nothing was written, since these were changed by somebody else too:"
            );
            let mut hints = vec![format!(
                "add `--force`; they are saved first, and `runpen {back}` brings them back"
            )];
            hints.extend(
                conflicts
                    .iter()
                    .any(|it| it.contains("refs/heads/"))
                    .then(|| "that also takes the commits made since off their branch".into()),
            );
            hints.extend((self.deed == Deed::Undo).then(|| {
                "or take back only some files, and leave git alone: `runpen undo PATH…`".into()
            }));
            output::tell(
                &(list(title, plain(&conflicts))
                    + &String::from_iter(hints.iter().map(|it| hint_line(it)))),
            );
            return Ok(status);
        }
        let mut lines: Vec<_> = files
            .iter()
            .map(|(kind, path)| format!("{} {}", kind_word(*kind), one_line(path, 300)))
            .collect();
        lines.extend(git.iter().map(|it| format!("{DIM}git:{DIM:#} {}", one_line(it, 300))));
        let title = match (self.how.dry_run, self.deed) {
            (true, _) => format!("`{name}` would do this, for run {id}:"),
            (false, Deed::Apply) => format!("Brought in the result of run {id}:"),
            (false, Deed::Undo) => format!("Took back run {id}:"),
            (false, Deed::Redo) => format!("Took back the undo of run {id}:"),
        };
        lines.extend((lines.is_empty() && !outcome.done.is_empty()).then(|| {
            format!("{}, none of them a file of yours", counted(outcome.done.len(), "path"))
        }));
        let text = [
            if outcome.done.is_empty() && !plan.left.is_empty() {
                format!("Nothing was written for run {id}.\n")
            } else if outcome.done.is_empty() {
                format!("There is nothing to {name} in run {id}.\n")
            } else {
                list(title, lines)
            },
            list("Changed from outside the run, and left alone:".into(), plain(&outside)),
            list(format!("{YELLOW}Not {unreached}:{YELLOW:#}"), plain(&left)),
        ];
        output::print(&text.concat())?;
        if !outcome.done.is_empty()
            && !self.how.dry_run
            && (self.deed != Deed::Redo || !conflicts.is_empty())
        {
            output::note(&format!("to take this back: `runpen {back}`"));
        }
        Ok(status)
    }
}
