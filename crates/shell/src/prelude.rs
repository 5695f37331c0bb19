//! The code that gives a shell of the user's own kind what a command needs.
//!
//! Functions come before aliases, and are read with aliases off: the shell has already expanded
//! them once. They get the user's options, and the agent's own command does not.

use crate::state::{Definition, Kind};
use crate::syntax::scan;
use crate::text::{code, isolated, quoted};
use crate::{Family, State};

/// Runs a function with the user's options, from the outermost call to its end.
const WITH_OPTIONS: &str = r#"__runpen_with() {
  local __runpen_in=1 __runpen_off= __runpen_name
  for __runpen_name in OPTIONS; do builtin shopt -q $__runpen_name || __runpen_off+="builtin shopt -u $__runpen_name;"; done
  builtin shopt -s OPTIONS
  __runpen_return $__runpen_status && :
  "$@"
  __runpen_status=$?
  builtin eval "$__runpen_off"
  return $__runpen_status
}
__runpen_return() { return $1; }
"#;
/// It leaves `$?` as the function found it.
const TAKE_OPTIONS: &str = r#"local __runpen_status=$?
[[ -n ${__runpen_in-} ]] || { __runpen_with "$FUNCNAME" "$@"; return; }
__runpen_return $__runpen_status && :
"#;

pub fn definitions(state: &State, reached: &[&Definition]) -> Vec<u8> {
    let mut text = Vec::new();
    for support in reached.iter().filter(|it| !it.is_command()) {
        text.extend(isolated(support.text.bytes()));
    }
    let functions: Vec<_> = reached.iter().filter(|it| it.is_command() && !it.is_alias()).collect();
    match state.family {
        _ if functions.is_empty() => {}
        Family::Zsh => text.extend(zsh_functions(&state.options, &functions)),
        Family::Bash => text.extend(bash_functions(&state.options, &functions)),
    }
    for it in reached.iter().filter(|it| it.is_alias()) {
        text.extend(alias(state.family, it, it.text.bytes()));
    }
    text
}

pub fn alias(family: Family, definition: &Definition, value: &[u8]) -> Vec<u8> {
    let switch = if family == Family::Bash { "\\builtin shopt -s expand_aliases\n" } else { "" };
    let global =
        if definition.kind == Kind::GlobalAlias && family == Family::Zsh { "-g " } else { "" };
    code!(
        switch,
        "\\builtin alias ",
        global,
        "-- ",
        quoted(code!(definition.name, "=", value)),
        "\n"
    )
}

fn zsh_functions(options: &[String], functions: &[&&Definition]) -> Vec<u8> {
    let (mut text, mut stubs) = (code!("\\builtin unsetopt aliases\n"), Vec::new());
    for function in functions {
        match function.kind {
            Kind::Autoload => stubs.extend(code!(" ", quoted(&function.name))),
            _ => text.extend(isolated(function.text.bytes())),
        }
    }
    if !stubs.is_empty() {
        text.extend(code!("\\builtin autoload -Uz --", stubs));
    }
    // A function defined in this way takes these options on at each call.
    let options: String = options.iter().map(|name| format!("-o {name} ")).collect();
    code!("\\builtin emulate zsh ", options, "-c ", quoted(text), "\n")
}

fn bash_functions(options: &[String], functions: &[&&Definition]) -> Vec<u8> {
    // Patterns in a body do not parse without `extglob`.
    let mut text = code!(
        "\\builtin shopt -q extglob && __runpen_was=-s || __runpen_was=-u\n",
        "\\builtin shopt -q expand_aliases && __runpen_aliases=-s || __runpen_aliases=-u\n",
        "\\builtin shopt -s extglob; \\builtin shopt -u expand_aliases\n"
    );
    if !options.is_empty() {
        text.extend(WITH_OPTIONS.replace("OPTIONS", &options.join(" ")).bytes());
    }
    for function in functions {
        let mut body = function.text.bytes().to_vec();
        // Its trap would fire again in each function around it.
        let is_wrapped = !options.is_empty() && !body.windows(7).any(|it| it == b" RETURN");
        let opening = body.windows(4).position(|it| it == b"\n{ \n").filter(|_| is_wrapped);
        opening.map(|at| body.splice(at + 4..at + 4, TAKE_OPTIONS.bytes()).count());
        text.extend(isolated(with_followed_cd(body)));
    }
    text.extend(
        b"builtin shopt $__runpen_was extglob; builtin shopt $__runpen_aliases expand_aliases\n",
    );
    text
}

/// bash has no hook for a change of directory, so a function must not go around the wrapper.
fn with_followed_cd(body: Vec<u8>) -> Vec<u8> {
    let Ok(text) = str::from_utf8(&body) else { return body };
    let mut text = text.to_owned();
    for around in ["builtin cd ", "command cd "] {
        let starts: Vec<_> = text.rmatch_indices(around).map(|(at, _)| at).collect();
        for at in starts {
            // The scanner tells a command from text that only reads like one.
            let marked = format!("{}__runpen_move {}", &text[..at], &text[at + "builtin ".len()..]);
            let count = |text: &str| {
                scan(text).commands.iter().filter(|it| it.name() == "__runpen_move").count()
            };
            if count(&marked) > count(&text) {
                text = marked;
            }
        }
    }
    text.into()
}

/// Has the shell write its directory to the shim's file at each change, in the subshell of this
/// depth. At the exit would be too late: `exec` and signals skip every hook.
pub fn follow_directory(family: Family, depth: u8) -> Vec<u8> {
    let script = match family {
        Family::Zsh => include_str!("follow.zsh"),
        Family::Bash => include_str!("follow.bash"),
    };
    code!(format!("__runpen_depth={depth}\n"), script)
}
