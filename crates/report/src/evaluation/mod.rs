//! The results of `runpen eval`: each trial, and what they add up to.

mod junit;
mod saved;
mod statistics;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use self::junit::junit;
pub use self::saved::{RESULTS_FILE, saved_evaluations, saved_files};
pub use self::statistics::Estimate;

/// What `eval --json` prints, less the sums. Scripts rely on these keys.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Evaluation {
    /// The suite's file, relative to the project if it is in there.
    pub suite: String,
    /// Changes with all that the suite's file says, apart from its thresholds.
    pub suite_version: String,
    pub project: String,
    /// The same for all shards of one evaluation.
    pub fingerprint: String,
    /// As `2/4`.
    pub shard: Option<String>,
    /// How many trials all shards have together.
    pub planned: usize,
    pub started_ms: u64,
    /// The dollars of all priced calls, those of tries that were given up included.
    pub spent: f64,
    pub tasks: Vec<Task>,
    pub variants: Vec<Variant>,
    pub trials: Vec<Trial>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Task {
    pub name: String,
    /// Changes with anything that the task's check depends on.
    pub key: String,
    /// Whether its check passes before the agent has done anything. `None` if that is not known.
    pub passes_at_start: Option<bool>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Variant {
    pub name: String,
    /// The share of its trials that must pass.
    pub threshold: Option<f64>,
}

/// One task, tried once with one variant.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Trial {
    pub task: String,
    pub variant: String,
    /// Counts from 1.
    pub repeat: u32,
    /// Changes with anything that the trial depends on.
    pub key: String,
    pub tries: u32,
    #[serde(flatten)]
    pub result: TrialResult,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TrialResult {
    /// The fork's id.
    pub run: Option<String>,
    /// `None` if the trial has not ended, or has an `error`.
    pub passed: Option<bool>,
    /// How the machinery failed. That says nothing of the task.
    pub error: Option<String>,
    /// The cap that stopped the agent before its check.
    pub stopped: Option<String>,
    pub cost: Option<f64>,
    pub steps: u32,
    /// The agent's own time.
    pub duration_ms: u64,
}

/// The sums over a variant's trials that have a result.
#[derive(Debug, Serialize)]
pub struct VariantSums<'a> {
    pub name: &'a str,
    pub threshold: Option<f64>,
    pub passed: usize,
    pub total: usize,
    /// The 95% interval of the pass rate. `None` with no trial.
    pub interval: Option<[f64; 2]>,
    /// From the first variant's pass rate, over the trials that both have.
    pub difference: Option<Estimate>,
    /// `None` if a trial's model has no price.
    pub cost: Option<f64>,
    pub mean_duration_ms: u64,
}

impl VariantSums<'_> {
    pub fn is_below_threshold(&self) -> bool {
        self.threshold
            .is_some_and(|threshold| (self.passed as f64) / (self.total as f64) < threshold)
    }

    /// Such as `80% (55 to 93)`.
    pub fn rate_text(&self) -> String {
        let Some([low, high]) = self.interval else { return "-".into() };
        let rate = self.passed as f64 / self.total as f64;
        format!("{:.0}% ({:.0} to {:.0})", rate * 100.0, low * 100.0, high * 100.0)
    }

    /// In percentage points, such as `+13 (-10 to +35)`.
    pub fn difference_text(&self) -> String {
        let Some(Estimate { value, interval: [low, high] }) = self.difference else {
            return String::new();
        };
        format!("{:+.0} ({:+.0} to {:+.0})", value * 100.0, low * 100.0, high * 100.0)
    }

    pub fn cost_text(&self) -> String {
        self.cost.map_or("unknown".into(), runpen_cost::dollars_text)
    }
}

impl Evaluation {
    /// Whether each of its own trials has passed or failed.
    pub fn is_finished(&self) -> bool {
        self.trials.iter().all(|trial| trial.result.passed.is_some())
    }

    /// Only an evaluation that has every shard's trials is held to its thresholds.
    pub fn is_whole(&self) -> bool {
        self.is_finished() && self.trials.len() == self.planned
    }

    pub fn trials_of<'a>(
        &'a self,
        task: &'a str,
        variant: &'a str,
    ) -> impl Iterator<Item = &'a Trial> {
        self.trials.iter().filter(move |trial| trial.task == task && trial.variant == variant)
    }

    pub fn sums(&self) -> Vec<VariantSums<'_>> {
        let ended = |variant: &Variant| -> Vec<&Trial> {
            self.trials
                .iter()
                .filter(|trial| trial.variant == variant.name && trial.result.passed.is_some())
                .collect()
        };
        let of_first = self.variants.first().map(ended).unwrap_or_default();
        let pair = |trial: &&Trial| {
            let first = of_first
                .iter()
                .find(|first| first.task == trial.task && first.repeat == trial.repeat)?;
            first.result.passed.zip(trial.result.passed)
        };
        let mut all = Vec::new();
        for (index, variant) in self.variants.iter().enumerate() {
            let trials = ended(variant);
            let results = || trials.iter().map(|trial| &trial.result);
            let passed = results().filter(|result| result.passed == Some(true)).count();
            let pairs: Vec<_> = trials.iter().filter(|_| index > 0).filter_map(pair).collect();
            let duration_ms =
                results().fold(0, |sum: u64, result| sum.saturating_add(result.duration_ms));
            all.push(VariantSums {
                name: &variant.name,
                threshold: variant.threshold,
                passed,
                total: trials.len(),
                interval: statistics::wilson_interval(passed, trials.len()),
                difference: statistics::paired_difference(&pairs),
                cost: results().try_fold(0.0, |sum, result| Some(sum + result.cost?)),
                mean_duration_ms: duration_ms.checked_div(trials.len() as u64).unwrap_or(0),
            });
        }
        all
    }

    pub fn to_json(&self) -> Value {
        let mut all = json!(self);
        all["variants"] = json!(self.sums());
        all
    }

    /// Adds the trials of another shard. The error says why it does not belong to this evaluation.
    pub fn join(&mut self, shard: Self) -> Result<(), &'static str> {
        if shard.fingerprint != self.fingerprint {
            return Err("it was run with another suite, other files or other options");
        }
        if shard.trials.iter().any(|trial| self.trials.iter().any(|own| own.key == trial.key)) {
            return Err("it has a trial that an earlier file has too");
        }
        for (own, task) in self.tasks.iter_mut().zip(shard.tasks) {
            own.passes_at_start = own.passes_at_start.max(task.passes_at_start);
        }
        self.trials.extend(shard.trials);
        self.spent += shard.spent;
        Ok(())
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    /// One task, and the variants `a` and `b`. A mark is `+` for passed, `-` for failed, `!` for an
    /// error, and any other for a trial that has not ended.
    pub fn evaluation(marks: [&str; 2]) -> Evaluation {
        let trials = ["a", "b"].into_iter().zip(marks).flat_map(|(variant, marks)| {
            marks.chars().zip(1..).map(move |(mark, repeat)| Trial {
                task: "<task>".into(),
                variant: variant.into(),
                repeat,
                key: format!("{variant}{repeat}"),
                tries: 1,
                result: TrialResult {
                    passed: "+-".contains(mark).then_some(mark == '+'),
                    error: (mark == '!').then(|| "lost \x1b & gone".into()),
                    cost: Some(0.5),
                    duration_ms: 1000,
                    ..TrialResult::default()
                },
            })
        });
        let trials: Vec<_> = trials.collect();
        Evaluation {
            planned: trials.len(),
            tasks: vec![Task { name: "<task>".into(), ..Task::default() }],
            variants: ["a", "b"]
                .map(|name| Variant { name: name.into(), threshold: Some(0.75) })
                .into(),
            trials,
            ..Evaluation::default()
        }
    }

    #[test]
    fn a_failure_of_the_machinery_counts_in_no_rate_and_no_pair() {
        let evaluation = evaluation(["+-!-?", "+++-?"]);
        let sums = evaluation.sums();
        let row = |sums: &VariantSums<'_>| {
            (sums.passed, sums.total, sums.cost, sums.is_below_threshold())
        };
        assert_eq!(
            [row(&sums[0]), row(&sums[1])],
            [(1, 3, Some(1.5), true), (3, 4, Some(2.0), false)]
        );
        assert!(sums[0].difference.is_none() && sums[1].difference_text().starts_with("+33 ("));
        assert!(!evaluation.is_finished());
    }

    #[test]
    fn shards_join_once_each_and_only_with_their_own_kind() {
        let whole = evaluation(["+-", "++"]);
        let shard = |range: std::ops::Range<usize>| -> Evaluation {
            let part = Evaluation { trials: whole.trials[range].into(), ..whole.clone() };
            serde_json::from_value(part.to_json()).unwrap()
        };
        let mut joined = shard(0..1);
        assert!(!joined.is_whole());
        assert!(joined.join(Evaluation { fingerprint: "other".into(), ..shard(1..4) }).is_err());
        joined.join(shard(1..4)).unwrap();
        assert!(joined.join(shard(3..4)).is_err());
        assert_eq!(joined.to_json(), whole.to_json());
    }
}
