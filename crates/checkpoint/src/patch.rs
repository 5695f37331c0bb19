//! One file's change in git's patch format.

use std::io::{self, Write};
use std::time::Duration;

use runpen_store::Objects;
use sha1::{Digest, Sha1};
use similar::{ChangeTag, DiffTag, TextDiff};

use crate::diff::Change;
use crate::renames::Rename;
use crate::tree::Node;

const FILE_MODE: u32 = 0o100644;
const EXECUTABLE_MODE: u32 = 0o100755;
const SYMLINK_MODE: u32 = 0o120000;
/// After this long, the diff is still right but no longer the shortest.
const DIFF_TIMEOUT: Duration = Duration::from_secs(2);

/// A patch that `git apply` accepts.
#[derive(Default)]
pub struct Patch {
    pub text: Vec<u8>,
    /// The numbers of lines added and removed. `None` for a binary file.
    pub counts: Option<[usize; 2]>,
}

/// A file or symlink as git would store it.
#[derive(PartialEq)]
struct Blob {
    mode: u32,
    bytes: Vec<u8>,
}

impl Blob {
    /// `None` unless `node` is a file or a symlink.
    fn read(objects: &Objects, node: Option<&Node>) -> io::Result<Option<Self>> {
        Ok(match node {
            Some(Node::File { content, mode, .. }) => {
                let mode = if mode & 0o100 == 0 { FILE_MODE } else { EXECUTABLE_MODE };
                Some(Self { mode, bytes: objects.get(*content)? })
            }
            Some(Node::Symlink { target, .. }) => {
                Some(Self { mode: SYMLINK_MODE, bytes: target.bytes().to_vec() })
            }
            _ => None,
        })
    }

    fn is_symlink(&self) -> bool {
        self.mode == SYMLINK_MODE
    }
}

/// The patch for one change. It is empty for what git does not keep: a folder, or a change of mode
/// other than the executable bit.
pub fn patch(objects: &Objects, change: &Change) -> io::Result<Patch> {
    let before = Blob::read(objects, change.before.as_ref())?;
    let after = Blob::read(objects, change.after.as_ref())?;
    let path = change.path.as_os_str().as_encoded_bytes();
    let mut patch = Patch { text: Vec::new(), counts: Some([0, 0]) };
    if let (Some(before), Some(after)) = (&before, &after)
        && before.is_symlink() != after.is_symlink()
    {
        // Git writes a change of type as a deletion and a creation.
        patch.add_file(path, Some(before), None)?;
        patch.add_file(path, None, Some(after))?;
    } else if before != after {
        patch.add_file(path, before.as_ref(), after.as_ref())?;
    }
    Ok(patch)
}

/// The patch for a renamed file. `change` has the new path, and the old file as its `before`.
pub fn rename_patch(objects: &Objects, change: &Change, rename: &Rename) -> io::Result<Patch> {
    let before = Blob::read(objects, change.before.as_ref())?;
    let after = Blob::read(objects, change.after.as_ref())?;
    let [from, to] = [&rename.from, &rename.to].map(|path| path.as_os_str().as_encoded_bytes());
    let mut patch = Patch { text: Vec::new(), counts: Some([0, 0]) };
    let names = [quote_path("a/", from), quote_path("b/", to)];
    writeln!(patch.text, "diff --git {} {}", names[0], names[1])?;
    writeln!(patch.text, "similarity index {}%", rename.similarity)?;
    writeln!(patch.text, "rename from {}\nrename to {}", quote_path("", from), quote_path("", to))?;
    patch.add_difference(&names, before.as_ref(), after.as_ref())?;
    Ok(patch)
}

/// Where the line at `index` of the text `new` was in `old`. `None` if it was not there. Line ends
/// and a byte order mark do not count.
pub fn follow_line(old: &[u8], new: &[u8], index: usize) -> Option<usize> {
    fn bare_lines(text: &[u8]) -> Vec<&[u8]> {
        let lines = split_lines(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text));
        let lines = lines.into_iter().map(|line| line.strip_suffix(b"\n").unwrap_or(line));
        lines.map(|line| line.strip_suffix(b"\r").unwrap_or(line)).collect()
    }
    let [old, new] = [old, new].map(bare_lines);
    let diff = TextDiff::configure().timeout(DIFF_TIMEOUT).diff_slices(&old, &new);
    let mut equal = diff.ops().iter().filter(|stretch| stretch.tag() == DiffTag::Equal);
    let stretch = equal.find(|stretch| stretch.new_range().contains(&index))?;
    Some(stretch.old_range().start + index - stretch.new_range().start)
}

impl Patch {
    fn add_file(
        &mut self,
        path: &[u8],
        before: Option<&Blob>,
        after: Option<&Blob>,
    ) -> io::Result<()> {
        let names = [quote_path("a/", path), quote_path("b/", path)];
        writeln!(self.text, "diff --git {} {}", names[0], names[1])?;
        self.add_difference(&names, before, after)
    }

    /// Adds all that follows a file's names.
    fn add_difference(
        &mut self,
        [old_name, new_name]: &[String; 2],
        before: Option<&Blob>,
        after: Option<&Blob>,
    ) -> io::Result<()> {
        let text = &mut self.text;
        match (before, after) {
            (None, Some(new)) => writeln!(text, "new file mode {:o}", new.mode)?,
            (Some(old), None) => writeln!(text, "deleted file mode {:o}", old.mode)?,
            (Some(old), Some(new)) if old.mode != new.mode => {
                writeln!(text, "old mode {:o}\nnew mode {:o}", old.mode, new.mode)?
            }
            _ => {}
        }
        let [old, new] = [before, after].map(|blob| blob.map_or(&[][..], |blob| &blob.bytes));
        if old == new {
            return Ok(());
        }
        if old.contains(&0) || new.contains(&0) {
            self.counts = None;
            writeln!(text, "index {}..{}\nGIT binary patch", blob_id(before), blob_id(after))?;
            return write_binary_literal(text, new);
        }
        writeln!(text, "--- {}", if before.is_some() { old_name } else { "/dev/null" })?;
        writeln!(text, "+++ {}", if after.is_some() { new_name } else { "/dev/null" })?;
        self.add_hunks(old, new)
    }

    fn add_hunks(&mut self, old: &[u8], new: &[u8]) -> io::Result<()> {
        let old_lines = split_lines(old);
        let new_lines = split_lines(new);
        let diff = TextDiff::configure().timeout(DIFF_TIMEOUT).diff_slices(&old_lines, &new_lines);
        for hunk in diff.unified_diff().iter_hunks() {
            writeln!(self.text, "{}", hunk.header())?;
            for line in hunk.iter_changes() {
                write!(self.text, "{}", line.tag())?;
                self.text.extend(line.value());
                if !line.value().ends_with(b"\n") {
                    self.text.extend(b"\n\\ No newline at end of file\n");
                }
                match (&mut self.counts, line.tag()) {
                    (Some([added, _]), ChangeTag::Insert) => *added += 1,
                    (Some([_, removed]), ChangeTag::Delete) => *removed += 1,
                    _ => {}
                }
            }
        }
        Ok(())
    }
}

/// Splits at line feeds only, as git does.
fn split_lines(bytes: &[u8]) -> Vec<&[u8]> {
    bytes.split_inclusive(|byte| *byte == b'\n').collect()
}

/// Writes `prefix` and `path` for a patch's header, in quotes and with octal escapes if need be.
fn quote_path(prefix: &str, path: &[u8]) -> String {
    let is_plain = |byte: &u8| byte.is_ascii_graphic() && !b"\"\\".contains(byte);
    let escape = |byte: &u8| {
        if is_plain(byte) || *byte == b' ' {
            char::from(*byte).to_string()
        } else {
            format!("\\{byte:03o}")
        }
    };
    let escaped: String = path.iter().map(escape).collect();
    let quote = if path.iter().all(is_plain) { "" } else { "\"" };
    format!("{quote}{prefix}{escaped}{quote}")
}

/// Git's SHA-1 id of a blob, or all zeros for none.
fn blob_id(blob: Option<&Blob>) -> String {
    let Some(Blob { bytes, .. }) = blob else { return "0".repeat(40) };
    let header = format!("blob {}\0", bytes.len());
    hex::encode(Sha1::new().chain_update(header).chain_update(bytes).finalize())
}

/// Writes `bytes` deflated, in lines of base 85 that each start with their length as a letter.
fn write_binary_literal(text: &mut Vec<u8>, bytes: &[u8]) -> io::Result<()> {
    const DIGITS: &[u8; 85] =
        b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
    let mut encoder = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes)?;
    writeln!(text, "literal {}", bytes.len())?;
    for line in encoder.finish()?.chunks(52) {
        // `A` stands for a length of 1, and `z` for 52.
        text.push(DIGITS[9 + line.len()]);
        for group in line.chunks(4) {
            let mut padded = [0; 4];
            padded[..group.len()].copy_from_slice(group);
            let number = u32::from_be_bytes(padded) as usize;
            text.extend((0..5).rev().map(|power| DIGITS[number / 85_usize.pow(power) % 85]));
        }
        text.push(b'\n');
    }
    writeln!(text)
}
