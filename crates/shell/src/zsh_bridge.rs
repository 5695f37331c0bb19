//! Gives bash a zsh user's aliases and functions.
//!
//! An alias of plain words means the same to both shells. All else runs in a real zsh, from which the
//! directory and the exported variables come back.

use crate::definition::Definition;
use crate::family::Family;
use crate::prelude;
use crate::state::State;
use crate::text::{code, isolated, quoted};

/// Commands that bash does not have.
#[rustfmt::skip]
const ZSH_COMMANDS: &[&str] = &[
    "print", "noglob", "nocorrect", "setopt", "unsetopt", "whence", "where", "rehash", "autoload",
    "zmodload", "emulate", "functions", "repeat",
];
/// The script that zsh runs for one call. Its first argument is the name to call. It reads the
/// definitions from descriptor 8, and writes to descriptor 7 the code by which bash takes over the
/// changes to the directory and the exports.
const RUN_IN_ZSH: &str = r#"zmodload zsh/parameter
__runpen_exports() { local name; for name in ${(k)parameters[(R)*export*]}; do __runpen_now[$name]=${(P)name}; done }
typeset -A __runpen_now __runpen_before
__runpen_exports
__runpen_before=("${(@kv)__runpen_now}") __runpen_now=()
. /dev/fd/8 >/dev/null 2>&1 </dev/null
__runpen_call=$1
shift
(( ! $# )) || __runpen_call+=' "$@"'
eval "$__runpen_call" 7>&- 8<&-
__runpen_status=$?
emulate -R zsh
__runpen_exports
for __runpen_name in ${${(k)__runpen_before}:#(_|SHLVL)}; do
  (( $+__runpen_now[$__runpen_name] )) || print -r -- "unset $__runpen_name"
done >&7
for __runpen_name in ${${(k)__runpen_now}:#(_|SHLVL|PWD|OLDPWD)}; do
  [[ $__runpen_now[$__runpen_name] == "$__runpen_before[$__runpen_name]" ]] ||
    print -r -- "export $__runpen_name=${(qq)__runpen_now[$__runpen_name]}"
done >&7
[[ $PWD == "$__runpen_before[PWD]" ]] || print -r -- "cd -- ${(qq)PWD}" >&7
exit $__runpen_status"#;

/// Code for bash that defines the commands among `reached`. `zsh_code` defines all of `reached` in zsh.
pub fn definitions(state: &State, reached: &[&Definition], zsh_code: &[u8]) -> Vec<u8> {
    let commands = reached.iter().filter(|definition| definition.is_command());
    let (portable, bridged): (Vec<&Definition>, Vec<_>) =
        commands.partition(|command| is_portable_alias(command));
    let mut script = if bridged.is_empty() { Vec::new() } else { bridge_function(state, zsh_code) };
    for command in bridged {
        // An alias may call the function of its own name, and zsh would expand that name again.
        let has_alias = portable.iter().any(|alias| alias.name == command.name);
        let name_in_zsh = code!(if has_alias { "\\" } else { "" }, command.name);
        let call = code!("__runpen_zsh ", quoted(name_in_zsh), " \"$@\"");
        script.extend(isolated(code!("function ", command.name, " { ", call, "; }")));
    }
    for alias in portable {
        script.extend(prelude::alias(Family::Bash, alias));
    }
    script
}

/// Code for bash that defines `__runpen_zsh`, which runs its arguments in the user's zsh.
fn bridge_function(state: &State, zsh_code: &[u8]) -> Vec<u8> {
    code!(
        "__runpen_state=",
        quoted(zsh_code),
        "\n",
        "function __runpen_zsh {\n  local __runpen_changes __runpen_status=0\n  { __runpen_changes=$(",
        quoted(state.shell.bytes()),
        " -fc ",
        quoted(RUN_IN_ZSH),
        " zsh \"$@\"",
        " 8< <(builtin printf %s \"$__runpen_state\") 7>&1 >&6 6>&-) || __runpen_status=$?; } 6>&1\n",
        "  builtin eval \"$__runpen_changes\"\n  return $__runpen_status\n}\n"
    )
}

/// Whether a definition is an alias that means the same to bash as to zsh.
fn is_portable_alias(definition: &Definition) -> bool {
    let value = definition.text.lossy();
    let needs_zsh = |word: &str| {
        ZSH_COMMANDS.contains(&word)
            || word.starts_with('=')
            || word.starts_with('~') && !word.starts_with("~/") && word != "~"
    };
    definition.is_alias()
        && !value.contains(['$', '*', '(', '!', '{', '^', '#'])
        && !value.contains("&|")
        && !value.contains("zsh")
        && !value.split([' ', ';', '|']).any(needs_zsh)
}
