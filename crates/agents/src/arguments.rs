//! Reads the command lines of agents and shells.

use std::ffi::OsString;

use runpen_files::OsText;

/// The script in `sh [options] -c SCRIPT`, where options may also follow `-c`.
pub fn script_in(shell_args: &[OsText]) -> Option<&OsText> {
    let mut has_script = false;
    let mut args = shell_args.iter();
    while let Some(arg) = args.next() {
        match arg.bytes() {
            b"--" | b"-" => return args.next().filter(|_| has_script),
            b"--rcfile" | b"--init-file" => drop(args.next()),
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

pub(crate) fn has_flag(args: &[OsString], flags: &[&str]) -> bool {
    let mut options = args[..end_of_options(args)].iter().map(|arg| arg.to_string_lossy());
    options.any(|arg| flags.contains(&arg.split('=').next().unwrap_or_default()))
}

/// Where the options end.
pub(crate) fn end_of_options(args: &[OsString]) -> usize {
    args.iter().position(|arg| arg == "--").unwrap_or(args.len())
}

/// Each value of one of these options, with the places of the arguments that give it.
pub(crate) fn values_of(
    args: &[OsString],
    options: &[&str],
) -> Vec<(std::ops::Range<usize>, String)> {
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
    let mut found: Vec<(std::ops::Range<usize>, String)> = Vec::new();
    for at in 0..end_of_options(args) {
        // A value may look like the option.
        if found.last().is_none_or(|(places, _)| places.end <= at) {
            found.extend(value_at(at));
        }
    }
    found
}

/// The place of the first argument that is no option, nor the value of one of `with_values`, if it
/// is one of `names`.
pub(crate) fn subcommand_at(
    args: &[OsString],
    names: &[&str],
    with_values: &[&str],
) -> Option<usize> {
    let is_one_of = |arg: &OsString, names: &[&str]| names.iter().any(|name| arg == name);
    let is_word = |at: &usize| {
        !args[*at].as_encoded_bytes().starts_with(b"-")
            && (*at == 0 || !is_one_of(&args[at - 1], with_values))
    };
    (0..end_of_options(args)).find(is_word).filter(|at| is_one_of(&args[*at], names))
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
