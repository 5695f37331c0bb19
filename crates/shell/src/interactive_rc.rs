//! The rc file for a shell in which the user types, in a box that has none of their own rc files.

use crate::definition::{Definition, Origin};
use crate::family::Family;
use crate::snapshot::ShellSnapshot;
use crate::state::State;
use crate::syntax::scan;
use crate::text::{code, quoted};
use crate::{prelude, zsh_bridge};

impl ShellSnapshot {
    /// An rc file for a shell of `family`. It has all of the user's names, including those that the
    /// agent does not get, and nothing from the agent-only file.
    pub fn interactive_rc(&self, family: Family) -> Vec<u8> {
        let state = &self.state;
        let environment = set_environment(state);
        let definitions: Vec<&Definition> = state
            .definitions
            .iter()
            .filter(|definition| definition.origin != Origin::AgentFile)
            .collect();
        let native = prelude::definitions(state, &definitions);
        let mut body = match (state.family, family) {
            (Family::Bash, Family::Zsh) => return environment,
            (Family::Zsh, Family::Bash) => zsh_bridge::definitions(state, &definitions, &native),
            _ => native,
        };
        body.extend(remove_broken_aliases(&definitions));
        if state.family == family {
            body.extend(set_options(state));
        }
        code!(
            environment,
            // The prelude has made `builtin cd` in bash's functions call this.
            "__runpen_move() { builtin \"$@\"; }\n",
            "\\builtin eval ",
            quoted(body),
            " >/dev/null 2>&1\n"
        )
    }
}

/// Code that exports the rc's variables where they are unset, and extends PATH.
fn set_environment(state: &State) -> Vec<u8> {
    let mut script = Vec::new();
    for export in state.exports.iter().filter(|export| !export.overrides) {
        let name = &export.name;
        let unless_set = format!("[ -n \"${{{name}+set}}\" ] || export {name}=");
        script.extend(code!(unless_set, quoted(export.value.bytes()), "\n"));
    }
    for folder in &state.path {
        script.extend(code!("PATH=$PATH:", quoted(folder.bytes()), "\n"));
    }
    script
}

/// Code that removes each alias that hides a real command, if the alias's own program is missing.
/// `ls=eza` must not cost the user `ls` where the box has no eza.
fn remove_broken_aliases(definitions: &[&Definition]) -> Vec<u8> {
    let mut script = Vec::new();
    for alias in definitions {
        if alias.is_alias()
            && alias.shadows.is_some()
            && let Some(command) = scan(&alias.text.lossy()).commands.first()
        {
            script.extend(code!("\\builtin command -v ", quoted(command.name())));
            script.extend(code!(" || \\builtin unalias -- ", quoted(&alias.name), "\n"));
        }
    }
    script
}

fn set_options(state: &State) -> Vec<u8> {
    let set = match state.family {
        Family::Bash => "shopt -s ",
        Family::Zsh => "setopt ",
    };
    state.options.iter().flat_map(|option| code!("\\builtin ", set, option, "\n")).collect()
}
