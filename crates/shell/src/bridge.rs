//! Gives bash a zsh user's aliases and functions.
//!
//! An alias of plain words means the same to both. All else runs in a real zsh, from which the
//! directory and the exported variables come back.

use crate::state::Definition;
use crate::text::{code, isolated, quoted};
use crate::{Family, State, prelude};

const ZSH_COMMANDS: [&str; 13] = [
    "print",
    "noglob",
    "nocorrect",
    "setopt",
    "unsetopt",
    "whence",
    "where",
    "rehash",
    "autoload",
    "zmodload",
    "emulate",
    "functions",
    "repeat",
];
/// Its first argument is the name, and descriptor 8 has the definitions.
const IN_ZSH: &str = r#"zmodload zsh/parameter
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

fn is_plain(alias: &Definition) -> bool {
    let text = alias.text.lossy();
    let is_zsh = |word: &str| {
        ZSH_COMMANDS.contains(&word)
            || word.starts_with('=')
            || word.starts_with('~') && !word.starts_with("~/") && word != "~"
    };
    alias.is_alias()
        && !text.contains(['$', '*', '(', '!', '{', '^', '#'])
        && !text.contains("&|")
        && !text.contains("zsh")
        && !text.split([' ', ';', '|']).any(is_zsh)
}

/// `in_zsh` is what zsh needs for all of `reached`.
pub fn definitions(state: &State, reached: &[&Definition], in_zsh: &[u8]) -> Vec<u8> {
    let (plain, bridged): (Vec<&Definition>, Vec<_>) =
        reached.iter().filter(|it| it.is_command()).partition(|it| is_plain(it));
    let mut text = Vec::new();
    if !bridged.is_empty() {
        text = code!(
            "__runpen_state=",
            quoted(in_zsh),
            "\n",
            "function __runpen_zsh {\n  local __runpen_changes __runpen_status=0\n  { __runpen_changes=$(",
            quoted(state.shell.bytes()),
            " -fc ",
            quoted(IN_ZSH),
            " zsh \"$@\"",
            " 8< <(builtin printf %s \"$__runpen_state\") 7>&1 >&6 6>&-) || __runpen_status=$?; } 6>&1\n",
            "  builtin eval \"$__runpen_changes\"\n  return $__runpen_status\n}\n"
        );
    }
    for it in bridged {
        // An alias may call the function of its own name, and zsh would expand it again.
        let has_alias = plain.iter().any(|alias| alias.name == it.name);
        let call = code!(
            "__runpen_zsh ",
            quoted(code!(if has_alias { "\\" } else { "" }, it.name)),
            " \"$@\""
        );
        text.extend(isolated(code!("function ", it.name, " { ", call, "; }")));
    }
    plain.iter().for_each(|it| text.extend(prelude::alias(Family::Bash, it, it.text.bytes())));
    text
}
