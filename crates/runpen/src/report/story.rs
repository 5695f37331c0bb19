//! A run as `runpen show` prints it: a heading, the prompts with their steps, and the totals.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;

use runpen_agents::AUXILIARY_THREAD;
use runpen_checkpoint::Reason;
use runpen_host::first_few;
use runpen_report::{mcp_servers, model_hosts, traffic_by_host};
use runpen_store::{Status, Uncovered};
use runpen_timeline::{Diff, Edit, Timeline};

use super::outcome::fork_lines;
use super::phrases::{
    allow_host_options, commit_lines, cut_off_line, gap_lines, journal_line, limit_lines, totals,
};
pub use super::step::Detail;
use super::step::{MAX_LISTED, Step, StepWriter, changes_text};
use crate::output::{BOLD, CYAN, DIM, RED, YELLOW, duration, local_time, one_line};

/// The whole run in words.
pub fn render(timeline: &Timeline, history: &[Edit], detail: Detail) -> io::Result<String> {
    let mut story = Story::new(timeline, detail, None);
    story.heading();
    story.steps(history)?;
    story.closing(history)?;
    story.text += &fork_lines(timeline)?;
    Ok(story.text)
}

/// The run's heading, and only this step.
pub fn render_step(
    timeline: &Timeline,
    history: &[Edit],
    detail: Detail,
    step: u32,
) -> io::Result<String> {
    let mut story = Story::new(timeline, detail, Some(step));
    story.heading();
    let start = history.partition_point(|edit| edit.step < step);
    story.steps(&history[start..history.partition_point(|edit| edit.step <= step)])?;
    Ok(story.text)
}

struct Story<'a> {
    timeline: &'a Timeline,
    detail: Detail,
    /// The only step that is shown, if not all are.
    only_step: Option<u32>,
    /// The user's prompts, each with the step that it begins.
    prompts: Vec<(u32, &'a str)>,
    writer: StepWriter<'a>,
    /// What has been written so far.
    text: String,
}

impl<'a> Story<'a> {
    fn new(timeline: &'a Timeline, detail: Detail, only_step: Option<u32>) -> Self {
        let mut results = HashMap::new();
        if detail >= Detail::Whole {
            let shell_calls: HashSet<_> =
                timeline.commands.iter().filter_map(|command| command.call).collect();
            results = timeline.tool_results(|position| {
                let step = timeline.exchange(position.0).map(|exchange| exchange.during_step);
                !shell_calls.contains(&position) && (only_step.is_none() || only_step == step)
            });
        }
        let writer = StepWriter { timeline, detail, results };
        Self {
            timeline,
            detail,
            only_step,
            prompts: timeline.prompts(),
            writer,
            text: String::new(),
        }
    }

    /// Sorts all that is shown by step. A step with nothing to show is left out.
    fn sorted_by_step(&self, history: &[Edit]) -> BTreeMap<u32, Step<'a>> {
        let detail = self.detail;
        let mut steps = BTreeMap::<u32, Step<'a>>::new();
        let asking: HashSet<_> =
            self.timeline.commands.iter().filter_map(|command| Some(command.call?.0)).collect();
        for exchange in &self.timeline.exchanges {
            // Requests for titles and the like are in the JSON, and would only be noise here.
            let is_noise = exchange.request.thread == AUXILIARY_THREAD
                && !asking.contains(&exchange.request.exchange);
            if detail == Detail::Full || !is_noise {
                steps.entry(exchange.during_step).or_default().exchanges.push(exchange);
            }
        }
        for command in &self.timeline.commands {
            steps.entry(self.timeline.step_of(command)).or_default().commands.push(command);
        }
        for call in self.timeline.rpc_calls() {
            if detail == Detail::Full || call.tool().is_some() {
                steps.entry(call.request.step).or_default().rpc_calls.push(call);
            }
        }
        for (number, changes) in
            Diff::map_steps(self.timeline, history, |diff| changes_text(&diff, detail))
        {
            if !changes.is_empty() {
                steps.entry(number).or_default().changes = changes;
            }
        }
        steps.retain(|number, _| self.only_step.is_none_or(|only| only == *number));
        steps
    }

    fn line(&mut self, line: impl AsRef<str>) {
        self.text.extend([line.as_ref(), "\n"]);
    }

    fn short(&self, text: &str) -> String {
        self.detail.line(text)
    }

    fn heading(&mut self) {
        let summary = &self.timeline.record.summary;
        let launch = &self.timeline.launch;
        let state = match (self.timeline.record.status, self.timeline.exit) {
            (Status::Finished, Some(exit)) => {
                format!("{exit} after {}", duration(summary.duration_us))
            }
            (Status::Running, _) => "running".into(),
            _ => "interrupted".into(),
        };
        self.line(format!(
            "{BOLD}Run {}{BOLD:#}  {}  {state}",
            summary.id,
            local_time(summary.started_us)
        ));
        self.line(self.short(&launch.command_line()));
        let unboxed = if launch.switches.no_box { ", with no box" } else { "" };
        self.line(format!("{DIM}in {}{unboxed}{DIM:#}", self.short(&launch.cwd.lossy())));
        if let Some(branch) = &summary.branch {
            self.line(format!("on the branch {}", self.short(branch)));
        }
        if let Some(parent) = &launch.parent {
            let step = launch.fork.as_ref().map_or(0, |fork| fork.step);
            self.line(format!("on a copy, from step {step} of run {parent}"));
        }
    }

    fn steps(&mut self, history: &[Edit]) -> io::Result<()> {
        let number_width = self.timeline.steps().to_string().len() + 2;
        let mut last_model = None;
        for (number, step) in self.sorted_by_step(history) {
            self.prompt(number);
            if self.detail == Detail::OneLine {
                let line = self.writer.one_line(&step);
                self.line(format!("{BOLD}{number:number_width$}{BOLD:#}  {}", line.trim_start()));
                continue;
            }
            let mut subtitle = Vec::new();
            if let Some(request) = step.main_exchange().map(|exchange| &exchange.request) {
                // The model is named where it changes, and the exchange where one may want its body.
                if last_model.replace(&request.model) != Some(&request.model) {
                    subtitle.extend(request.model.as_deref().map(|model| self.short(model)));
                }
                subtitle.extend(
                    (self.detail >= Detail::Whole)
                        .then(|| format!("exchange {}", request.exchange)),
                );
            }
            match number {
                0 if self.timeline.steps() == 0 => self.line(""),
                0 => self.line(format!("\n{BOLD}Before the first step{BOLD:#}")),
                _ if subtitle.is_empty() => self.line(format!("\n{BOLD}Step {number}{BOLD:#}")),
                _ => self.line(format!(
                    "\n{BOLD}Step {number}{BOLD:#}  {DIM}{}{DIM:#}",
                    subtitle.join(", ")
                )),
            }
            self.text += &self.writer.body(&step)?;
        }
        Ok(())
    }

    /// Writes the prompt that begins the step `first`, if any, with the range of steps that answer it.
    fn prompt(&mut self, first: u32) {
        let Ok(index) = self.prompts.binary_search_by_key(&first, |(step, _)| *step) else {
            return;
        };
        let (_, prompt) = self.prompts[index];
        let mark = format!("{CYAN}>{CYAN:#} ");
        if self.detail == Detail::OneLine {
            return self.line(format!("\n{mark}{}", one_line(prompt.trim(), 100)));
        }
        let last = match self.prompts.get(index + 1) {
            Some((next_prompts_step, _)) => next_prompts_step.saturating_sub(1),
            None => self.timeline.steps(),
        };
        let steps =
            if last > first { format!("steps {first} to {last}") } else { format!("step {first}") };
        self.line(format!("\n{BOLD}Prompt {}{BOLD:#}  {DIM}{steps}{DIM:#}", index + 1));
        self.text += &self.detail.block(&mark, &mark, &self.timeline.whole_prompt(first, prompt));
    }

    /// Writes the totals, a few lists about the whole run, and whether the record is complete.
    fn closing(&mut self, history: &[Edit]) -> io::Result<()> {
        self.line(format!(
            "\n{}",
            totals(self.timeline, &Diff::with_renames(self.timeline, history))
        ));
        for line in commit_lines(self.timeline, history) {
            self.line(format!("Git: {line}"));
        }
        self.text += &limit_lines(self.timeline);
        self.labelled_list("Lost `cd`s", self.lost_cds());
        self.labelled_list("MCP servers", self.servers());
        let [of_commands, of_agent] = self.hosts();
        self.labelled_list("Traffic of commands", of_commands);
        self.labelled_list("Traffic of the agent itself, outside any command", of_agent);
        if let Some(options) = allow_host_options(self.timeline) {
            self.line(format!("To allow what was refused: {options}"));
        }
        for (reason, paths) in self.left_out()? {
            self.labelled_list(&format!("Not checkpointed ({reason})"), paths);
        }
        self.labelled_list("Changed, and saved for undo", self.uncovered(Uncovered::Saved));
        self.labelled_list("Changed, and not saved", self.uncovered(Uncovered::Output));
        for line in [cut_off_line(self.timeline), journal_line(self.timeline)].into_iter().flatten()
        {
            self.line(format!("Note: {}", one_line(&line, usize::MAX)));
        }
        let gaps = self.timeline.gaps();
        let is_running = self.timeline.record.status == Status::Running;
        if is_running && self.timeline.has_nothing_but_its_start() {
            self.line(
                "The first checkpoint is still being read; the steps so far will appear after that",
            );
        } else if gaps.is_empty() && is_running {
            self.line("Record complete so far");
        } else if gaps.is_empty() {
            self.line("Record complete");
        } else {
            self.line(format!("Record {YELLOW}incomplete{YELLOW:#}"));
            self.line(gap_lines(&gaps).trim_end());
        }
        Ok(())
    }

    /// Writes nothing if there are no `entries`.
    fn labelled_list(&mut self, label: &str, entries: Vec<String>) {
        if !entries.is_empty() {
            let limit = if self.detail == Detail::Full { usize::MAX } else { MAX_LISTED };
            self.line(format!("{label}: {}", first_few(entries, limit)));
        }
    }

    /// The left-out paths with this content that the box changed.
    fn uncovered(&self, wanted: Uncovered) -> Vec<String> {
        let writes = self.timeline.uncovered_writes(0).into_iter();
        let found = writes.filter(|(content, _)| *content == wanted);
        found.map(|(_, path)| self.short(&path.to_string_lossy())).collect()
    }

    fn lost_cds(&self) -> Vec<String> {
        let lost = self.timeline.commands.iter().filter_map(|command| {
            let folder = self.writer.folder_text(command.lost_cwd.as_ref()?.path());
            Some(format!("{folder} (step {})", command.during_step))
        });
        lost.collect()
    }

    fn servers(&self) -> Vec<String> {
        mcp_servers(self.timeline)
            .into_iter()
            .map(|(name, transport)| format!("{} ({transport})", self.short(&name)))
            .collect()
    }

    /// The hosts of the commands, and those of the agent. That it talks to its provider is no news.
    fn hosts(&self) -> [Vec<String>; 2] {
        let providers = model_hosts(self.timeline);
        let [mut of_commands, mut of_agent] = [Vec::new(), Vec::new()];
        for ((host, port), traffic) in traffic_by_host(self.timeline) {
            let address = self.short(&format!("{host}:{port}"));
            let text = match port {
                _ if traffic.refused => format!("{address} {RED}(refused){RED:#}"),
                _ if !traffic.reached => format!("{address} (not reached)"),
                80 | 443 => self.short(host),
                _ => address,
            };
            if traffic.by_command {
                of_commands.push(text);
            } else if self.detail == Detail::Full || traffic.refused || !providers.contains(host) {
                of_agent.push(text);
            }
        }
        [of_commands, of_agent]
    }

    /// The left-out paths, by their reason. Where the write journal saw all, dependencies are named only if
    /// they changed.
    fn left_out(&self) -> io::Result<BTreeMap<&'static str, Vec<String>>> {
        let names_dependencies =
            self.detail == Detail::Full || !self.timeline.has_seen_all_writes();
        let mut by_reason = BTreeMap::<_, Vec<_>>::new();
        for (path, reason) in self.timeline.left_out()? {
            if names_dependencies || reason != Reason::Dependencies {
                by_reason
                    .entry(reason.describe())
                    .or_default()
                    .push(self.short(&path.to_string_lossy()));
            }
        }
        Ok(by_reason)
    }
}
