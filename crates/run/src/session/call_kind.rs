//! Decides what a shell has been started for.

use runpen_agents::{Agent, AgentKind, script_in};
use runpen_files::OsText;
use runpen_guest::protocol::{Reached, ShellCall};
use runpen_store::Switches;

#[derive(Debug, PartialEq)]
pub enum CallKind {
    /// The shell is left alone: it only interprets a program that is starting, or the agent has
    /// started it by its path for its own work.
    Interpreter,
    /// The agent's own work, for which the model did not ask.
    Housekeeping,
    /// The shell is itself the run's program, with this script, as under `exec -- zsh -c …`. The
    /// script gets the user's aliases and functions, but is not recorded as a command.
    ProgramScript(OsText),
    /// A command, less the agent's wrapper.
    Command(OsText),
}

impl CallKind {
    pub fn of(call: &ShellCall, agent: &dyn Agent, switches: Switches) -> Self {
        let is_launcher = call.is_launcher && agent.kind() != AgentKind::UserShell;
        let is_script = agent.kind() == AgentKind::Program && script_in(&call.args).is_some();
        if is_launcher && (!is_script || switches.no_shell) {
            return Self::Interpreter;
        }
        if agent.is_housekeeping(call) && call.reached == Reached::ByPath {
            return Self::Interpreter;
        }
        if switches.no_shell || agent.is_housekeeping(call) {
            return Self::Housekeeping;
        }
        match agent.command_in(&call.args) {
            None => Self::Housekeeping,
            Some(script) if is_launcher => Self::ProgramScript(script),
            Some(command) => Self::Command(command),
        }
    }
}

#[cfg(test)]
mod tests {
    use runpen_agents::{EXEC, SHELL};
    use runpen_guest::protocol::{Sink, WorkingDir};

    use super::*;

    fn call(args: &[&str]) -> ShellCall {
        ShellCall {
            shell: "bash".into(),
            args: args.iter().map(|&arg| arg.into()).collect(),
            cwd: WorkingDir::default(),
            is_launcher: false,
            reached: Reached::ByShim,
            variables: Vec::new(),
            merged: false,
            outputs: [Sink::Seen; 2],
        }
    }

    fn launcher(args: &[&str]) -> ShellCall {
        ShellCall { is_launcher: true, ..call(args) }
    }

    #[test]
    fn a_launcher_is_no_command_unless_the_user_is_in_a_shell() {
        let kind = |call, agent| CallKind::of(&call, agent, Switches::default());
        assert_eq!(kind(call(&["-c", "ls"]), EXEC), CallKind::Command("ls".into()));
        assert_eq!(kind(launcher(&["-c", "ls"]), EXEC), CallKind::ProgramScript("ls".into()));
        assert_eq!(kind(launcher(&["start.sh"]), EXEC), CallKind::Interpreter);
        assert_eq!(kind(launcher(&["-c", "ls"]), SHELL), CallKind::Command("ls".into()));
    }

    #[test]
    fn of_the_shells_below_claude_code_only_its_wrapper_is_a_command() {
        let kind = |script, reached| {
            let variables = vec!["CLAUDE_CODE_ENTRYPOINT".into()];
            let call = ShellCall { variables, reached, ..call(&["-c", script]) };
            CallKind::of(&call, EXEC, Switches::default())
        };
        let wrapper = "source /s && eval 'ls | wc' < /dev/null && pwd -P >| /tmp/cwd";
        assert_eq!(kind(wrapper, Reached::ByShim), CallKind::Command("ls | wc".into()));
        assert_eq!(kind("env", Reached::ByShim), CallKind::Housekeeping);
        assert_eq!(kind("./hook", Reached::ByPath), CallKind::Interpreter);
    }

    #[test]
    fn with_no_shell_nothing_is_a_command() {
        let switches = Switches { no_shell: true, ..Switches::default() };
        let kind = |call| CallKind::of(&call, EXEC, switches);
        assert_eq!(kind(call(&["-c", "ls"])), CallKind::Housekeeping);
        assert_eq!(kind(launcher(&["-c", "ls"])), CallKind::Interpreter);
    }
}
