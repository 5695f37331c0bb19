//! A whole evaluation: plans it, takes over what an earlier one has finished, and runs the rest.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use runpen_compare::Interrupts;
use runpen_config::AccessFlags;
use runpen_cost::SharedBudget;
use runpen_host::{Error, Machine, Reporter, Scratch, counted};
use runpen_pod::Cluster;
use runpen_report::evaluation::{Evaluation, Trial};

use crate::plan::{Plan, Planner, with_context};
use crate::runner::Runner;
use crate::shard::Shard;
use crate::state::SuiteState;
use crate::suite::{Suite, invalid};
use crate::trial::{TrialSpec, Work};

/// Where the trials run.
#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Local,
    Kubernetes,
}

pub struct EvalOptions<'a> {
    pub project: &'a Path,
    pub suite: &'a Path,
    pub place: Place,
    pub shard: Option<Shard>,
    /// How many trials run at once.
    pub jobs: usize,
    pub max_dollars: Option<f64>,
    /// Whether the results of an unfinished evaluation are thrown away.
    pub restarts: bool,
    pub trusts_bundles: bool,
    pub access: &'a AccessFlags<'a>,
}

pub struct Evaluated {
    pub evaluation: Evaluation,
    pub was_interrupted: bool,
    pub has_reached_max_cost: bool,
}

/// A piece of work, by the index of its task or trial in the evaluation.
#[derive(Clone, Copy)]
enum Piece {
    CheckAtStart(usize),
    Trial(usize),
}

pub fn evaluate(
    machine: &Machine,
    options: &EvalOptions<'_>,
    reporter: &(dyn Reporter + Sync),
) -> Result<Evaluated, Error> {
    let suite = Suite::load(options.suite)?;
    let suite_path = fs_err::canonicalize(options.suite)?;
    let suite_folder = suite_path.parent().unwrap_or(&suite_path);
    let scratch = Scratch::new(&machine.state)?;
    let state = SuiteState::lock(machine, &scratch, options.project, &suite_path, options.shard)?;
    let planner = Planner {
        machine,
        scratch: &scratch,
        state: &state,
        project: options.project,
        suite_folder,
        is_in_pods: options.place == Place::Kubernetes,
        trusts_bundles: options.trusts_bundles,
    };
    let plan = planner.plan(&suite)?;
    let mut evaluation = placed_in(options.project, &suite_path, plan.blank_evaluation(&suite));
    if let Some(shard) = options.shard {
        let trials = std::mem::take(&mut evaluation.trials).into_iter().enumerate();
        let own = trials.filter(|(index, _)| shard.has(*index, evaluation.planned));
        evaluation.trials = own.map(|(_, trial)| trial).collect();
        evaluation.shard = Some(shard.to_string());
    }
    let earlier = state.saved().filter(|earlier| !options.restarts && !earlier.is_finished());
    let is_resumed = earlier.is_some_and(|earlier| take_over(&mut evaluation, &earlier));

    let budget = state.budget(options.max_dollars);
    let clusters = match options.place {
        Place::Local => Vec::new(),
        Place::Kubernetes => survey_images(machine, &scratch, &suite, &plan, options, reporter)?,
    };
    let specs = Specs {
        suite: &suite,
        suite_folder,
        plan: &plan,
        clusters,
        budget: &budget,
        started_ms: evaluation.started_ms,
    };
    specs.check_all(machine, options.access, reporter)?;
    if !is_resumed || !budget.file.exists() {
        fs_err::write(&budget.file, "")?;
    }
    state.save(&evaluation)?;

    let interrupts = Interrupts::catch()?;
    let runner = Runner { machine, interrupts: &interrupts, reporter, warnings: Mutex::default() };
    let mut evaluation = run_all(evaluation, &specs, &runner, &state, options.jobs);
    evaluation.spent = budget.spent()?;
    state.save(&evaluation)?;
    Ok(Evaluated {
        evaluation,
        was_interrupted: interrupts.has_arrived(),
        has_reached_max_cost: budget.reached_cap().is_some(),
    })
}

/// Joins what `eval --shard --json` has printed into `files`, and keeps the whole for the viewer.
pub fn join_shards(
    machine: &Machine,
    project: &Path,
    suite: &Path,
    files: &[PathBuf],
) -> Result<Evaluation, Error> {
    let loaded = Suite::load(suite)?;
    let suite_path = fs_err::canonicalize(suite)?;
    let mut joined: Option<Evaluation> = None;
    for file in files {
        let refused = |problem: String| {
            Error::usage(format!("cannot join `{}`", file.display())).cause(problem).hint(
                "name each file that `runpen eval SUITE --shard I/N --json` has printed, once",
            )
        };
        let text = runpen_files::decode_text(&fs_err::read(file)?).unwrap_or_default();
        let shard: Evaluation =
            serde_json::from_str(&text).map_err(|error| refused(error.to_string()))?;
        if shard.suite_version != loaded.version() {
            return Err(refused(format!(
                "it is of another suite than today's `{}`",
                suite.display()
            )));
        }
        match &mut joined {
            Some(joined) => joined.join(shard).map_err(|problem| refused(problem.into()))?,
            None => joined = Some(Evaluation { shard: None, ..shard }),
        }
    }
    let joined =
        Evaluation { variants: loaded.variants_with_thresholds(), ..joined.unwrap_or_default() };
    let joined = placed_in(project, &suite_path, joined);
    if joined.trials.len() != joined.planned {
        return Err(Error::usage(format!(
            "the files have {} of the {} trials",
            joined.trials.len(),
            joined.planned
        ))
        .hint("name the file of every shard"));
    }
    let scratch = Scratch::new(&machine.state)?;
    let state = SuiteState::lock(machine, &scratch, project, &suite_path, None)?;
    fs_err::write(state.budget(None).file, format!("{}\n", joined.spent))?;
    state.save(&joined)?;
    Ok(joined)
}

fn placed_in(project: &Path, suite: &Path, evaluation: Evaluation) -> Evaluation {
    let suite = suite.strip_prefix(project).unwrap_or(suite).to_string_lossy().into();
    Evaluation { suite, project: project.to_string_lossy().into(), ..evaluation }
}

/// Takes each result of `earlier` for which nothing has changed. Returns whether it has any trial in common.
fn take_over(evaluation: &mut Evaluation, earlier: &Evaluation) -> bool {
    let by_key: HashMap<_, _> = earlier.trials.iter().map(|trial| (&trial.key, trial)).collect();
    if !evaluation.trials.iter().any(|trial| by_key.contains_key(&trial.key)) {
        return false;
    }
    for trial in &mut evaluation.trials {
        if let Some(ended) = by_key.get(&trial.key).filter(|ended| ended.result.passed.is_some()) {
            *trial = Trial::clone(ended);
        }
    }
    for task in &mut evaluation.tasks {
        task.passes_at_start = earlier
            .tasks
            .iter()
            .find(|same| same.key == task.key)
            .and_then(|same| same.passes_at_start);
    }
    evaluation.started_ms = earlier.started_ms;
    true
}

/// The cluster of each variant. Variants of one image share a survey.
fn survey_images(
    machine: &Machine,
    scratch: &Scratch,
    suite: &Suite,
    plan: &Plan<'_>,
    options: &EvalOptions<'_>,
    reporter: &dyn Reporter,
) -> Result<Vec<Cluster>, Error> {
    let recorded = plan.tasks.iter().map(|task| task.run.launch.program.path());
    let named =
        recorded.chain(suite.variants.iter().filter_map(|variant| variant.agent.as_deref()));
    let mut programs: Vec<_> =
        named.filter_map(|path| Some(path.file_name()?.to_str()?.to_owned())).collect();
    programs.extend(plan.tasks.iter().map(|task| task.run.agent.program().to_owned()));
    let mut clusters: Vec<Cluster> = Vec::new();
    for variant in &suite.variants {
        let settings =
            suite.pod_settings(variant).map_err(|problem| invalid(options.suite, problem))?;
        let settings = settings.ok_or_else(|| {
            invalid(options.suite, "`--on kubernetes` needs a `[kubernetes]` table with an `image`")
        })?;
        if let Some(same) = clusters.iter().find(|cluster| cluster.settings.image == settings.image)
        {
            clusters.push(same.clone());
            continue;
        }
        reporter.progress(&format!("trying the image `{}` in the cluster", settings.image));
        let folder = scratch.folder(&format!("image-{}", clusters.len()))?;
        let cluster = runpen_pod::survey(machine, options.project, &settings, &programs, &folder)?;
        if let Some(gap) = cluster.network_gap() {
            reporter.warn(&gap.message);
        }
        clusters.push(cluster);
    }
    Ok(clusters)
}

/// Describes each piece of work for its process.
struct Specs<'a> {
    suite: &'a Suite,
    suite_folder: &'a Path,
    plan: &'a Plan<'a>,
    /// One for each variant, or none if the trials run on this machine.
    clusters: Vec<Cluster>,
    budget: &'a SharedBudget,
    started_ms: u64,
}

impl Specs<'_> {
    fn of(&self, work: Work, task_index: usize, variant_index: usize) -> TrialSpec {
        let task = &self.plan.tasks[task_index];
        let variant = &self.plan.variants[variant_index];
        let agent = variant.table.agent.as_ref();
        TrialSpec {
            work,
            run: task.run.id().into(),
            step: task.table.from.max(1),
            model: variant.table.model.clone(),
            prompt: variant.table.prompt.clone(),
            with: variant.with.clone(),
            agent: agent
                .map(|program| runpen_config::program::name_or_path(self.suite_folder, program)),
            setup: task.setup.clone(),
            check: task.table.verify.clone(),
            check_files: task.check_files.clone(),
            caps: self.suite.caps().unwrap_or_default(),
            budget: self.budget.clone(),
            cluster: self.clusters.get(variant_index).cloned(),
            comparison: format!("{}-{task_index}", self.started_ms),
        }
    }

    fn of_trial(&self, trial: &Trial) -> TrialSpec {
        let task = self.plan.tasks.iter().position(|task| task.table.name() == trial.task);
        let variant = self.suite.variants.iter().position(|variant| variant.name == trial.variant);
        self.of(Work::Trial, task.unwrap_or(0), variant.unwrap_or(0))
    }

    /// Finds a missing key, step or file before anything is spent.
    fn check_all(
        &self,
        machine: &Machine,
        access: &AccessFlags<'_>,
        reporter: &dyn Reporter,
    ) -> Result<(), Error> {
        for (variant_index, variant) in self.suite.variants.iter().enumerate() {
            if variant.image.is_some() && self.clusters.is_empty() {
                reporter.warn(&format!(
                    "the `image` of the variant `{}` counts only `--on kubernetes`",
                    variant.name
                ));
            }
            for (task_index, task) in self.plan.tasks.iter().enumerate() {
                self.of(Work::Trial, task_index, variant_index)
                    .check(machine, &task.run, access)
                    .map_err(|error| {
                    let message = format!(
                        "the task `{}` cannot run with the variant `{}`",
                        task.table.name(),
                        variant.name
                    );
                    with_context(message, &error)
                })?;
            }
        }
        Ok(())
    }
}

/// Runs all that has no result yet, `jobs` at once, and saves each result as it comes.
fn run_all(
    evaluation: Evaluation,
    specs: &Specs<'_>,
    runner: &Runner<'_>,
    state: &SuiteState,
    jobs: usize,
) -> Evaluation {
    let Evaluation { tasks, trials, .. } = &evaluation;
    let unchecked = (0..tasks.len()).filter(|index| {
        tasks[*index].passes_at_start.is_none()
            && trials.iter().any(|trial| trial.task == tasks[*index].name)
    });
    let open: Vec<_> =
        (0..trials.len()).filter(|index| trials[*index].result.passed.is_none()).collect();
    let reporter = runner.reporter;
    reporter.note(&match trials.len() - open.len() {
        0 => format!("starting {}", counted(open.len(), "trial")),
        kept => format!(
            "going on with {}; {kept} had ended before, and `--restart` would run those again",
            counted(open.len(), "trial")
        ),
    });
    let pieces: Vec<_> =
        unchecked.map(Piece::CheckAtStart).chain(open.into_iter().map(Piece::Trial)).collect();
    let threads = jobs.min(pieces.len());
    let waiting = Mutex::new(pieces.into_iter());
    let evaluation = Mutex::new(evaluation);
    let next_piece = || waiting.lock().next();
    let work = || {
        while let Some(piece) = next_piece() {
            match piece {
                Piece::CheckAtStart(index) => check_at_start(&evaluation, index, specs, runner),
                Piece::Trial(index) => run_trial(&evaluation, index, specs, runner),
            }
            if !runner.interrupts.has_arrived() && specs.budget.reached_cap().is_none() {
                // The save at the end reports a failure.
                let _ = state.save(&evaluation.lock());
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(work);
        }
    });
    evaluation.into_inner()
}

fn check_at_start(
    evaluation: &Mutex<Evaluation>,
    index: usize,
    specs: &Specs<'_>,
    runner: &Runner<'_>,
) {
    let label = format!("the check of `{}` at its start", evaluation.lock().tasks[index].name);
    let (result, _) = runner.run(&specs.of(Work::CheckAtStart, index, 0), &label);
    if let Some(error) = result.error {
        runner.reporter.warn(&format!("{label} could not be run: {error}"));
    }
    evaluation.lock().tasks[index].passes_at_start = result.passed;
}

fn run_trial(evaluation: &Mutex<Evaluation>, index: usize, specs: &Specs<'_>, runner: &Runner<'_>) {
    let trial = evaluation.lock().trials[index].clone();
    let label = format!("{}, {}, #{}", trial.task, trial.variant, trial.repeat);
    let (result, tries) = runner.run(&specs.of_trial(&trial), &label);
    let words = match (result.passed, &result.error) {
        (Some(true), _) => "passed".into(),
        (Some(false), _) => "failed".into(),
        (None, Some(error)) => format!("no result, since {error}"),
        (None, None) => return,
    };
    let stopped = result.stopped.as_ref().map(|stopped| format!(", {stopped}")).unwrap_or_default();
    let run = result.run.as_ref().map(|run| format!(" (run {run})")).unwrap_or_default();
    let mut evaluation = evaluation.lock();
    evaluation.trials[index] = Trial { result, tries, ..trial };
    evaluation.spent = specs.budget.spent().unwrap_or(evaluation.spent);
    let ended = evaluation.trials.iter().filter(|trial| trial.tries > 0).count();
    runner.reporter.progress(&format!(
        "{ended} of {}: {label}: {words}{stopped}{run}",
        evaluation.trials.len()
    ));
}
