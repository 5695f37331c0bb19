//! Checks the directory that a tool call gives in its parameter, before the agent starts a shell.

use std::path::Path;

use runpen_guest::protocol::WorkdirCall;

use super::context::CwdContext;
use super::memory::CwdMemory;
use super::paths::{display, expand_home, resolve};
use crate::text::{one_line, quoted};

impl CwdMemory {
    /// Tells the model why a call's directory will not do, or returns `None` if it will. For a run in
    /// a box, `is_on_host` tells whether a folder exists outside the box.
    pub fn check_workdir(
        &mut self,
        call: &WorkdirCall,
        context: &CwdContext,
        is_on_host: impl Fn(&Path) -> bool,
    ) -> Option<String> {
        let parameter = context.parameter?;
        let Some(real) = &call.found else {
            return Some(explain_missing(call, parameter, context, is_on_host));
        };
        if !call.given.starts_with('/') && *real != call.base {
            self.remember_relative_workdir(&call.given, real);
        }
        None
    }
}

fn explain_missing(
    call: &WorkdirCall,
    parameter: &str,
    context: &CwdContext,
    is_on_host: impl Fn(&Path) -> bool,
) -> String {
    let given = one_line(&call.given);
    let intended = resolve(call.base.path(), &expand_home(&call.given, &context.home));
    let name = display(&intended);
    if call.given.starts_with(['~', '$']) && call.is_there_in_home {
        format!(
            "`{parameter}` is not expanded by a shell, so \"{given}\" does not exist. Pass `{parameter}: \"{name}\"`."
        )
    } else if !intended.starts_with(&context.project) && is_on_host(&intended) {
        let word = String::from_utf8_lossy(&quoted(&name)).into_owned();
        format!(
            "the directory {name} is on the user's machine but not in this sandbox. The user can start the run again with `runpen --add-dir {word}`."
        )
    } else if call.given.starts_with('/') {
        format!("the directory {name} in `{parameter}` does not exist.")
    } else {
        format!(
            "`{parameter}: \"{given}\"` means {name}, which does not exist. Pass an absolute path."
        )
    }
}
