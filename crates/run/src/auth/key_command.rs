//! A key that a command of the user's prints. The command runs on the host, where it has the
//! user's vault, and the box gets a placeholder.

use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use runpen_agents::KeyCommand;
use runpen_host::Machine;
use runpen_proxy::KeySource;
use runpen_secrets::{Masker, Secret};

/// How long a printed key is used before the command runs again. Such keys are often short-lived.
const KEPT_FOR: Duration = Duration::from_secs(300);

/// The source of one such key.
pub struct CommandKey {
    spec: KeyCommand,
    machine: Machine,
    masker: Arc<Masker>,
    cached: Mutex<Option<PrintedKey>>,
}

struct PrintedKey {
    key: Secret,
    printed_at: Instant,
}

impl CommandKey {
    pub fn new(spec: &KeyCommand, machine: &Machine, masker: &Arc<Masker>) -> Arc<Self> {
        Arc::new(Self {
            spec: spec.clone(),
            machine: machine.clone(),
            masker: masker.clone(),
            cached: Mutex::default(),
        })
    }

    pub fn spec(&self) -> &KeyCommand {
        &self.spec
    }

    fn run(&self) -> Option<Secret> {
        // The command does not run in the project, where a relative path would find the box's files.
        let output = Command::new("/bin/sh")
            .args(["-c", &self.spec.command])
            .env_clear()
            .envs(&self.machine.env)
            .current_dir(&self.machine.home)
            .stdin(Stdio::null())
            .output()
            .ok()?;
        let printed = String::from_utf8(output.stdout).ok()?;
        let key = printed.trim();
        (output.status.success() && !key.is_empty()).then(|| Secret::new(key))
    }
}

impl KeySource for CommandKey {
    fn current(&self) -> Option<Secret> {
        let mut cached = self.cached.lock();
        if cached.as_ref().is_none_or(|cached| cached.printed_at.elapsed() > KEPT_FOR)
            && let Some(key) = self.run()
        {
            self.masker.add(&key, &self.spec.placeholder);
            *cached = Some(PrintedKey { key, printed_at: Instant::now() });
        }
        cached.as_ref().map(|cached| cached.key.clone())
    }

    fn rejected(&self, key: &Secret) {
        self.cached.lock().take_if(|cached| cached.key == *key);
    }
}
