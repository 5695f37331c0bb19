//! Changes an agent's call of a shell, so that the shell reads the prelude before the command.

use std::path::Path;

use runpen_files::OsText;
use runpen_guest::protocol::{ShellInjection, WorkingDir};
use runpen_guest::{DISPLACED, ENTER, RunFolder};

use crate::family::Family;
use crate::text::{code, quoted};

/// Where, in the wrapper that an agent puts around a command, the prelude can be read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum InjectionPoint {
    /// As the shell starts. The command will run in a subshell of this depth.
    Start(u8),
    /// At this byte of the script, before the `eval` of the command.
    Within(usize),
    /// As a second shell of this family starts. The two bytes of the script are where the line that
    /// starts that shell begins, and where that shell's options begin.
    NextShell(Family, [usize; 2]),
}

/// One start of a shell by the agent.
pub struct Call<'a> {
    /// The name by which the shell was called.
    pub shell: &'a str,
    pub args: &'a [OsText],
    /// The index in `args` of the script, if the shell was given one.
    pub script_at: Option<usize>,
    /// The model's own text, without the agent's wrapper.
    pub command: &'a str,
    /// Where the prelude can be read.
    pub injection_point: InjectionPoint,
    /// The directory in which the shell starts.
    pub start: &'a WorkingDir,
    /// The step of the run that the command belongs to, if that is known.
    pub step: Option<u32>,
    pub folder: &'a RunFolder,
}

impl Call<'_> {
    /// The family of the shell that parses the model's command. `None` for a shell such as `sh`.
    pub(crate) fn family(&self) -> Option<Family> {
        match self.injection_point {
            InjectionPoint::NextShell(family, _) => Some(family),
            _ => Family::of(self.shell),
        }
    }

    /// How many subshells deep the command runs, counted from where the prelude is read.
    pub(crate) fn subshell_depth(&self) -> u8 {
        match self.injection_point {
            InjectionPoint::Start(depth) => depth,
            _ => 0,
        }
    }
}

/// Sets the arguments and the hook by which the shell that parses the command reads the prelude first.
pub fn inject(injection: &mut ShellInjection, call: &Call<'_>, family: Family, script_at: usize) {
    let (variable, hook) = call.folder.entry_hook(family.name());
    // Without `--norc`, a bash whose input may be a socket reads `.bashrc` in place of the hook.
    let needs_norc = family == Family::Bash;
    let mut args = call.args.to_vec();
    let script = call.args[script_at].bytes();
    match call.injection_point {
        InjectionPoint::Start(_) => {
            if needs_norc {
                args.insert(0, "--norc".into());
            }
            injection.hook = Some((variable.into(), hook.into()));
        }
        InjectionPoint::Within(offset) => {
            let read_prelude = format!("\\builtin eval \"${ENTER}\" && ");
            args[script_at] =
                OsText::from_bytes(code!(script[..offset], read_prelude, script[offset..]));
        }
        InjectionPoint::NextShell(_, [line_at, options_at]) => {
            args[script_at] = OsText::from_bytes(code!(
                script[..line_at],
                export_hook(variable, &hook),
                script[line_at..options_at],
                if needs_norc { "--norc " } else { "" },
                script[options_at..],
            ));
        }
    }
    injection.args = Some(args);
}

/// A line that points `variable` at the hook, and saves the user's own value in [`DISPLACED`].
fn export_hook(variable: &str, hook: &Path) -> Vec<u8> {
    let start = format!("export {DISPLACED}=\"${{{variable}+=${variable}}}\" {variable}=");
    code!(start, quoted(hook.as_os_str().as_encoded_bytes()), "\n")
}
