//! The host's side of the shim: decides what is a command, and records it.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use runpen_agent_shell::CommandRules;
use runpen_agents::{AgentKind, script_in};
use runpen_files::OsText;
use runpen_guest::protocol::{
    self, CommandEnd, EnvSwap, FromShim, MAX_OUTPUT_LEN, Role, ShellCall, ShellInjection, Sink,
    ToShim, WorkdirCall, receive, send,
};
use runpen_proxy::Io;
use runpen_shell::{CwdMemory, CwdNote};
use runpen_store::{Command, Event, Exit, Gap, GapKind, Moment, Stream, Switches};
use runpen_terminal::Tap;

use crate::record::recorder::Recorder;
use crate::replay::frozen;
use crate::replay::pacer::ReplayPacer;
use crate::session::shell_source::ShellSource;

/// Output is gathered up to this much, or this long, before it is written.
const BATCH_LEN: usize = 256 << 10;
const BATCH_TIME: Duration = Duration::from_secs(1);

const LAG: Duration = Duration::from_millis(50);
const MAX_LAGS: usize = 40;

pub struct Commands {
    pub recorder: Arc<Recorder>,
    pub switches: Switches,
    pub swaps: Vec<EnvSwap>,
    pub tap: Option<Box<dyn Fn() -> Tap + Send + Sync>>,
    pub pacer: Option<Arc<ReplayPacer>>,
    pub is_relayed: bool,
    pub kits: ShellSource,
    pub rules: CommandRules,
    pub memory: Mutex<CwdMemory>,
}

pub fn exit_of(exit: protocol::Exit) -> Exit {
    match exit {
        protocol::Exit::Code(code) => Exit::Code(code),
        protocol::Exit::Signal(signal) => Exit::Signal(signal),
    }
}

impl Commands {
    pub async fn check_workdir(&self, call: WorkdirCall, mut hook: impl Io) -> io::Result<()> {
        let is_on_host = |path: &Path| !self.switches.no_box && path.is_dir();
        let reason = self.memory.lock().check_workdir(&call, &self.rules.ground, is_on_host);
        send(&mut hook, &reason).await
    }

    pub async fn serve(&self, mut call: ShellCall, mut shim: impl Io) -> io::Result<()> {
        // As under `exec -- zsh -c …`, where the user's names are to be had, but no command starts.
        let is_script =
            self.rules.agent.kind() == AgentKind::Program && script_in(&call.args).is_some();
        call.is_launcher &= self.rules.agent.kind() != AgentKind::UserShell;
        if call.is_launcher && (!is_script || self.switches.no_shell) {
            return send(&mut shim, &ToShim::Pass).await;
        }
        let kit = self.kits.current(&self.recorder).await;
        let run = |injection, role| ToShim::Run {
            env: self.swaps.clone(),
            injection: Box::new(injection),
            role,
        };
        let Some(text) =
            self.rules.agent.command_in(&call.args).filter(|_| !self.switches.no_shell)
        else {
            return send(&mut shim, &run(kit.for_housekeeping(), Role::Housekeeping)).await;
        };
        let step = Some(self.recorder.step());
        let mut outlook = self.rules.before(&kit, &call, &text, step, &mut self.memory.lock());
        let mut injection = std::mem::take(&mut outlook.injection);
        let remark = |ending: &CommandEnd| {
            outlook.after(ending, &self.rules.ground, &mut self.memory.lock())
        };
        if call.is_launcher {
            return send(&mut shim, &run(injection, Role::Agent)).await;
        } else if !self.recorder.is_on() {
            send(&mut shim, &run(injection, Role::Unrecorded)).await?;
            let FromShim::Exited(ending) = receive(&mut shim).await? else { return Ok(()) };
            return send(&mut shim, &ToShim::Done { note: remark(&ending).note }).await;
        }
        let masked = |text: &OsText| OsText::from_bytes(self.recorder.masker.mask(text.bytes()));
        let (mut text, cwd) = (masked(&text), masked(&call.cwd.path));
        if let Some((pacer, plain)) = self.pacer.as_ref().zip(text.0.to_str()) {
            text = pacer.handles.lock().text_as_recorded(plain).into();
        }
        let again = self.pacer.as_ref().and_then(|pacer| Some((pacer, pacer.start(&text, &cwd)?)));
        let mut frozen = None;
        if let Some((pacer, at, folder)) =
            again.and_then(|(pacer, at)| Some((pacer, at, pacer.frozen.as_ref()?)))
        {
            let recorded = frozen.insert(&pacer.recorded.commands[at]);
            let args = frozen::answer(&pacer.recorded, recorded, &call.args, folder)?;
            injection = ShellInjection {
                args: Some(args),
                probes: Some(Vec::new()),
                ..ShellInjection::default()
            };
            if !pacer.recorded.is_background(recorded) {
                pacer.effects.of_command(at);
            }
        }
        self.recorder.checkpoint_before_command().await;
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
            self.recorder.gap(Gap::new(GapKind::Output, message));
        }
        let on_terminal = call.outputs.iter().position(|sink| *sink == Sink::RunTerminal);
        let mut tap = on_terminal.zip(self.tap.as_ref()).map(|(index, tap)| (index, tap()));
        let mut outputs = [Stream::Stdout, Stream::Stderr]
            .map(|stream| Output::new(&self.recorder, number, stream));
        let _ = send(&mut shim, &run(injection, Role::Recorded)).await;

        let mut has_ended = false;
        loop {
            let ending = match receive(&mut shim).await {
                Ok(FromShim::Output { is_stderr, bytes }) => {
                    outputs[usize::from(is_stderr)].add(&bytes);
                    continue;
                }
                _ if has_ended => return Ok(()),
                Ok(FromShim::Exited(ending)) => Some(ending),
                // Only SIGKILL ends a shim without a word, and it takes the shell along.
                Ok(_) | Err(_) => None,
            };
            has_ended = true;
            if let Some((index, tap)) = tap.take() {
                // A container's terminal comes by another stream, which may lag behind.
                for _ in 0..if self.is_relayed { MAX_LAGS } else { 0 } {
                    let before = tap.len_so_far();
                    tokio::time::sleep(LAG).await;
                    if tap.len_so_far() == before {
                        break;
                    }
                }
                outputs[index].add(&tap.finish());
            }
            outputs.iter_mut().for_each(|output| output.write(true));
            let exit = ending.as_ref().map_or(Exit::Signal(9), |it| exit_of(it.exit));
            let CwdNote { note, lost } = match frozen {
                Some(it) => CwdNote { note: it.note.clone(), lost: it.lost_cwd.clone() },
                None => ending.as_ref().map(remark).unwrap_or_default(),
            };
            if let Some((pacer, at)) = again {
                pacer.effects.of_command(at);
                pacer.ended(at, exit);
            }
            self.recorder.event(Event::CommandEnd {
                command: number,
                exit,
                cwd: ending
                    .and_then(|it| outlook.end_directory(&it, &call.cwd.path))
                    .as_ref()
                    .map(masked),
                note: note.as_ref().map(|it| self.recorder.masker.mask_text(it)),
                lost: lost.as_ref().map(masked),
            });
            let _ = self.recorder.checkpoint(Moment::AfterCommand(number)).await;
            if let Some((pacer, at)) = again {
                let recorded = &pacer.recorded.commands[at];
                pacer.effects.after(Moment::AfterCommand(recorded.number));
                if pacer.recorded.agent.is_named() {
                    pacer.hold(recorded.ended_us().unwrap_or(0), Some(at), &self.recorder).await;
                }
            }
            let _ = send(&mut shim, &ToShim::Done { note }).await;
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
            self.recorder.gap(Gap::new(GapKind::Output, message));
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
            let body = self.recorder.output(&bytes);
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
