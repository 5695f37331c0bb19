//! The host's side of the shim: decides what is a command, and records it.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use runpen_agents::Agent;
use runpen_files::OsText;
use runpen_inbox::channel;
use runpen_inbox::protocol::{
    self, FromShim, MAX_OUTPUT_LEN, ShellCall, Sink, Swap, ToShim, receive, send,
};
use runpen_store::{Command, Event, Exit, Gap, Launch, Moment, Stream};
use runpen_terminal::Tap;

use crate::recorder::Recorder;

/// Output is gathered up to this much, or this long, before it is written.
const BATCH_LEN: usize = 256 << 10;
const BATCH_TIME: Duration = Duration::from_secs(1);

pub struct Commands {
    recorder: Arc<Recorder>,
    agent: &'static dyn Agent,
    is_on: bool,
    swaps: Vec<Swap>,
    tap: Option<Box<dyn Fn() -> Tap + Send + Sync>>,
}

pub fn exit_of(exit: protocol::Exit) -> Exit {
    match exit {
        protocol::Exit::Code(code) => Exit::Code(code),
        protocol::Exit::Signal(signal) => Exit::Signal(signal),
    }
}

impl Commands {
    pub fn new(
        recorder: Arc<Recorder>,
        agent: &'static dyn Agent,
        launch: &Launch,
        swaps: Vec<Swap>,
        tap: Option<Box<dyn Fn() -> Tap + Send + Sync>>,
    ) -> Self {
        let is_on = !launch.switches.no_shell && recorder.is_on();
        Self { recorder, agent, is_on, swaps, tap }
    }

    pub async fn serve(&self, call: ShellCall, mut shim: channel::Stream) -> io::Result<()> {
        if call.is_launcher {
            return send(&mut shim, &ToShim::Pass).await;
        }
        let Some(text) = self.agent.command_in(&call.args).filter(|_| self.is_on) else {
            return send(&mut shim, &ToShim::Quiet { env: self.swaps.clone() }).await;
        };
        let masked = |text: &OsText| OsText::from_bytes(self.recorder.masker.mask(text.bytes()));
        let (text, cwd) = (masked(&text), masked(&call.cwd));
        let number = self.recorder.command(Command {
            command: 0,
            step: 0,
            shell: call.shell,
            text,
            cwd,
            merged: call.merged,
        });
        if call.outputs.contains(&Sink::Hidden) {
            let message = "a command's output went to a terminal or file that runpen cannot read, and is not in the record";
            self.recorder.gap(Gap::new("output", message));
        }
        let on_terminal = call.outputs.iter().position(|sink| *sink == Sink::RunTerminal);
        let mut tap = on_terminal.zip(self.tap.as_ref()).map(|(index, tap)| (index, tap()));
        let mut outputs = [Stream::Stdout, Stream::Stderr]
            .map(|stream| Output::new(&self.recorder, number, stream));
        let _ = send(&mut shim, &ToShim::Record { env: self.swaps.clone() }).await;

        let mut has_ended = false;
        loop {
            let exit = match receive(&mut shim).await {
                Ok(FromShim::Output { is_stderr, bytes }) => {
                    outputs[usize::from(is_stderr)].add(&bytes);
                    continue;
                }
                _ if has_ended => return Ok(()),
                Ok(FromShim::Exited(exit)) => exit_of(exit),
                // Only SIGKILL ends a shim without a word, and it takes the shell along.
                Ok(_) | Err(_) => Exit::Signal(9),
            };
            has_ended = true;
            if let Some((index, tap)) = tap.take() {
                outputs[index].add(&tap.finish());
            }
            outputs.iter_mut().for_each(|output| output.write(true));
            self.recorder.event(Event::CommandEnd { command: number, exit });
            let _ = self.recorder.checkpoint(Moment::AfterCommand(number)).await;
            let _ = send(&mut shim, &ToShim::Done).await;
        }
    }
}

struct Output<'a> {
    recorder: &'a Recorder,
    command: u32,
    stream: Stream,
    pending: Vec<u8>,
    room: u64,
    last_write: Instant,
}

impl<'a> Output<'a> {
    fn new(recorder: &'a Recorder, command: u32, stream: Stream) -> Self {
        Self {
            recorder,
            command,
            stream,
            pending: Vec::new(),
            room: MAX_OUTPUT_LEN,
            last_write: Instant::now(),
        }
    }

    fn add(&mut self, bytes: &[u8]) {
        let kept = &bytes[..bytes.len().min(self.room as usize)];
        if kept.len() < bytes.len() {
            let message = format!(
                "only the first {} MiB of command {}'s output are kept",
                MAX_OUTPUT_LEN >> 20,
                self.command
            );
            self.recorder.gap(Gap::new("output", message));
        }
        self.room -= kept.len() as u64;
        self.pending.extend_from_slice(kept);
        if self.pending.len() >= BATCH_LEN || self.last_write.elapsed() >= BATCH_TIME {
            self.write(false);
        }
    }

    fn write(&mut self, is_all: bool) {
        let pending = &mut self.pending;
        let bytes = if is_all {
            std::mem::take(pending)
        } else {
            self.recorder.masker.take_settled(pending)
        };
        if !bytes.is_empty() {
            let body = self.recorder.body(&bytes);
            self.recorder.event(Event::Output { command: self.command, stream: self.stream, body });
        }
        self.last_write = Instant::now();
    }
}

impl Drop for Output<'_> {
    fn drop(&mut self) {
        self.write(true);
    }
}
