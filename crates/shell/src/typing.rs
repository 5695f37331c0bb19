//! The user's shell for the user themselves, in a box that has none of their rc files.

use crate::state::{Definition, Origin};
use crate::syntax::scan;
use crate::text::{code, quoted};
use crate::{Family, Kit, bridge, prelude};

impl Kit {
    /// An rc file with every name, also those that the agent does not get.
    pub fn for_typing(&self, family: Family) -> Vec<u8> {
        let state = &self.state;
        let mut text = Vec::new();
        for export in state.exports.iter().filter(|it| !it.wins) {
            text.extend(code!(
                "[ -n \"${",
                export.name,
                "+set}\" ] || export ",
                export.name,
                "=",
                quoted(export.value.bytes()),
                "\n"
            ));
        }
        state
            .path
            .iter()
            .for_each(|folder| text.extend(code!("PATH=$PATH:", quoted(folder.bytes()), "\n")));
        let all: Vec<&Definition> =
            state.definitions.iter().filter(|it| it.origin != Origin::AgentFile).collect();
        let native = prelude::definitions(state, &all);
        let definitions = match (state.family, family) {
            (Family::Bash, Family::Zsh) => return text,
            (Family::Zsh, Family::Bash) => bridge::definitions(state, &all, &native),
            _ => native,
        };
        let set = if family == Family::Zsh { "setopt " } else { "shopt -s " };
        let options = state.options.iter().filter(|_| state.family == family);
        // `ls=eza` must not cost them `ls` where the box has no eza.
        let checks =
            all.iter().filter(|it| it.is_alias() && it.shadows.is_some()).filter_map(|it| {
                let program = scan(&it.text.lossy()).commands.first()?.name().to_owned();
                Some(code!(
                    "\\builtin command -v ",
                    quoted(program),
                    " || \\builtin unalias -- ",
                    quoted(&it.name),
                    "\n"
                ))
            });
        let rest: Vec<_> =
            checks.chain(options.map(|it| code!("\\builtin ", set, *it, "\n"))).flatten().collect();
        code!(
            text,
            "__runpen_move() { builtin \"$@\"; }\n\\builtin eval ",
            quoted(code!(definitions, rest)),
            " >/dev/null 2>&1\n"
        )
    }
}
