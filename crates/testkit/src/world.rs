use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use runpen_scripted::{Provider, Script};
use serde_json::Value;

use crate::wait_until;

/// The made-up key that stands for the user's real one.
pub const KEY: &str = "sk-ant-api03-made-up-0123456789-REAL-KEY";

/// A path in the folder of pinned tools.
pub fn tool(path: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tools").join(path);
    path.canonicalize().expect("the tools are not installed: use `./dev test`")
}

/// A home, a project and an environment that share nothing with the machine's.
pub struct World {
    pub top: PathBuf,
    pub home: PathBuf,
    pub project: PathBuf,
    pub binary: PathBuf,
    pub env: BTreeMap<String, OsString>,
    /// The user and group that its programs run as, if not this process's.
    pub user: Option<u32>,
    _folder: tempfile::TempDir,
}

impl World {
    pub fn new(binary: &str) -> Self {
        Self::with_project(binary, "project")
    }

    /// The project is in the home, as most are.
    pub fn with_project(binary: &str, name: impl AsRef<Path>) -> Self {
        let interfaces = fs::read_to_string("/proc/net/dev").unwrap();
        let routes = fs::read_to_string("/proc/net/route").unwrap();
        assert!(
            interfaces.contains("lo:") && routes.lines().count() <= 1,
            "these tests run agents, so they need a network with only loopback: use `./dev test`"
        );
        // OpenCode 2 comes second, so it is found only as `opencode2`.
        let agents = ["agents", "opencode2"].map(|name| tool(&format!("{name}/node_modules/.bin")));
        let path =
            std::env::join_paths(agents.into_iter().chain(["/usr/bin".into(), "/bin".into()]))
                .unwrap();

        // Codex will not set up its own sandbox with a home in `/tmp`.
        let folder = tempfile::tempdir_in("/var/tmp").unwrap();
        let top = folder.path().canonicalize().unwrap();
        let home = top.join("home");
        let project = home.join(name);
        fs::create_dir_all(&project).unwrap();
        let fixed = [
            ("SHELL", "/bin/bash"),
            ("TERM", "xterm-256color"),
            ("LANG", "C.UTF-8"),
            ("USER", "tester"),
            // No test may reach this machine's own engines.
            ("DOCKER_HOST", "unix:///nonexistent"),
            ("CONTAINERS_CONF", "/nonexistent"),
        ];
        let mut env: BTreeMap<_, _> =
            fixed.map(|(name, value)| (name.to_owned(), value.into())).into();
        env.extend([("HOME".into(), home.clone().into()), ("PATH".into(), path)]);
        let world =
            Self { top, home, project, binary: binary.into(), env, user: None, _folder: folder };
        world.write(
            "~/.gitconfig",
            "[user]\nname = Test User\nemail = user@example.com\n[init]\ndefaultBranch = main\n",
        );
        world
    }

    pub fn set(&mut self, name: &str, value: impl AsRef<OsStr>) {
        self.env.insert(name.into(), value.as_ref().into());
    }

    pub fn put_on_path(&mut self, folder: &str) {
        let mut path = self.path(folder).into_os_string();
        path.extend([":".as_ref(), self.env["PATH"].as_os_str()]);
        self.set("PATH", path);
    }

    /// Starts a scripted provider as this machine's company proxy, and sets the key that it wants.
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

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), content).unwrap();
        for made in self.path(path).ancestors().take_while(|it| it.starts_with(&self.top)) {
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

    pub fn command(&self, program: impl AsRef<OsStr>, args: &[&str]) -> Command {
        let mut command = Command::new(program);
        command
            .args(args)
            .env_clear()
            .envs(&self.env)
            .current_dir(&self.project)
            .stdin(Stdio::null());
        self.user.map(|id| command.uid(id).gid(id));
        command
    }

    pub fn start(&self, args: &[&str]) -> Running {
        Running::new(&mut self.command(&self.binary, args))
    }

    pub fn runpen(&self, args: &[&str]) -> Outcome {
        self.start(args).wait()
    }

    /// Runs a script in the box, as the agent itself.
    pub fn in_box(&self, script: &str) -> Outcome {
        self.runpen(&["exec", "--", "bash", "-c", script])
    }

    /// Runs a script on the host, where `$RUNPEN` is runpen. It must succeed.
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

    /// Every name, mode, time and byte of the project.
    pub fn fingerprint(&self) -> String {
        self.sh("find . -printf '%p %y %m %l %T@ %C@\\n' -type f -exec cksum {} + | sort | cksum")
    }

    pub fn store(&self) -> PathBuf {
        self.path("~/.local/share/runpen")
    }

    /// Fails if `secret` is in anything that runpen keeps, compressed or not.
    #[track_caller]
    pub fn assert_not_kept(&self, secret: &str) {
        let kept = self.all_that_is_kept();
        assert!(!kept.contains(secret), "`{secret}` is in the store");
    }

    /// The store and the state folder as text, unpacked without the code that wrote them.
    pub fn all_that_is_kept(&self) -> String {
        let mut all = Vec::new();
        let mut pending = vec![self.store(), self.path("~/.local/state/runpen")];
        while let Some(path) = pending.pop() {
            if path.is_dir() {
                pending.extend(fs::read_dir(&path).unwrap().map(|entry| entry.unwrap().path()));
                continue;
            }
            let bytes = fs::read(&path).unwrap_or_default();
            let is_log = ["events", "bodies", "output"].iter().any(|it| path.ends_with(it));
            // The length of each header, and where in it the length of what follows is.
            let (header_len, length_at) = match path.parent() {
                _ if is_log => (12, 0),
                Some(folder) if folder == self.store().join("packs") => (60, 48),
                _ => {
                    all.extend(bytes);
                    continue;
                }
            };
            let (mut rest, mut decoder) =
                (&bytes[..], zstd::stream::write::Decoder::new(&mut all).unwrap());
            while let Some(header) = rest.split_off(..header_len) {
                let len = u32::from_le_bytes(*header[length_at..].first_chunk().unwrap());
                std::io::Write::write_all(&mut decoder, rest.split_off(..len as usize).unwrap())
                    .unwrap();
            }
            std::io::Write::flush(&mut decoder).unwrap();
        }
        String::from_utf8_lossy(&all).into_owned()
    }
}

pub fn key_variable(agent: &str) -> &'static str {
    match agent {
        "codex" => "CODEX_API_KEY",
        "gemini" => "GEMINI_API_KEY",
        _ => "ANTHROPIC_API_KEY",
    }
}

/// A process whose output goes to files. It is killed if the test ends first.
pub struct Running {
    child: Child,
    outputs: [File; 2],
}

impl Running {
    pub fn new(command: &mut Command) -> Self {
        let outputs = [(); 2].map(|()| tempfile::tempfile().unwrap());
        command.stdout(outputs[0].try_clone().unwrap()).stderr(outputs[1].try_clone().unwrap());
        Self { child: command.spawn().unwrap(), outputs }
    }

    pub fn signal(&self, signal: rustix::process::Signal) {
        rustix::process::kill_process(rustix::process::Pid::from_child(&self.child), signal)
            .unwrap();
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    pub fn stdout_so_far(&self) -> String {
        read_again(&self.outputs[0])
    }

    pub fn wait(mut self) -> Outcome {
        let read = |index: usize| read_again(&self.outputs[index]);
        wait_until(
            || self.child.try_wait().unwrap().is_some(),
            || format!("for a program that said:\n{}\n{}", read(0), read(1)),
        );
        Outcome { status: self.child.wait().unwrap(), stdout: read(0), stderr: read(1) }
    }
}

fn read_again(file: &File) -> String {
    let path = format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(file));
    String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned()
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[derive(Debug)]
pub struct Outcome {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    #[track_caller]
    pub fn ok(self) -> Self {
        assert!(self.status.success(), "{}\n{}\n{}", self.status, self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|_| panic!("not one JSON value: {self:?}"))
    }
}
