//! The engines, the images and the ordinary user that `tools/engines/serve` provides.

use std::path::PathBuf;

use crate::World;

const TESTER: u32 = 4321;

impl World {
    /// Hands this world to an ordinary user who can use both engines.
    pub fn become_ordinary(&mut self) {
        let top = PathBuf::from(
            std::env::var_os("RUNPEN_TEST_ENGINES")
                .expect("the engines are not running: use `./dev test`"),
        );
        for line in std::fs::read_to_string(top.join("variables")).unwrap().lines() {
            let (name, value) = line.split_once('=').unwrap();
            self.set(name, value);
        }
        let tools =
            ["agents/node_modules/.bin", "pnpm/node_modules/.bin", "engines/unpacked/usr/bin"]
                .map(|it| top.join("tools").join(it));
        self.set(
            "PATH",
            std::env::join_paths(tools.into_iter().chain(["/usr/bin".into(), "/bin".into()]))
                .unwrap(),
        );
        self.set("SSHD", top.join("tools/engines/unpacked/usr/sbin/sshd"));
        self.sh(&format!("chown -R {TESTER}:{TESTER} ../.."));
        (self.binary, self.user) = (top.join("bin/runpen"), Some(TESTER));
    }
}
