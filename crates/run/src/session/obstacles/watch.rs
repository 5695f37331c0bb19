//! Looks for obstacles as commands end, and for servers all through a run.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use runpen_agents::AgentKind;
use runpen_guest::protocol::{Freshness, Sockets};
use runpen_host::Machine;
use runpen_sandbox::BoxNetwork;
use runpen_store::{Event, Obstacle};

use super::advice::Advice;
use super::paths::{PathJudge, mentioned, real_paths};
use crate::launch::definition::Launch;
use crate::network::box_probe::BoxProbe;
use crate::record::recorder::Recorder;
use crate::traffic::handler::Traffic;

const MAX_OF_EACH_KIND: usize = 3;
const MAX_RECORDED: usize = 100;
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// A disk of the host may hang, and must not take the command along.
const DISK_PATIENCE: Duration = Duration::from_secs(2);
/// The kernel hands out ports from here up to servers that want none in particular, as in tests.
const FIRST_EPHEMERAL_PORT: u16 = 32768;
/// In a pipeline, a failure shows only in words such as these.
const FAILURE_WORDS: [&str; 6] =
    ["no such file", "enoent", "not exist", "n't exist", "refused", "403"];

pub struct ObstacleWatch {
    recorder: Arc<Recorder>,
    judge: Arc<PathJudge>,
    /// The home, as the box knows it.
    home: PathBuf,
    has_own_loopback: bool,
    tells_model: bool,
    /// The directory and the words of a program that the user runs in place of an agent.
    program: Option<(PathBuf, String)>,
    seen: Mutex<Seen>,
}

#[derive(Default)]
struct Seen {
    /// Until the first command, a server is the agent's own.
    has_command: bool,
    /// The ports of which the model needs no word.
    known_ports: BTreeSet<u16>,
    agents_ports: BTreeSet<u16>,
    failed_connections: u64,
    recorded: Vec<Obstacle>,
}

/// A command that has ended.
pub struct EndedCommand<'a> {
    pub number: u32,
    pub text: &'a str,
    pub cwd: &'a Path,
    /// The end of what it printed.
    pub output: &'a str,
    pub has_failed: bool,
    /// What [`ObstacleWatch::command_started`] gave.
    pub refusals_before: u64,
}

impl ObstacleWatch {
    /// `None` for a run with no record, one of version 0.1.0, or a stranger's, which must learn nothing
    /// of this machine.
    pub fn new(
        machine: &Machine,
        launch: &Launch,
        network: BoxNetwork,
        recorder: &Arc<Recorder>,
    ) -> Option<Arc<Self>> {
        launch
            .host_setup
            .as_ref()
            .filter(|_| launch.lineage.imported.is_none() && recorder.is_on())?;
        let roots = launch.folders.roots.iter().map(|root| root.path.path());
        let judge = PathJudge {
            home: runpen_files::real_path(&machine.home),
            unmentioned: real_paths(roots.chain(machine.own_folders().map(PathBuf::as_path))),
            has_image: launch.image.is_some(),
        };
        let is_program = matches!(launch.agent.kind(), AgentKind::Program | AgentKind::UserShell);
        let words =
            Vec::from_iter(launch.program.user_args.iter().map(|arg| arg.lossy())).join("\n");
        Some(Arc::new(Self {
            recorder: recorder.clone(),
            judge: judge.into(),
            home: launch.folders.home.clone(),
            has_own_loopback: network == BoxNetwork::Private,
            tells_model: launch.tells_model(),
            program: is_program.then(|| (launch.program.cwd.clone(), words)),
            seen: Mutex::new(Seen { has_command: is_program, ..Seen::default() }),
        }))
    }

    /// Notes each server that runs for a while, even if it has gone when its command ends.
    pub async fn poll(self: Arc<Self>, traffic: Arc<Traffic>) {
        let mut earlier = Vec::new();
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            let servers =
                self.servers(&traffic.probe, &self.sockets(&traffic.probe, Freshness::Exact).await);
            for port in servers.iter().filter(|port| earlier.contains(*port)) {
                self.record(&Obstacle::Server { port: *port });
            }
            earlier = servers;
        }
    }

    pub async fn command_started(&self, traffic: &Traffic) -> u64 {
        if !self.seen.lock().has_command {
            self.servers(&traffic.probe, &self.sockets(&traffic.probe, Freshness::Exact).await);
            self.seen.lock().has_command = true;
        }
        traffic.refusals.count()
    }

    /// Records what stood in the command's way, and returns the lines that the model gets of that.
    pub async fn command_ended(
        &self,
        traffic: &Traffic,
        command: &EndedCommand<'_>,
    ) -> Option<String> {
        let has_hidden_failure = || {
            let output = command.output.to_ascii_lowercase();
            command.text.contains('|') && FAILURE_WORDS.iter().any(|words| output.contains(words))
        };
        let has_failed = command.has_failed || has_hidden_failure();
        let freshness = if has_failed { Freshness::Exact } else { Freshness::Likely };
        let sockets = self.sockets(&traffic.probe, freshness).await;

        let mut advice = Vec::new();
        let mut obstacles = Vec::new();
        if has_failed {
            let refused = traffic.refusals.since(command.refusals_before);
            advice.extend(refused.iter().take(MAX_OF_EACH_KIND).map(Advice::on_refused));
            let text = format!("{}\n{}", command.text, command.output);
            obstacles = self.behind_failure(&traffic.probe, &text, command.cwd, &sockets).await;
        }
        self.seen.lock().failed_connections = sockets.failed_connections;
        let mut servers = self.servers(&traffic.probe, &sockets);
        servers.retain(|port| self.seen.lock().known_ports.insert(*port));
        obstacles.extend(
            servers.iter().take(MAX_OF_EACH_KIND).map(|port| Obstacle::Server { port: *port }),
        );
        for obstacle in &obstacles {
            self.record(obstacle);
            advice.push(Advice::on(obstacle));
        }
        if advice.is_empty() || !self.tells_model {
            return None;
        }
        let text = Vec::from_iter(advice.iter().map(Advice::for_model)).join("\n");
        self.recorder.event(Event::ObstacleNote { command: command.number, text: text.clone() });
        Some(text)
    }

    /// Takes a last look, while the box is still there. Of a program's own output the host sees nothing,
    /// so only its arguments can tell what it lacked.
    pub async fn agent_ended(&self, probe: &BoxProbe, has_failed: bool) {
        let sockets = self.sockets(probe, Freshness::Likely).await;
        for port in self.servers(probe, &sockets) {
            self.record(&Obstacle::Server { port });
        }
        if let Some((cwd, words)) = self.program.as_ref().filter(|_| has_failed) {
            for obstacle in self.behind_failure(probe, words, cwd, &sockets).await {
                self.record(&obstacle);
            }
        }
    }

    fn record(&self, obstacle: &Obstacle) {
        let recorded = &mut self.seen.lock().recorded;
        if recorded.len() < MAX_RECORDED && !recorded.contains(obstacle) {
            recorded.push(obstacle.clone());
            self.recorder.event(Event::Obstacle(obstacle.clone()));
        }
    }

    async fn sockets(&self, probe: &BoxProbe, freshness: Freshness) -> Sockets {
        if !self.has_own_loopback {
            return Sockets::default();
        }
        probe.sockets(freshness).await.unwrap_or_default()
    }

    /// The ports of the servers that commands have started, and that the host cannot reach.
    fn servers(&self, probe: &BoxProbe, sockets: &Sockets) -> Vec<u16> {
        let mut seen = self.seen.lock();
        if !seen.has_command {
            seen.agents_ports.extend(&sockets.listening);
        }
        let is_unreached = |port: &u16| {
            *port < FIRST_EPHEMERAL_PORT
                && !seen.agents_ports.contains(port)
                && !probe.is_own_port(*port)
                && !probe.is_published(*port)
        };
        sockets.listening.iter().copied().filter(is_unreached).collect()
    }

    /// The paths and ports in `text` that only the host has.
    async fn behind_failure(
        &self,
        probe: &BoxProbe,
        text: &str,
        cwd: &Path,
        sockets: &Sockets,
    ) -> Vec<Obstacle> {
        let mut obstacles =
            self.paths_of_host(probe, mentioned(text, cwd, &self.home)).await.unwrap_or_default();
        let tried_to_connect = sockets.failed_connections > self.seen.lock().failed_connections
            || text.to_ascii_lowercase().contains("refused")
            || obstacles.iter().any(|obstacle| matches!(obstacle, Obstacle::Socket { .. }));
        if self.has_own_loopback && tried_to_connect {
            let ports = ports_in(text, &runpen_guest::listening_ports(), &sockets.listening);
            obstacles.extend(ports.take(MAX_OF_EACH_KIND).map(|port| Obstacle::HostPort { port }));
        }
        obstacles
    }

    async fn paths_of_host(
        &self,
        probe: &BoxProbe,
        mut paths: Vec<PathBuf>,
    ) -> Option<Vec<Obstacle>> {
        if paths.is_empty() {
            return None;
        }
        let mut in_box = probe.has_paths(&paths).await?.into_iter();
        paths.retain(|_| in_box.next() == Some(false));
        let judge = self.judge.clone();
        let judging = tokio::task::spawn_blocking(move || {
            let mut found: Vec<PathBuf> = Vec::new();
            for real in paths.iter().filter_map(|path| judge.on_host(path)) {
                if !found.iter().any(|other| runpen_files::paths_overlap(other, &real)) {
                    found.push(real);
                }
            }
            found.iter().filter_map(|real| judge.obstacle(real)).take(MAX_OF_EACH_KIND).collect()
        });
        tokio::time::timeout(DISK_PATIENCE, judging).await.ok()?.ok()
    }
}

/// The ports that are served `on_host` but not `in_box`, and whose number is a word of `text`.
fn ports_in(text: &str, on_host: &[u16], in_box: &[u16]) -> impl Iterator<Item = u16> + use<> {
    // A small number is more likely a line's or a count, unless it follows a host or the word `port`.
    let is_named = |port: &u16| {
        let before = ["localhost:", "127.0.0.1:", "::1:", "]:", "port ", "port="];
        *port >= 1024 || before.iter().any(|words| text.contains(&format!("{words}{port}")))
    };
    let numbers =
        text.split(|c: char| !c.is_ascii_alphanumeric()).filter_map(|word| word.parse().ok());
    let ports: BTreeSet<u16> = numbers
        .filter(|port| on_host.contains(port) && !in_box.contains(port) && is_named(port))
        .collect();
    ports.into_iter()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_port_counts_if_it_is_named_and_only_the_host_serves_it() {
        for (text, expected) in [
            (r#"connection to server at "localhost" (::1), port 5432 failed"#, &[5432][..]),
            ("connect ECONNREFUSED 127.0.0.1:6379, then ('127.0.0.1', 5432)", &[5432, 6379]),
            ("localhost:3000 and localhost:9999 refused, id a5432", &[]),
            ("line 22: 80 failed", &[]),
            ("Failed to connect to localhost port 80", &[80]),
        ] {
            let ports = ports_in(text, &[22, 80, 3000, 5432, 6379], &[3000]);
            assert_eq!(Vec::from_iter(ports), expected, "{text}");
        }
    }
}
