//! Reads the command lines of agents and shells.

use std::ffi::OsString;
use std::ops::Range;

use runpen_files::OsText;

/// The script in `sh [options] -c SCRIPT`, where options may also follow `-c`.
pub fn script_in(shell_args: &[OsText]) -> Option<&OsText> {
    let mut has_script = false;
    let mut args = shell_args.iter();
    while let Some(arg) = args.next() {
        match arg.bytes() {
            b"--" | b"-" => return args.next().filter(|_| has_script),
            b"--rcfile" | b"--init-file" => {
                args.next();
            }
            [b'-', b'-', ..] => {}
            [b'-' | b'+', letters @ ..] => {
                has_script |= letters.contains(&b'c');
                if letters.ends_with(b"o") || letters.ends_with(b"O") {
                    args.next();
                }
            }
            _ => return has_script.then_some(arg),
        }
    }
    None
}

/// Whether one of `flags` is among the options, alone or as `FLAG=VALUE`.
pub(crate) fn has_flag(args: &[OsString], flags: &[&str]) -> bool {
    let mut options = args[..end_of_options(args)].iter().map(|arg| arg.to_string_lossy());
    options.any(|arg| flags.contains(&arg.split('=').next().unwrap_or_default()))
}

/// The index of `--`, or else the number of arguments.
pub(crate) fn end_of_options(args: &[OsString]) -> usize {
    args.iter().position(|arg| arg == "--").unwrap_or(args.len())
}

/// Each value of one of these options, with the indices of the arguments that give it.
pub(crate) fn values_of(args: &[OsString], options: &[&str]) -> Vec<(Range<usize>, String)> {
    let value_at = |at: usize| {
        let arg = args[at].to_str()?;
        match arg.split_once('=') {
            Some((name, value)) if options.contains(&name) => Some((at..at + 1, value.to_owned())),
            _ if options.contains(&arg) => {
                Some((at..at + 2, args.get(at + 1)?.to_str()?.to_owned()))
            }
            _ => None,
        }
    };
    let mut values: Vec<(Range<usize>, String)> = Vec::new();
    for at in 0..end_of_options(args) {
        // A value may look like the option.
        if values.last().is_none_or(|(indices, _)| indices.end <= at) {
            values.extend(value_at(at));
        }
    }
    values
}

/// The last value of one of these options.
pub(crate) fn last_value_of(args: &[OsString], options: &[&str]) -> Option<String> {
    values_of(args, options).pop().map(|(_, value)| value)
}

/// Removes each of these options with its value. Gives the index at which the first one was.
pub(crate) fn remove_options(args: &mut Vec<OsString>, options: &[&str]) -> Option<usize> {
    let values = values_of(args, options);
    for (indices, _) in values.iter().rev() {
        args.drain(indices.clone());
    }
    values.first().map(|(indices, _)| indices.start)
}

/// The index of the first positional argument, if that is one of `subcommands`.
pub(crate) fn subcommand_at(
    args: &[OsString],
    subcommands: &[&str],
    options_with_values: &[&str],
) -> Option<usize> {
    let is_one_of = |arg: &OsString, names: &[&str]| names.iter().any(|name| arg == name);
    let is_positional = |at: &usize| {
        !args[*at].as_encoded_bytes().starts_with(b"-")
            && (*at == 0 || !is_one_of(&args[at - 1], options_with_values))
    };
    (0..end_of_options(args)).find(is_positional).filter(|at| is_one_of(&args[*at], subcommands))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_script_is_found_among_a_shells_options() {
        let script = |args: &[&str]| {
            let args: Vec<_> = args.iter().map(OsText::from).collect();
            script_in(&args).map(|script| script.lossy().into_owned())
        };
        for args in [
            &["-c", "ls"][..],
            &["-lc", "ls", "x"],
            &["-c", "-l", "ls"],
            &["--norc", "-eo", "pipefail", "-c", "--", "ls"],
        ] {
            assert_eq!(script(args).as_deref(), Some("ls"), "{args:?}");
        }
        assert_eq!(script(&["file.sh", "-c", "ls"]), None);
        assert_eq!(script(&["-c"]), None);
    }

    #[test]
    fn a_value_that_looks_like_its_option_is_taken_once() {
        let args = ["-m", "-m", "x", "-m=y"].map(OsString::from);
        assert_eq!(values_of(&args, &["-m"]), [(0..2, "-m".into()), (3..4, "y".into())]);
    }
}
