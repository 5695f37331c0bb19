//! A key that a command of the user's prints. The command runs on the host, where it has the
//! user's vault, and the box gets a placeholder.
//!
//! During a run the command has a thread of its own, and all requests share one run of it. Only
//! the requests that need the key wait.

use std::collections::BTreeSet;
use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use runpen_agents::KeyCommand;
use runpen_host::{Machine, Notices, Reporter};
use runpen_proxy::KeySource;
use runpen_secrets::Secret;
use tokio::sync::watch;
use tokio::time::Instant;

use crate::auth::key_maskers::KeyMaskers;
use crate::auth::key_process::KeyProcess;

#[derive(Clone, Copy)]
struct Timing {
    /// How long a printed key is used before the command runs again. Such keys are often short-lived.
    kept_for: Duration,
    /// From then on the user is told, and requests go on with the last key unless that was refused.
    slow_after: Duration,
    time_limit: Duration,
    /// The limit where somebody may be typing a password.
    time_limit_on_terminal: Duration,
}

const TIMING: Timing = Timing {
    kept_for: Duration::from_secs(300),
    slow_after: Duration::from_secs(3),
    time_limit: Duration::from_secs(30),
    time_limit_on_terminal: Duration::from_secs(120),
};

/// The source of one such key.
pub struct CommandKey {
    spec: KeyCommand,
    machine: Machine,
    maskers: KeyMaskers,
    timing: Timing,
    state: Mutex<State>,
    /// What the user should hear of the command's runs after the start.
    pub notices: Notices,
}

#[derive(Default)]
struct State {
    last_key: Option<PrintedKey>,
    renewal: Option<Renewal>,
    /// The notices so far, so that a command that fails each time is reported once.
    said: BTreeSet<String>,
}

struct PrintedKey {
    key: Secret,
    printed_at: Instant,
    is_rejected: bool,
}

/// A run of the command that is under way.
#[derive(Clone)]
struct Renewal {
    started_at: Instant,
    /// Its sender is dropped when the command has ended.
    ended: watch::Receiver<()>,
}

impl CommandKey {
    pub fn new(spec: &KeyCommand, machine: &Machine, maskers: &KeyMaskers) -> Self {
        Self {
            spec: spec.clone(),
            machine: machine.clone(),
            maskers: maskers.clone(),
            timing: TIMING,
            state: Mutex::default(),
            notices: Notices::default(),
        }
    }

    pub fn spec(&self) -> &KeyCommand {
        &self.spec
    }

    /// Runs the command on this thread, before the agent starts. It may prompt on the terminal.
    pub fn fetch_first_key(&self, reporter: &dyn Reporter) {
        self.fetch(File::open("/dev/tty").ok(), &|message| reporter.warn(&message));
    }

    fn fetch(&self, terminal: Option<File>, say: &dyn Fn(String)) {
        let Timing { slow_after, time_limit, time_limit_on_terminal, .. } = self.timing;
        let time_limit = if terminal.is_some() { time_limit_on_terminal } else { time_limit };
        let seconds = time_limit.as_secs();
        // The messages never quote the command, since it may hold a secret.
        let name = format!("your agent's key helper (`{}`)", self.spec.setting);
        let command = &self.spec.command;
        let process =
            KeyProcess { command, machine: &self.machine, terminal, time_limit, slow_after };
        let on_slow = || say(format!("{name} is slow; runpen waits up to {seconds} s for its key"));
        let problem = match process.run(on_slow) {
            Ok(key) => {
                self.maskers.add(&key, &self.spec.placeholder);
                let printed = PrintedKey { key, printed_at: Instant::now(), is_rejected: false };
                self.state.lock().last_key = Some(printed);
                return;
            }
            Err(no_key) => no_key.describe(time_limit),
        };
        let has_key = self.state.lock().last_key.is_some();
        let result = if has_key { "its last key is used" } else { "the agent has no key" };
        say(format!("{name} {problem}, so {result}; try it in another terminal"));
    }

    /// Runs the command on a thread of its own.
    fn start_renewal(self: &Arc<Self>) -> Option<Renewal> {
        let (running, ended) = watch::channel(());
        let source = self.clone();
        let renew = move || {
            source.fetch(None, &|message| {
                if source.state.lock().said.insert(message.clone()) {
                    source.notices.warn(&message);
                }
            });
            source.state.lock().renewal = None;
            drop(running);
        };
        std::thread::Builder::new().spawn(renew).ok()?;
        Some(Renewal { started_at: Instant::now(), ended })
    }
}

#[async_trait]
impl KeySource for CommandKey {
    async fn current(self: Arc<Self>) -> Option<Secret> {
        let (renewal, has_usable_key) = {
            let mut state = self.state.lock();
            let usable = state.last_key.as_ref().filter(|last| !last.is_rejected);
            if let Some(last) = usable
                && last.printed_at.elapsed() < self.timing.kept_for
            {
                return Some(last.key.clone());
            }
            let has_usable_key = usable.is_some();
            if state.renewal.is_none() {
                state.renewal = self.start_renewal();
            }
            (state.renewal.clone(), has_usable_key)
        };
        if let Some(Renewal { started_at, mut ended }) = renewal {
            if has_usable_key {
                let deadline = started_at + self.timing.slow_after;
                let _ = tokio::time::timeout_at(deadline, ended.changed()).await;
            } else {
                let _ = ended.changed().await;
            }
        }
        // Even a refused key is better than none: a provider may refuse a good one in an outage.
        self.state.lock().last_key.as_ref().map(|last| last.key.clone())
    }

    fn rejected(&self, key: &Secret) {
        if let Some(last) = &mut self.state.lock().last_key {
            last.is_rejected |= last.key == *key;
        }
    }
}

#[cfg(test)]
mod tests {
    use tempfile::TempDir;

    use super::*;

    const NEVER: Duration = Duration::from_secs(600);
    const PATIENT: Timing =
        Timing { kept_for: NEVER, slow_after: NEVER, time_limit: NEVER, ..TIMING };
    /// Prints a new key each time. It waits while there is a file `hang`, and fails if there is a `fail`.
    const COMMAND: &str = "while [ -e hang ]; do sleep 0.01; done; [ ! -e fail ] || exit 1
        echo >> runs; echo made-up-Key-$(grep -c '' runs)";

    struct Helper {
        home: TempDir,
        source: Arc<CommandKey>,
    }

    impl Helper {
        /// A helper that has printed its first key.
        fn new(timing: Timing) -> Self {
            let home = tempfile::tempdir().unwrap();
            let env = [("PATH".into(), "/usr/bin:/bin".into())].into();
            let machine = Machine { env, home: home.path().into(), ..Machine::default() };
            let spec = KeyCommand {
                placeholder: "MASKED".into(),
                command: COMMAND.into(),
                setting: "helper",
                urls: vec![],
            };
            let mut source = CommandKey::new(&spec, &machine, &KeyMaskers::default());
            source.fetch(None, &|_| {});
            source.timing = timing;
            Self { home, source: Arc::new(source) }
        }

        fn touch(&self, name: &str) {
            std::fs::write(self.home.path().join(name), "").unwrap();
        }

        async fn key(&self) -> Secret {
            self.source.clone().current().await.unwrap()
        }
    }

    fn key(number: u32) -> Secret {
        Secret::new(format!("made-up-Key-{number}"))
    }

    #[tokio::test]
    async fn requests_share_one_run_of_the_helper_and_the_runtime_goes_on_meanwhile() {
        let helper = Helper::new(PATIENT);
        assert_eq!(helper.key().await, key(1));
        helper.touch("hang");
        helper.source.rejected(&key(1));
        // The helper ends only once this future has run, on the same thread as the requests.
        let release = async { std::fs::remove_file(helper.home.path().join("hang")).unwrap() };
        let (first, second, ()) = tokio::join!(helper.key(), helper.key(), release);
        assert_eq!([first, second], [key(2), key(2)]);

        // A late refusal of the old key does not cost the new one.
        helper.source.rejected(&key(1));
        assert_eq!(helper.key().await, key(2));
        let KeyMaskers { keys, all } = &helper.source.maskers;
        for masker in [keys, all] {
            assert_eq!(masker.mask_text("made-up-Key-1 made-up-Key-2"), "MASKED MASKED");
        }
    }

    #[tokio::test]
    async fn an_old_key_is_renewed_but_serves_while_the_helper_is_slow() {
        let helper = Helper::new(Timing { kept_for: Duration::ZERO, ..PATIENT });
        assert_eq!(helper.key().await, key(2));

        let helper =
            Helper::new(Timing { kept_for: Duration::ZERO, slow_after: Duration::ZERO, ..PATIENT });
        helper.touch("hang");
        assert_eq!(helper.key().await, key(1));
        assert!(helper.source.state.lock().renewal.is_some());
    }

    #[tokio::test]
    async fn a_helper_that_hangs_or_fails_leaves_the_last_key_and_is_reported_once() {
        let hasty =
            Timing { slow_after: Duration::ZERO, time_limit: Duration::from_secs(1), ..PATIENT };
        let cases: [(_, _, &[&str]); 2] = [
            ("hang", hasty, &["is slow", "was stopped after 1 s, so its last key is used"]),
            ("fail", PATIENT, &["failed (exit status: 1), so its last key is used"]),
        ];
        for (file, timing, expected) in cases {
            let helper = Helper::new(timing);
            helper.touch(file);
            helper.source.rejected(&key(1));
            assert_eq!([helper.key().await, helper.key().await], [key(1), key(1)]);
            let notices = helper.source.notices.take();
            assert_eq!(notices.len(), expected.len(), "{notices:?}");
            for (notice, words) in notices.iter().zip(expected) {
                assert!(notice.contains(words), "{notice}");
            }
        }
    }
}
