//! How a fork came out, alone or beside others.

use std::io;

use runpen_dialect::Usage;
use runpen_run::Machine;
use runpen_snapshot::patch;
use runpen_store::{Event, Exit};
use runpen_timeline::{ChangeKind, Exchange, Timeline};
use serde::{Deserialize, Serialize};

use crate::output::{BOLD, DIM, GREEN, RED, duration, one_line, safe};
use crate::settings::{Price, Settings};

const MAX_CHECK_LINES: usize = 10;

/// Scripts rely on these keys.
#[derive(Default, Serialize, Deserialize)]
pub struct Outcome {
    pub model: Option<String>,
    pub run: Option<String>,
    /// `None` with no check.
    pub passed: Option<bool>,
    pub exit_code: Option<i32>,
    pub steps: u32,
    pub usage: Usage,
    /// In dollars.
    pub cost: Option<f64>,
    pub duration_ms: u64,
    pub added: usize,
    pub removed: usize,
    /// Why it did not run to its end.
    pub error: Option<String>,
    pub lost: Vec<String>,
}

fn lost(run: &Timeline) -> Vec<String> {
    run.run
        .records
        .iter()
        .filter_map(
            |it| if let Event::Lost { what } = &it.event { Some(what.clone()) } else { None },
        )
        .collect()
}

fn limit(run: &Timeline) -> Option<String> {
    run.run.records.iter().find_map(|it| {
        if let Event::Limit { option } = &it.event {
            Some(format!("stopped at `{option}`"))
        } else {
            None
        }
    })
}

pub fn of(machine: &Machine, run: &Timeline, settings: &Settings) -> io::Result<Outcome> {
    let last = run.exchanges.iter().rfind(|it| it.request.step.is_some());
    let destination = run.launch.fork.as_ref().and_then(|it| it.destination.as_ref());
    let mut outcome = Outcome {
        model: destination
            .map(|it| format!("{}/{}", it.provider, it.model))
            .or(last.and_then(|it| it.request.model.clone())),
        run: Some(run.run.summary.id.clone()),
        passed: run.check().map(|(_, exit, _)| exit == Exit::Code(0)),
        exit_code: run.exit.map(Exit::code),
        steps: run.steps(),
        usage: run.usage(),
        cost: cost(machine, run, settings),
        duration_ms: run.checkpoint_times.last().map_or(0, |it| it / 1000),
        error: limit(run).or(last.and_then(|it| it.answer.error.clone())),
        lost: lost(run),
        ..Outcome::default()
    };
    for change in
        run.net_changes(run.history()?.iter()).iter().filter(|it| ChangeKind::of(it).is_some())
    {
        let [added, removed] = patch(&run.run.objects, change)?.counts.unwrap_or_default();
        (outcome.added, outcome.removed) = (outcome.added + added, outcome.removed + removed);
    }
    Ok(outcome)
}

/// `None` unless each model that it used has a price.
fn cost(machine: &Machine, run: &Timeline, settings: &Settings) -> Option<f64> {
    let catalogue = runpen_run::catalogue(machine, run);
    let destination = run.launch.fork.as_ref().and_then(|it| it.destination.as_ref());
    let of = |exchange: &Exchange| {
        let (model, url) = (exchange.request.model.as_deref()?, &exchange.request.url);
        let by_url = || {
            catalogue
                .as_object()?
                .iter()
                .find(|(_, it)| it["api"].as_str().is_some_and(|api| url.starts_with(api)))
                .map(|(id, _)| &**id)
        };
        let vendor = ["anthropic", "openai", "google"]
            .into_iter()
            .find(|it| url.split('/').nth(2).is_some_and(|host| host.contains(it)));
        let provider =
            destination.map(|it| &*it.provider).or_else(by_url).or(vendor).unwrap_or_default();
        let listed = &catalogue[provider]["models"][model]["cost"];
        let listed = || {
            Some(Price {
                input: listed["input"].as_f64()?,
                output: listed["output"].as_f64()?,
                cache_read: listed["cache_read"].as_f64(),
                cache_write: listed["cache_write"].as_f64(),
            })
        };
        let own =
            settings.prices.get(&format!("{provider}/{model}")).or(settings.prices.get(model));
        Some(own.copied().or_else(listed)?.of(exchange.answer.usage))
    };
    run.exchanges
        .iter()
        .filter(|it| it.succeeded())
        .map(of)
        .try_fold(0.0, |sum, cost| Some(sum + cost?))
}

/// What is told of a fork and of no other run.
pub fn fork_lines(run: &Timeline) -> io::Result<String> {
    let (mut lines, lost) =
        (Vec::from_iter(limit(run).map(|it| format!("It was {it}."))), lost(run));
    lines.extend(
        (!lost.is_empty()).then(|| format!("Left out in translation: {}.", safe(&lost.join(", ")))),
    );
    match run.check() {
        Some((command, Exit::Code(0), _)) => {
            lines.push(format!("`{}` {GREEN}passed{GREEN:#}.", one_line(command, 200)))
        }
        Some((command, exit, output)) => {
            lines.push(format!("`{}` {RED}failed{RED:#}, with {exit}.", one_line(command, 200)));
            let output = String::from_utf8_lossy(&run.run.body(output)?).into_owned();
            let last = output.lines().skip(output.lines().count().saturating_sub(MAX_CHECK_LINES));
            lines.extend(last.map(|it| format!("  {DIM}│{DIM:#} {}", one_line(it, 200))));
        }
        None => {}
    }
    Ok(lines.into_iter().map(|it| it + "\n").collect())
}

impl Outcome {
    pub fn result(&self) -> String {
        let result = match (self.passed, self.exit_code) {
            (Some(true), _) => "passed".into(),
            (Some(false), _) | (_, None) => "failed".into(),
            (None, Some(code)) => format!("exit {code}"),
        };
        self.error.as_ref().map_or(result.clone(), |it| format!("{result} ({})", one_line(it, 100)))
    }
}

pub fn table(outcomes: &[Outcome]) -> String {
    let titles = [
        "MODEL",
        "RUN",
        "STEPS",
        "IN",
        "CACHE READ",
        "CACHE WRITE",
        "OUT",
        "COST",
        "TIME",
        "LINES",
        "RESULT",
    ];
    let cells = |it: &Outcome| {
        let [steps, input, read, written, output] = [
            it.steps.into(),
            it.usage.input,
            it.usage.cache_read,
            it.usage.cache_write,
            it.usage.output,
        ]
        .map(|it: u64| it.to_string());
        let (model, run) = (
            one_line(it.model.as_deref().unwrap_or_default(), 60),
            it.run.clone().unwrap_or("-".into()),
        );
        let cost = it.cost.map_or("unknown".into(), |it| format!("${it:.4}"));
        [
            model,
            run,
            steps,
            input,
            read,
            written,
            output,
            cost,
            duration(it.duration_ms * 1000),
            format!("+{} -{}", it.added, it.removed),
            it.result(),
        ]
    };
    let rows: Vec<_> =
        [titles.map(str::to_owned)].into_iter().chain(outcomes.iter().map(cells)).collect();
    let line = |row: &[String; 11]| {
        let cell = |(at, text): (usize, &String)| {
            let width = rows.iter().map(|it| it[at].chars().count()).max().unwrap_or(0);
            if (2..10).contains(&at) { format!("{text:>width$}") } else { format!("{text:width$}") }
        };
        Vec::from_iter(row.iter().enumerate().map(cell)).join("  ").trim_end().to_owned()
    };
    format!(
        "{BOLD}{}{BOLD:#}\n{}",
        line(&rows[0]),
        String::from_iter(rows[1..].iter().map(|it| line(it) + "\n"))
    )
}
