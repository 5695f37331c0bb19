//! Running a test as the ordinary user that `tools/with-ordinary-user` provides.

use std::path::PathBuf;

use crate::World;
use crate::tools::{agent_programs, search_path};

/// The user's id and group, as `tools/with-ordinary-user` has them.
const TESTER: u32 = 4321;

impl World {
    /// Hands this world to an ordinary user, who can use Docker and Podman if they are running.
    pub fn become_ordinary_user(&mut self) {
        let shared = std::env::var_os("RUNPEN_TEST_SHARED")
            .expect("there is no ordinary user: see `set_up_selected_tests` in `./dev`");
        let shared = PathBuf::from(shared);
        for line in std::fs::read_to_string(shared.join("variables")).unwrap().lines() {
            let (name, value) = line.split_once('=').unwrap();
            self.set(name, value);
        }
        let tools = shared.join("tools");
        let programs = [
            agent_programs(&tools, "agents"),
            tools.join("pnpm/node_modules/.bin"),
            tools.join("engines/unpacked/usr/bin"),
        ];
        self.set("PATH", search_path(programs));
        self.set("SSHD", tools.join("sshd/unpacked/usr/sbin/sshd"));
        self.sh(&format!("chown -R {TESTER}:{TESTER} ../.."));
        self.binary = shared.join("bin/runpen");
        self.user = Some(TESTER);
    }
}
