//! Which shell an agent would have chosen, and the ways to give it the shim in its place.

use std::path::{Path, PathBuf};

use runpen_inbox::{HANDED_OVER, IN_COMMAND};

use crate::install::is_installed;
use crate::{Host, Setup};

pub(crate) fn name_of(shell: &Path) -> &str {
    shell.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

pub(crate) fn quoted(text: impl AsRef<Path>) -> String {
    format!("'{}'", text.as_ref().to_string_lossy().replace('\'', r"'\''"))
}

impl Setup {
    /// Puts the run's instructions in its folder under this name, and gives their path.
    pub(crate) fn add_instructions(&mut self, host: &Host<'_>, name: &str, text: &str) -> PathBuf {
        let path = format!("instructions/{name}");
        self.run_files.push((path.clone(), text.to_owned()));
        host.place.folder.0.join(path)
    }

    /// Chooses the first of `wishes` that exists and that the agent accepts by its name, else the
    /// first of its `fallbacks` that exists. Gives the shim for it.
    pub(crate) fn choose_shell(
        &mut self,
        host: &Host<'_>,
        wishes: impl IntoIterator<Item = Option<String>>,
        accepts: fn(&str) -> bool,
        fallbacks: &[&str],
    ) -> Option<PathBuf> {
        let wished = wishes.into_iter().flatten().filter(|wish| accepts(name_of(wish.as_ref())));
        let mut candidates = wished.chain(fallbacks.iter().map(|name| (*name).to_owned()));
        let real = self.shell.insert(candidates.find_map(|wish| (host.find)(&wish))?);
        Some(host.place.folder.shims().join(name_of(real)))
    }

    /// For an agent that starts the real bash or zsh whatever it is told: that shell's own start-up
    /// hands over to the shim.
    pub(crate) fn hook_shells(&mut self, host: &Host<'_>) {
        let folder = &host.place.folder;
        let own = |name| {
            host.text(name).filter(|it| !host.place.is_boxed && !is_installed(it)).map(quoted)
        };
        let restore = |name| own(name).map_or(format!("unset {name}"), |it| format!("{name}={it}"));
        let hand_over = |shell: &str,
                         is_login: &str,
                         login: &str,
                         script: &str,
                         variables: &str| {
            let shim = quoted(folder.shims().join(shell));
            format!(
                "if [[ -n ${{{script}+set}} && -z ${{{IN_COMMAND}-}}${{{HANDED_OVER}-}} && -x {shim} ]]; then
  export {HANDED_OVER}=1; {variables}
  {is_login} && exec {shim} {login} -c \"${script}\"
  exec {shim} -c \"${script}\"
fi\n"
            )
        };
        let variables = format!("{}; {}", restore("BASH_ENV"), restore("ZDOTDIR"));
        // A login bash has read its profile by now, and a zsh has not.
        let mut bash = hand_over(
            "bash",
            "shopt -q login_shell",
            "--noprofile -l",
            "BASH_EXECUTION_STRING",
            &variables,
        );
        bash.extend(own("BASH_ENV").map(|file| format!("[[ ! -r {file} ]] || . {file}\n")));
        let mut zsh = hand_over("zsh", "[[ -o login ]]", "-l", "ZSH_EXECUTION_STRING", &variables);
        zsh += &restore("ZDOTDIR");
        zsh += "\n[[ ! -r ${ZDOTDIR:-$HOME}/.zshenv ]] || . \"${ZDOTDIR:-$HOME}/.zshenv\"\n";
        self.run_files.extend([("hooks/bash".into(), bash), ("hooks/.zshenv".into(), zsh)]);
        self.overrides.insert("BASH_ENV".into(), folder.0.join("hooks/bash").into());
        self.overrides.insert("ZDOTDIR".into(), folder.0.join("hooks").into());
        // A first-level bash whose input may be a socket takes itself for sshd's, and skips BASH_ENV.
        if host.text("SHLVL").is_none_or(|level| level == "0") {
            self.overrides.insert("SHLVL".into(), "1".into());
        }
    }
}
