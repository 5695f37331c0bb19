//! `runpen export`

use std::io::Write;
use std::path::{Path, PathBuf};

use runpen_archive::{ExportError, Files};
use runpen_run::{Error, Machine, Scratch, keys_today, post_json};
use runpen_secrets::Redactor;
use runpen_snapshot::Reason;
use runpen_store::{Exit, Status, Store};
use runpen_timeline::Timeline;
use runpen_viewer::View;
use serde_json::{Value, json};

use super::SUCCESS;
use crate::args::{Export, Format};
use crate::output::{self, counted, listed};
use crate::report::json;

pub fn export(machine: &Machine, run: &Timeline, args: &Export) -> Result<Exit, Error> {
    let (id, scratch) = (&run.run.summary.id, Scratch::new(&machine.state)?);
    let (files, ending) = match args.format() {
        Format::Bundle if run.run.status == Status::Running => {
            return Err(Error::new(format!("run {id} is still going")).hint("wait for its end"));
        }
        Format::Bundle => (if args.no_git { Files::AllButGit } else { Files::All }, "runpen"),
        Format::Html => (Files::Changed, "html"),
        Format::Otlp => (Files::Changed, "json"),
    };
    let target = args.output.clone().unwrap_or(format!("{id}.{ending}").into());
    if target == Path::new("-") {
        return Err(
            Error::new("standard output is for the report of what was removed").hint("name a file")
        );
    }
    let url = target.to_str().filter(|it| it.starts_with("http://") || it.starts_with("https://"));
    if url.is_some() && args.format() != Format::Otlp {
        return Err(Error::new("only `--format otlp` can be sent to a URL").hint("name a file"));
    }
    let store = Store::open(&scratch.folder("store")?)?;
    let done = runpen_archive::export(
        &run.run,
        known_secrets(machine, run),
        files,
        &store,
        &scratch.folder("git")?,
    )
    .map_err(explain)?;
    let copy = Timeline::new(store.open_run(id)?)?;
    let lacks = if args.format() == Format::Bundle { lacking(&copy)? } else { Vec::new() };
    match (args.format(), url) {
        (Format::Otlp, Some(url)) => send(machine, url, &runpen_viewer::spans(&copy)?)?,
        (Format::Otlp, None) => {
            write(&target, |to| writeln!(to, "{}", runpen_viewer::spans(&copy)?))?
        }
        (Format::Bundle, _) => write(&target, |to| store.write_bundle(id, to))?,
        (Format::Html, _) => {
            let (known, history) = (json::outline(&copy)?, copy.history()?);
            write(&target, |to| {
                to.write_all(runpen_viewer::html(&View::new(copy, history), known)?.as_bytes())
            })?;
        }
    }
    let withheld = Vec::from_iter(done.withheld.iter().map(|it| it.to_string_lossy()));
    if args.json {
        let removed: Value =
            done.removed.iter().map(|it| json!({"what": it.what, "places": it.places})).collect();
        let report = json!({"run": id, "output": target.to_string_lossy(), "removed": removed, "withheld": withheld, "lacks": lacks});
        return output::print_json(&report).map(|()| SUCCESS);
    }
    let mut lines = vec![format!(
        "exported run {id} to {}",
        url.map_or(format!("`{}`", target.display()), |_| "the collector".into())
    )];
    lines.extend(
        done.removed
            .iter()
            .map(|it| format!("removed {} from {}", it.what, counted(it.places, "place"))),
    );
    lines.extend(done.removed.is_empty().then(|| "found no secret to remove".into()));
    lines.extend(listed(&withheld).map(|it| format!("withheld, as ignored files: {it}")));
    lines.extend(listed(&lacks).map(|it| format!("it lacks, as the checkpoints do: {it}")));
    output::print(&output::safe(&(lines.join("\n") + "\n"))).map(|()| SUCCESS)
}

/// The dependency folders and the like that no checkpoint has.
pub fn lacking(run: &Timeline) -> Result<Vec<String>, Error> {
    let left_out = run
        .left_out()?
        .into_iter()
        .filter(|(_, why)| !matches!(why, Reason::Withheld | Reason::RunOutput));
    Ok(left_out.map(|(path, _)| path.to_string_lossy().into()).collect())
}

fn known_secrets(machine: &Machine, run: &Timeline) -> Redactor {
    let mut redactor = crate::variables::redactor(machine);
    keys_today(machine, run)
        .secrets()
        .iter()
        .for_each(|key| redactor.add("your provider's key", key.expose()));
    redactor
}

fn explain(error: ExportError) -> Error {
    let message = match error {
        ExportError::Io(error) => return error.into(),
        ExportError::Git(error) => format!("cannot export git's history: {error}"),
        ExportError::SecretInGit { what, object } => format!(
            "git's object {object} holds {what}, which cannot be removed from a history; nothing was exported"
        ),
    };
    Error::new(message).hint("add `--no-git`")
}

/// The file appears whole, or not at all.
fn write(
    target: &Path,
    fill: impl FnOnce(&mut dyn Write) -> std::io::Result<()>,
) -> Result<(), Error> {
    let written = || {
        let target = target.canonicalize().unwrap_or_else(|_| PathBuf::from(".").join(target));
        if target.exists() && !target.is_file() {
            return fill(&mut std::fs::File::options().write(true).open(target)?);
        }
        let mut draft = tempfile::NamedTempFile::new_in(target.parent().unwrap_or(&target))
            .map_err(|it| match it.kind() {
                std::io::ErrorKind::NotFound => std::io::Error::other("its folder does not exist"),
                kind => kind.into(),
            })?;
        fill(&mut draft)?;
        Ok(draft.persist(target).map(drop)?)
    };
    written().map_err(|error| {
        Error::new(format!("cannot write `{}`: {error}", target.display()))
            .hint("name another file with `-o`")
    })
}

fn send(machine: &Machine, url: &str, spans: &Value) -> Result<(), Error> {
    let url = format!("{}/v1/traces", url.trim_end_matches('/').trim_end_matches("/v1/traces"));
    let given = ["OTEL_EXPORTER_OTLP_TRACES_HEADERS", "OTEL_EXPORTER_OTLP_HEADERS"]
        .iter()
        .find_map(|it| machine.env.get(*it)?.to_str());
    let header = |pair: &str| {
        let (name, value) = pair.split_once('=')?;
        Some((
            name.trim().parse().ok()?,
            http::HeaderValue::from_bytes(&Vec::from_iter(percent_encoding::percent_decode_str(
                value.trim(),
            )))
            .ok()?,
        ))
    };
    let headers = given
        .unwrap_or_default()
        .split(',')
        .filter(|it| !it.trim().is_empty())
        .map(header)
        .collect::<Option<_>>();
    let headers = headers.ok_or_else(|| {
        Error::new("`OTEL_EXPORTER_OTLP_HEADERS` cannot be read")
            .hint("write it as `NAME=VALUE,NAME=VALUE`")
    })?;
    let said = post_json(machine, &url, headers, spans.to_string()).map_err(|it| {
        it.hint("name a collector's OTLP/HTTP address, such as `http://localhost:4318`")
    })?;
    let refusal = &serde_json::from_str::<Value>(&said).unwrap_or_default()["partialSuccess"];
    refusal["errorMessage"]
        .as_str()
        .filter(|it| !it.is_empty())
        .iter()
        .for_each(|it| output::warning(&format!("the collector says: {it}")));
    Ok(())
}
