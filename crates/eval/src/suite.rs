//! A suite's file: its layout, its parsing, and the checks that need no run.

use std::collections::HashSet;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::time::Duration;

use runpen_config::{CapFlags, parse_duration};
use runpen_host::{Error, ErrorKind};
use runpen_pod::PodSettings;
use runpen_report::evaluation::Variant;
use serde::{Deserialize, Serialize};

const MAX_TRIALS: usize = 20_000;
const USUAL_DEADLINE: Duration = Duration::from_secs(3600);
/// What a pod's deadline allows for its start, its set-up and its check, beyond `trial.max_time`.
const DEADLINE_MARGIN: Duration = Duration::from_secs(1800);

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Suite {
    #[serde(default = "once")]
    pub repeat: NonZero<u32>,
    /// The share of trials that must pass, for each variant that names none.
    #[serde(skip_serializing)]
    pub threshold: Option<f64>,
    /// For each task that names none.
    pub setup: Option<String>,
    #[serde(default, rename = "trial")]
    caps: CapsTable,
    pub kubernetes: Option<KubernetesTable>,
    #[serde(default, rename = "task")]
    pub tasks: Vec<TaskTable>,
    #[serde(default, rename = "variant")]
    pub variants: Vec<VariantTable>,
}

fn once() -> NonZero<u32> {
    NonZero::<u32>::MIN
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct CapsTable {
    max_cost: Option<toml::Value>,
    max_tokens: Option<toml::Value>,
    max_steps: Option<toml::Value>,
    max_time: Option<toml::Value>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KubernetesTable {
    image: String,
    /// Runs in each pod, before a task's own set-up.
    pub setup: Option<String>,
    context: Option<String>,
    namespace: Option<String>,
    cpu: Option<toml::Value>,
    memory: Option<String>,
    deadline: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TaskTable {
    name: Option<String>,
    pub run: Option<String>,
    /// Relative to the suite's folder.
    pub bundle: Option<PathBuf>,
    #[serde(default)]
    pub from: u32,
    pub setup: Option<String>,
    pub verify: String,
    #[serde(default)]
    pub verify_with: Vec<FileEntry>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct VariantTable {
    pub name: String,
    pub model: Option<String>,
    pub prompt: Option<String>,
    #[serde(default)]
    pub with: Vec<FileEntry>,
    pub agent: Option<PathBuf>,
    pub image: Option<String>,
    /// It changes no trial.
    #[serde(skip_serializing)]
    pub threshold: Option<f64>,
}

/// A file or folder that a trial gets as it is today.
#[derive(Serialize, Deserialize)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "give a path in the project, or `{ from = \"PATH\", to = \"PATH\" }`"
)]
pub enum FileEntry {
    /// Relative to the project.
    InPlace(PathBuf),
    /// `from` is relative to the suite's folder, and `to` to the project.
    Moved { from: PathBuf, to: PathBuf },
}

impl TaskTable {
    pub fn name(&self) -> String {
        let of_bundle = || Some(self.bundle.as_ref()?.file_stem()?.to_string_lossy().into());
        self.name.clone().or(self.run.clone()).or_else(of_bundle).unwrap_or_default()
    }
}

pub fn invalid(path: &Path, problem: impl Into<String>) -> Error {
    Error::new(ErrorKind::Settings, format!("cannot use the suite `{}`", path.display()))
        .cause(problem.into())
        .hint("`runpen help eval` has an example")
}

impl Suite {
    pub fn load(path: &Path) -> Result<Self, Error> {
        let bytes = std::fs::read(path).map_err(|error| invalid(path, error.to_string()))?;
        let text =
            runpen_files::decode_text(&bytes).ok_or_else(|| invalid(path, "it is not UTF-8"))?;
        Self::parse(&text).map_err(|problem| invalid(path, problem))
    }

    fn parse(text: &str) -> Result<Self, String> {
        let mut suite: Self = toml::from_str(text).map_err(|error| {
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            let message = error
                .message()
                .replace(
                    "map, expected a sequence",
                    "one table, where a list is expected, as with `[[task]]`",
                )
                .replace("expected f64", "expected a number, such as 0.8")
                .replace("expected a nonzero u32", "expected a whole number from 1");
            format!("line {}: {message}", before.matches('\n').count() + 1)
        })?;
        if suite.variants.is_empty() {
            suite
                .variants
                .push(VariantTable { name: "as recorded".into(), ..VariantTable::default() });
        }
        suite.check()?;
        Ok(suite)
    }

    fn check(&self) -> Result<(), String> {
        if self.tasks.is_empty() {
            return Err("it has no `[[task]]`".into());
        }
        for (task, number) in self.tasks.iter().zip(1..) {
            if task.run.is_some() == task.bundle.is_some() {
                return Err(format!("task {number} needs either `run` or `bundle`"));
            }
            if task.verify.trim().is_empty() {
                return Err(format!(
                    "task {number} has an empty `verify`, which would always pass"
                ));
            }
        }
        check_names("task", self.tasks.iter().map(TaskTable::name))?;
        check_names("variant", self.variants.iter().map(|variant| variant.name.clone()))?;
        let thresholds =
            self.variants.iter().map(|variant| variant.threshold).chain([self.threshold]);
        if let Some(wrong) = thresholds.flatten().find(|share| !(0.0..=1.0).contains(share)) {
            return Err(format!("`threshold` is {wrong}; give a share from 0 to 1, such as 0.8"));
        }
        if (self.tasks.len() * self.variants.len()).saturating_mul(self.repeat.get() as usize)
            > MAX_TRIALS
        {
            return Err(format!("it has more than {MAX_TRIALS} trials"));
        }
        self.caps()?;
        self.pod_settings(&VariantTable::default()).map(drop)
    }

    /// Changes with all that the file says, apart from its thresholds.
    pub fn version(&self) -> String {
        runpen_store::Hash::of(serde_json::json!(self).to_string().as_bytes()).short()
    }

    /// The variants, as an evaluation has them.
    pub fn variants_with_thresholds(&self) -> Vec<Variant> {
        let variant = |table: &VariantTable| Variant {
            name: table.name.clone(),
            threshold: table.threshold.or(self.threshold),
        };
        self.variants.iter().map(variant).collect()
    }

    /// The caps on each trial.
    pub fn caps(&self) -> Result<CapFlags, String> {
        let CapsTable { max_cost, max_tokens, max_steps, max_time } = self.caps.clone();
        CapFlags::of_settings([max_cost, max_tokens, max_steps, max_time])
    }

    /// `None` if the suite has no `[kubernetes]`.
    pub fn pod_settings(&self, variant: &VariantTable) -> Result<Option<PodSettings>, String> {
        let Some(table) = &self.kubernetes else { return Ok(None) };
        let deadline = match &table.deadline {
            Some(text) => parse_duration(text)
                .map_err(|problem| format!("`kubernetes.deadline`: {problem}"))?,
            None => self.caps()?.caps().time.map_or(USUAL_DEADLINE, |time| time + DEADLINE_MARGIN),
        };
        let cpu = table
            .cpu
            .as_ref()
            .map(|cpu| cpu.as_str().map_or_else(|| cpu.to_string(), str::to_owned));
        Ok(Some(PodSettings {
            image: variant.image.as_ref().unwrap_or(&table.image).clone(),
            context: table.context.clone(),
            namespace: table.namespace.clone(),
            cpu: cpu.unwrap_or("500m".into()),
            memory: table.memory.clone().unwrap_or("2Gi".into()),
            deadline,
        }))
    }
}

fn check_names(kind: &str, names: impl Iterator<Item = String>) -> Result<(), String> {
    let mut seen = HashSet::new();
    for name in names {
        if name.trim().is_empty() {
            return Err(format!("a {kind} has an empty `name`"));
        }
        if let Some(name) = seen.replace(name) {
            return Err(format!("two {kind}s are called `{name}`; give each a `name` of its own"));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const TASK: &str = "[[task]]\nrun = 'abc'\nverify = 'make'\n";

    #[test]
    fn a_mistake_is_named() {
        for (text, expected) in [
            (String::new(), "it has no `[[task]]`"),
            (
                format!("repeat = 0\n{TASK}"),
                "line 1: invalid value: integer `0`, expected a whole number from 1",
            ),
            (format!("threshold = '80%'\n{TASK}"), "expected a number, such as 0.8"),
            (TASK.replace("[[task]]", "[task]"), "as with `[[task]]`"),
            (format!("repeat = 4000000000\n{TASK}"), "more than 20000 trials"),
            (format!("threshold = 80\n{TASK}"), "give a share from 0 to 1"),
            (format!("threshold = nan\n{TASK}"), "give a share from 0 to 1"),
            (format!("trial.max_time = 5\n{TASK}"), "give a time with its unit"),
            (format!("{TASK}repeat = 2"), "line 4: unknown field `repeat`"),
            (format!("{TASK}bundle = 'a'"), "either `run` or `bundle`"),
            (format!("{TASK}verify_with = [{{ from = 'a' }}]"), "give a path in the project"),
            (TASK.replace("make", " "), "would always pass"),
            (TASK.repeat(2), "two tasks are called `abc`"),
            (
                format!("{TASK}[kubernetes]\nimage = 'a'\ndeadline = 'soon'"),
                "`kubernetes.deadline`",
            ),
        ] {
            let problem = Suite::parse(&text).err().expect(&text);
            assert!(problem.contains(expected), "{problem}");
        }
    }

    #[test]
    fn the_manuals_examples_load() {
        let blocks = include_str!("../../../docs/eval.md")
            .split("```")
            .filter_map(|block| block.strip_prefix("toml suite\n"));
        let suite = Suite::parse(&String::from_iter(blocks)).unwrap();
        assert!(suite.variants.len() > 1 && suite.kubernetes.is_some());
    }
}
