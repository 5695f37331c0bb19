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

/// Such keys are often short-lived.
const KEPT_FOR: Duration = Duration::from_secs(300);

pub struct CommandKey {
    spec: KeyCommand,
    machine: Machine,
    masker: Arc<Masker>,
    last: Mutex<Option<(Secret, Instant)>>,
}

impl CommandKey {
    pub fn new(spec: &KeyCommand, machine: &Machine, masker: &Arc<Masker>) -> Arc<Self> {
        Arc::new(Self {
            spec: spec.clone(),
            machine: machine.clone(),
            masker: masker.clone(),
            last: Mutex::default(),
        })
    }

    pub fn spec(&self) -> &KeyCommand {
        &self.spec
    }

    fn run(&self) -> Option<Secret> {
        // Not in the project, where a relative path would find the box's files.
        let output = Command::new("/bin/sh")
            .args(["-c", &self.spec.command])
            .env_clear()
            .envs(&self.machine.env)
            .current_dir(&self.machine.home)
            .stdin(Stdio::null())
            .output()
            .ok()?;
        let key = String::from_utf8(output.stdout)
            .ok()
            .filter(|key| output.status.success() && !key.trim().is_empty())?;
        Some(Secret::new(key.trim()))
    }
}

impl KeySource for CommandKey {
    fn current(&self) -> Option<Secret> {
        let mut last = self.last.lock();
        if last.as_ref().is_none_or(|(_, when)| when.elapsed() > KEPT_FOR)
            && let Some(key) = self.run()
        {
            self.masker.add(&key, &self.spec.placeholder);
            *last = Some((key, Instant::now()));
        }
        last.as_ref().map(|(key, _)| key.clone())
    }

    fn rejected(&self, key: &Secret) {
        self.last.lock().take_if(|(last, _)| last == key);
    }
}
