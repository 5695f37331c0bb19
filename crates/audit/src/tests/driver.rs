//! A made-up machine with a project, and the ways to run the audit there.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, UNIX_EPOCH};

use runpen_files::platform::file_time_now_ns;
use runpen_host::{Machine, Notices, Scratch};
use runpen_secrets::{Masker, Secret};
use runpen_store::{Root, RootKind};
use runpen_timeline::{Timeline, runs};

use super::fixture::Fixture;
use crate::{Cleanup, CleanupList, Evidence, RootsBaseline, finish, finish_killed_runs};

/// A made-up provider key, which [`provider_keys`] masks as `MASKED`.
pub const KEY: &str = "sk-test-4f9c2b7e1a6d8035c4e9";
/// A script that makes the current folder a repository with one commit.
pub const GIT_INIT: &str = "git init -q -b main; git commit -q --allow-empty -m first";
pub const NOTHING: [&str; 0] = [];

pub fn provider_keys() -> Masker {
    let keys = Masker::default();
    keys.add(&Secret::new(KEY), "MASKED");
    keys
}

/// A temporary folder, which holds `project` and runpen's `state`. Findings show that folder as `/top`.
pub struct World {
    pub fixture: Fixture,
    pub top: PathBuf,
}

impl World {
    /// The project is empty.
    pub fn new() -> Self {
        let mut fixture = Fixture::new(&[]);
        fixture.project = fixture.project.canonicalize().unwrap();
        let top = fixture.project.parent().unwrap().to_owned();
        fixture.machine.state = top.join("state");
        fixture.machine.home = top.join("home");
        fixture.machine.env = [
            ("PATH".into(), std::env::var_os("PATH").unwrap()),
            ("HOME".into(), top.join("home").into()),
            ("GIT_CONFIG_NOSYSTEM".into(), "1".into()),
        ]
        .into();
        Self { fixture, top }
    }

    /// The project is a repository, in which `script` has then run.
    pub fn with_repository(script: &str) -> Self {
        let world = Self::new();
        world.sh(GIT_INIT);
        world.sh(script);
        world
    }

    pub fn machine(&self) -> &Machine {
        &self.fixture.machine
    }

    pub fn roots(&self) -> Vec<Root> {
        vec![Root { path: (&self.fixture.project).into(), kind: RootKind::Project }]
    }

    /// The task that audits `roots` against what they hold now.
    pub fn baseline_of(&self, roots: &[Root]) -> Cleanup {
        wait_for_file_clock();
        Cleanup::AuditRoots(RootsBaseline::take(self.machine(), roots, &[]).into())
    }

    pub fn baseline(&self) -> Cleanup {
        self.baseline_of(&self.roots())
    }

    pub fn scratch(&self) -> Scratch {
        Scratch::new(&self.machine().state).unwrap()
    }

    /// Runs a script in the project, and returns what the script prints.
    pub fn sh(&self, script: &str) -> String {
        self.sh_in(&self.fixture.project, script)
    }

    /// Runs a script in `folder`, with none of the variables or git settings of whoever is testing.
    pub fn sh_in(&self, folder: &Path, script: &str) -> String {
        let mut command = Command::new("sh");
        command.args(["-ec", script]).current_dir(folder).env_clear().envs(&self.machine().env);
        for role in ["AUTHOR", "COMMITTER"] {
            command.env(format!("GIT_{role}_NAME"), "Ada");
            command.env(format!("GIT_{role}_EMAIL"), "ada@example.test");
        }
        let output = command.output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().trim_end().to_owned()
    }

    /// Writes a file. A relative path starts at the temporary folder.
    pub fn put(&self, path: impl AsRef<Path>, text: &str) {
        let path = self.top.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    /// Reads a file. A relative path starts at the temporary folder.
    pub fn read(&self, path: impl AsRef<Path>) -> Option<String> {
        fs::read_to_string(self.top.join(path)).ok()
    }

    /// Records a run that does `script` between its first and its last checkpoint.
    pub fn record(&self, script: &str) -> Timeline {
        let run = self.fixture.start();
        self.sh(script);
        runs::open(self.machine(), &run.finish()).unwrap()
    }

    pub fn write_list(&self, scratch: &Scratch, run: &str, tasks: Vec<Cleanup>) {
        let project = (&self.fixture.project).into();
        CleanupList { run: run.into(), project, tasks }.write(scratch).unwrap();
    }

    /// Does one task for a run called `r1`, and returns the findings. The task passes through the
    /// list on disk, as every task does.
    pub fn audit(
        &self,
        scratch: &Scratch,
        task: Cleanup,
        timeline: Option<&Timeline>,
    ) -> Vec<String> {
        self.write_list(scratch, "r1", vec![task]);
        let left_out = timeline.map(|timeline| {
            let paths = timeline.left_out().unwrap().into_iter();
            paths.map(|(path, _)| self.fixture.project.join(path)).collect()
        });
        self.finish(scratch, &Evidence { timeline, left_out, ..Evidence::default() })
    }

    pub fn finish(&self, scratch: &Scratch, evidence: &Evidence<'_>) -> Vec<String> {
        let notices = Notices::default();
        finish(self.machine(), scratch, evidence, &notices);
        self.shown(&notices)
    }

    /// Leaves the scratch folder as a kill does: in place, and locked by nobody.
    pub fn kill(&self, scratch: Scratch) {
        let path = scratch.path().to_owned();
        let aside = self.top.join("killed");
        fs::rename(&path, &aside).unwrap();
        drop(scratch);
        // A child that another test is starting may hold the old lock file for a moment.
        fs::remove_file(aside.join("lock")).unwrap();
        fs::write(aside.join("lock"), "").unwrap();
        fs::rename(aside, path).unwrap();
    }

    pub fn finish_killed_runs(&self) -> Vec<String> {
        let notices = Notices::default();
        finish_killed_runs(self.machine(), &notices);
        self.shown(&notices)
    }

    fn shown(&self, notices: &Notices) -> Vec<String> {
        let top = self.top.to_str().unwrap();
        notices.take().iter().map(|notice| notice.replace(top, "/top")).collect()
    }
}

/// Waits until the coarse clock that stamps files has passed every file written so far.
pub fn wait_for_file_clock() {
    let now_ns = UNIX_EPOCH.elapsed().unwrap().as_nanos() as i64;
    while file_time_now_ns() <= now_ns {
        std::thread::sleep(Duration::from_millis(1));
    }
}
