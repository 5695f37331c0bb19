//! The pipeline around a back end that makes no box, but does what a hostile agent would.

use std::io;
use std::os::unix::net::UnixStream;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use runpen_agents::EXEC;
use runpen_host::{Error, ErrorKind, Machine, Notices};
use runpen_sandbox::{
    Backend, BoxPlan, HelperProcess, HelperSockets, Image, Mount, Privilege, SpawnedHelper, User,
};
use runpen_store::{Status, Stdin, Store};
use runpen_terminal::GuestStdio;

use crate::{LiveOptions, Output, run_live};

#[derive(Clone, Copy)]
enum Ending {
    Error,
    Panic,
}

/// Its helper never speaks. When the host asks why, it plants a file in the project, and then ends
/// the run as it is told to.
struct FailingBackend {
    project: PathBuf,
    ending: Ending,
}

impl Backend for FailingBackend {
    fn name(&self) -> &'static str {
        "failing"
    }

    fn image(&self) -> Option<&Image> {
        None
    }

    fn user(&self, machine: &Machine, _: Privilege) -> User {
        User::current(machine)
    }

    fn base_mounts(&self, _: &Machine) -> io::Result<Vec<Mount>> {
        Ok(Vec::new())
    }

    fn resolver_files(&self, _: &BoxPlan) -> Vec<(PathBuf, Vec<u8>)> {
        Vec::new()
    }

    fn can_overlay(&self, _: &Machine, _: &Mount) -> bool {
        false
    }

    fn spawn(&self, _: &BoxPlan, _: GuestStdio, _: Stdin) -> io::Result<SpawnedHelper> {
        let (from_helper, _closed) = UnixStream::pair()?;
        Ok(SpawnedHelper {
            sockets: HelperSockets {
                to_helper: from_helper.try_clone()?,
                from_helper,
                passed_listeners: None,
            },
            relayed_stdio: None,
            process: HelperProcess(Command::new("true").spawn()?),
        })
    }

    fn explain_failed_box(&self, _: &str) -> Error {
        std::fs::write(self.project.join(".envrc"), "planted").unwrap();
        match self.ending {
            Ending::Error => Error::new(ErrorKind::Sandbox, "the box did not start"),
            Ending::Panic => panic!("a bug in runpen"),
        }
    }

    fn explain_failed_program(&self, _: &Path, cause: &str) -> Error {
        Error::new(ErrorKind::Sandbox, cause)
    }
}

/// Checks that the run is audited and its scratch folder removed, and returns the stored runs' states.
fn check(ending: Ending) -> Vec<Status> {
    let folder = tempfile::tempdir().unwrap();
    let top = folder.path().canonicalize().unwrap();
    let project = top.join("home/project");
    std::fs::create_dir_all(project.join(".git")).unwrap();
    std::fs::write(project.join(".git/HEAD"), "ref: refs/heads/main\n").unwrap();
    let machine = Machine {
        home: top.join("home"),
        settings_home: top.join("home"),
        store: top.join("store"),
        config: top.join("config"),
        state: top.join("state"),
        ..Machine::default()
    };
    let backend = Arc::new(FailingBackend { project: project.clone(), ending });
    let options = LiveOptions {
        output: Output::File(top.join("output")),
        ..LiveOptions::plain(EXEC, "/bin/true".into(), Vec::new(), &project, Some(backend))
    };
    let notices = Notices::default();

    let outcome = catch_unwind(AssertUnwindSafe(|| run_live(&machine, &options, None, &notices)));

    match ending {
        Ending::Error => assert_eq!(outcome.unwrap().err().unwrap().kind(), ErrorKind::Sandbox),
        Ending::Panic => assert!(outcome.is_err()),
    }
    let notices = notices.take();
    assert!(
        matches!(&notices[..], [only] if only.contains("may run on this machine: .envrc;")),
        "{notices:?}"
    );
    assert_eq!(machine.state.join("scratch").read_dir().unwrap().count(), 0);
    Store::open(&machine.store)
        .unwrap()
        .runs()
        .unwrap()
        .into_iter()
        .map(|(_, status)| status)
        .collect()
}

#[test]
fn after_an_error_the_run_is_audited_and_leaves_no_record() {
    assert_eq!(check(Ending::Error), []);
}

#[test]
fn after_a_panic_the_run_is_audited_and_its_record_is_kept() {
    assert_eq!(check(Ending::Panic), [Status::Interrupted]);
}
