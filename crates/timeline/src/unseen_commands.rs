//! The gap for commands that ran, though no shim saw them.

use std::collections::HashMap;

use runpen_agents::AgentKind;
use runpen_dialect::ToolCall;
use runpen_store::{Exit, Gap, GapKind};

use crate::command::Command;
use crate::exchange::CallPosition;
use crate::shell_calls::asked_commands;
use crate::timeline::Timeline;
use crate::tool_input::as_identifier;

const MAX_SHOWN_CHARS: usize = 60;

impl Timeline {
    /// There are two kinds of evidence: a shell call whose result went to the model, and a shell
    /// that the write journal saw at work. The run has stored the second as a gap.
    pub(crate) fn unseen_commands(&self) -> Option<Gap> {
        let observed = self.recorded_gaps.iter().find(|gap| gap.kind == GapKind::UnseenCommands);
        let unseen = self.unseen_shell_calls();
        let Some((step, first)) = unseen.first() else { return observed.cloned() };
        let first_line = first.trim_start().lines().next().unwrap_or_default();
        let message = format!(
            "{} of the model's shell calls ran unseen, the first at step {step} (`{}`)",
            unseen.len(),
            first_line.chars().take(MAX_SHOWN_CHARS).collect::<String>(),
        );
        let hint = observed.and_then(|gap| gap.hint.as_deref()).unwrap_or(self.likely_cause());
        Some(Gap::new(GapKind::UnseenCommands, message).hint(hint))
    }

    fn likely_cause(&self) -> &'static str {
        if self.agent.kind() == AgentKind::Attached {
            "a proxy sees no shell; to record commands, let runpen start the agent"
        } else if !self.limits_reached.is_empty() {
            "the box reached a limit, so a shell may have failed to start; raise `--processes` or `--memory`"
        } else if self.launch.covers_shells && self.has_command_around_exchange() {
            "the agent ran inside a command, and so its own are parts of that; set `RUNPEN_SHELLS_BY_PATH=0`"
        } else if self.launch.switches.no_box && !self.agent.is_known() {
            "with `--box none`, a shell that is started by its path, such as `/bin/sh`, is not seen; run it in a box"
        } else if self.agent.kind() == AgentKind::Program && !self.launch.covers_shells {
            "this run did not record shells that are started by their path, such as `/bin/sh`; have the program use `bash`"
        } else if self.agent.kind() == AgentKind::Program {
            "the program ran them with no shell, or with one of its own; if it has a setting for its shell, set that to `bash`"
        } else {
            "the agent found a shell in a way that runpen does not know; `runpen doctor` tells whether its version or a setting is the cause"
        }
    }

    /// Whether a command was running when the first model call began.
    fn has_command_around_exchange(&self) -> bool {
        let Some(first) = self.exchanges.first() else { return false };
        self.commands.iter().any(|command| {
            let elapsed = first.started_us.checked_sub(command.started_us);
            elapsed.is_some_and(|elapsed| command.duration_us.is_none_or(|took| took > elapsed))
        })
    }

    /// The step and the first unseen command of each call whose result went to the model.
    fn unseen_shell_calls(&self) -> Vec<(u32, String)> {
        let mut commands_by_call: HashMap<CallPosition, Vec<&Command>> = HashMap::new();
        for command in &self.commands {
            if let Some(position) = command.call {
                commands_by_call.entry(position).or_default().push(command);
            }
        }
        let mut mcp_tools = None;
        let mut is_mcp_call = |call: &ToolCall| {
            let tools = mcp_tools.get_or_insert_with(|| self.seen_mcp_tools());
            self.agent.shell_command(call).is_none()
                && tools.iter().any(|tool| as_identifier(&call.name).ends_with(tool))
        };
        let mut unseen = Vec::new();
        for exchange in &self.exchanges {
            for (position, call) in exchange.calls() {
                let seen = commands_by_call.remove(&position).unwrap_or_default();
                if let Some(text) = self.first_unseen(call, &seen)
                    && let Some(result) = self.result_of(exchange, &call.id)
                    && !self.agent.was_refused(&result)
                    && !is_mcp_call(call)
                {
                    unseen.push((exchange.during_step, text));
                }
            }
        }
        unseen
    }

    /// The first command that `call` asks for, and that is not among those `seen` for the call.
    fn first_unseen(&self, call: &ToolCall, seen: &[&Command]) -> Option<String> {
        let asked = asked_commands(self.agent, call);
        if seen.is_empty() {
            let first = asked.first().map(|command| &**command);
            return first.or(self.agent.code_with_commands(call)).map(str::to_owned);
        }
        // An agent may give up a list at the first command that fails.
        if asked.len() <= seen.len()
            || seen.iter().any(|command| command.exit != Some(Exit::SUCCESS))
        {
            return None;
        }
        // It may also join a list into one command.
        let was_seen =
            |text: &str| seen.iter().any(|command| command.text.lossy().contains(text.trim()));
        asked.into_iter().find(|text| !was_seen(text)).map(Into::into)
    }
}
