//! The host's side of the stand-in: decides what is an MCP server, and records it or answers for it.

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

use crate::launch::state::Launch;
use crate::record::recorder::Recorder;

const MAX_LINE_LEN: usize = 64 << 20;
const MAX_NAME_CHARS: usize = 80;
/// How much later than in the recording a step may come, for a reply that is waiting for it.
const GRACE: Duration = Duration::from_secs(5);

pub struct Servers {
    recorder: Arc<Recorder>,
    agent: &'static dyn Agent,
    known: Vec<KnownServer>,
    agent_shell: Option<OsText>,
    swaps: Vec<EnvSwap>,
    recording: Option<Arc<Timeline>>,
    count: AtomicU32,
    /// How often each has been started.
    starts: Mutex<HashMap<String, usize>>,
}

impl Servers {
    pub fn new(
        recorder: Arc<Recorder>,
        agent: &'static dyn Agent,
        launch: &Launch,
        swaps: Vec<EnvSwap>,
        recording: Option<Arc<Timeline>>,
    ) -> Self {
        let agent_shell = launch
            .shims
            .agent_shell
            .as_ref()
            .and_then(|name| launch.shims.shells.get(name))
            .cloned();
        let known = launch.named.mcp_servers.clone();
        Self {
            recorder,
            agent,
            known,
            agent_shell,
            swaps,
            recording,
            count: 0.into(),
            starts: Mutex::default(),
        }
    }

    pub async fn serve(&self, call: McpShimCall, mut stream: impl Io) -> io::Result<()> {
        let Some(name) = self.name_of(&call) else {
            // A command gets here only if a setting has taken the agent past the shim.
            let as_shell_args = [&["-c".into()], &call.words[..]].concat();
            let shell = self
                .agent_shell
                .clone()
                .filter(|_| self.agent.command_in(&as_shell_args).is_some());
            return send(&mut stream, &shell.map_or(ToMcpShim::Pass, ToMcpShim::Shell)).await;
        };
        if !self.recorder.is_on() {
            return send(&mut stream, &ToMcpShim::Quiet { env: self.swaps.clone() }).await;
        }
        let name: String =
            self.recorder.masker.mask_text(&name).chars().take(MAX_NAME_CHARS).collect();
        let number = self.count.fetch_add(1, Ordering::Relaxed) + 1;
        self.recorder.event(Event::Server { server: number, name: name.clone() });
        match &self.recording {
            None => self.record(number, &name, stream).await,
            Some(recording) => self.answer(number, self.recorded(recording, name), stream).await,
        }
    }

    /// `None` if the program is no server.
    fn name_of(&self, call: &McpShimCall) -> Option<String> {
        let mut words: Vec<_> = call.words.iter().map(|word| word.lossy().into_owned()).collect();
        if call.is_script {
            words = shlex::split(words.first()?).unwrap_or_default();
        }
        // The agent has filled in the variables that its settings name.
        let is_same =
            |(known, word): (&String, &String)| known == word || known.contains(['$', '{']);
        let is_it = |server: &&KnownServer| {
            !words.is_empty()
                && server.command.len() == words.len()
                && server.command.iter().zip(&words).all(is_same)
        };
        let known = self
            .known
            .iter()
            .find(|server| server.command == words)
            .or(self.known.iter().find(is_it));
        let unknown = || self.agent.is_server(call).then(|| words.join(" "));
        call.name.clone().or(known.filter(is_it).map(|server| server.name.clone())).or_else(unknown)
    }

    fn keep(&self, server: u32, from_server: bool, line: &[u8]) {
        self.recorder.event(Event::Rpc { server, from_server, body: self.recorder.body(line) });
    }

    async fn record(&self, number: u32, name: &str, mut stream: impl Io) -> io::Result<()> {
        send(&mut stream, &ToMcpShim::Record { env: self.swaps.clone() }).await?;
        let mut unfinished = [Vec::new(), Vec::new()];
        while let Ok(FromShim::Rpc { from_server, bytes }) = receive(&mut stream).await {
            let line = &mut unfinished[usize::from(from_server)];
            for part in bytes.split_inclusive(|byte| *byte == b'\n') {
                line.extend_from_slice(part);
                if line.len() > MAX_LINE_LEN {
                    line.clear();
                    let limit = MAX_LINE_LEN >> 20;
                    self.recorder.gap(Gap::new(GapKind::Mcp, format!("a message of the MCP server `{name}` is over {limit} MiB, and is not kept")));
                } else if line.ends_with(b"\n") {
                    self.keep(number, from_server, &std::mem::take(line));
                }
            }
        }
        Ok(())
    }

    /// The same start of the same server in the recording, or else its last.
    fn recorded(&self, recording: &Timeline, name: String) -> RecordedServer {
        let mut all = recording.servers.iter().filter(|server| server.name == name);
        let mut starts = self.starts.lock();
        let earlier = starts.entry(name.clone()).and_modify(|count| *count += 1).or_insert(0);
        let server = all.clone().nth(*earlier).or(all.next_back());
        RecordedServer::new(server.map(|server| recording.messages_of(server)).unwrap_or_default())
    }

    async fn answer(
        &self,
        number: u32,
        mut server: RecordedServer,
        mut stream: impl Io,
    ) -> io::Result<()> {
        send(&mut stream, &ToMcpShim::Replay).await?;
        // One that failed to start fails again.
        if server.never_spoke() {
            return Ok(());
        }
        let mut stream = BufReader::new(stream);
        loop {
            let mut line = Vec::new();
            if (&mut stream).take(MAX_LINE_LEN as u64).read_until(b'\n', &mut line).await? == 0 {
                return Ok(());
            }
            self.keep(number, false, &line);
            let Ok(asked) = serde_json::from_slice(&line) else { continue };
            let since = Instant::now();
            for RecordedReply { json, step, delay: took } in server.reply_to(&asked) {
                // An agent that does not wait for a slow server tells the model when it is ready.
                while self.recorder.step() < step && since.elapsed() < took + GRACE {
                    tokio::time::sleep(Duration::from_millis(2)).await;
                }
                let line = format!("{json}\n");
                self.keep(number, true, line.as_bytes());
                stream.write_all(line.as_bytes()).await?;
            }
        }
    }
}
