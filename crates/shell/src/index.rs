//! What the model is told of the user's shell, and that text's place in an instruction file.

use std::ops::Range;

use runpen_secrets::secrets_in_code;

use crate::state::{Kind, Origin};
use crate::text::one_line;
use crate::{CdMode, Kit};

pub const BEGIN: &str = "<!-- shell-rc-aliases-begin -->";
pub const END: &str = "<!-- shell-rc-aliases-end -->";

/// The aliases that the user wrote, and the guards. Empty if there is nothing to tell.
pub fn aliases(kit: &Kit) -> String {
    let own = kit
        .state
        .definitions
        .iter()
        .filter(|it| it.kind == Kind::Alias && it.origin >= Origin::Own);
    let lines: String = own
        .filter(|it| {
            !it.is_left_out(&kit.shadow) && kit.guards.iter().all(|guard| guard.name != it.name)
        })
        .map(|it| match it.text.lossy() {
            value if !secrets_in_code(&value).is_empty() => {
                format!("{} # its value is not shown\n", one_line(&it.name))
            }
            value => {
                format!("{}='{}'\n", one_line(&it.name), one_line(&value).replace('\'', r"'\''"))
            }
        })
        .collect();
    let mut text = String::new();
    if !lines.is_empty() {
        let longest = lines.split(|c| c != '`').map(str::len).max().unwrap_or(0);
        let fence = "`".repeat(longest.max(2) + 1);
        text = format!(
            "The user's shell aliases and functions work in your commands. Their own aliases:\n\n{fence}sh\n{lines}{fence}\n"
        );
    }
    text.extend(
        kit.guards.iter().map(|guard| format!("\nIn shell commands, {}.\n", guard.advice())),
    );
    // No value may pass for a marker.
    text.trim_start().replace("<!--", "<! --")
}

/// The directory rule, for an agent that forgets `cd` and has this parameter in its place.
pub fn rule(kit: &Kit, parameter: Option<&str>) -> String {
    let rule = |it| {
        format!(
            "A `cd` lasts only to the end of its shell command, so to work in another directory, give its absolute path in `{it}`.\n"
        )
    };
    parameter.filter(|_| kit.cd != CdMode::Off).map(rule).unwrap_or_default()
}

/// Joins the parts that are not empty.
pub fn joined(parts: [String; 2]) -> String {
    Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join("\n")
}

/// Where the markers and all between them are, or why they are broken.
pub fn block_in(file: &[u8]) -> Result<Option<Range<usize>>, String> {
    let find = |marker: &str| {
        Vec::from_iter((0..file.len()).filter(|at| file[*at..].starts_with(marker.as_bytes())))
    };
    match (&find(BEGIN)[..], &find(END)[..]) {
        ([], []) => Ok(None),
        ([begin], [end]) if begin < end => Ok(Some(*begin..end + END.len())),
        _ => Err(format!("it must have `{BEGIN}` once and then `{END}` once, or neither")),
    }
}

/// `file` with `text` between the markers, and all else as it was.
pub fn with_block(file: &[u8], text: &str) -> Result<Vec<u8>, String> {
    if file.contains(&0) {
        return Err("it is not UTF-8".into());
    }
    let newline = if file.windows(2).any(|it| it == b"\r\n") { "\r\n" } else { "\n" };
    let block = format!("{BEGIN}\n{text}{END}").replace('\n', newline);
    Ok(match block_in(file)? {
        Some(old) => [&file[..old.start], block.as_bytes(), &file[old.end..]].concat(),
        None if text.is_empty() => file.to_vec(),
        None => [
            file,
            newline.repeat(usize::from(!file.is_empty())).as_bytes(),
            block.as_bytes(),
            newline.as_bytes(),
        ]
        .concat(),
    })
}

/// Takes out what [`with_block`] put in.
pub fn without_block(file: &[u8]) -> Result<Vec<u8>, String> {
    let Some(block) = block_in(file)? else { return Ok(file.to_vec()) };
    let (before, after) = (&file[..block.start], &file[block.end..]);
    let after = after.strip_prefix(b"\r\n").or(after.strip_prefix(b"\n")).unwrap_or(after);
    let shorter = before.strip_suffix(b"\r\n").or(before.strip_suffix(b"\n"));
    // Lines that the user has added below must not join those above.
    Ok([shorter.filter(|it| after.is_empty() || it.ends_with(b"\n")).unwrap_or(before), after]
        .concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_comes_and_goes_and_leaves_every_other_byte() {
        for file in [&b""[..], b"a", b"a\n", b"\xef\xbb\xbfa\r\n\xe4\r\n", b"a\n\n\n"] {
            let first = with_block(file, "one\n").unwrap();
            assert!(first.starts_with(file));
            let second = with_block(&first, "two\n").unwrap();
            assert_eq!(second, with_block(file, "two\n").unwrap());
            assert_eq!(without_block(&second).unwrap(), file);
        }
        for broken in
            [format!("{BEGIN}\n"), format!("{END}\n{BEGIN}"), format!("{BEGIN}{END}{BEGIN}{END}")]
        {
            assert!(
                with_block(broken.as_bytes(), "a\n").is_err()
                    && without_block(broken.as_bytes()).is_err()
            );
        }
    }
}
