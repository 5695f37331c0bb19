//! `runpen compare`. Each fork is a `runpen fork` of its own, so that one cannot stop another.

use std::ffi::OsString;
use std::process::{Command, Stdio};
use std::sync::Mutex;

use runpen_run::{Error, Interrupts, Machine, check_fork};
use runpen_store::Exit;
use runpen_timeline::Timeline;
use serde_json::json;

use super::SUCCESS;
use super::fork::Given;
use crate::args::{Compare, Forking};
use crate::output::{self, counted, one_line};
use crate::report::outcome::{self, Outcome};

pub fn compare(machine: &Machine, parent: &Timeline, args: &Compare) -> Result<Exit, Error> {
    let given = Given::new(machine, parent, &args.how)?;
    let models: Vec<_> =
        args.models.iter().map(|it| it.trim()).filter(|it| !it.is_empty()).collect();
    if models.is_empty() {
        return Err(Error::new("no model is named").hint("write `--models A,B`"));
    }
    models
        .iter()
        .try_for_each(|model| check_fork(machine, parent, &given.wish(args.from, Some(model))))?;
    let (id, interrupts) = (&parent.run.summary.id, Interrupts::catch()?);
    let all: Vec<_> =
        models.iter().flat_map(|it| std::iter::repeat_n(*it, args.repeat.get())).collect();
    output::note(&format!(
        "starting {} of run {id} from step {}",
        counted(all.len(), "fork"),
        args.from.max(1)
    ));

    let (waiting, ended) = (Mutex::new(all.iter().enumerate()), Mutex::new(Vec::new()));
    let work = || {
        while let Some((place, model)) =
            waiting.lock().ok().and_then(|mut it| it.next()).filter(|_| !interrupts.has_come())
        {
            let outcome = fork(machine, id, model, args, &interrupts);
            let Ok(mut ended) = ended.lock() else { return };
            output::note(&format!(
                "{} of {}: {}: {}",
                ended.len() + 1,
                all.len(),
                one_line(model, 80),
                outcome.result()
            ));
            ended.push((place, outcome));
        }
    };
    std::thread::scope(|scope| {
        (0..args.jobs.get().min(all.len())).for_each(|_| drop(scope.spawn(work)))
    });
    let mut ended = ended.into_inner().unwrap_or_default();
    ended.sort_by_key(|(place, _)| *place);
    let outcomes: Vec<_> = ended.into_iter().map(|(_, it)| it).collect();
    if args.how.json {
        output::print_json(&json!(outcomes))?;
    } else {
        output::print(&outcome::table(&outcomes))?;
        output::note("next: `runpen show RUN`, `runpen diff RUN RUN`, or `runpen apply RUN`");
    }
    Ok(if interrupts.has_come() { Exit::Code(130) } else { SUCCESS })
}

fn fork(
    machine: &Machine,
    id: &str,
    model: &str,
    args: &Compare,
    interrupts: &Interrupts,
) -> Outcome {
    let started = || {
        let (said, printed) = (tempfile::tempfile()?, tempfile::tempfile()?);
        let mut command = Command::new(&machine.binary);
        command
            .args([
                "fork",
                id,
                "--json",
                &format!("--model={model}"),
                &format!("--from={}", args.from),
            ])
            .args(options(&args.how));
        interrupts.wait_for(
            command
                .stdin(Stdio::null())
                .stdout(printed.try_clone()?)
                .stderr(said.try_clone()?)
                .spawn()?,
        )?;
        let read = |mut file: std::fs::File| {
            let mut bytes = Vec::new();
            std::io::Seek::rewind(&mut file)
                .and_then(|()| std::io::Read::read_to_end(&mut file, &mut bytes))
                .map(|_| bytes)
        };
        let said = String::from_utf8_lossy(&read(said)?).into_owned();
        let error =
            said.lines().rev().find_map(|it| it.strip_prefix("error: ")).unwrap_or("interrupted");
        serde_json::from_slice(&read(printed)?).map_err(|_| std::io::Error::other(error))
    };
    let failed = |error: std::io::Error| Outcome {
        error: Some(error.to_string()),
        passed: args.how.verify.as_ref().map(|_| false),
        ..Outcome::default()
    };
    Outcome { model: Some(model.into()), ..started().unwrap_or_else(failed) }
}

fn options(
    Forking { prompt, verify, max_steps, max_tokens, net, allow_host, env, json: _ }: &Forking,
) -> Vec<OsString> {
    let net = net.map(|it| format!("{it:?}").to_lowercase());
    let single = [
        ("prompt", prompt.clone()),
        ("verify", verify.clone()),
        ("max-steps", max_steps.map(|it| it.to_string())),
        ("max-tokens", max_tokens.map(|it| it.to_string())),
        ("net", net),
    ];
    let texts = single
        .into_iter()
        .filter_map(|(name, value)| Some(format!("--{name}={}", value?)))
        .chain(allow_host.iter().map(|it| format!("--allow-host={it}")));
    texts
        .map(OsString::from)
        .chain(env.iter().flat_map(|it| ["--env".into(), it.clone()]))
        .collect()
}
