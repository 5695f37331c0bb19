//! The prelude: code that gives a shell of the user's own family the definitions that a command needs.
//!
//! Functions come before aliases, and are read with aliases off, because the user's shell has already
//! expanded the aliases in them. Functions run with the user's options, and the agent's own command does
//! not.

use crate::definition::{Definition, Kind};
use crate::family::Family;
use crate::state::State;
use crate::syntax::scan;
use crate::text::{code, contains_bytes, find_bytes, isolated, quoted};

/// For bash: a wrapper that runs a function with the user's options, from the outermost call to its
/// end. The options' names replace `OPTIONS`.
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
/// For bash: the lines that go first in a function, and call it again through [`WITH_OPTIONS`]. They
/// leave `$?` as the function found it.
const TAKE_OPTIONS: &str = r#"local __runpen_status=$?
[[ -n ${__runpen_in-} ]] || { __runpen_with "$FUNCNAME" "$@"; return; }
__runpen_return $__runpen_status && :
"#;

/// Code that defines `reached` in a shell of the state's family.
pub fn definitions(state: &State, reached: &[&Definition]) -> Vec<u8> {
    let mut script = Vec::new();
    for support in reached.iter().filter(|definition| !definition.is_command()) {
        script.extend(isolated(support.text.bytes()));
    }
    let functions: Vec<&Definition> = reached
        .iter()
        .copied()
        .filter(|definition| definition.is_command() && !definition.is_alias())
        .collect();
    if !functions.is_empty() {
        script.extend(match state.family {
            Family::Zsh => zsh_functions(&state.options, &functions),
            Family::Bash => bash_functions(&state.options, &functions),
        });
    }
    for definition in reached.iter().filter(|definition| definition.is_alias()) {
        script.extend(alias(state.family, definition));
    }
    script
}

/// Code that makes a shell expand aliases. A bash that is not interactive does not by default.
pub fn enable_aliases(family: Family) -> &'static str {
    match family {
        Family::Bash => "\\builtin shopt -s expand_aliases\n",
        Family::Zsh => "",
    }
}

/// Code that defines one alias in a shell of `family`.
pub fn alias(family: Family, alias: &Definition) -> Vec<u8> {
    let global = if alias.kind == Kind::GlobalAlias && family == Family::Zsh { "-g " } else { "" };
    let assignment = quoted(code!(alias.name, "=", alias.text.bytes()));
    code!(enable_aliases(family), "\\builtin alias ", global, "-- ", assignment, "\n")
}

fn zsh_functions(options: &[String], functions: &[&Definition]) -> Vec<u8> {
    let mut script = code!("\\builtin unsetopt aliases\n");
    let mut autoloaded = Vec::new();
    for function in functions {
        match function.kind {
            Kind::Autoload => autoloaded.extend(code!(" ", quoted(&function.name))),
            _ => script.extend(isolated(function.text.bytes())),
        }
    }
    if !autoloaded.is_empty() {
        script.extend(code!("\\builtin autoload -Uz --", autoloaded));
    }
    // A function that is defined under `emulate -c` takes on these options at each call.
    let options: String = options.iter().map(|name| format!("-o {name} ")).collect();
    code!("\\builtin emulate zsh ", options, "-c ", quoted(script), "\n")
}

fn bash_functions(options: &[String], functions: &[&Definition]) -> Vec<u8> {
    // The patterns in a function's body do not parse without `extglob`.
    let mut script = code!(
        "\\builtin shopt -q extglob && __runpen_was=-s || __runpen_was=-u\n",
        "\\builtin shopt -q expand_aliases && __runpen_aliases=-s || __runpen_aliases=-u\n",
        "\\builtin shopt -s extglob; \\builtin shopt -u expand_aliases\n"
    );
    if !options.is_empty() {
        script.extend(WITH_OPTIONS.replace("OPTIONS", &options.join(" ")).bytes());
    }
    for function in functions {
        let printed = function.text.bytes();
        let function =
            if options.is_empty() { printed.to_vec() } else { with_user_options(printed) };
        script.extend(isolated(with_followed_cd(function)));
    }
    script.extend(
        b"builtin shopt $__runpen_was extglob; builtin shopt $__runpen_aliases expand_aliases\n",
    );
    script
}

/// Puts [`TAKE_OPTIONS`] at the start of a function's body, as bash prints it. A function that sets a
/// `RETURN` trap stays as it is, because the trap would fire again in each function around it.
fn with_user_options(function: &[u8]) -> Vec<u8> {
    const BODY_START: &[u8] = b"\n{ \n";
    match find_bytes(function, BODY_START) {
        Some(offset) if !contains_bytes(function, b" RETURN") => {
            let (head, body) = function.split_at(offset + BODY_START.len());
            code!(head, TAKE_OPTIONS, body)
        }
        _ => function.to_vec(),
    }
}

/// Makes `builtin cd` and `command cd` in a function call `__runpen_move`. bash has no hook for a
/// change of directory, so a function must not bypass the wrapper in `follow.bash`.
fn with_followed_cd(function: Vec<u8>) -> Vec<u8> {
    let Ok(text) = str::from_utf8(&function) else { return function };
    let mut text = text.to_owned();
    let count_calls = |text: &str| {
        scan(text).commands.iter().filter(|command| command.name() == "__runpen_move").count()
    };
    for bypass in ["builtin cd ", "command cd "] {
        let offsets: Vec<_> = text.rmatch_indices(bypass).map(|(offset, _)| offset).collect();
        for offset in offsets {
            let cd_at = offset + bypass.len() - "cd ".len();
            let replaced = format!("{}__runpen_move {}", &text[..offset], &text[cd_at..]);
            // The scanner tells a command from text that only reads like one.
            if count_calls(&replaced) > count_calls(&text) {
                text = replaced;
            }
        }
    }
    text.into()
}

/// Code that has the shell write its directory to the shim's file at each change, in the subshell of
/// this depth. Writing it at the exit would not do, because `exec` and signals skip every hook.
pub fn follow_directory(family: Family, depth: u8) -> Vec<u8> {
    let script = match family {
        Family::Zsh => include_str!("follow.zsh"),
        Family::Bash => include_str!("follow.bash"),
    };
    code!(format!("__runpen_depth={depth}\n"), script)
}
