//! Starts the forks, a few at a time, and gathers their outcomes.

use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, Stdio};

use parking_lot::Mutex;
use runpen_host::{Error, ErrorKind, Machine, Scratch};
use runpen_report::Outcome;

use crate::interrupts::Interrupts;

/// Names the file in which a fork that `compare` has started leaves its [`Error`], as JSON.
const ERROR_FILE_VARIABLE: &str = "RUNPEN_ERROR_FILE";

/// Holds the name that the forks of one comparison share.
const NAME_VARIABLE: &str = "RUNPEN_COMPARISON";

/// The name of the comparison that has started this process, if one has.
pub fn own_comparison() -> Option<String> {
    std::env::var(NAME_VARIABLE).ok()
}

/// If `compare` has started this process, gives it the error with which this process ends.
pub fn pass_error_to_parent(error: &Error) {
    if let Some(file) = std::env::var_os(ERROR_FILE_VARIABLE) {
        let _ = std::fs::write(file, serde_json::json!(error).to_string());
    }
}

/// The forks that one `runpen compare` makes.
pub struct Comparison<'a> {
    /// The model of each fork, so a model that is repeated is here more than once.
    pub models: Vec<&'a str>,
    /// The arguments that follow `runpen fork` for every fork, apart from the model.
    pub fork_args: Vec<OsString>,
    /// `--verify` was given, so a fork that fails before its check has not passed.
    pub has_check: bool,
    /// How many forks run at once.
    pub jobs: usize,
}

pub struct Results {
    /// The outcomes in the order of the models. A fork that was never started has none.
    pub outcomes: Vec<Outcome>,
    pub was_interrupted: bool,
}

impl Comparison<'_> {
    /// `on_start` is called once Ctrl-C ends the forks in good order. `on_end` is called as each fork ends, with the number of forks that have ended so far.
    pub fn run(
        &self,
        machine: &Machine,
        on_start: impl FnOnce(),
        on_end: &(dyn Fn(usize, &Outcome) + Sync),
    ) -> Result<Results, Error> {
        let interrupts = Interrupts::catch()?;
        on_start();
        let name = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros().to_string();
        let waiting = Mutex::new(self.models.iter().enumerate());
        let ended = Mutex::new(Vec::new());
        let next_fork = || if interrupts.has_arrived() { None } else { waiting.lock().next() };
        let work = || {
            while let Some((position, model)) = next_fork() {
                let outcome =
                    self.fork(machine, &name, model, &interrupts).unwrap_or_else(|error| Outcome {
                        error: Some(error.to_string()),
                        passed: self.has_check.then_some(false),
                        ..Outcome::default()
                    });
                let outcome = Outcome { model: Some((*model).into()), ..outcome };
                let mut ended = ended.lock();
                on_end(ended.len() + 1, &outcome);
                ended.push((position, outcome));
            }
        };
        std::thread::scope(|scope| {
            for _ in 0..self.jobs.min(self.models.len()) {
                scope.spawn(work);
            }
        });
        let mut ended = ended.into_inner();
        ended.sort_by_key(|(position, _)| *position);
        let outcomes = ended.into_iter().map(|(_, outcome)| outcome).collect();
        Ok(Results { outcomes, was_interrupted: interrupts.has_arrived() })
    }

    /// Runs `runpen fork`, and waits for it.
    fn fork(
        &self,
        machine: &Machine,
        comparison_name: &str,
        model: &str,
        interrupts: &Interrupts,
    ) -> Result<Outcome, Error> {
        let scratch = Scratch::new(&machine.state)?;
        let outcome_file = scratch.path().join("outcome.json");
        let error_file = scratch.path().join("error.json");
        let child = Command::new(&machine.binary)
            .args(["fork", "--json", &format!("--model={model}")])
            .env(ERROR_FILE_VARIABLE, &error_file)
            .env(NAME_VARIABLE, comparison_name)
            .args(&self.fork_args)
            .stdin(Stdio::null())
            .stdout(std::fs::File::create(&outcome_file)?)
            .stderr(Stdio::null())
            .spawn()?;
        interrupts.wait_for(child)?;
        serde_json::from_slice(&std::fs::read(outcome_file)?).map_err(|_| read_error(&error_file))
    }
}

/// The error of a fork that printed no outcome. A fork that left no error either was interrupted.
fn read_error(file: &Path) -> Error {
    let error = std::fs::read(file).ok().and_then(|json| serde_json::from_slice(&json).ok());
    error.unwrap_or_else(|| Error::new(ErrorKind::Interrupted, "interrupted"))
}
