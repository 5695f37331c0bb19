//! What the model is told when its agent forgets a `cd`, and only when that matters.

use std::path::{Path, PathBuf};

use runpen_files::OsText;
use runpen_inbox::protocol::{Ending, Folder, WorkdirCall};
use serde::{Deserialize, Serialize};

use crate::CdMode;
use crate::syntax::{Script, Simple};
use crate::text::one_line;

const MOVING: [&str; 4] = ["cd", "pushd", "popd", "chdir"];
/// After a `cd`, these do no work there.
const IDLE: [&str; 6] = ["pwd", "ls", "echo", "printf", "true", ":"];
const MAX_PROBES: usize = 64;
const MAX_REMEMBERED: usize = 64;

/// What the rules need to know of the run.
#[derive(Clone)]
pub struct Ground {
    /// The agent's parameter for a command's directory; `None` if it remembers a `cd`.
    pub parameter: Option<&'static str>,
    pub project: PathBuf,
    /// Where a command starts without that parameter, if that is known.
    pub start: Option<PathBuf>,
    pub home: PathBuf,
}

/// What earlier commands did.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Memory {
    step: Option<u32>,
    /// Of the step before, and of this one. Calls of one step run side by side, in no order.
    lost_before: Option<Lost>,
    lost_now: Option<Lost>,
    has_left_project: bool,
    /// Relative directories that a call has named, each with whether the model has been told.
    relative: Vec<(OsText, String, bool)>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Lost {
    from: OsText,
    to: Folder,
    was_alone: bool,
}

/// What the rules say of one command.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Remark {
    /// For the model.
    pub note: Option<String>,
    /// The directory of a `cd` that was lost.
    pub lost: Option<OsText>,
}

/// One command, from before it runs until it has ended.
pub(crate) struct Trip {
    start: Folder,
    /// The `cd` that this command may take to be in force.
    assumed: Option<Lost>,
    ends_with_move: bool,
    runs_git: bool,
    leaves_for: Option<PathBuf>,
    /// Relative paths among its words.
    named: Vec<String>,
    relative: Option<String>,
}

pub(crate) fn moves(command: &Simple) -> bool {
    MOVING.contains(&&*command.unwrapped()[0].text)
}

fn shown(path: &Path) -> String {
    one_line(&path.to_string_lossy())
}

fn joined(base: &Path, path: &Path) -> PathBuf {
    runpen_files::normalise(&base.join(path))
}

fn expanded(text: &str, home: &Path) -> PathBuf {
    let rest = ["~", "$HOME", "${HOME}"]
        .iter()
        .find_map(|it| text.strip_prefix(it))
        .filter(|it| it.is_empty() || it.starts_with('/'));
    rest.map_or_else(|| text.into(), |rest| home.join(rest.trim_start_matches('/')))
}

/// The first folder outside the project that the script is sure to change to.
fn leaves_for(script: &Script, start: &Path, ground: &Ground) -> Option<PathBuf> {
    let mut folder = Some(start.to_owned());
    for words in
        script.commands.iter().filter(|it| !it.is_apart && moves(it)).map(Simple::unwrapped)
    {
        let target = words[1..]
            .iter()
            .map(|word| &*word.text)
            .find(|text| *text == "-" || !text.starts_with('-'));
        let target =
            expanded(target.unwrap_or(if words[0].text == "cd" { "~" } else { "-" }), &ground.home);
        let is_known =
            target != Path::new("-") && !target.to_string_lossy().contains(['$', '`', '*', '~']);
        let base = folder.as_deref().or(target.is_absolute().then_some("/".as_ref()));
        folder = base.filter(|_| is_known).map(|base| joined(base, &target));
        // The project's own path has no link in it.
        let is_inside = |it: &Path| {
            it.starts_with(&ground.project)
                || it.canonicalize().is_ok_and(|it| it.starts_with(&ground.project))
        };
        if folder.as_deref().is_some_and(|it| !is_inside(it)) {
            return folder;
        }
    }
    None
}

impl Memory {
    /// Without `step`, each command is one of its own. `is_users` tells the user's names.
    pub(crate) fn begin(
        &mut self,
        step: Option<u32>,
        start: &Folder,
        script: &Script,
        ground: &Ground,
        is_users: impl Fn(&str) -> bool,
    ) -> Trip {
        if step.is_none() || self.step != step {
            (self.step, self.lost_before) = (step, self.lost_now.take());
        }
        let is_default = |from: &Path| ground.start.as_deref().unwrap_or(from) == start.path.path();
        let has_move = script.commands.iter().any(moves);
        let last = script.commands.iter().rfind(|it| !IDLE.contains(&it.name()));
        let names_repository =
            |it: &Simple| it.args().any(|arg| arg == "-C" || arg.starts_with("--git-dir"));
        let words =
            script.commands.iter().flat_map(|it| &it.words).filter(|word| !word.has_expansion);
        let named = words.map(|word| word.text.rsplit('=').next().unwrap_or_default());
        let untold =
            self.relative.iter_mut().find(|(folder, _, is_told)| *folder == start.path && !is_told);
        Trip {
            start: start.clone(),
            assumed: self.lost_before.clone().filter(|it| is_default(it.from.path()) && !has_move),
            ends_with_move: last
                .is_some_and(|it| !it.is_apart && (moves(it) || is_users(it.name()) && !has_move)),
            runs_git: script.commands.iter().any(|it| {
                [it.unwrapped(), it.started()].iter().any(|it| it[0].text == "git")
                    && !names_repository(it)
            }),
            leaves_for: leaves_for(script, start.path.path(), ground).filter(|_| {
                is_default(start.path.path()) && start.path.path().starts_with(&ground.project)
            }),
            named: named
                .filter(|it| !it.is_empty() && !it.starts_with(['-', '/', '~']))
                .take(MAX_PROBES)
                .map(str::to_owned)
                .collect(),
            relative: untold.map(|(_, given, is_told)| {
                *is_told = true;
                given.clone()
            }),
        }
    }

    pub(crate) fn end(
        &mut self,
        trip: &Trip,
        ending: &Ending,
        parameter: &str,
        ground: &Ground,
    ) -> Remark {
        let (here, pass) = (shown(trip.start.path.path()), |to: &Path| {
            format!("pass `{parameter}: \"{}\"`", shown(to))
        });
        if let Some(end) = ending.folder.as_ref().filter(|end| end.path != trip.start.path) {
            let lost = Lost {
                from: trip.start.path.clone(),
                to: end.clone(),
                was_alone: trip.ends_with_move,
            };
            if self.lost_now.as_ref().is_none_or(|other| other.to.path < end.path) {
                self.lost_now = Some(lost);
            }
            let has_left = !end.path.path().starts_with(&ground.project)
                && trip.start.path.path().starts_with(&ground.project);
            if trip.ends_with_move
                || has_left && !std::mem::replace(&mut self.has_left_project, true)
            {
                let next = ground
                    .start
                    .as_deref()
                    .map_or("where it did before".into(), |it| format!("in {}", shown(it)));
                let note = format!(
                    "`cd` does not last: the next command starts {next}. To work in {}, {}.",
                    shown(end.path.path()),
                    pass(end.path.path())
                );
                return Remark {
                    note: Some(note),
                    lost: trip.ends_with_move.then(|| end.path.clone()),
                };
            }
        }
        if let Some(lost) = &trip.assumed {
            let there = lost.to.path.path();
            let only_there = trip
                .named
                .iter()
                .zip(ending.found.as_chunks().0)
                .find(|(_, [here, there])| !here && *there);
            let cause = match only_there.filter(|_| ending.has_failed()) {
                Some((name, _)) => Some(format!("`{}` is in {}", one_line(name), shown(there))),
                None => trip
                    .is_in_other_repository()
                    .then(|| format!("{} is another repository", shown(there))),
            };
            if let Some(cause) = cause {
                let note = format!(
                    "this ran in {here}, since the last `cd` did not last, and {cause}. To work there, {}.",
                    pass(there)
                );
                return Remark {
                    note: Some(note),
                    lost: (!lost.was_alone).then(|| lost.to.path.clone()),
                };
            }
        }
        let note = trip.relative.as_ref().map(|given| {
            format!("`{parameter}: \"{}\"` is relative, so this ran in {here}.", one_line(given))
        });
        Remark { note, lost: None }
    }

    /// Why a call's directory will not do, if it will not. `is_on_host` is for a run in a box.
    pub fn check_workdir(
        &mut self,
        call: &WorkdirCall,
        ground: &Ground,
        is_on_host: impl Fn(&Path) -> bool,
    ) -> Option<String> {
        let (parameter, given) = (ground.parameter?, one_line(&call.given));
        let meant = joined(call.base.path(), &expanded(&call.given, &ground.home));
        let is_shorthand = call.given.starts_with(['~', '$']);
        if let Some(real) = &call.found {
            if !call.given.starts_with('/')
                && *real != call.base
                && self.relative.len() < MAX_REMEMBERED
                && self.relative.iter().all(|it| it.0 != *real)
            {
                self.relative.push((real.clone(), call.given.clone(), false));
            }
            return None;
        }
        let name = shown(&meant);
        Some(if is_shorthand && call.is_there_in_home {
            format!(
                "`{parameter}` is not expanded by a shell, so \"{given}\" does not exist. Pass `{parameter}: \"{name}\"`."
            )
        } else if !meant.starts_with(&ground.project) && is_on_host(&meant) {
            let word = String::from_utf8_lossy(&crate::text::quoted(&name)).into_owned();
            format!(
                "the directory {name} is on the user's machine but not in this sandbox. The user can start the run again with `runpen --add-dir {word}`."
            )
        } else if call.given.starts_with('/') {
            format!("the directory {name} in `{parameter}` does not exist.")
        } else {
            format!(
                "`{parameter}: \"{given}\"` means {name}, which does not exist. Pass an absolute path."
            )
        })
    }
}

impl Trip {
    fn is_in_other_repository(&self) -> bool {
        let is_other =
            |it: &Lost| it.to.repository.is_some() && it.to.repository != self.start.repository;
        self.runs_git && self.assumed.as_ref().is_some_and(is_other)
    }

    /// Whether anything may have to be said at its end, even if it changes no directory.
    pub(crate) fn may_need_note(&self) -> bool {
        self.assumed.is_some() || self.relative.is_some()
    }

    /// Each named path as it is here, then as it is where the lost `cd` led.
    pub(crate) fn probes(&self) -> Vec<OsText> {
        let folders = self.assumed.iter().flat_map(|lost| {
            self.named
                .iter()
                .map(|name| [&self.start, &lost.to].map(|it| it.path.path().join(name).into()))
        });
        folders.flatten().collect()
    }

    pub(crate) fn refusal(&self, mode: CdMode, parameter: &str) -> Option<Remark> {
        let lost = self
            .assumed
            .as_ref()
            .filter(|it| self.runs_git && it.was_alone || self.is_in_other_repository());
        let (note, lost) = match (&self.leaves_for, lost) {
            _ if mode != CdMode::Strict => return None,
            (Some(to), _) => (
                format!(
                    "`cd` must not leave the project. To work in {0}, pass `{parameter}: \"{0}\"`.",
                    shown(to)
                ),
                None,
            ),
            (None, Some(lost)) => (
                format!(
                    "git would run in {}, since the last `cd` did not last. To run it in {1}, pass `{parameter}: \"{1}\"`; to run it here, send it again.",
                    shown(self.start.path.path()),
                    shown(lost.to.path.path())
                ),
                (!lost.was_alone).then(|| lost.to.path.clone()),
            ),
            (None, None) => return None,
        };
        Some(Remark { note: Some(note + " Nothing was run."), lost })
    }
}
