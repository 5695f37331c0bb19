//! Reads the rc again, and works out what must be watched to know when to do so next.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use runpen_files::OsText;

use crate::dump::Dump;
use crate::mentions::{Mention, mentions};
use crate::reach::Names;
use crate::state::Origin;
use crate::watch::Watch;
use crate::{State, capture};

use super::{Captured, MAX_RC_LEN, RETRY_AFTER_S, Source, now};

impl Source {
    /// `watches` are from before it, so that an edit made meanwhile is not missed.
    pub(super) fn capture(&self, mut watches: Vec<Watch>, last_good: State) -> Captured {
        if let Some(file) = self.wrapper.is_empty().then(|| self.hidden_file_named()).flatten() {
            let problem = Some(held_back(&file, "your rc is not read again"));
            return Captured { watches, problem, state: last_good, ..Captured::default() };
        }
        let agent_file = self.agent_file(self.family);
        let ran = capture::run(self, agent_file.as_deref());
        let (bytes, is_late) =
            ran.as_ref().map_or((&[][..], false), |(bytes, is_late)| (bytes, *is_late));
        let dump = Dump::new(bytes, self, agent_file.as_deref());

        let mut files = dump.files();
        files.extend(self.rc_files().into_iter().chain([self.shell.clone()]));
        let own = files
            .iter()
            .filter(|file| dump.origin_of(file) >= Origin::Own && !self.is_hidden(file));
        let own = own.filter(|file| {
            file.metadata().is_ok_and(|meta| meta.is_file() && meta.len() < MAX_RC_LEN)
        });
        let own_text: String = own
            .filter_map(|file| {
                Some(String::from_utf8_lossy(&std::fs::read(file).ok()?).into_owned() + "\n")
            })
            .collect();
        let named = mentions(&own_text, &self.home, &|name| dump.value_of(name));
        files.extend(
            named.iter().filter(|it| it.is_read && !is_pattern(&it.path)).map(|it| it.path.clone()),
        );
        files.extend(
            tools_in(&own_text)
                .filter_map(|name| runpen_files::find_program(name, &dump.value_of("PATH")?)),
        );
        let more = watches_for(&files, &named, &dump);
        let known: BTreeSet<OsText> = watches.iter().map(|it| it.path.clone()).collect();
        watches.extend(more.into_iter().filter(|it| !known.contains(&it.path)));

        let (shell, unless) =
            (self.family.name(), format!("unless `${}` is set", capture::CAPTURING));
        let kept = if last_good.definitions.is_empty() {
            "the agent gets none of your aliases"
        } else {
            "the agent gets your aliases as they last were"
        };
        let unread = files.iter().find(|file| file.exists() && self.is_hidden(file));
        let mut captured =
            Captured { watches, serial: now().as_nanos(), state: last_good, ..Captured::default() };
        if dump.is_whole() {
            captured.state = dump.state(&own_text);
            let wants_terminal = ["-t 0", "-t 1", "tty -s"].iter().any(|it| own_text.contains(it));
            let is_empty = captured.state.definitions.iter().all(|it| it.origin != Origin::Own);
            captured.problem = unread.map(|file| held_back(file, "it is not read")).or_else(|| {
                (is_empty && wants_terminal && !self.on_terminal).then(|| format!(
                    "your {shell} rc gave no alias or function, and seems to want a terminal; to give it one, set `shell.terminal = true`"
                ))
            });
        } else {
            captured.retry_at = Some(if is_late || ran.is_err() {
                now().as_secs() + RETRY_AFTER_S
            } else {
                u64::MAX
            });
            captured.problem = Some(match &ran {
                Err(error) => {
                    format!("cannot start `{}`, so {kept}: {error}", self.shell.display())
                }
                Ok(_) if is_late => format!(
                    "your {shell} rc had not ended after {} s, so {kept}; have it wait for input only {unless}, or raise `shell.timeout`",
                    self.timeout.as_secs()
                ),
                Ok(_) => format!(
                    "your {shell} rc ends the shell, so {kept}; have it `exit` only {unless}"
                ),
            });
        }
        let is_for_all = unread.is_none() && !named.iter().any(|it| self.is_hidden(&it.path));
        captured.names = Names::of(&captured.state);
        self.write(if is_for_all { &[] } else { &self.hidden }, &mut captured);
        captured
    }
}

pub(super) fn held_back(file: &Path, fate: &str) -> String {
    format!(
        "your shell reads `{}`, but the agent can write it, so {fate}; a run in another project will read it",
        file.display()
    )
}

fn is_pattern(path: &Path) -> bool {
    path.as_os_str().as_encoded_bytes().contains(&b'*')
}

fn watches_for(files: &BTreeSet<PathBuf>, named: &[Mention], dump: &Dump<'_>) -> Vec<Watch> {
    let mut folders = BTreeSet::new();
    for pattern in named.iter().map(|it| &it.path).filter(|it| is_pattern(it)) {
        let ending = pattern.to_str().and_then(|it| it.rsplit('*').next());
        folders.extend(pattern.parent().zip(ending.map(str::to_owned)));
    }
    // A framework reads all such files in the user's folder.
    for file in files.iter().filter(|file| dump.origin_of(file) == Origin::Own) {
        let folder = file.parent().filter(|it| it.ends_with("custom"));
        folders.extend(folder.zip(file.extension().map(|it| format!(".{}", it.display()))));
    }
    let is_optional = |it: &&Mention| it.is_tested && !it.path.exists() && !is_pattern(&it.path);
    let optional: BTreeSet<_> = named.iter().filter(is_optional).map(|it| &it.path).collect();
    let single =
        files.iter().chain(optional).filter(|file| !file.is_dir()).map(|file| Watch::file(file));
    single.chain(folders.iter().map(|(folder, ending)| Watch::names(folder, ending))).collect()
}

/// The programs whose output the text evaluates, as in `eval "$(zoxide init zsh)"`.
fn tools_in(text: &str) -> impl Iterator<Item = &str> {
    let lines = text.lines().filter(|line| line.contains("eval") || line.contains("source"));
    lines.filter_map(|line| {
        line.split_once("$(").or(line.split_once("<("))?.1.split([' ', ')']).next()
    })
}
