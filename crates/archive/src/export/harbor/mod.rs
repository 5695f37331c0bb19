//! A run as a task for Harbor: its prompt, its first files, a check, and its result as the solution.

mod environment;
mod folder;
mod instruction;
mod project;
mod scripts;

use std::io;
use std::path::{Path, PathBuf};

use runpen_checkpoint::diff;
use runpen_host::Error;
use runpen_secrets::Redactor;
use runpen_store::{Exit, Hash, RootKind};
use runpen_timeline::Timeline;

use self::environment::{DEFAULT_IMAGE, check_image, dockerfile, project_path};
use self::instruction::{Instruction, instruction_of};

const SCHEMA_VERSION: &str = "1.4";

/// What the user has said of a task.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct TaskOptions<'a> {
    /// The command that decides the reward. A fork's own check stands in for it.
    pub check: Option<&'a str>,
    pub image: Option<&'a str>,
}

/// Finds the user's mistakes before the run is copied, which takes a while.
pub fn check_exportable(
    run: &Timeline,
    options: TaskOptions<'_>,
    path: &Path,
) -> Result<(), Error> {
    check_of(run, options)?;
    check_image(options.image.unwrap_or(DEFAULT_IMAGE))?;
    folder::check_unused(path)
}

/// Writes the redacted `run` into the folder at `path`. Returns what the user should know of the task.
pub fn write_task(
    run: &Timeline,
    options: TaskOptions<'_>,
    redactor: &mut Redactor,
    path: &Path,
) -> Result<Vec<String>, Error> {
    let instruction = instruction_of(run)?;
    if instruction.prompts.is_empty() {
        return Err(Error::usage(format!("run {} has no prompt to make a task of", run.id()))
            .hint("name a run in which a model was asked; `runpen list` shows them"));
    }
    let (first_tree, last_tree) = first_and_last_tree(run)?;
    let objects = &run.record.objects;
    let changes = diff(objects, first_tree, last_tree)?;
    let check = match options.check {
        Some(_) => redacted(check_of(run, options)?, redactor),
        None => check_of(run, options)?.to_owned(),
    };
    let recorded_project = run.launch.roots.first().map_or(run.project(), |root| root.path.path());
    let project = project_path(recorded_project);
    let mut cwd = PathBuf::from(project);
    cwd.extend(run.launch.cwd.path().strip_prefix(recorded_project).into_iter().flatten());
    let solution = scripts::solution(project.as_ref(), &changes);

    folder::write_folder(path, |task| {
        let prompts = instruction.prompts.join("\n\n") + "\n";
        task.write("instruction.md", prompts.as_bytes(), 0o644)?;
        task.write("task.toml", task_toml(run, &cwd)?.as_bytes(), 0o644)?;
        let environment = task.make_dir("environment")?;
        let first_files = environment.make_dir("project")?;
        let links = project::write_without_links(objects, first_tree, &first_files, ".".as_ref())?;
        environment.write("links.sh", &scripts::link_script(&links), 0o644)?;
        let dockerfile =
            dockerfile(options.image.unwrap_or(DEFAULT_IMAGE), project, !links.is_empty());
        environment.write("Dockerfile", dockerfile.as_bytes(), 0o644)?;
        task.make_dir("tests")?.write("test.sh", &scripts::test_script(&cwd, &check), 0o755)?;
        task.make_dir("solution")?.write("solve.sh", &solution.script, 0o755)?;
        let files = task.make_dir("solution/files")?;
        for (number, content) in (1_u64..).zip(&solution.files) {
            objects.copy_to(*content, &mut files.create(number.to_string(), 0o644)?)?;
        }
        Ok(())
    })?;

    let mut notes = notes_on(run, options, &instruction);
    if options.check.is_some_and(|given| given != check) {
        notes.push("a secret was removed from the check, so it may never pass".into());
    }
    if changes.is_empty() {
        notes.push("the run changed no file that is exported, so the solution does nothing".into());
    }
    if Path::new(project) != recorded_project {
        notes.push(format!("the task has the project at {project}, and not at its recorded path"));
    }
    Ok(notes)
}

fn check_of<'a>(run: &'a Timeline, options: TaskOptions<'a>) -> Result<&'a str, Error> {
    let check = options.check.or(run.fork_check().map(|(command, ..)| command));
    check.filter(|check| !check.trim().is_empty()).ok_or_else(|| {
        Error::usage(format!("a Harbor task needs a check, and run {} has none", run.id()))
            .hint("name a command that passes once the work is done, as in `--verify 'npm test'`")
    })
}

fn first_and_last_tree(run: &Timeline) -> Result<(Hash, Hash), Error> {
    match run.trees_of_root(0)[..] {
        [first, .., last] => Ok((first, last)),
        _ => Err(Error::usage(format!("run {} lacks the checkpoints for a task", run.id()))
            .hint("`runpen show` says what was not recorded")),
    }
}

fn redacted(text: &str, redactor: &mut Redactor) -> String {
    let mut bytes = text.as_bytes().to_vec();
    redactor.redact(&mut bytes);
    String::from_utf8_lossy(&bytes).into()
}

fn task_toml(run: &Timeline, cwd: &Path) -> io::Result<String> {
    let summary = &run.record.summary;
    toml::to_string(&serde_json::json!({
        "schema_version": SCHEMA_VERSION,
        "metadata": {"runpen_run": summary.id, "runpen_agent": summary.agent},
        "environment": {"workdir": cwd.to_string_lossy()},
    }))
    .map_err(io::Error::other)
}

/// How the task differs from the run.
fn notes_on(run: &Timeline, options: TaskOptions<'_>, instruction: &Instruction) -> Vec<String> {
    let image = options.image.unwrap_or(DEFAULT_IMAGE);
    let mut notes = vec![format!(
        "the task starts from {image}, with no git history; install what its check needs in environment/Dockerfile, or name another `--image`"
    )];
    if instruction.prompts.len() > 1 {
        notes.push(format!(
            "the instruction joins {} prompts; read it, since after a compaction one may be the agent's own summary of its work",
            instruction.prompts.len()
        ));
    }
    if options.check.is_none() {
        notes.push("the check in tests/test.sh is the fork's own; add any files that `verify_with` or `--verify-with` gave it, since the task lacks them".into());
    }
    if instruction.had_history {
        notes.push("the run began in the middle of a conversation: the task starts from the files of that moment, without the earlier answers".into());
    }
    if let Some((command, exit, _)) = run.fork_check()
        && exit != Exit::SUCCESS
        && options.check.is_none_or(|check| check == command)
    {
        notes.push(format!("the fork failed this check ({exit}), so the solution will too"));
    }
    if run.launch.covered_roots().skip(1).any(|root| root.kind != RootKind::Git) {
        notes.push("the folders that were added to the run are not in the task".into());
    }
    notes.extend(run.gaps().into_iter().map(|gap| gap.message));
    notes
}
