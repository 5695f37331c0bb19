//! The alias index: what the model is told of the user's shell, and that text's block in an instruction
//! file.

use std::ops::Range;

use runpen_secrets::secrets_in_code;

use crate::definition::{Definition, Kind, Origin};
use crate::settings::CdMode;
use crate::snapshot::ShellSnapshot;
use crate::text::{code, contains_bytes, one_line};

/// The marker before the block in an instruction file.
pub const BEGIN: &str = "<!-- shell-rc-aliases-begin -->";
/// The marker after the block.
pub const END: &str = "<!-- shell-rc-aliases-end -->";

/// Lists the aliases that the user wrote, and the guards. Empty if there is nothing to tell.
pub fn aliases(snapshot: &ShellSnapshot) -> String {
    let is_listed = |definition: &&Definition| {
        definition.kind == Kind::Alias
            && definition.origin >= Origin::User
            && !definition.is_left_out(&snapshot.shadow)
            && snapshot.guards.iter().all(|guard| guard.name != definition.name)
    };
    let lines: String =
        snapshot.state.definitions.iter().filter(is_listed).map(alias_line).collect();
    let mut text = String::new();
    if !lines.is_empty() {
        let most_backquotes = lines.split(|c| c != '`').map(str::len).max().unwrap_or(0);
        let fence = "`".repeat(most_backquotes.max(2) + 1);
        text = format!(
            "The user's shell aliases and functions work in your commands. Their own aliases:\n\n{fence}sh\n{lines}{fence}\n"
        );
    }
    for guard in &snapshot.guards {
        text += &format!("\nIn shell commands, {}.\n", guard.advice());
    }
    // No alias's value may pass for a marker.
    text.trim_start().replace("<!--", "<! --")
}

fn alias_line(alias: &Definition) -> String {
    let name = one_line(&alias.name);
    let value = alias.text.lossy();
    if secrets_in_code(&value).is_empty() {
        format!("{name}='{}'\n", one_line(&value).replace('\'', r"'\''"))
    } else {
        format!("{name} # its value is not shown\n")
    }
}

/// The sentence about `cd`, for an agent that forgets it and has `parameter` for the directory. Empty
/// for any other agent, or if the directory rules are off.
pub fn rule(snapshot: &ShellSnapshot, parameter: Option<&str>) -> String {
    match parameter {
        Some(parameter) if snapshot.cd != CdMode::Off => format!(
            "A `cd` lasts only to the end of its shell command, so to work in another directory, give its absolute path in `{parameter}`.\n"
        ),
        _ => String::new(),
    }
}

/// Joins the parts that are not empty, with a line end between them.
pub fn joined(parts: [String; 2]) -> String {
    Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join("\n")
}

/// Finds the block, from its first marker to the end of its second. The error says why the markers are
/// broken.
pub fn block_in(file: &[u8]) -> Result<Option<Range<usize>>, String> {
    let offsets_of = |marker: &str| {
        Vec::from_iter(
            (0..file.len()).filter(|offset| file[*offset..].starts_with(marker.as_bytes())),
        )
    };
    match (&offsets_of(BEGIN)[..], &offsets_of(END)[..]) {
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
    let newline = if contains_bytes(file, b"\r\n") { "\r\n" } else { "\n" };
    let block = format!("{BEGIN}\n{text}{END}").replace('\n', newline);
    Ok(match block_in(file)? {
        Some(old) => code!(file[..old.start], block, file[old.end..]),
        None if text.is_empty() => file.to_vec(),
        None if file.is_empty() => code!(block, newline),
        None => code!(file, newline, block, newline),
    })
}

/// Takes out what [`with_block`] put in.
pub fn without_block(file: &[u8]) -> Result<Vec<u8>, String> {
    let Some(block) = block_in(file)? else { return Ok(file.to_vec()) };
    let after = &file[block.end..];
    let after = after.strip_prefix(b"\r\n").or(after.strip_prefix(b"\n")).unwrap_or(after);
    let before = &file[..block.start];
    let before = match before.strip_suffix(b"\r\n").or(before.strip_suffix(b"\n")) {
        // The line end stays if lines that the user has added below would join those above.
        Some(shorter) if after.is_empty() || shorter.ends_with(b"\n") => shorter,
        _ => before,
    };
    Ok([before, after].concat())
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
            assert!(with_block(broken.as_bytes(), "a\n").is_err());
            assert!(without_block(broken.as_bytes()).is_err());
        }
    }
}
