//! Runs one piece of an evaluation's work in a process of its own, and tries again if the machinery fails.

use std::collections::HashSet;
use std::io::{self, Read};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use runpen_compare::Interrupts;
use runpen_host::{Error, ErrorKind, Machine, Reporter, Scratch};
use runpen_report::evaluation::TrialResult;

use crate::trial::{Report, SPEC_VARIABLE, TrialSpec};

const MAX_TRIES: u32 = 3;
/// The pause before the second try. The third waits twice as long.
const RETRY_PAUSE: Duration = Duration::from_secs(1);

pub struct Runner<'a> {
    pub machine: &'a Machine,
    pub interrupts: &'a Interrupts,
    pub reporter: &'a (dyn Reporter + Sync),
    /// The trials' warnings that have been passed on.
    pub warnings: Mutex<HashSet<String>>,
}

impl Runner<'_> {
    /// Returns the last try's result, and how many tries there were. `label` names the work for the user.
    pub fn run(&self, spec: &TrialSpec, label: &str) -> (TrialResult, u32) {
        let mut tries = 0;
        while !self.interrupts.has_arrived() && spec.budget.reached_cap().is_none() {
            tries += 1;
            let started = Instant::now();
            let Report { mut result, is_worth_retrying, warnings } =
                self.try_once(spec).unwrap_or_else(|error| Report::of_error(&error));
            for warning in
                warnings.iter().filter(|warning| self.warnings.lock().insert((*warning).clone()))
            {
                self.reporter.warn(warning);
            }
            let Some(error) = &mut result.error else { return (result, tries) };
            if self.interrupts.has_arrived() {
                break;
            }
            if spec
                .cluster
                .as_ref()
                .is_some_and(|cluster| started.elapsed() >= cluster.settings.deadline)
            {
                *error =
                    "its pod reached `kubernetes.deadline`; raise that, or set `trial.max_time`"
                        .into();
                return (result, tries);
            }
            if !is_worth_retrying || tries == MAX_TRIES {
                return (result, tries);
            }
            self.reporter.progress(&format!("{label}: trying again, since {error}"));
            std::thread::sleep(RETRY_PAUSE * tries);
        }
        (TrialResult::default(), tries)
    }

    /// Starts runpen with this command's own arguments, which say what a trial may reach.
    fn try_once(&self, spec: &TrialSpec) -> Result<Report, Error> {
        let scratch = Scratch::new(&self.machine.state)?;
        let [spec_file, report_file] =
            ["trial.json", "report.json"].map(|name| scratch.path().join(name));
        fs_err::write(&spec_file, serde_json::to_vec(spec).map_err(io::Error::from)?)?;
        let agents_output = scratch.path().join("output");
        let child = Command::new(&self.machine.binary)
            .args(std::env::args_os().skip(1))
            .env(SPEC_VARIABLE, &spec_file)
            // Ctrl-C comes here alone, so that nothing takes it for a failure.
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(std::fs::File::create(&report_file)?)
            .stderr(std::fs::File::create(&agents_output)?)
            .spawn()?;
        let status = self.interrupts.wait_for(child)?;
        let mut report: Option<Report> = serde_json::from_slice(&fs_err::read(report_file)?).ok();
        if let Some(TrialResult { error: Some(error), run: Some(_), steps: 0, .. }) =
            report.as_mut().map(|report| &mut report.result)
            && let Some(line) = last_line(&agents_output)
        {
            *error += &format!("; the agent's last words: {line}");
        }
        let is_explained = |report: &Report| {
            report.result.passed.is_some()
                || report.result.error.is_some()
                || spec.budget.reached_cap().is_some()
        };
        report
            .filter(is_explained)
            .ok_or_else(|| Error::new(ErrorKind::Io, format!("its process was stopped ({status})")))
    }
}

/// An agent that never called its model may have said why.
fn last_line(file: &Path) -> Option<String> {
    let mut start = Vec::new();
    std::fs::File::open(file).ok()?.take(1 << 20).read_to_end(&mut start).ok()?;
    let text = String::from_utf8_lossy(&start);
    Some(text.lines().rfind(|line| !line.trim().is_empty())?.chars().take(300).collect())
}
