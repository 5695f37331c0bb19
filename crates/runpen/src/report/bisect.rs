//! What `runpen bisect` has found, in words and as JSON.

use std::collections::HashMap;

use runpen_host::{Error, counted};
use runpen_run::CheckResult;
use runpen_timeline::bisect::{Candidates, Search, Suspects, Trial, Verdict};
use runpen_timeline::{Diff, Timeline};
use serde_json::{Value, json};

use super::excerpts::{Extent, hunk_lines, output_lines};
use super::outcome::CHECK_OUTPUT;
use super::phrases::change_text;
use crate::output::{BOLD, CYAN, DIM, hint_line, one_line};

const MAX_WIDTH: usize = 200;
const MAX_FILES: usize = 20;
const HUNKS: Extent = Extent { lines: 60, width: MAX_WIDTH };

/// A search that has ended.
pub struct Bisection<'a> {
    pub run: &'a Timeline,
    pub check: &'a str,
    pub candidates: &'a Candidates<'a>,
    pub search: Search,
    /// How the check ended in each state that was tried.
    pub results: HashMap<usize, CheckResult>,
}

/// Such as `at the start`, or `after step 3`.
pub fn place_of(run: &Timeline, candidates: &Candidates<'_>, state: usize) -> String {
    let candidate = &candidates.states[state];
    match (candidate.step, run.checkpoints[candidate.checkpoint].moment) {
        (None, runpen_store::Moment::Step(step @ 2..)) => format!("before step {step}"),
        (None, _) => "at the start".into(),
        (Some(0), _) => format!("after change {state}"),
        (Some(step), _) => format!("after step {step}"),
    }
}

impl Bisection<'_> {
    /// What led to the first failure. `None` unless the check passed before that.
    fn suspects(&self) -> Option<Suspects<'_>> {
        let Verdict::Breaks { last_good, first_bad } = self.search.verdict() else { return None };
        Some(self.candidates.between(last_good, first_bad))
    }

    /// Whether the search has narrowed the failure down to one change.
    pub fn is_conclusive(&self) -> bool {
        matches!(self.search.verdict(), Verdict::Breaks { last_good, first_bad } if last_good + 1 == first_bad)
    }

    pub fn json(&self) -> Value {
        let verdict = match self.search.verdict() {
            Verdict::Breaks { .. } if self.is_conclusive() => "found",
            Verdict::Breaks { .. } => "ambiguous",
            Verdict::FailsAtStart(_) => "fails_at_start",
            Verdict::PassesAtEnd(_) => "passes_at_end",
            Verdict::Untestable => "untestable",
        };
        let mut report = json!({
            "run": self.run.id(),
            "step": null,
            "command": null,
            "tries": self.search.tries(),
            "verdict": verdict,
        });
        let Some(suspects) = self.suspects() else { return report };
        if self.is_conclusive() {
            report["step"] = json!(suspects.steps.last());
            report["command"] = json!(suspects.commands.last());
        }
        let changes = self.run.net_changes(suspects.edits.iter().copied());
        let diff = Diff::of_changes(changes, &self.run.record.objects);
        report["steps"] = json!(suspects.steps);
        report["commands"] = json!(suspects.commands);
        report["tools"] = suspects.tools.iter().map(|label| &*label.tool).collect();
        report["outside"] = json!(suspects.includes_outside);
        report["files"] =
            diff.files.iter().map(|file| file.change.path.to_string_lossy()).collect();
        report
    }

    /// `earlier_run` is the run that this one goes on from, if any.
    pub fn text(&self, earlier_run: Option<&str>) -> Result<String, Error> {
        let check = format!("`{}`", one_line(self.check, MAX_WIDTH));
        let id = self.run.id();
        let place = |state| place_of(self.run, self.candidates, state);
        let is_unchanged = self.candidates.states.len() == 1;
        Ok(match self.search.verdict() {
            Verdict::Breaks { last_good, first_bad } => {
                let suspects = self.candidates.between(last_good, first_bad);
                let tries = self.search.tries();
                let heading = if self.is_conclusive() {
                    format!(
                        "{check} first fails {BOLD}{}{BOLD:#} of run {id}, found in {tries} tries:",
                        place(first_bad)
                    )
                } else {
                    format!(
                        "{check} passes {} of run {id}, and fails {}. It skipped all between them, so it may be any of these:",
                        place(last_good),
                        place(first_bad)
                    )
                };
                let parts = [causes(&suspects), self.changes(&suspects)?, self.failure(first_bad)];
                format!("{heading}\n{}{}", parts.join("\n"), self.next_commands(&suspects))
            }
            Verdict::FailsAtStart(state) => {
                let mut text = format!("{check} already fails {} of run {id}", place(state));
                text += if state > 0 { ", and skipped all before that.\n" } else { ".\n" };
                text += &self.failure(state);
                text += &hint_line(
                    "if it needs a file that came later, add `--with PATH`, or begin at a later step with `--from N`; a try has no network",
                );
                if let Some(earlier) = earlier_run {
                    text += &hint_line(&format!(
                        "this run goes on from another: `runpen bisect {earlier} -- …`"
                    ));
                }
                text
            }
            Verdict::PassesAtEnd(_) if is_unchanged => {
                format!(
                    "{check} passes at the end of run {id}, and no file changed on the way there.\n"
                )
            }
            Verdict::PassesAtEnd(state) if state + 1 < self.candidates.states.len() => {
                format!(
                    "{check} passes {} of run {id}, and skipped all after that.\n",
                    place(state)
                )
            }
            Verdict::PassesAtEnd(state) => {
                let start = if self.search.trial(0) == Some(Trial::Failed) {
                    ", though it fails at the start"
                } else {
                    ""
                };
                format!("{check} passes at the end of run {id}, {}{start}.\n", place(state))
                    + &hint_line("if it failed on the way, end at that step with `--to N`")
            }
            Verdict::Untestable => {
                format!("{check} skipped every checkpoint of run {id}, with status 125.\n")
            }
        })
    }

    fn changes(&self, suspects: &Suspects<'_>) -> Result<String, Error> {
        let changes = self.run.net_changes(suspects.edits.iter().copied());
        let mut diff = Diff::of_changes(changes, &self.run.record.objects);
        diff.join_renames()?;
        if diff.files.is_empty() {
            return Ok("No file changed there, only folders or git's refs.\n".into());
        }
        let mut text = String::new();
        for file in diff.files.iter().take(MAX_FILES) {
            text += &format!(
                "{}\n{}",
                change_text(file, MAX_WIDTH),
                hunk_lines(&diff.patch(file)?, "  ", HUNKS)
            );
        }
        if let Some(more) = diff.files.len().checked_sub(MAX_FILES).filter(|more| *more > 0) {
            text += &format!("{DIM}… and {}{DIM:#}\n", counted(more, "more file"));
        }
        Ok(text)
    }

    /// How the check ended in a state in which it failed.
    fn failure(&self, state: usize) -> String {
        let Some(CheckResult { exit, output }) = self.results.get(&state) else {
            return String::new();
        };
        let lines = output_lines(output, "  ", CHECK_OUTPUT);
        format!(
            "The check then ends with {exit}{}\n{lines}",
            if lines.is_empty() { "." } else { ":" }
        )
    }

    fn next_commands(&self, suspects: &Suspects<'_>) -> String {
        let id = self.run.id();
        let step = suspects.steps.first().copied().unwrap_or(0);
        let launch = &self.run.launch;
        let is_own = suspects.edits.iter().any(|edit| !edit.cause.is_outside());
        let mut text = String::new();
        if is_own && launch.parent.is_none() && launch.imported.is_none() {
            text += &match step {
                0 => format!("To take back the whole run: `runpen undo {id}`\n"),
                _ => format!(
                    "To take back step {step} and all after it: `runpen undo {id} --to {step}`\n"
                ),
            };
        }
        if step > 0 {
            text += &format!("To try again from there: `runpen fork {id} --from {step}`\n");
        }
        if text.is_empty() { text } else { format!("\n{text}") }
    }
}

/// A line for each command, tool or other cause.
fn causes(suspects: &Suspects<'_>) -> String {
    let short = |text: &str| one_line(text, MAX_WIDTH);
    let commands =
        suspects.commands.iter().map(|command| format!("{BOLD}${BOLD:#} {}", short(command)));
    let tools = suspects
        .tools
        .iter()
        .map(|label| format!("{CYAN}{}{CYAN:#} {}", short(&label.tool), short(&label.subject)));
    let program = suspects
        .includes_program
        .then(|| "a change by the agent itself, in none of its commands".into());
    let outside = suspects.includes_outside.then(|| "a change from outside the run".into());
    tools.chain(commands).chain(program).chain(outside).map(|line| format!("  {line}\n")).collect()
}
