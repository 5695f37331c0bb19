//! Reads the rc again, and works out what must be watched to know when to do so next.
//!
//! Invariants: a failed capture keeps the last good state. No capture reads a folder that the box can
//! write.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use super::author::origin_of;
use super::cache::{CacheFile, Captured, since_epoch};
use super::definitions::definitions;
use super::dump::Dump;
use super::environment::{added_to_path, changed_options, exported_by_rc};
use super::mentions::{Mention, evaluated_programs, mentions};
use super::process::{self, CAPTURING, ShellOutput};
use super::source::RcSource;
use super::watch::Watch;
use crate::definition::Origin;
use crate::reach::NameSummary;
use crate::state::State;
use crate::variables::is_passed_variable;

/// When an rc that ran out of time is tried again. It may only have met a busy machine.
const RETRY_AFTER_S: u64 = 600;
const MAX_RC_LEN: u64 = 1 << 20;

/// Runs the shell, and caches the result. `watches` must be made before this call, so that an edit
/// during the capture is not missed.
pub fn capture(source: &RcSource, mut watches: Vec<Watch>, last_good: State) -> Captured {
    // Where no wrapper can hide the folders, the rc must not run at all if it leads into one.
    if source.wrapper.is_empty()
        && let Some(file) = find_hidden_rc_file(source)
    {
        let problem = Some(writable_file_problem(&file, "your rc is not read again"));
        return Captured { watches, problem, state: last_good, ..Captured::default() };
    }
    let agent_file = source.agent_file(source.family);
    let output = process::run(source, agent_file.as_deref());
    let bytes = output.as_ref().map_or(&[][..], |output| &output.dump);
    let dump = Dump::parse(bytes, source, agent_file.as_deref());

    let inputs = Inputs::find(&dump);
    let already_watched: BTreeSet<_> = watches.iter().map(|watch| watch.path.clone()).collect();
    let more_watches = inputs.watches(&dump).into_iter();
    watches.extend(more_watches.filter(|watch| !already_watched.contains(&watch.path)));
    let unread_file = inputs.files.iter().find(|file| file.exists() && source.is_hidden(file));

    let serial = since_epoch().as_nanos();
    let mut captured = Captured { watches, serial, state: last_good, ..Captured::default() };
    if dump.is_complete() {
        captured.state = state_from(&dump, &inputs.user_text);
        captured.problem = match unread_file {
            Some(file) => Some(writable_file_problem(file, "it is not read")),
            None => terminal_problem(source, &captured.state, &inputs.user_text),
        };
    } else {
        captured.retry_at = Some(retry_time(&output));
        captured.problem = Some(failure_problem(source, &output, &captured.state));
    }
    captured.names = NameSummary::of(&captured.state);

    let suits_every_run = unread_file.is_none()
        && !inputs.mentions.iter().any(|mention| source.is_hidden(&mention.path));
    let cache_file = if suits_every_run {
        CacheFile::shared(source)
    } else {
        CacheFile::for_hidden_folders(source)
    };
    let _ = cache_file.write(&mut captured);
    captured
}

/// `user_text` is the text of the user's own files.
fn state_from(dump: &Dump<'_>, user_text: &str) -> State {
    let mut exports = exported_by_rc(dump, user_text);
    let definitions = definitions(dump, user_text, &exports);
    exports.retain(|export| is_passed_variable(&export.name, &export.value.lossy()));
    State {
        family: dump.source.family,
        shell: (&dump.source.shell).into(),
        definitions,
        exports,
        path: added_to_path(dump),
        options: changed_options(dump),
    }
}

/// What a capture depends on.
struct Inputs {
    /// The files that the shell read or may read, and the programs whose output it evaluated.
    files: BTreeSet<PathBuf>,
    /// The text of the files that the user writes themselves.
    user_text: String,
    /// The paths that `user_text` names.
    mentions: Vec<Mention>,
}

impl Inputs {
    fn find(dump: &Dump<'_>) -> Self {
        let source = dump.source;
        let mut files = dump.files();
        files.extend(source.rc_files());
        files.insert(source.shell.clone());

        let mut user_text = String::new();
        for file in &files {
            if origin_of(dump, file) >= Origin::User
                && !source.is_hidden(file)
                && is_small_file(file)
                && let Ok(bytes) = std::fs::read(file)
            {
                user_text += &String::from_utf8_lossy(&bytes);
                user_text.push('\n');
            }
        }

        let mentions = mentions(&user_text, &source.home, &|name| dump.value_of(name));
        let read = mentions.iter().filter(|mention| mention.is_read && !mention.is_pattern());
        files.extend(read.map(|mention| mention.path.clone()));
        if let Some(search_path) = dump.value_of("PATH") {
            let programs = evaluated_programs(&user_text);
            files
                .extend(programs.filter_map(|name| runpen_files::find_program(name, &search_path)));
        }
        Self { files, user_text, mentions }
    }

    fn watches(&self, dump: &Dump<'_>) -> Vec<Watch> {
        let optional_files: BTreeSet<_> = (self.mentions.iter())
            .filter(|mention| mention.is_tested && !mention.path.exists() && !mention.is_pattern())
            .map(|mention| &mention.path)
            .collect();
        let files = self.files.iter().chain(optional_files).filter(|file| !file.is_dir());
        let listings = self.listed_folders(dump).into_iter();
        files
            .map(|file| Watch::file(file))
            .chain(listings.map(|(folder, suffix)| Watch::listing(folder, &suffix)))
            .collect()
    }

    /// Each folder in which the rc reads all files whose names end in some way, with that suffix.
    fn listed_folders(&self, dump: &Dump<'_>) -> BTreeSet<(&Path, String)> {
        let mut folders = BTreeSet::new();
        for pattern in self.mentions.iter().filter(|mention| mention.is_pattern()) {
            if let Some(folder) = pattern.path.parent()
                && let Some((_, suffix)) =
                    pattern.path.to_str().and_then(|text| text.rsplit_once('*'))
            {
                folders.insert((folder, suffix.to_owned()));
            }
        }
        // A framework reads every file of one type in the user's `custom` folder.
        for file in self.files.iter().filter(|file| origin_of(dump, file) == Origin::User) {
            if let Some(folder) = file.parent()
                && folder.ends_with("custom")
                && let Some(extension) = file.extension()
            {
                folders.insert((folder, format!(".{}", extension.display())));
            }
        }
        folders
    }
}

fn is_small_file(path: &Path) -> bool {
    path.metadata().is_ok_and(|meta| meta.is_file() && meta.len() < MAX_RC_LEN)
}

/// Looks for a file in a hidden folder that the rc would read, without running the rc. The search
/// starts from the rc files and from the files of earlier captures, and follows the paths they name.
fn find_hidden_rc_file(source: &RcSource) -> Option<PathBuf> {
    if source.hidden.is_empty() {
        return None;
    }
    let mut pending = source.rc_files();
    for cache_file in [CacheFile::shared(source), CacheFile::for_hidden_folders(source)] {
        if let Some(earlier) = cache_file.read_without_definitions() {
            pending.extend(earlier.watches.iter().map(|watch| watch.path().to_owned()));
        }
    }
    let value_of = |name: &str| Some(source.env.get(name)?.to_str()?.to_owned());
    let mut visited = BTreeSet::new();
    while let Some(file) = pending.pop() {
        if source.is_hidden(&file) {
            return Some(file);
        }
        if is_small_file(&file) && visited.insert(file.clone()) {
            let text = std::fs::read_to_string(file).unwrap_or_default();
            let used = mentions(&text, &source.home, &value_of)
                .into_iter()
                .filter(|mention| mention.is_read || mention.is_tested);
            pending.extend(used.map(|mention| mention.path));
        }
    }
    None
}

/// When to repeat a failed capture. An rc that ends the shell is tried again only after an edit.
fn retry_time(output: &io::Result<ShellOutput>) -> u64 {
    match output {
        Ok(output) if !output.was_killed => u64::MAX,
        _ => since_epoch().as_secs() + RETRY_AFTER_S,
    }
}

/// The message for an rc that reads a file which the box can write.
pub fn writable_file_problem(file: &Path, consequence: &str) -> String {
    format!(
        "your shell reads `{}`, which is in a folder that the agent can write, so {consequence}; a run in another project will read it",
        file.display()
    )
}

/// The message for an rc that seems to have stopped early for lack of a terminal, if this one has.
fn terminal_problem(source: &RcSource, state: &State, user_text: &str) -> Option<String> {
    let tests_for_terminal = ["-t 0", "-t 1", "tty -s"].iter().any(|test| user_text.contains(test));
    let defines_nothing =
        state.definitions.iter().all(|definition| definition.origin != Origin::User);
    let shell = source.family.name();
    (defines_nothing && tests_for_terminal && !source.on_terminal).then(|| format!(
        "your {shell} rc gave no alias or function, and seems to want a terminal; to give it one, set `shell.terminal = true`"
    ))
}

/// The message for a shell that did not print all of its state.
fn failure_problem(
    source: &RcSource,
    output: &io::Result<ShellOutput>,
    last_good: &State,
) -> String {
    let shell = source.family.name();
    let unless = format!("unless `${CAPTURING}` is set");
    let consequence = if last_good.definitions.is_empty() {
        "the agent gets none of your aliases"
    } else {
        "the agent gets your aliases as they last were"
    };
    match output {
        Err(error) => {
            format!("cannot start `{}`, so {consequence}: {error}", source.shell.display())
        }
        Ok(output) if output.was_killed => format!(
            "your {shell} rc had not ended after {} s, so {consequence}; have it wait for input only {unless}, or raise `shell.timeout`",
            source.timeout.as_secs()
        ),
        Ok(_) => {
            format!(
                "your {shell} rc ends the shell, so {consequence}; have it `exit` only {unless}"
            )
        }
    }
}
