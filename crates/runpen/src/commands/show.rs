//! `runpen show`: one run step by step, or one exchange's exact request or response.

use std::io::IsTerminal;
use std::path::Path;

use runpen_config::CurrentPrices;
use runpen_host::{Error, Machine, counted};
use runpen_report::json;
use runpen_store::{Body, Exit, Status};
use runpen_timeline::{Exchange, Timeline, continued_run, runs, runs_of_session};

use crate::args::ShowArgs;
use crate::report::story::{self, Detail};
use crate::report::story_cache::{ShownStory, StoryCache};
use crate::{output, pager};

pub fn show(machine: &Machine, project: &Path, args: &ShowArgs) -> Result<Exit, Error> {
    let all_runs = runs::list(machine)?;
    let (summary, status) = runs::choose(&all_runs, project, &args.run)?;
    let is_whole_story =
        !(args.json || args.session) && args.request.or(args.response).or(args.step).is_none();
    let mut cache = None;
    if is_whole_story && *status == Status::Finished {
        cache = StoryCache::open(machine, summary, &all_runs, detail(args));
    }
    if let Some(story) = cache.as_ref().and_then(StoryCache::read) {
        print_story(machine, project, &summary.id, &story)?;
        return Ok(Exit::SUCCESS);
    }
    let run = runs::open(machine, &summary.id)?;
    if let Some(number) = args.request {
        print_body(&run, find_exchange(&run, number)?.request.body)?;
    } else if let Some(number) = args.response {
        print_body(&run, response_body(&run, number)?)?;
    } else if args.session {
        show_session(machine, project, runs_of_session(machine, run)?, args)?;
    } else {
        show_run(machine, project, run, args, cache)?;
    }
    Ok(Exit::SUCCESS)
}

fn detail(args: &ShowArgs) -> Detail {
    match args.step {
        _ if args.full => Detail::Full,
        _ if args.oneline => Detail::OneLine,
        Some(_) => Detail::Whole,
        None => Detail::Short,
    }
}

fn show_run(
    machine: &Machine,
    project: &Path,
    mut run: Timeline,
    args: &ShowArgs,
    cache: Option<StoryCache>,
) -> Result<(), Error> {
    CurrentPrices::new(machine, &output::Stderr).update(&mut run.record.summary);
    if let Some(step) = args.step {
        runs::check_step(&run, step)?;
    }
    let history = runs::history(machine, &run)?;
    let continued = continued_run(machine, &run)?;
    if args.json {
        let whole = json::run(&run, &run.changes_in(&history))?.continuing(continued);
        return output::print_json(&match args.step {
            Some(step) => whole.only_step(step),
            None => whole,
        });
    }
    let text = match args.step {
        Some(step) => story::render_step(&run, &history, detail(args), step)?,
        None => story::render(&run, &history, detail(args))?,
    };
    let story = ShownStory { text, continued: continued.filter(|_| args.step.is_none()) };
    if let Some(cache) = cache {
        cache.write(&story);
    }
    let id = run.id().to_owned();
    // Freeing a long run would only delay the exit, unless a pager comes first.
    if std::io::stdout().is_terminal() {
        drop(run)
    } else {
        std::mem::forget(run)
    }
    print_story(machine, project, &id, &story)
}

fn print_story(
    machine: &Machine,
    project: &Path,
    id: &str,
    story: &ShownStory,
) -> Result<(), Error> {
    pager::print(machine, project, &story.text)?;
    if let Some(earlier) = &story.continued {
        output::note(&format!(
            "it goes on from run {earlier}; for all of it: `runpen show {id} --session`"
        ));
    }
    Ok(())
}

fn show_session(
    machine: &Machine,
    project: &Path,
    mut session: Vec<Timeline>,
    args: &ShowArgs,
) -> Result<(), Error> {
    let mut as_json = Vec::new();
    let mut stories = Vec::new();
    let mut earlier = None;
    let mut prices = CurrentPrices::new(machine, &output::Stderr);
    for run in &mut session {
        prices.update(&mut run.record.summary);
        let history = runs::history(machine, run)?;
        if args.json {
            as_json.push(json::run(run, &run.changes_in(&history))?.continuing(earlier));
        } else {
            stories.push(story::render(run, &history, detail(args))?);
        }
        earlier = Some(run.id().to_owned());
    }
    if args.json {
        return output::print_json(&as_json);
    }
    drop(session);
    pager::print(machine, project, &stories.join("\n"))
}

fn find_exchange(timeline: &Timeline, number: u32) -> Result<&Exchange, Error> {
    timeline.exchange(number).ok_or_else(|| {
        let id = timeline.id();
        let count = counted(timeline.exchanges.len(), "exchange");
        not_in_run(
            timeline,
            format!("there is no exchange {number}: run {id} has {count}, counted from 1"),
        )
    })
}

fn response_body(timeline: &Timeline, number: u32) -> Result<Body, Error> {
    match &find_exchange(timeline, number)?.response {
        Some(response) if response.status.is_some() => Ok(response.body),
        _ => Err(not_in_run(timeline, format!("exchange {number} has no answer"))),
    }
}

fn not_in_run(timeline: &Timeline, message: String) -> Error {
    Error::not_found(message).hint(format!("runpen show {}", timeline.id()))
}

/// Prints the exact bytes, except to a terminal, which gets them escaped, and Bedrock's frames as text.
fn print_body(timeline: &Timeline, body: Body) -> Result<(), Error> {
    let bytes = timeline.record.body(body)?;
    if std::io::stdout().is_terminal() {
        let text = runpen_dialect::event_stream::to_text(&bytes);
        let text = output::safe(String::from_utf8_lossy(&text).trim_end());
        return output::print(&format!("{text}\n"));
    }
    output::print_bytes(&bytes)
}
