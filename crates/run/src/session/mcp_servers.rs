//! The host's side of the MCP shim: decides what is an MCP server, and records the server's
//! messages or, in a replay, answers in its place.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use runpen_agents::Agent;
use runpen_files::OsText;
use runpen_guest::protocol::{EnvSwap, FromShim, McpShimCall, ToMcpShim, receive, send};
use runpen_matching::{RecordedReply, RecordedServer};
use runpen_proxy::Io;
use runpen_store::{Event, Gap, GapKind, KnownServer};
use runpen_timeline::Timeline;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};

use crate::launch::definition::Launch;
use crate::record::recorder::Recorder;

const MAX_LINE_LEN: usize = 64 << 20;
const MAX_NAME_CHARS: usize = 80;
/// How much later than in the recording a step may come, for a reply that waits for that step.
const GRACE: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_millis(2);

pub struct McpServers {
    recorder: Arc<Recorder>,
    agent: &'static dyn Agent,
    /// The servers that the agent's settings name.
    known: Vec<KnownServer>,
    /// The path of the real shell that the agent uses for commands.
    agent_shell: Option<OsText>,
    /// How a server's variables differ from the agent's.
    swaps: Vec<EnvSwap>,
    /// `None` unless the run is a replay.
    recording: Option<Arc<Timeline>>,
    /// The number of the newest server in the record.
    last_number: AtomicU32,
    /// How often each server has been started in a replay, by its name.
    starts: Mutex<HashMap<String, usize>>,
}

/// Who sent a message.
#[derive(Clone, Copy, PartialEq)]
enum Sender {
    Agent,
    Server,
}

impl McpServers {
    pub fn new(
        recorder: Arc<Recorder>,
        launch: &Launch,
        swaps: Vec<EnvSwap>,
        recording: Option<Arc<Timeline>>,
    ) -> Self {
        let shims = &launch.shims;
        let agent_shell = shims.agent_shell.as_ref().and_then(|name| shims.shells.get(name));
        Self {
            recorder,
            agent: launch.agent,
            known: launch.named.mcp_servers.clone(),
            agent_shell: agent_shell.cloned(),
            swaps,
            recording,
            last_number: 0.into(),
            starts: Mutex::default(),
        }
    }

    /// Serves one MCP shim, from its call until it has nothing more to send.
    pub async fn serve(&self, call: McpShimCall, mut shim: impl Io) -> io::Result<()> {
        let Some(name) = self.server_name(&call) else {
            return send(&mut shim, &self.answer_for_other_program(&call)).await;
        };
        if !self.recorder.is_on() {
            return send(&mut shim, &ToMcpShim::Quiet { env: self.swaps.clone() }).await;
        }
        let name: String =
            self.recorder.masker.mask_text(&name).chars().take(MAX_NAME_CHARS).collect();
        let number = self.last_number.fetch_add(1, Ordering::Relaxed) + 1;
        self.recorder.event(Event::Server { server: number, name: name.clone() });
        match &self.recording {
            None => self.record(number, &name, shim).await,
            Some(recording) => {
                self.replay(number, self.recorded_server(recording, &name), shim).await
            }
        }
    }

    /// `None` if the program is no MCP server.
    fn server_name(&self, call: &McpShimCall) -> Option<String> {
        let mut words: Vec<_> = call.words.iter().map(|word| word.lossy().into_owned()).collect();
        if call.is_script {
            words = shlex::split(words.first()?).unwrap_or_default();
        }
        call.name
            .clone()
            .or_else(|| find_known(&self.known, &words).map(|server| server.name.clone()))
            .or_else(|| self.agent.is_server(call).then(|| words.join(" ")))
    }

    /// A command comes to the MCP shim only if a setting has taken the agent past the shell's shim.
    fn answer_for_other_program(&self, call: &McpShimCall) -> ToMcpShim {
        let as_shell_args = [&["-c".into()], &call.words[..]].concat();
        match &self.agent_shell {
            Some(shell) if self.agent.command_in(&as_shell_args).is_some() => {
                ToMcpShim::Shell(shell.clone())
            }
            _ => ToMcpShim::Pass,
        }
    }

    fn record_message(&self, server: u32, sender: Sender, line: &[u8]) {
        let body = self.recorder.body(line);
        self.recorder.event(Event::Rpc { server, from_server: sender == Sender::Server, body });
    }

    /// Has the shim start the real server, and records each line that passes in either direction.
    async fn record(&self, number: u32, name: &str, mut shim: impl Io) -> io::Result<()> {
        send(&mut shim, &ToMcpShim::Record { env: self.swaps.clone() }).await?;
        let mut agent_line = Vec::new();
        let mut server_line = Vec::new();
        while let Ok(FromShim::Rpc { from_server, bytes }) = receive(&mut shim).await {
            let (sender, line) = if from_server {
                (Sender::Server, &mut server_line)
            } else {
                (Sender::Agent, &mut agent_line)
            };
            for part in bytes.split_inclusive(|byte| *byte == b'\n') {
                line.extend_from_slice(part);
                if line.len() > MAX_LINE_LEN {
                    line.clear();
                    self.recorder.gap(oversized_message(name));
                } else if line.ends_with(b"\n") {
                    self.record_message(number, sender, &std::mem::take(line));
                }
            }
        }
        Ok(())
    }

    /// The same start of the same server in the recording, or else that server's last start.
    fn recorded_server(&self, recording: &Timeline, name: &str) -> RecordedServer {
        let mut starts = self.starts.lock();
        let count = starts.entry(name.into()).or_default();
        let earlier_starts = *count;
        *count += 1;
        let same_name = || recording.servers.iter().filter(|server| server.name == name);
        let server = same_name().nth(earlier_starts).or_else(|| same_name().next_back());
        RecordedServer::new(server.map(|server| recording.messages_of(server)).unwrap_or_default())
    }

    /// Answers the agent from the recording, and records the conversation again.
    async fn replay(
        &self,
        number: u32,
        mut server: RecordedServer,
        mut shim: impl Io,
    ) -> io::Result<()> {
        send(&mut shim, &ToMcpShim::Replay).await?;
        // A server that failed to start fails again.
        if server.never_spoke() {
            return Ok(());
        }
        let mut shim = BufReader::new(shim);
        loop {
            let mut line = Vec::new();
            if (&mut shim).take(MAX_LINE_LEN as u64).read_until(b'\n', &mut line).await? == 0 {
                return Ok(());
            }
            self.record_message(number, Sender::Agent, &line);
            let Ok(request) = serde_json::from_slice(&line) else { continue };
            let asked_at = Instant::now();
            for RecordedReply { json, step, delay } in server.reply_to(&request) {
                // An agent that does not wait for a slow server tells the model when the server is
                // ready, so a reply must not come at an earlier step than it did.
                while self.recorder.step() < step && asked_at.elapsed() < delay + GRACE {
                    tokio::time::sleep(POLL_INTERVAL).await;
                }
                let reply = format!("{json}\n");
                self.record_message(number, Sender::Server, reply.as_bytes());
                shim.write_all(reply.as_bytes()).await?;
            }
        }
    }
}

/// The server of the agent's settings whose command is `words`. An exact match comes first.
fn find_known<'a>(known: &'a [KnownServer], words: &[String]) -> Option<&'a KnownServer> {
    if words.is_empty() {
        return None;
    }
    // The agent has filled in the variables that its settings name.
    let fits =
        |(pattern, word): (&String, &String)| pattern == word || pattern.contains(['$', '{']);
    known.iter().find(|server| server.command == words).or_else(|| {
        known.iter().find(|server| {
            server.command.len() == words.len() && server.command.iter().zip(words).all(fits)
        })
    })
}

fn oversized_message(server: &str) -> Gap {
    let limit = MAX_LINE_LEN >> 20;
    let message =
        format!("a message of the MCP server `{server}` is over {limit} MiB, and is not kept");
    Gap::new(GapKind::Mcp, message)
}
