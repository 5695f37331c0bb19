//! Decides what to do with each command: refuse it, or give it its share of the user's shell.

use runpen_files::OsText;
use runpen_guest::protocol::{CommandEnd, ShellInjection};

use crate::cwd::{CwdContext, CwdMemory, CwdNote, PendingCommand};
use crate::definition::{Definition, Origin};
use crate::family::Family;
use crate::injection::{Call, InjectionPoint, inject};
use crate::reach::Reach;
use crate::settings::CdMode;
use crate::snapshot::ShellSnapshot;
use crate::syntax::{Script, SimpleCommand, scan};
use crate::text::{code, contains_bytes, quoted};
use crate::{guards, prelude, zsh_bridge};

/// The exit status of a command that a guard refuses.
const BLOCKED_STATUS: u8 = 127;
/// The exit status of a command that the strict directory rules refuse.
const CD_REFUSED_STATUS: u8 = 126;
/// How many words of each simple command are checked for names that are left out.
const MAX_CHECKED_WORDS: usize = 16;

/// What is to be done with a command, and what is needed when it has ended.
pub struct CommandPlan {
    /// What the shim must change as it starts the shell.
    pub injection: ShellInjection,
    /// Set if the command is refused. The shell then prints the refusal in place of running it.
    refusal: Option<CwdNote>,
    /// Whether the command may change directory in a way that is not followed.
    is_end_unknown: bool,
    pending: PendingCommand,
    cd: CdMode,
}

impl ShellSnapshot {
    /// The injection for a shell that the agent starts for its own purposes. It extends PATH, because
    /// some agents keep that shell's PATH for every command.
    pub fn for_housekeeping(&self) -> ShellInjection {
        ShellInjection { path: self.state.path.clone(), ..ShellInjection::default() }
    }

    /// Plans one of the model's commands, before it runs.
    pub fn plan_command(
        &self,
        call: &Call<'_>,
        context: &CwdContext,
        memory: &mut CwdMemory,
    ) -> CommandPlan {
        let script = scan(if call.script_at.is_some() { call.command } else { "" });
        let expanded = self.expand_aliases(&script);
        let pending = memory
            .begin(call.step, call.start, &expanded, context, |name| self.provides_command(name));
        let mut plan = CommandPlan {
            injection: self.for_housekeeping(),
            refusal: None,
            is_end_unknown: false,
            pending,
            cd: self.cd,
        };
        if let Some(message) = guards::refusal(&self.guards, &script) {
            return plan.refuse(CwdNote { note: Some(message), lost: None }, BLOCKED_STATUS);
        }
        if self.cd == CdMode::Strict
            && let Some(parameter) = context.parameter
            && let Some(refusal) = plan.pending.strict_refusal(parameter)
        {
            return plan.refuse(refusal, CD_REFUSED_STATUS);
        }

        plan.injection.variables = (self.state.exports.iter())
            .map(|export| (export.name.clone(), export.value.clone(), export.overrides))
            .collect();
        if let Some(family) = call.family()
            && let Some(script_at) = call.script_at
        {
            plan.is_end_unknown =
                script.commands.iter().any(|command| bypasses_cd_hook(command, family));
            self.add_prelude(&mut plan, call, family, &script);
            if plan.injection.prelude.is_some() {
                inject(&mut plan.injection, call, family, script_at);
            }
        } else {
            plan.is_end_unknown = may_change_directory(&script) || call.script_at.is_none();
        }
        plan
    }

    /// Adds to `plan` the code that the shell must read before the command, if there is any, and what
    /// goes with that code.
    fn add_prelude(
        &self,
        plan: &mut CommandPlan,
        call: &Call<'_>,
        family: Family,
        script: &Script,
    ) {
        let removals = self.remove_left_out_names(call, script);
        let definitions = self.define_reached_names(family, call.command, script);
        let follows_directory = may_change_directory(script)
            || contains_bytes(&definitions, b"cd")
            || contains_bytes(&definitions, b"pushd");
        if follows_directory || plan.pending.may_need_note() {
            plan.injection.probes = Some(plan.pending.probes());
        }
        if !definitions.is_empty() {
            // On a terminal, a pager would wait for a keystroke.
            let pagers = ["PAGER", "GIT_PAGER"].map(|name| (name.into(), "cat".into(), false));
            plan.injection.variables.extend(pagers);
        }
        let follow = if follows_directory {
            prelude::follow_directory(family, call.subshell_depth())
        } else {
            Vec::new()
        };
        let prelude = code!(removals, follow, definitions, self.remove_redefined_aliases(script));
        if !prelude.is_empty() {
            plan.injection.prelude = Some(OsText::from_bytes(prelude));
        }
    }

    /// The script with each of the user's aliases expanded once. The directory rules need that,
    /// because `..` may be a `cd` and `gst` may be git.
    fn expand_aliases(&self, script: &Script) -> Script {
        let mut expanded = Script::default();
        for command in &script.commands {
            let alias = self.state.named(command.name()).find(|definition| {
                definition.is_alias()
                    && !definition.is_left_out(&self.shadow)
                    && !script.defines_function(&definition.name)
            });
            let mut parts =
                alias.map(|alias| scan(&alias.text.lossy()).commands).unwrap_or_default();
            match parts.last_mut() {
                Some(last) => last.words.extend_from_slice(&command.words[1..]),
                None => parts.push(command.clone()),
            }
            for part in &mut parts {
                part.in_subshell |= command.in_subshell;
            }
            expanded.commands.extend(parts);
        }
        expanded
    }

    /// Code for a shell of `family` that defines what the command reaches, with the agent-only file
    /// last.
    fn define_reached_names(&self, family: Family, command: &str, script: &Script) -> Vec<u8> {
        match (self.state.family, family) {
            (Family::Bash, Family::Bash) | (Family::Zsh, Family::Zsh) => {
                self.define_natively(command, script)
            }
            (Family::Bash, Family::Zsh) => self.agent_file_code(family),
            (Family::Zsh, Family::Bash) => {
                let reached = self.reach_of(command, script).finish();
                if reached.is_empty() {
                    return self.agent_file_code(family);
                }
                let zsh_code = self.define_natively(command, script);
                let bridged = zsh_bridge::definitions(&self.state, &reached, &zsh_code);
                code!(bridged, self.agent_file_code(family))
            }
        }
    }

    /// Like [`Self::define_reached_names`], for a shell of the user's own family.
    fn define_natively(&self, command: &str, script: &Script) -> Vec<u8> {
        let family = self.state.family;
        let mut reach = self.reach_of(command, script);
        if let Some(text) = self.agent_file(family) {
            reach.add_code(&text.lossy());
        }
        let mut reached = reach.finish();
        // The agent-only file defines its aliases again, and they must not be expanded as it does.
        reached
            .retain(|definition| !definition.is_alias() || definition.origin != Origin::AgentFile);
        code!(prelude::definitions(&self.state, &reached), self.agent_file_code(family))
    }

    fn reach_of(&self, command: &str, script: &Script) -> Reach<'_> {
        let mut reach = Reach::new(&self.state, &self.shadow);
        reach.add_command(command, script);
        reach
    }

    fn agent_file_code(&self, family: Family) -> Vec<u8> {
        match self.agent_file(family) {
            Some(text) => code!(prelude::enable_aliases(family), text.bytes(), "\n"),
            None => Vec::new(),
        }
    }

    /// Code that removes the left-out names that the script uses. Only an agent whose wrapper reads
    /// the rc by itself has those names.
    fn remove_left_out_names(&self, call: &Call<'_>, script: &Script) -> Vec<u8> {
        if !matches!(call.injection_point, InjectionPoint::Within(_)) {
            return Vec::new();
        }
        (script.commands.iter())
            .flat_map(|command| command.words.iter().take(MAX_CHECKED_WORDS))
            .flat_map(|word| self.state.named(&word.text))
            .filter(|definition| definition.is_left_out(&self.shadow))
            .flat_map(|definition| {
                let remove = if definition.is_alias() { "unalias" } else { "unset -f" };
                code!("\\builtin ", remove, " -- ", quoted(&definition.name), "\n")
            })
            .collect()
    }

    /// Code that removes each alias whose name the script gives to a function. The alias would be
    /// expanded in that function's very definition.
    fn remove_redefined_aliases(&self, script: &Script) -> Vec<u8> {
        (script.functions.iter())
            .filter(|name| self.state.named(name).any(Definition::is_alias))
            .flat_map(|name| code!("\n\\builtin unalias -- ", quoted(name)))
            .collect()
    }
}

/// Whether the script may change the directory of the shell that runs it.
fn may_change_directory(script: &Script) -> bool {
    script.commands.iter().any(|command| {
        !command.in_subshell
            && (command.changes_directory() || matches!(command.name(), "." | "source" | "eval"))
    })
}

/// Whether a command changes directory unseen by the prelude, as `builtin cd` does in bash, and
/// `cd -q` in zsh.
fn bypasses_cd_hook(command: &SimpleCommand, family: Family) -> bool {
    let bypasses_functions = || command.without_builtin_prefix().len() < command.words.len();
    command.changes_directory()
        && (family == Family::Bash && bypasses_functions() || command.args().any(|arg| arg == "-q"))
}

/// Marks a line among a command's output as runpen's.
fn output_line(note: &str) -> String {
    format!("runpen: {note}")
}

impl CommandPlan {
    /// Replaces the command with one that prints the refusal, and exits with `status`.
    fn refuse(mut self, refusal: CwdNote, status: u8) -> Self {
        let script = format!("printf '%s\\n' \"$0\" >&2; exit {status}");
        let message = output_line(refusal.note.as_deref().unwrap_or_default());
        self.injection.args = Some(vec!["-c".into(), script.into(), message.into()]);
        self.refusal = Some(refusal);
        self
    }

    /// The directory in which the command ended, if that is known.
    pub fn end_directory(&self, ending: &CommandEnd, start: &OsText) -> Option<OsText> {
        if self.is_end_unknown {
            return None;
        }
        Some(ending.cwd.as_ref().map_or(start, |folder| &folder.path).clone())
    }

    /// Applies the directory rules once the command has ended. The result's note is the line that the
    /// shim must add to the command's output.
    pub fn after(
        &self,
        ending: &CommandEnd,
        context: &CwdContext,
        memory: &mut CwdMemory,
    ) -> CwdNote {
        if let Some(refusal) = &self.refusal {
            return CwdNote { note: None, lost: refusal.lost.clone() };
        }
        let Some(parameter) = context.parameter else { return CwdNote::default() };
        let CwdNote { note, lost } = memory.end(&self.pending, ending, parameter, context);
        let note = if self.cd == CdMode::Off { None } else { note.as_deref().map(output_line) };
        CwdNote { note, lost }
    }
}
