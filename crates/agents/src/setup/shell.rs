//! Which shell an agent would have chosen, and the ways to give the agent the shim in its place.

use std::path::{Path, PathBuf};

use runpen_guest::{HANDED_OVER, IN_COMMAND};

use crate::install::is_installed;
use crate::quoting::quoted;
use crate::{AgentSetup, SetupContext};

/// What a start-up hook must know of its shell in order to hand a `-c` script over to the shim.
struct HookSyntax {
    shell: &'static str,
    /// A command that succeeds in a login shell.
    login_test: &'static str,
    /// The options with which the shim takes over from a login shell.
    login_options: &'static str,
    /// The variable that holds the script.
    script_variable: &'static str,
}

const BASH: HookSyntax = HookSyntax {
    shell: "bash",
    login_test: "shopt -q login_shell",
    // A login bash has read its profile by the time of the hook, and a zsh has not.
    login_options: "--noprofile -l",
    script_variable: "BASH_EXECUTION_STRING",
};
const ZSH: HookSyntax = HookSyntax {
    shell: "zsh",
    login_test: "[[ -o login ]]",
    login_options: "-l",
    script_variable: "ZSH_EXECUTION_STRING",
};

impl HookSyntax {
    /// Shell code that replaces the shell with the shim, after the commands in `restore_variables`.
    fn hand_over(&self, context: &SetupContext<'_>, restore_variables: &str) -> String {
        let Self { shell, login_test, login_options, script_variable: script } = self;
        let shim = quoted(context.placement.folder.shims().join(shell));
        format!(
            "if [[ -n ${{{script}+set}} && -z ${{{IN_COMMAND}-}}${{{HANDED_OVER}-}} && -x {shim} ]]; then
  export {HANDED_OVER}=1; {restore_variables}
  {login_test} && exec {shim} {login_options} -c \"${script}\"
  exec {shim} -c \"${script}\"
fi\n"
        )
    }
}

/// The file name of a shell's path.
pub(crate) fn shell_name(shell: &Path) -> &str {
    shell.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

impl AgentSetup {
    /// Has the box record the shells that are started by their path, unless the user says no.
    pub(crate) fn cover_shells(&mut self, context: &SetupContext<'_>) {
        self.covers_shells = context.variable("RUNPEN_SHELLS_BY_PATH").as_deref() != Some("0");
    }

    /// Puts the instructions about the user's shell in the run's folder under this name, and gives
    /// their path.
    pub(crate) fn add_instructions(
        &mut self,
        context: &SetupContext<'_>,
        name: &str,
        text: &str,
    ) -> PathBuf {
        let path = format!("instructions/{name}");
        self.run_files.push((path.clone(), text.to_owned()));
        context.run_file(path)
    }

    /// Chooses the first of `preferred` that exists and whose name the agent `accepts`, else the
    /// first of the agent's `fallbacks` that exists. Gives the path of that shell's shim.
    pub(crate) fn choose_shell(
        &mut self,
        context: &SetupContext<'_>,
        preferred: impl IntoIterator<Item = Option<String>>,
        accepts: fn(&str) -> bool,
        fallbacks: &[&str],
    ) -> Option<PathBuf> {
        let accepted =
            preferred.into_iter().flatten().filter(|shell| accepts(shell_name(shell.as_ref())));
        let mut candidates = accepted.chain(fallbacks.iter().map(|name| (*name).to_owned()));
        let real = candidates.find_map(|shell| (context.find_program)(&shell))?;
        let shim = context.placement.folder.shims().join(shell_name(&real));
        self.shell = Some(real);
        Some(shim)
    }

    /// For a program whose ways are not known: puts the shims on PATH, and one in `SHELL`.
    pub(crate) fn offer_shims(&mut self, context: &SetupContext<'_>) {
        self.shims_on_path = true;
        let preferred = [context.variable("SHELL")];
        if let Some(shim) = self.choose_shell(context, preferred, |_| true, &["bash", "sh"]) {
            self.overrides.insert("SHELL".into(), shim.into());
        }
    }

    /// For an agent that starts the real bash or zsh whatever it is told: has that shell's own
    /// start-up hand over to the shim.
    pub(crate) fn hook_shells(&mut self, context: &SetupContext<'_>) {
        let users_value = |name| {
            let value = context.variable(name)?;
            (!context.placement.is_boxed && !is_installed(&value)).then(|| quoted(value))
        };
        let restore = |name| match users_value(name) {
            Some(value) => format!("{name}={value}"),
            None => format!("unset {name}"),
        };
        let restore_both = format!("{}; {}", restore("BASH_ENV"), restore("ZDOTDIR"));

        let mut bash_hook = BASH.hand_over(context, &restore_both);
        if let Some(file) = users_value("BASH_ENV") {
            bash_hook += &format!("[[ ! -r {file} ]] || . {file}\n");
        }
        self.run_files.push(("hooks/bash".into(), bash_hook));
        self.overrides.insert("BASH_ENV".into(), context.run_file("hooks/bash").into());

        let mut zsh_hook = ZSH.hand_over(context, &restore_both);
        zsh_hook += &restore("ZDOTDIR");
        zsh_hook += "\n[[ ! -r ${ZDOTDIR:-$HOME}/.zshenv ]] || . \"${ZDOTDIR:-$HOME}/.zshenv\"\n";
        self.run_files.push(("hooks/.zshenv".into(), zsh_hook));
        self.overrides.insert("ZDOTDIR".into(), context.run_file("hooks").into());

        // A first-level bash whose input may be a socket takes itself for sshd's, and skips BASH_ENV.
        if context.variable("SHLVL").is_none_or(|level| level == "0") {
            self.overrides.insert("SHLVL".into(), "1".into());
        }
    }
}
