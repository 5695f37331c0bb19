//! One file's change in git's patch format.

use std::io::{self, Write};
use std::time::Duration;

use runpen_store::Objects;
use sha1::{Digest, Sha1};
use similar::TextDiff;

use crate::{Change, Node};

const LINK_MODE: u32 = 0o120000;
/// Past it, a diff is still right but no longer the shortest.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Patch {
    pub text: Vec<u8>,
    /// Lines added and removed. `None` for a binary file.
    pub counts: Option<[usize; 2]>,
}

/// Git's mode, and the content.
type Side = Option<(u32, Vec<u8>)>;

/// Empty for what git does not keep: a folder, or a mode other than the executable bit.
pub fn patch(objects: &Objects, change: &Change) -> io::Result<Patch> {
    let side = |node: &Option<Node>| {
        io::Result::Ok(match node {
            Some(Node::File { content, mode, .. }) => {
                Some((if mode & 0o100 == 0 { 0o100644 } else { 0o100755 }, objects.get(*content)?))
            }
            Some(Node::Symlink { target, .. }) => Some((LINK_MODE, target.bytes().to_vec())),
            _ => None,
        })
    };
    let (before, after, path) =
        (side(&change.before)?, side(&change.after)?, change.path.as_os_str().as_encoded_bytes());
    let mut patch = Patch { text: Vec::new(), counts: Some([0, 0]) };
    if before
        .as_ref()
        .zip(after.as_ref())
        .is_some_and(|(a, b)| (a.0 == LINK_MODE) != (b.0 == LINK_MODE))
    {
        patch.add(path, &before, &None)?;
        patch.add(path, &None, &after)?;
    } else if before != after {
        patch.add(path, &before, &after)?;
    }
    Ok(patch)
}

impl Patch {
    fn add(&mut self, path: &[u8], before: &Side, after: &Side) -> io::Result<()> {
        let (text, [a, b]) = (&mut self.text, ["a/", "b/"].map(|start| quoted(start, path)));
        writeln!(text, "diff --git {a} {b}")?;
        match (before, after) {
            (None, Some((mode, _))) => writeln!(text, "new file mode {mode:o}")?,
            (Some((mode, _)), None) => writeln!(text, "deleted file mode {mode:o}")?,
            (Some((old, _)), Some((new, _))) if old != new => {
                writeln!(text, "old mode {old:o}\nnew mode {new:o}")?
            }
            _ => {}
        }
        let [old, new] = [before, after].map(|side| side.as_ref().map_or(&[][..], |it| &it.1));
        if old == new {
            return Ok(());
        } else if old.contains(&0) || new.contains(&0) {
            self.counts = None;
            writeln!(text, "index {}..{}\nGIT binary patch", blob_id(before), blob_id(after))?;
            return literal(text, new);
        }
        let [a, b] = [(before, a), (after, b)]
            .map(|(side, name)| if side.is_some() { name } else { "/dev/null".into() });
        writeln!(text, "--- {a}\n+++ {b}")?;
        // Only a line feed ends a line for git.
        let [old, new] =
            [old, new].map(|it| it.split_inclusive(|byte| *byte == b'\n').collect::<Vec<_>>());
        let diff = TextDiff::configure().timeout(PATIENCE).diff_slices(&old, &new);
        for hunk in diff.unified_diff().iter_hunks() {
            writeln!(text, "{}", hunk.header())?;
            for line in hunk.iter_changes() {
                let mark = line.tag().to_string();
                text.extend([mark.as_bytes(), line.value()].concat());
                text.extend(if line.value().ends_with(b"\n") {
                    &b""[..]
                } else {
                    b"\n\\ No newline at end of file\n"
                });
                self.counts
                    .iter_mut()
                    .zip(["+", "-"].iter().position(|it| *it == mark))
                    .for_each(|(counts, at)| counts[at] += 1);
            }
        }
        Ok(())
    }
}

fn quoted(start: &str, path: &[u8]) -> String {
    let is_plain = |byte: &u8| byte.is_ascii_graphic() && !b"\"\\".contains(byte);
    let spelled = |byte: &u8| {
        if is_plain(byte) || *byte == b' ' {
            char::from(*byte).to_string()
        } else {
            format!("\\{byte:03o}")
        }
    };
    let (text, quote) = (
        path.iter().map(spelled).collect::<String>(),
        if path.iter().all(is_plain) { "" } else { "\"" },
    );
    format!("{quote}{start}{text}{quote}")
}

fn blob_id(side: &Side) -> String {
    let Some((_, bytes)) = side else { return "0".repeat(40) };
    format!(
        "{:x}",
        Sha1::new().chain_update(format!("blob {}\0", bytes.len())).chain_update(bytes).finalize()
    )
}

/// Deflated, in lines of base 85 that each start with their length as a letter.
fn literal(text: &mut Vec<u8>, bytes: &[u8]) -> io::Result<()> {
    const DIGITS: &[u8; 85] =
        b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
    let mut deflating = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
    deflating.write_all(bytes)?;
    writeln!(text, "literal {}", bytes.len())?;
    for line in deflating.finish()?.chunks(52) {
        text.push(DIGITS[9 + line.len()]);
        for group in line.chunks(4) {
            let number = (0..4)
                .fold(0, |number, at| number << 8 | usize::from(*group.get(at).unwrap_or(&0)));
            text.extend((0..5).rev().map(|power| DIGITS[number / 85_usize.pow(power) % 85]));
        }
        text.push(b'\n');
    }
    writeln!(text)
}
