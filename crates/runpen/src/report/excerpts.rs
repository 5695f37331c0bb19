//! Commands' output and patches, for a terminal: whole, or as much as is worth reading.

use anstyle::Style;
use runpen_checkpoint::Patch;
use runpen_host::counted;

use crate::output::{BOLD, CYAN, DIM, GREEN, RED, one_line, safe};

/// Of a longer output, a check or a record may have kept only a part.
const MAX_SURELY_WHOLE_LEN: usize = 512 << 10;

/// How much of a text is shown.
#[derive(Clone, Copy)]
pub struct Extent {
    pub lines: usize,
    pub width: usize,
}

impl Extent {
    pub const WHOLE: Self = Self { lines: usize::MAX, width: usize::MAX };
}

/// The end of a command's output, in its own colours and behind a bar.
pub fn output_lines(output: &[u8], indent: &str, extent: Extent) -> String {
    let tail = runpen_ansi::tail(output, extent.lines);
    let bar = format!("{indent}{DIM}│{DIM:#}");
    let mut text = String::new();
    if tail.left_out > 0 {
        let bound = if output.len() > MAX_SURELY_WHOLE_LEN { "at least " } else { "" };
        text += &format!("{bar} {DIM}… {bound}{}{DIM:#}\n", counted(tail.left_out, "more line"));
    }
    for line in &tail.lines {
        let gap = if line.text().is_empty() { "" } else { " " };
        text += &format!("{bar}{gap}{}\n", line.styled(extent.width));
    }
    text
}

/// One file's patch in colour, without binary data.
pub fn highlighted(patch: &Patch) -> String {
    let text = String::from_utf8_lossy(&patch.text);
    let text = match text.split_once("\nGIT binary patch\n") {
        Some((header, _)) => format!("{header}\n(a binary file)\n").into(),
        None => text,
    };
    let highlight = |line| format!("{0}{1}{0:#}\n", style_of(line), safe(line));
    text.lines().map(highlight).collect()
}

/// The start of a patch's hunks, without the lines that name its file.
pub fn hunk_lines(patch: &Patch, indent: &str, extent: Extent) -> String {
    if patch.counts.is_none() {
        return String::new();
    }
    let text = String::from_utf8_lossy(&patch.text);
    let lines: Vec<_> = text.lines().skip_while(|line| !line.starts_with("@@")).collect();
    let shown =
        if lines.len() <= extent.lines.saturating_add(1) { lines.len() } else { extent.lines };
    let mut hunks = String::new();
    for line in &lines[..shown] {
        let style = style_of(line);
        let line = one_line(&line.replace('\t', "    "), extent.width);
        hunks += format!("{indent}{style}{line}{style:#}").trim_end();
        hunks.push('\n');
    }
    if shown < lines.len() {
        hunks += &format!("{indent}{DIM}… {}{DIM:#}\n", counted(lines.len() - shown, "more line"));
    }
    hunks
}

fn style_of(patch_line: &str) -> Style {
    [("diff ", BOLD), ("+", GREEN), ("-", RED), ("@@", CYAN)]
        .into_iter()
        .find_map(|(prefix, style)| patch_line.starts_with(prefix).then_some(style))
        .unwrap_or_default()
}

#[test]
fn the_lines_of_an_output_that_may_be_cut_are_counted_as_a_lower_bound() {
    for (count, expected) in [(100, "… 99 more lines"), (1 << 19, "… at least 524287 more lines")]
    {
        let text = output_lines("x\n".repeat(count).as_bytes(), "", Extent { lines: 1, width: 9 });
        assert!(text.contains(expected), "{text}");
    }
}
