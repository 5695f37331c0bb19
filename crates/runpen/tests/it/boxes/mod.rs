//! Tests of the box itself. Most have one body, which runs on every back end.

mod branches;
mod containers;
mod daily;
mod host_caches;
mod limits;
mod linked_settings;
mod network;
mod registries;
mod secrets;
mod walls;
mod working_machine;

use std::ops::{Deref, DerefMut};

use runpen_testkit::{Outcome, Running, World};

/// An image with a shell, git, curl, ssh, Python, psql and Claude Code.
const IMAGE: &str = "localhost/test-image:1";
const BUSYBOX: &str = "localhost/test-busybox:1";

/// A world, and the options that choose its box.
struct Boxed {
    world: World,
    options: Vec<&'static str>,
}

impl Boxed {
    fn new(back_end: &'static str) -> Self {
        let mut world = crate::world();
        if back_end != "bwrap_as_root" {
            world.become_ordinary_user();
        }
        let options = match back_end {
            "docker" | "podman" => vec!["--box", back_end, "--image", IMAGE],
            _ => vec!["--box", "bwrap"],
        };
        Self { world, options }
    }

    /// The options that choose the box, followed by `rest`.
    fn args<'a>(&self, rest: &[&'a str]) -> Vec<&'a str> {
        [&self.options, rest].concat()
    }

    /// Starts `script` in the box, as the agent, with more `options` for runpen.
    fn start_script(&self, options: &[&str], script: &str) -> Running {
        // Without the `exit`, the shell could exec its last command, which would then be the agent.
        let script = format!("{script}\nexit");
        self.start(&self.args(&[options, &["exec", "--", "sh", "-c", &script]].concat()))
    }

    /// Runs `script` in the box. It must succeed.
    #[track_caller]
    fn run(&self, options: &[&str], script: &str) -> Outcome {
        self.start_script(options, script).wait().ok()
    }

    /// What `script` prints in the box.
    #[track_caller]
    fn stdout_of(&self, script: &str) -> String {
        self.run(&[], script).stdout
    }

    /// A server on the host, which ends with the test.
    fn serve(&self, script: &str) -> Running {
        Running::new(&mut self.command("bash", &["-ec", script]))
    }
}

impl Deref for Boxed {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl DerefMut for Boxed {
    fn deref_mut(&mut self) -> &mut World {
        &mut self.world
    }
}

fn free_port() -> u16 {
    runpen_testkit::Origin::listen().port
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no `{part}` in:\n{text}");
    }
}

/// Makes a test from each of these functions for each back end.
macro_rules! on_every_back_end {
    ($($test:ident),* $(,)?) => { crate::for_each_agent!($($test [bwrap_as_root, bwrap, docker, podman]),*); };
}
use on_every_back_end;
