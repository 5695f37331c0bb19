//! What a verdict does not cover, and what may have caused a difference.

use std::io;
use std::path::Path;
use std::time::{Duration, SystemTime};

use runpen_matching::{Difference, DifferenceKind, Judgement, Verdict};
use runpen_store::GapKind;
use runpen_timeline::Timeline;

const MAX_SAID_LEN: usize = 600;
const MAX_NAMED: usize = 5;

/// `said` is what the replayed agent printed. A secret in the difference is taken out of it.
pub fn explain(
    recorded: &Timeline,
    replayed: &Timeline,
    judgement: &mut Judgement,
    said: &[u8],
    is_frozen: bool,
) -> io::Result<Vec<String>> {
    let mut left_out: Vec<_> = [recorded.left_out()?, replayed.left_out()?]
        .concat()
        .into_iter()
        .map(|(path, _)| path)
        .collect();
    left_out.sort();
    left_out.dedup();
    let mut notes: Vec<_> = named(left_out.iter())
        .map(|names| format!("not checkpointed, so not compared: {names}"))
        .into_iter()
        .collect();
    if let [Some(then), Some(now)] = [recorded, replayed].map(version_of)
        && then != now
    {
        notes.push(format!("the agent's version was {then}, and is now {now}"));
    }
    if judgement.verdict == Verdict::Identical {
        return Ok(notes);
    }

    let summary = &recorded.record.summary;
    let started = SystemTime::UNIX_EPOCH + Duration::from_micros(summary.started_us);
    let changed = left_out.iter().filter(|path| {
        let modified =
            summary.project.path().join(path).symlink_metadata().and_then(|meta| meta.modified());
        modified.is_ok_and(|modified| modified > started)
    });
    notes.extend(named(changed).map(|names| {
        format!("changed since the recording began, and lent only as it is today: {names}")
    }));
    if let Some(visit) =
        recorded.network_requests.iter().find(|visit| visit.by_command && visit.problem.is_none())
    {
        notes.push(format!(
            "a recorded command reached {}, and a replay has no network",
            visit.host
        ));
    }
    if recorded.launch.switches.no_box {
        notes.push(
            "the run had no box, and a replay has only the files and variables that a box gets"
                .into(),
        );
    }
    if let Some(visit) = recorded.network_requests.iter().find(|visit| visit.rpc.is_some()) {
        notes.push(format!(
            "the MCP server on {} was reached over HTTP, and a replay has no network",
            visit.host
        ));
    }
    let is_file =
        judgement.first_difference.as_ref().is_some_and(|it| it.kind == DifferenceKind::File);
    if is_file && recorded.rpc_calls().iter().any(|call| call.tool().is_some()) {
        notes.push(
            "MCP servers are answered for and not started, so what they wrote is not written again"
                .into(),
        );
    }
    let is_commands = |it: &&Difference| {
        recorded.commands.iter().any(|command| command.during_step <= it.step)
            && !matches!(it.kind, DifferenceKind::Mcp | DifferenceKind::Command)
    };
    let was_stopped = |it: &Difference| {
        recorded.commands.iter().any(|command| {
            command.during_step == it.step
                && command.exit.is_some_and(|exit| exit.signal().is_some())
        })
    };
    if !is_frozen && judgement.first_difference.as_ref().is_some_and(was_stopped) {
        notes.push(
            "a signal stopped a command of that step, as after Ctrl-C, and a replay sends none"
                .into(),
        );
    } else if judgement.first_difference.as_ref().filter(is_commands).is_some() && !is_frozen {
        notes.push("if a command used the network, the clock or chance, `--frozen` answers commands from the record".into());
    }
    let has_placeholder =
        |value: &Option<String>| value.as_deref().is_some_and(runpen_secrets::is_placeholder);
    if let Some(found) = judgement
        .first_difference
        .as_mut()
        .filter(|it| has_placeholder(&it.replayed) && !has_placeholder(&it.recorded))
    {
        found.recorded = Some("(a secret)".into());
        notes.push("the run wrote a secret there, and a replay has only its placeholder".into());
    }
    notes.extend(
        replayed
            .gaps()
            .into_iter()
            .filter(|gap| gap.kind == GapKind::Stalled)
            .map(|gap| gap.message),
    );
    if replayed.exit != recorded.exit && replayed.exit.is_some_and(|exit| exit.signal().is_none()) {
        let last = String::from_utf8_lossy(&said[said.len().saturating_sub(MAX_SAID_LEN)..]);
        let last = anstream::adapter::strip_str(last.trim()).to_string();
        notes.extend((!last.is_empty()).then(|| format!("the agent's last words: {last}")));
    }
    Ok(notes)
}

pub fn named(paths: impl Iterator<Item = impl AsRef<Path>>) -> Option<String> {
    let names = paths.map(|path| path.as_ref().display().to_string());
    Some(runpen_host::first_few(names, MAX_NAMED)).filter(|it| !it.is_empty())
}

/// As the agent names itself to its provider.
fn version_of(run: &Timeline) -> Option<String> {
    let headers = &run.exchanges.first()?.request.headers;
    let (_, client) = headers.iter().find(|(name, _)| name == "user-agent")?;
    let client = client.lossy();
    let version = client
        .split([' ', '/'])
        .find(|it| it.starts_with(|c: char| c.is_ascii_digit()) && it.contains('.'))?;
    Some(version.chars().take(40).collect())
}
