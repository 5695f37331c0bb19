//! Reads the folder in which OrcaReplay keeps a run, as far as `show` and the viewer need it.

mod converter;
mod event_log;
mod snapshots;

use std::io;
use std::path::Path;

use runpen_agents::{Agent, EXEC};
use runpen_files::{Dir, OsText};
use runpen_store::{
    Event, Exit, Gap, GapKind, Record, Root, RootKind, RunReader, Store, StoredLaunch, Summary,
    Switches,
};
use serde_json::Value;

use self::converter::{Converted, MAX_FILE_LEN, convert};
use self::event_log::{EventLog, list, text};

/// Converts the run in `folder` to a run in the store `into`, and opens that.
pub fn read(folder: &Path, into: &Store) -> io::Result<RunReader> {
    let dir = Dir::open(folder)?;
    let manifest: Value = serde_json::from_str(&read_text(&dir, "manifest.json")?)
        .map_err(|error| io::Error::other(format!("`manifest.json`: {error}")))?;
    let log = EventLog::parse(&read_text(&dir, "events.jsonl")?);
    let program = text(&manifest["adapter"]["id"]).split('-').next().unwrap_or_default();
    let agent = runpen_agents::by_program(program).unwrap_or(EXEC);

    let draft = into.create_draft()?;
    let Converted { records, gaps, steps } = convert(&dir, &log, agent, &draft)?;
    let title = first_prompt(&records).unwrap_or(text(&manifest["run_id"]));
    let started = text(&manifest["created_at"]).parse::<jiff::Timestamp>();
    let summary = Summary {
        id: draft.id().into(),
        started_us: started.map_or(0, |time| time.as_microsecond().max(0) as u64),
        title: title.chars().take(Summary::MAX_TITLE_CHARS).collect(),
        steps,
        duration_us: log.duration_us(),
        exit: exit_of(&log),
        ..Summary::default()
    };

    draft.record(&Record { at_us: 0, event: Event::Start(launch_of(&manifest, agent).into()) })?;
    for record in &records {
        draft.record(record)?;
    }
    let record_at_end = |event| draft.record(&Record { at_us: summary.duration_us, event });
    for message in gaps {
        record_at_end(Event::Gap(Gap::new(GapKind::Imported, message)))?;
    }
    if let Some(exit) = summary.exit {
        record_at_end(Event::End { exit })?;
    }
    draft.put_in_place(into, &summary)?;
    into.open_run(&summary.id)
}

fn read_text(dir: &Dir, name: &str) -> io::Result<String> {
    let bytes = dir.read(name, MAX_FILE_LEN).map_err(|error| {
        io::Error::other(format!("it is no run of OrcaReplay's: `{name}`: {error}"))
    })?;
    Ok(match runpen_files::decode_text(&bytes) {
        Some(decoded) => decoded,
        None => String::from_utf8_lossy(&bytes).into_owned(),
    })
}

fn launch_of(manifest: &Value, agent: &dyn Agent) -> StoredLaunch {
    let cwd = OsText::from(text(&manifest["cwd"]));
    StoredLaunch {
        agent: agent.name().into(),
        program: text(&manifest["argv"][0]).into(),
        args: list(&manifest["argv"]).iter().skip(1).map(|arg| text(arg).into()).collect(),
        roots: vec![Root { path: cwd.clone(), kind: RootKind::Project }],
        cwd,
        switches: Switches { no_box: true, ..Switches::default() },
        ..StoredLaunch::default()
    }
}

fn exit_of(log: &EventLog) -> Option<Exit> {
    let end = log.of_type("run.end").next()?;
    Some(Exit::Code(end["attrs"]["exit_code"].as_i64().unwrap_or(1) as i32))
}

fn first_prompt(records: &[Record]) -> Option<&str> {
    records.iter().find_map(|record| match &record.event {
        Event::Request(request) => request.prompt.as_deref(),
        _ => None,
    })
}
