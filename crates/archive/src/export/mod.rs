//! Exports a run as a bundle, a page, a receipt, OpenTelemetry spans, a trajectory or a Harbor task.
//!
//! Invariant: every format is made from a redacted copy of the run, and never from the run itself.

mod atif;
mod atomic_file;
mod copy_error;
mod git_config;
mod git_folder;
mod git_refs;
mod harbor;
mod otlp_request;
mod otlp_spans;
mod otlp_upload;
mod page;
mod project_search;
mod record_search;
mod redacted_copy;
mod reply_identity;
mod secret_files;
mod shown_files;
mod survey;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use runpen_cost::Pricing;
use runpen_host::{Error, ErrorKind, Machine, Reporter, Scratch};
use runpen_proxy::HostNetwork;
use runpen_report::receipt;
use runpen_secrets::{Finding, Masker, Redactor};
use runpen_store::{Status, Store, Summary};
use runpen_timeline::{Timeline, continued_run, runs};

use self::atomic_file::write_atomically;
pub use self::harbor::TaskOptions;
use self::project_search::{read_secret_file, search_project};
use self::redacted_copy::{FileSelection, learn_from, make_redacted_copy};
use self::secret_files::{SecretFileKind, SecretFiles};
use crate::missing_paths::missing_paths;

#[derive(Clone, Copy, PartialEq)]
pub enum ExportFormat<'a> {
    /// The viewer, as one offline file.
    Html,
    /// All that another machine needs to replay and fork the run.
    Bundle(GitHistory),
    /// OpenTelemetry spans.
    Otlp,
    /// A receipt for a pull request.
    Markdown,
    /// A trajectory in the Agent Trajectory Interchange Format.
    Atif,
    /// A folder that Harbor runs as a task.
    Harbor(TaskOptions<'a>),
}

/// Whether a bundle has the newest commits of the project's repositories.
#[derive(Clone, Copy, PartialEq)]
pub enum GitHistory {
    Included,
    LeftOut,
}

impl ExportFormat<'_> {
    fn extension(self) -> &'static str {
        match self {
            Self::Html => "html",
            Self::Bundle(_) => "runpen",
            Self::Otlp => "json",
            Self::Markdown => "md",
            Self::Atif => "atif.json",
            Self::Harbor(_) => "harbor",
        }
    }

    fn file_selection(self) -> FileSelection {
        match self {
            Self::Html | Self::Otlp | Self::Markdown | Self::Atif => FileSelection::Changed,
            Self::Bundle(GitHistory::LeftOut) | Self::Harbor(_) => FileSelection::AllButGit,
            Self::Bundle(GitHistory::Included) => FileSelection::All,
        }
    }
}

/// Where an export goes.
pub enum ExportTarget {
    File(PathBuf),
    /// The URL of an OpenTelemetry collector. Only spans go there.
    Collector(String),
}

impl ExportTarget {
    /// The target that the user named as `output`, or else a file named after the run `id`.
    fn choose(id: &str, format: ExportFormat<'_>, output: Option<&Path>) -> Result<Self, Error> {
        let Some(output) = output else {
            return Ok(Self::File(format!("{id}.{}", format.extension()).into()));
        };
        if output == Path::new("-") {
            return Err(Error::usage("standard output is for the report of what was removed")
                .hint("name a file"));
        }
        match output.to_str() {
            Some(url) if url.starts_with("http://") || url.starts_with("https://") => {
                if format != ExportFormat::Otlp {
                    return Err(Error::usage("only `--format otlp` can be sent to a URL")
                        .hint("name a file"));
                }
                Ok(Self::Collector(url.into()))
            }
            _ => Ok(Self::File(output.into())),
        }
    }
}

/// What an export needs from the crates above. Each function is called only when it is needed.
pub struct ExportContext<'a> {
    pub machine: &'a Machine,
    /// Makes a redactor that knows the secrets among the user's variables.
    pub redactor: &'a dyn Fn() -> Redactor,
    /// Finds the API keys that the run's agent would be given today.
    pub provider_keys: &'a dyn Fn() -> Masker,
    /// Finds the proxies and certificates with which to reach a collector.
    pub host_network: &'a dyn Fn() -> Result<HostNetwork, Error>,
    /// Brings the cost in a fork's summary up to date.
    pub update_cost: &'a dyn Fn(&mut Summary),
    /// Finds today's prices for the run's calls.
    pub pricing: &'a dyn Fn() -> Pricing,
    pub reporter: &'a dyn Reporter,
}

impl ExportContext<'_> {
    fn redactor_with_keys(&self) -> Redactor {
        let mut redactor = (self.redactor)();
        for key in (self.provider_keys)().secrets() {
            redactor.add("your provider's key", key.expose());
        }
        redactor
    }
}

pub struct ExportReport {
    pub target: ExportTarget,
    /// The secrets that were redacted.
    pub removed: Vec<Finding>,
    /// The files that were left out because git ignores them.
    pub withheld: BTreeSet<PathBuf>,
    /// The paths that a bundle or a task lacks because no checkpoint covers them. Empty for other formats.
    pub missing_paths: Vec<String>,
    /// The files whose values were looked for, such as `.env`.
    pub secret_files: BTreeSet<String>,
    /// The files and folders whose secrets could not be learnt, or not all, each with the reason.
    pub unread: BTreeSet<(String, String)>,
    /// The ignored `.env` files that a bundle has, redacted, because the run printed them whole.
    pub shown_env_files: BTreeSet<PathBuf>,
    /// The files of git's history in which a bundle keeps a labelled value.
    pub labelled_in_git: BTreeSet<PathBuf>,
    /// What a trajectory or a task lacks of the run, or has in another way.
    pub notes: Vec<String>,
}

/// Exports `run`. `output` is the file or the collector's URL that the user named, if any.
pub fn export(
    context: &ExportContext<'_>,
    run: &Timeline,
    format: ExportFormat<'_>,
    output: Option<&Path>,
) -> Result<ExportReport, Error> {
    let id = run.id();
    let scratch = Scratch::new(&context.machine.state)?;
    let has_project = matches!(format, ExportFormat::Bundle(_) | ExportFormat::Harbor(_));
    if has_project && run.record.status == Status::Running {
        return Err(Error::new(ErrorKind::Busy, format!("run {id} is still going"))
            .hint("wait for its end"));
    }
    let target = ExportTarget::choose(id, format, output)?;
    if let (ExportFormat::Harbor(options), ExportTarget::File(folder)) = (format, &target) {
        harbor::check_exportable(run, options, folder)?;
    }

    let store = Store::open(&scratch.folder("store")?)?;
    let mut secret_files = todays_secret_files(context.machine, run);
    let mut redactor = context.redactor_with_keys();
    if let ExportFormat::Harbor(harbor::TaskOptions { check: Some(check), .. }) = format {
        redactor.learn(check.as_bytes());
    }
    if matches!(format, ExportFormat::Html) {
        // A page has the run's forks, and one of those may give away a secret of the run's.
        for (summary, _) in Store::open(&context.machine.store)?.runs()? {
            if summary.parent.as_deref() == Some(id)
                && let Ok(fork) = runs::open(context.machine, &summary.id)
            {
                // A fork that cannot be read stays out of the page.
                let _ = learn_from(
                    &fork.record,
                    &mut redactor,
                    &mut todays_secret_files(context.machine, &fork),
                );
            }
        }
    }
    let mut redactions = make_redacted_copy(
        &run.record,
        redactor,
        &mut secret_files,
        format.file_selection(),
        &store,
        &scratch.folder("git")?,
    )?;
    let copy = Timeline::new(store.open_run(id)?)?;
    let missing_paths = if has_project { missing_paths(&copy)? } else { Vec::new() };

    let notes = match &target {
        ExportTarget::File(path) => {
            write_file(context, path, format, &store, run, copy, &mut redactions.redactor)?
        }
        ExportTarget::Collector(url) => {
            let trace = otlp_spans::trace(&copy)?;
            otlp_upload::upload(
                context.machine,
                url,
                &trace,
                context.host_network,
                context.reporter,
            )?;
            Vec::new()
        }
    };
    Ok(ExportReport {
        target,
        removed: redactions.redactor.findings(),
        withheld: redactions.withheld,
        missing_paths,
        secret_files: secret_files.read,
        unread: secret_files.unread,
        shown_env_files: redactions.shown_env_files,
        labelled_in_git: redactions.labelled_in_git,
        notes,
    })
}

/// The files with secrets that are on disk now: the user's global `.env`, and the project's.
fn todays_secret_files(machine: &Machine, run: &Timeline) -> SecretFiles {
    let mut files = SecretFiles::default();
    if let Some(path) = machine.global_dot_env() {
        read_secret_file(SecretFileKind::Variables, &path, &path, &mut files);
    }
    search_project(&run.record, &mut files);
    // A replayed agent would write these names afresh, so removing them would spoil the replay.
    let summary = &run.record.summary;
    let models = run.exchanges.iter().filter_map(|exchange| exchange.request.model.clone());
    let folders = summary.project.path().iter().map(|name| name.to_string_lossy().into());
    files.public_values.extend(models.chain(folders).chain([summary.agent.clone()]));
    files
}

/// Writes the redacted `copy` of `run`. It is the only run in `store`, and `redactor` has made it.
/// Returns the notes for the report.
fn write_file(
    context: &ExportContext<'_>,
    path: &Path,
    format: ExportFormat<'_>,
    store: &Store,
    run: &Timeline,
    copy: Timeline,
    redactor: &mut Redactor,
) -> Result<Vec<String>, Error> {
    match format {
        ExportFormat::Html => {
            let page = page::offline_page(
                context.machine,
                context.update_cost,
                &|fork| todays_secret_files(context.machine, fork),
                copy,
                store,
                redactor,
            )?;
            write_atomically(path, |file| page.write_html(file))?;
        }
        ExportFormat::Bundle(_) => {
            write_atomically(path, |file| store.write_bundle(copy.id(), file))?;
        }
        ExportFormat::Markdown => {
            let continued = continued_run(context.machine, run)?;
            let page = receipt::render(&copy, continued.as_deref(), &run.record.summary)?;
            write_atomically(path, |file| file.write_all(page.as_bytes()))?;
        }
        ExportFormat::Otlp => {
            write_atomically(path, |file| writeln!(file, "{}", otlp_spans::trace(&copy)?))?;
        }
        ExportFormat::Atif => {
            let trajectory = atif::trajectory(&copy, run, &(context.pricing)())?;
            write_atomically(path, |file| writeln!(file, "{:#}", trajectory.json))?;
            return Ok(trajectory.notes);
        }
        ExportFormat::Harbor(options) => return harbor::write_task(&copy, options, redactor, path),
    }
    Ok(Vec::new())
}
