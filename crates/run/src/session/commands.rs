//! The host's side of the shim: tells it how to run each shell, and records the commands.

use std::io;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use runpen_agent_shell::CommandRules;
use runpen_agents::{AgentKind, is_provider_variable};
use runpen_files::OsText;
use runpen_guest::protocol::{
    CommandEnd, EnvSwap, FromShim, Reached, Role, ShellCall, ShellInjection, ToShim, WorkdirCall,
    receive, send,
};
use runpen_proxy::Io;
use runpen_shell::{CommandPlan, CwdMemory, CwdNote};
use runpen_store::{Command, Event, Moment, Switches};

use crate::network::variables::is_network_variable;
use crate::record::recorder::Recorder;
use crate::replay::pacer::ReplayPacer;
use crate::replay::replayed_command::ReplayedCommand;
use crate::session::call_kind::CallKind;
use crate::session::command_output::{CommandOutput, RunTerminal};
use crate::session::exit::{KILLED, stored_exit};
use crate::session::limit_watch::{CommandStart, LimitWatch};
use crate::session::obstacles::watch::{EndedCommand, ObstacleWatch};
use crate::session::shell_source::ShellSource;
use crate::traffic::handler::Traffic;

pub struct Commands {
    pub recorder: Arc<Recorder>,
    pub switches: Switches,
    /// How a command's variables differ from the agent's.
    pub swaps: Vec<EnvSwap>,
    /// `None` if the agent has no terminal.
    pub terminal: Option<RunTerminal>,
    /// `None` unless the run is a replay.
    pub pacer: Option<Arc<ReplayPacer>>,
    pub shell: ShellSource,
    pub rules: CommandRules,
    pub cwd_memory: Mutex<CwdMemory>,
    pub limits: Arc<LimitWatch>,
    /// Whether each command's processes get its number, for the write journal.
    pub marks_commands: bool,
    /// Whether the shim is mounted over the system's shells.
    pub covers_shells: bool,
    pub traffic: Arc<Traffic>,
    pub obstacles: Option<Arc<ObstacleWatch>>,
    /// Whether any command may end with a note on an obstacle.
    pub tells_model: bool,
}

/// A command whose start is on record.
struct RunningCommand<'a> {
    number: u32,
    plan: CommandPlan,
    /// The directory in which the command started, unmasked.
    cwd: OsText,
    /// `None` unless the command repeats one of a recording.
    replayed: Option<ReplayedCommand<'a>>,
    limits_at_start: CommandStart,
    /// How many hosts had been refused when the command started.
    refusals_before: u64,
}

impl Commands {
    /// Tells an agent's hook whether the directory that the model gave for a command will do.
    pub async fn check_workdir(&self, call: WorkdirCall, mut hook: impl Io) -> io::Result<()> {
        let is_on_host = |path: &Path| !self.switches.no_box && path.is_dir();
        let refusal =
            self.cwd_memory.lock().check_workdir(&call, &self.rules.cwd_context, is_on_host);
        send(&mut hook, &refusal).await
    }

    /// Serves one shim, from its call until it has nothing more to report.
    pub async fn serve(&self, call: ShellCall, mut shim: impl Io) -> io::Result<()> {
        match CallKind::of(&call, self.rules.agent, self.switches) {
            CallKind::Interpreter => send(&mut shim, &ToShim::Pass).await,
            CallKind::Housekeeping => {
                let injection = self.shell.current(&self.recorder).await.for_housekeeping();
                self.start_shell(&mut shim, call.reached, injection, Role::Housekeeping).await
            }
            CallKind::ProgramScript(script) => {
                let plan = self.plan(&call, &script).await;
                self.start_shell(&mut shim, call.reached, plan.injection, Role::Agent).await
            }
            CallKind::Command(text) => {
                let plan = self.plan(&call, &text).await;
                if self.recorder.is_on() {
                    self.run_recorded(&mut shim, call, &text, plan).await
                } else {
                    self.run_unrecorded(&mut shim, call.reached, plan).await
                }
            }
        }
    }

    /// Applies the rules of the user's shell to a command that is about to start.
    async fn plan(&self, call: &ShellCall, text: &OsText) -> CommandPlan {
        let snapshot = self.shell.current(&self.recorder).await;
        let step = Some(self.recorder.step());
        self.rules.plan_command(&snapshot, call, text, step, &mut self.cwd_memory.lock())
    }

    /// Applies the directory rules to a command that has ended.
    fn cwd_note(&self, plan: &CommandPlan, end: &CommandEnd) -> CwdNote {
        plan.after(end, &self.rules.cwd_context, &mut self.cwd_memory.lock())
    }

    async fn start_shell(
        &self,
        shim: &mut impl Io,
        reached: Reached,
        mut injection: ShellInjection,
        role: Role,
    ) -> io::Result<()> {
        let is_command = matches!(role, Role::Recorded | Role::Unrecorded);
        injection.has_memory_limit = is_command && self.limits.limits_memory();
        if is_command && self.covers_shells {
            // By the mark, a covered shell knows that it is in a command which has cleared its variables.
            injection.mark.get_or_insert(0);
        }
        let mut env = self.swaps.clone();
        // A program may start its own workers through `/bin/sh`, and their model calls must be recorded.
        if reached == Reached::ByPath && self.rules.agent.kind() == AgentKind::Program {
            env.retain(|swap| {
                !is_network_variable(&swap.name) && !is_provider_variable(&swap.name)
            });
        }
        let order = ToShim::Run { env, injection: Box::new(injection), role };
        send(shim, &order).await
    }

    async fn run_unrecorded(
        &self,
        shim: &mut impl Io,
        reached: Reached,
        mut plan: CommandPlan,
    ) -> io::Result<()> {
        self.start_shell(shim, reached, std::mem::take(&mut plan.injection), Role::Unrecorded)
            .await?;
        let FromShim::Exited(end) = receive(shim).await? else { return Ok(()) };
        send(shim, &ToShim::Done { note: self.cwd_note(&plan, &end).note }).await
    }

    async fn run_recorded(
        &self,
        shim: &mut impl Io,
        call: ShellCall,
        text: &OsText,
        mut plan: CommandPlan,
    ) -> io::Result<()> {
        let typed = text.lossy();
        let text = self.text_for_record(text);
        let cwd = self.masked(&call.cwd.path);
        let replayed =
            self.pacer.as_deref().and_then(|pacer| ReplayedCommand::start(pacer, &text, &cwd));
        let mut injection = std::mem::take(&mut plan.injection);
        if let Some(replayed) = &replayed
            && let Some(frozen_answer) = replayed.answer_if_frozen(&call.args)?
        {
            injection = frozen_answer;
        }

        self.recorder.checkpoint_before_command().await;
        let unnumbered =
            Command { command: 0, step: 0, shell: call.shell, text, cwd, merged: call.merged };
        let number = self.recorder.command(unnumbered);
        injection.mark = self.marks_commands.then_some(number);
        let limits_at_start = self.limits.command_started();
        if self.tells_model {
            // With probes, even none, the shim keeps the means to add a note.
            injection.probes.get_or_insert_default();
        }
        let refusals_before = match &self.obstacles {
            Some(obstacles) => obstacles.command_started(&self.traffic).await,
            None => 0,
        };
        let cwd = call.cwd.path;
        let command =
            RunningCommand { number, plan, cwd, replayed, limits_at_start, refusals_before };
        let mut output =
            CommandOutput::new(&self.recorder, number, call.outputs, self.terminal.as_ref());
        let _ = self.start_shell(shim, call.reached, injection, Role::Recorded).await;

        let end = output.receive_until_exit(shim).await;
        output.flush().await;
        let on_obstacles = match &end {
            Some(end) => self.obstacle_note(&command, &typed, &output, end).await,
            None => None,
        };
        let note = self.record_end(&command, end.as_ref(), on_obstacles);
        let _ = self.recorder.checkpoint(Moment::AfterCommand(number)).await;
        if let Some(replayed) = &command.replayed {
            replayed.after_checkpoint(&self.recorder).await;
        }
        let _ = send(shim, &ToShim::Done { note }).await;

        // Jobs that the command left running may go on printing.
        output.receive_until_exit(shim).await;
        Ok(())
    }

    /// What the model is told of the ways in which the box has stood in the command's way.
    async fn obstacle_note(
        &self,
        command: &RunningCommand<'_>,
        text: &str,
        output: &CommandOutput<'_>,
        end: &CommandEnd,
    ) -> Option<String> {
        if let Some(replayed) = &command.replayed {
            let text = replayed.obstacle_note(stored_exit(end.exit))?;
            self.recorder
                .event(Event::ObstacleNote { command: command.number, text: text.clone() });
            return Some(text);
        }
        let obstacles = self.obstacles.as_ref()?;
        let ended = EndedCommand {
            number: command.number,
            text,
            cwd: end.cwd.as_ref().map_or(&command.cwd, |cwd| &cwd.path).path(),
            output: &output.last_words(),
            has_failed: end.has_failed(),
            refusals_before: command.refusals_before,
        };
        obstacles.command_ended(&self.traffic, &ended).await
    }

    /// Records how a command ended, and returns the note for the model, if there is one. `end` is
    /// `None` if the shim reported no end: only SIGKILL does that, and it takes the shell along.
    fn record_end(
        &self,
        command: &RunningCommand<'_>,
        end: Option<&CommandEnd>,
        on_obstacles: Option<String>,
    ) -> Option<String> {
        let exit = end.map_or(KILLED, |end| stored_exit(end.exit));
        let frozen_note = command.replayed.as_ref().and_then(ReplayedCommand::note_if_frozen);
        let CwdNote { note, lost } = frozen_note
            .or_else(|| end.map(|end| self.cwd_note(&command.plan, end)))
            .unwrap_or_default();
        let note = note.into_iter().chain(on_obstacles).reduce(|first, last| first + "\n" + &last);
        if let Some(replayed) = &command.replayed {
            replayed.ended(exit);
        }
        let end_cwd = end.and_then(|end| command.plan.end_directory(end, &command.cwd));
        self.recorder.event(Event::CommandEnd {
            command: command.number,
            exit,
            cwd: end_cwd.map(|cwd| self.masked(&cwd)),
            note: note.as_ref().map(|note| self.recorder.masker.mask_text(note)),
            lost: lost.map(|cwd| self.masked(&cwd)),
            limit: self.limits.command_ended(&command.limits_at_start, exit),
        });
        note
    }

    /// A command's text, masked. In a replay it has the recording's handles in place of its own.
    fn text_for_record(&self, text: &OsText) -> OsText {
        let masked = self.masked(text);
        if let Some(pacer) = &self.pacer
            && let Some(utf8) = masked.0.to_str()
        {
            return pacer.handles.lock().text_as_recorded(utf8).into();
        }
        masked
    }

    fn masked(&self, text: &OsText) -> OsText {
        OsText::from_bytes(self.recorder.masker.mask(text.bytes()))
    }
}
