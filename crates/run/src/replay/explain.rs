//! The notes that go with a verdict: what it does not cover, and what may have caused a difference.

use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use runpen_matching::{Difference, DifferenceKind, Judgement, Verdict};
use runpen_store::GapKind;
use runpen_timeline::{Cause, Edit, Timeline};

const MAX_LAST_WORDS_LEN: usize = 600;
const MAX_PATHS_SHOWN: usize = 5;
const MAX_VERSION_CHARS: usize = 40;

/// Returns the notes, and takes secrets out of the judgement's differences. `printed` is the end of
/// what the replayed agent printed.
pub fn explain(
    recorded: &Timeline,
    replayed: &Timeline,
    judgement: &mut Judgement,
    printed: &[u8],
    is_frozen: bool,
) -> io::Result<Vec<String>> {
    let left_out = left_out_of_either(recorded, replayed)?;
    let mut notes = Vec::new();
    if let Some(paths) = list_paths(left_out.iter()) {
        notes.push(format!("not checkpointed, so not compared: {paths}"));
    }
    notes.extend(version_note(recorded, replayed));
    if judgement.verdict == Verdict::Identical {
        return Ok(notes);
    }

    notes.extend(changed_files_note(recorded, &left_out));
    notes.extend(isolation_notes(recorded));
    if let Some(difference) = judgement.differences.first() {
        notes.extend(mcp_writes_note(recorded, difference));
        notes.extend(own_state_note(recorded, difference)?);
        notes.extend(match signal_note(recorded, difference) {
            None if !is_frozen => commands_note(recorded, difference),
            note => note,
        });
    }
    if judgement.differences.iter().any(shows_secret) {
        notes.push("the run wrote a secret there, and a replay has only its placeholder".into());
    }
    for difference in judgement.differences.iter_mut().filter(|difference| shows_secret(difference))
    {
        difference.recorded = Some("(a secret)".into());
    }
    let stalls = replayed.gaps().into_iter().filter(|gap| gap.kind == GapKind::Stalled);
    notes.extend(stalls.map(|gap| gap.message));
    if replayed.exit != recorded.exit && replayed.exit.is_some_and(|exit| exit.signal().is_none()) {
        notes.extend(last_words_note(printed));
    }
    Ok(notes)
}

/// Lists the first few of `paths` for a message. `None` if there are none.
pub fn list_paths(paths: impl Iterator<Item = impl AsRef<Path>>) -> Option<String> {
    let names = paths.map(|path| path.as_ref().display().to_string());
    let list = runpen_host::first_few(names, MAX_PATHS_SHOWN);
    (!list.is_empty()).then_some(list)
}

/// The paths that the checkpoints of either run do not cover, sorted.
fn left_out_of_either(recorded: &Timeline, replayed: &Timeline) -> io::Result<Vec<PathBuf>> {
    let left_out = recorded.left_out()?.into_iter().chain(replayed.left_out()?);
    let mut paths: Vec<_> = left_out.map(|(path, _reason)| path).collect();
    paths.sort();
    paths.dedup();
    Ok(paths)
}

fn version_note(recorded: &Timeline, replayed: &Timeline) -> Option<String> {
    let then = agent_version(recorded)?;
    let now = agent_version(replayed)?;
    (then != now).then(|| format!("the agent's version was {then}, and is now {now}"))
}

/// The version by which the agent names itself to its provider.
fn agent_version(run: &Timeline) -> Option<String> {
    let headers = &run.exchanges.first()?.request.headers;
    let (_, user_agent) = headers.iter().find(|(name, _)| name == "user-agent")?;
    let user_agent = user_agent.lossy();
    let version = user_agent
        .split([' ', '/'])
        .find(|word| word.starts_with(|c: char| c.is_ascii_digit()) && word.contains('.'))?;
    Some(version.chars().take(MAX_VERSION_CHARS).collect())
}

/// A replay gets today's version of the paths that checkpoints leave out.
fn changed_files_note(recorded: &Timeline, left_out: &[PathBuf]) -> Option<String> {
    if recorded.launch.imported.is_some() {
        // An import's times are another machine's.
        return None;
    }
    let summary = &recorded.record.summary;
    let started = SystemTime::UNIX_EPOCH + Duration::from_micros(summary.started_us);
    let changed = left_out.iter().filter(|path| {
        let metadata = summary.project.path().join(path).symlink_metadata();
        metadata.and_then(|metadata| metadata.modified()).is_ok_and(|modified| modified > started)
    });
    let paths = list_paths(changed)?;
    Some(format!("changed since the recording began, and lent only as it is today: {paths}"))
}

/// What the recorded run reached, and a replay's box cannot.
fn isolation_notes(recorded: &Timeline) -> Vec<String> {
    let requests = &recorded.network_requests;
    let mut notes = Vec::new();
    if let Some(request) =
        requests.iter().find(|request| request.by_command && request.problem.is_none())
    {
        let host = &request.host;
        notes.push(format!("a recorded command reached {host}, and a replay has no network"));
    }
    if recorded.launch.switches.no_box {
        let note =
            "the run had no box, and a replay has only the files and variables that a box gets";
        notes.push(note.into());
    }
    if let Some(request) = requests.iter().find(|request| request.rpc.is_some()) {
        let host = &request.host;
        notes.push(format!(
            "the MCP server on {host} was reached over HTTP, and a replay has no network"
        ));
    }
    notes
}

fn mcp_writes_note(recorded: &Timeline, difference: &Difference) -> Option<String> {
    let note =
        "MCP servers are answered for and not started, so what they wrote is not written again";
    let may_be_the_cause = difference.kind == DifferenceKind::File
        && recorded.rpc_calls().iter().any(|call| call.tool().is_some());
    may_be_the_cause.then(|| note.into())
}

/// A hidden file that no command wrote is probably where the agent keeps its history or its logs.
fn own_state_note(recorded: &Timeline, difference: &Difference) -> io::Result<Option<String>> {
    let top = difference.place.split('/').next().unwrap_or_default();
    if difference.kind != DifferenceKind::File || recorded.agent.is_known() || !top.starts_with('.')
    {
        return Ok(None);
    }
    let is_by_command = |edit: &Edit| {
        edit.change.path == Path::new(&difference.place)
            && matches!(&edit.cause, Cause::Run { commands, .. } if !commands.is_empty())
    };
    Ok((!recorded.history()?.iter().any(is_by_command)).then(|| {
        format!(
            "if `{top}` is the agent's own state, record again with `checkpoint.exclude = [{top:?}]` in the settings, or list it in its profile"
        )
    }))
}

/// Says so if the recording was stopped by a signal at or before the difference.
fn signal_note(recorded: &Timeline, difference: &Difference) -> Option<String> {
    let was_stopped = recorded.commands.iter().any(|command| {
        command.during_step == difference.step
            && command.exit.is_some_and(|exit| exit.signal().is_some())
    });
    if was_stopped {
        let note =
            "a signal stopped a command of that step, as after Ctrl-C, and a replay sends none";
        return Some(note.into());
    }
    let step = recorded.cut_off_command()?.during_step;
    (step <= difference.step).then(|| {
        format!("the run was cut off in a command of step {step}, as after Ctrl-C, and a replay goes on from there")
    })
}

/// How a command that was run again may have caused the difference.
fn commands_note(recorded: &Timeline, difference: &Difference) -> Option<String> {
    let follows_command =
        recorded.commands.iter().any(|command| command.during_step <= difference.step);
    let may_be_its_effect =
        !matches!(difference.kind, DifferenceKind::Mcp | DifferenceKind::Command);
    let note = "if a command used the network, the clock or chance, `--frozen` answers commands from the record";
    (follows_command && may_be_its_effect).then(|| note.into())
}

/// Where only the replay has a placeholder, the recording has the secret for which it stands.
fn shows_secret(difference: &Difference) -> bool {
    let is_placeholder =
        |excerpt: &Option<String>| excerpt.as_deref().is_some_and(runpen_secrets::is_placeholder);
    is_placeholder(&difference.replayed) && !is_placeholder(&difference.recorded)
}

/// Reads as much of the end of the agent's output as a note can quote.
pub fn read_last_words(output: &Path) -> io::Result<Vec<u8>> {
    let mut file = fs_err::File::open(output)?;
    let start = file.metadata()?.len().saturating_sub(MAX_LAST_WORDS_LEN as u64);
    file.seek(io::SeekFrom::Start(start))?;
    let mut end = Vec::new();
    file.read_to_end(&mut end)?;
    Ok(end)
}

fn last_words_note(printed: &[u8]) -> Option<String> {
    let end = String::from_utf8_lossy(&printed[printed.len().saturating_sub(MAX_LAST_WORDS_LEN)..]);
    let last_words = anstream::adapter::strip_str(end.trim()).to_string();
    (!last_words.is_empty()).then(|| format!("the agent's last words: {last_words}"))
}
