//! One test's own home, project and environment, and the ways to run programs in them.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use runpen_scripted::{Provider, Script};
use serde_json::Value;

use crate::tools::{agent_programs, search_path};
use crate::{Outcome, Running, tool, wait_until};

/// The made-up key that stands for the user's real one.
pub const KEY: &str = "sk-ant-api03-made-up-0123456789-REAL-KEY";

/// The variables that every world starts with, besides `HOME` and `PATH`.
const VARIABLES: [(&str, &str); 8] = [
    ("SHELL", "/bin/bash"),
    ("TERM", "xterm-256color"),
    ("LANG", "C.UTF-8"),
    ("USER", "tester"),
    // No test may reach this machine's own engines.
    ("DOCKER_HOST", "unix:///nonexistent"),
    ("CONTAINERS_CONF", "/nonexistent"),
    // No agent's SDK may look for a cloud's metadata server.
    ("AWS_EC2_METADATA_DISABLED", "true"),
    ("METADATA_SERVER_DETECTION", "none"),
];

/// A home, a project and an environment that share nothing with the machine's.
pub struct World {
    /// The temporary folder that holds the home.
    pub top: PathBuf,
    pub home: PathBuf,
    pub project: PathBuf,
    /// runpen itself.
    pub binary: PathBuf,
    /// The whole environment of the programs that the world runs.
    pub env: BTreeMap<String, OsString>,
    /// The user and group that those programs run as, if not this process's.
    pub user: Option<u32>,
    _folder: tempfile::TempDir,
}

impl World {
    pub fn new(binary: &str) -> Self {
        Self::with_project(binary, "project")
    }

    /// Makes a world whose project is the folder `name` in the home, where most projects are.
    pub fn with_project(binary: &str, name: impl AsRef<Path>) -> Self {
        assert_network_is_sealed();
        // Codex will not set up its own sandbox with a home in `/tmp`.
        let folder = tempfile::tempdir_in("/var/tmp").unwrap();
        let top = folder.path().canonicalize().unwrap();
        let home = top.join("home");
        let project = home.join(name);
        fs::create_dir_all(&project).unwrap();
        let binary = at_plain_path(binary, &top);

        let mut env = BTreeMap::from(VARIABLES.map(|(name, value)| (name.into(), value.into())));
        env.insert("HOME".into(), home.clone().into());
        // OpenCode 2 comes second, so it is found only as `opencode2`.
        let agents = ["agents", "opencode2"].map(|package| agent_programs(&tool("."), package));
        env.insert("PATH".into(), search_path(agents));

        let world = Self { top, home, project, binary, env, user: None, _folder: folder };
        world.write(
            "~/.gitconfig",
            "[user]\nname = Test User\nemail = user@example.com\n[init]\ndefaultBranch = main\n",
        );
        world
    }

    /// Sets a variable for the programs that are started from now on.
    pub fn set(&mut self, name: &str, value: impl AsRef<OsStr>) {
        self.env.insert(name.into(), value.as_ref().into());
    }

    /// Puts a folder first on `PATH`.
    pub fn put_on_path(&mut self, folder: &str) {
        let mut path = self.path(folder).into_os_string();
        path.extend([":".as_ref(), self.env["PATH"].as_os_str()]);
        self.set("PATH", path);
    }

    /// Starts a scripted provider as the user's company proxy, and sets the key that it wants.
    pub fn provider(&mut self, script: impl Into<Script>) -> Provider {
        let provider = Provider::start(script).unwrap();
        provider.require_key(KEY);
        fs::write(self.top.join("company-ca.pem"), provider.certificate_pem()).unwrap();
        self.set("SSL_CERT_FILE", self.top.join("company-ca.pem"));
        self.set("HTTPS_PROXY", provider.url());
        self.set("HTTP_PROXY", provider.url());
        self.set("ANTHROPIC_API_KEY", KEY);
        provider
    }

    /// Like [`World::provider`], with the key in the variable that `agent` reads.
    pub fn provider_for(&mut self, agent: &str, script: impl Into<Script>) -> Provider {
        let provider = self.provider(script);
        self.env.remove("ANTHROPIC_API_KEY");
        self.set(key_variable(agent), KEY);
        provider
    }

    /// Ends the provider, and unsets every key and proxy.
    pub fn go_offline(&mut self, provider: Provider) {
        drop(provider);
        self.env.retain(|name, _| {
            !["_KEY", "_PROXY", "_URL", "_FILE"].iter().any(|ending| name.ends_with(ending))
        });
    }

    /// A path in the project or, after `~/`, in the home.
    pub fn path(&self, path: &str) -> PathBuf {
        path.strip_prefix("~/").map_or_else(|| self.project.join(path), |rest| self.home.join(rest))
    }

    /// Writes a file, making its folders. All of them belong to the world's user.
    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        // A run may remove the file as soon as it is there, so it is not found again by its name.
        let mut file = fs::File::create(&path).unwrap();
        std::os::unix::fs::fchown(&file, self.user, self.user).unwrap();
        std::io::Write::write_all(&mut file, content.as_ref()).unwrap();
        for made in path.ancestors().skip(1).take_while(|ancestor| ancestor.starts_with(&self.top))
        {
            std::os::unix::fs::chown(made, self.user, self.user).unwrap();
        }
    }

    pub fn write_program(&self, path: &str, content: &str) {
        self.write(path, content);
        fs::set_permissions(self.path(path), PermissionsExt::from_mode(0o755)).unwrap();
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
    }

    pub fn wait_for_file(&self, path: &str) {
        wait_until(|| self.path(path).exists(), || format!("for {path}"));
    }

    /// A command that runs in the project, with the world's user and variables and no input.
    pub fn command(&self, program: impl AsRef<OsStr>, args: &[&str]) -> Command {
        let mut command = Command::new(program);
        command
            .args(args)
            .env_clear()
            .envs(&self.env)
            .current_dir(&self.project)
            .stdin(Stdio::null());
        if let Some(id) = self.user {
            command.uid(id).gid(id);
        }
        command
    }

    /// Starts runpen, and does not wait for it.
    pub fn start(&self, args: &[&str]) -> Running {
        Running::new(&mut self.command(&self.binary, args))
    }

    /// Runs runpen to its end.
    pub fn runpen(&self, args: &[&str]) -> Outcome {
        self.start(args).wait()
    }

    /// Runs a script in the box, as the agent itself.
    pub fn in_box(&self, script: &str) -> Outcome {
        self.runpen(&["exec", "--", "bash", "-c", script])
    }

    /// Runs a script on the host, where `$RUNPEN` is runpen, and gives its standard output. The
    /// script must succeed.
    pub fn sh(&self, script: &str) -> String {
        Running::new(self.command("bash", &["-ec", script]).env("RUNPEN", &self.binary))
            .wait()
            .ok()
            .stdout
    }

    /// The last run, as JSON.
    pub fn show(&self) -> Value {
        self.runpen(&["show", "--json"]).ok().json()
    }

    /// Replays the last run, and checks that the status goes with the verdict.
    pub fn replay(&self) -> Value {
        let outcome = self.runpen(&["replay", "--json"]);
        let report = outcome.json();
        assert_eq!(
            outcome.status.code(),
            Some(i32::from(report["verdict"] == "diverged")),
            "{outcome:?}"
        );
        report
    }

    #[track_caller]
    pub fn assert_replays_identical(&self) {
        let report = self.replay();
        assert_eq!(report["verdict"], "identical", "{report:#}");
    }

    /// A checksum of every name, mode, time and byte of the project.
    pub fn fingerprint(&self) -> String {
        self.sh("find . -printf '%p %y %m %l %T@ %C@\\n' -type f -exec cksum {} + | sort | cksum")
    }

    /// The folder of runpen's store.
    pub fn store(&self) -> PathBuf {
        self.path("~/.local/share/runpen")
    }
}

fn assert_network_is_sealed() {
    let interfaces = fs::read_to_string("/proc/net/dev").unwrap();
    let routes = fs::read_to_string("/proc/net/route").unwrap();
    assert!(
        interfaces.contains("lo:") && routes.lines().count() <= 1,
        "these tests run agents, so they need a network with only loopback: use `./dev test`"
    );
}

/// The tests' scripts leave `$RUNPEN` unquoted. If the checkout's path would need quotes, this
/// copies the binary to a path in `top` that needs none.
fn at_plain_path(binary: &str, top: &Path) -> PathBuf {
    if binary.chars().all(|c| c.is_alphanumeric() || "/-_.".contains(c)) {
        return binary.into();
    }
    let copy = top.join("bin/runpen");
    fs::create_dir(top.join("bin")).unwrap();
    fs::copy(binary, &copy).unwrap();
    copy
}

/// The variable from which this agent reads its API key.
pub fn key_variable(agent: &str) -> &'static str {
    match agent {
        "codex" => "CODEX_API_KEY",
        "gemini" => "GEMINI_API_KEY",
        _ => "ANTHROPIC_API_KEY",
    }
}
