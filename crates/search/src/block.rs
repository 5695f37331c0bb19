//! A part of a run's text, and the search through one.
//!
//! A block is a postcard list of its passages, and then their lines as UTF-8.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::filter::{Filter, filter_of};
use crate::query::Query;

/// A block ends with the first line that takes it past this length.
const BLOCK_LEN: usize = 32 << 10;
/// How many bytes of a long line a hit has on each side of its match.
const CONTEXT_LEN: usize = 160;

/// What a line is a part of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Prompt,
    Reasoning,
    Answer,
    Command,
    /// The input of a tool other than the shell.
    Tool,
    /// What a command printed, or another tool gave.
    Output,
    /// The path of a file that the run changed.
    Path,
}

impl Kind {
    pub fn word(self) -> &'static str {
        match self {
            Self::Prompt => "prompt",
            Self::Reasoning => "reasoning",
            Self::Answer => "answer",
            Self::Command => "command",
            Self::Tool => "tool",
            Self::Output => "output",
            Self::Path => "path",
        }
    }
}

/// A line that has the text.
#[derive(Debug, PartialEq)]
pub struct Hit {
    /// On a side thread, the step that the main thread was at. It is 0 before the first.
    pub step: u32,
    pub kind: Kind,
    /// The line, less its indentation, or the part of a long one around the match. It is safe for a
    /// terminal.
    pub text: String,
    /// Where in `text` the first match is.
    pub matched: Range<usize>,
}

/// Lines of one step and one kind.
#[derive(Serialize, Deserialize)]
struct Passage {
    step: u32,
    kind: Kind,
    /// The offset in the block's text at which the passage ends.
    end: usize,
}

pub struct Block {
    pub bytes: Vec<u8>,
    pub filter: Filter,
}

#[derive(Default)]
pub struct BlockWriter {
    blocks: Vec<Block>,
    passages: Vec<Passage>,
    text: String,
}

impl BlockWriter {
    /// `line` must have no line feed.
    pub fn add_line(&mut self, step: u32, kind: Kind, line: &str) {
        if line.is_empty() {
            return;
        }
        self.text.extend([line, "\n"]);
        let end = self.text.len();
        match self.passages.last_mut() {
            Some(last) if (last.step, last.kind) == (step, kind) => last.end = end,
            _ => self.passages.push(Passage { step, kind, end }),
        }
        if end >= BLOCK_LEN {
            self.end_block();
        }
    }

    pub fn finish(mut self) -> Vec<Block> {
        if !self.text.is_empty() {
            self.end_block();
        }
        self.blocks
    }

    fn end_block(&mut self) {
        let mut bytes = postcard::to_stdvec(&self.passages).unwrap_or_default();
        bytes.extend_from_slice(self.text.as_bytes());
        self.blocks.push(Block { bytes, filter: filter_of(self.text.as_bytes()) });
        self.passages.clear();
        self.text.clear();
    }
}

/// Adds a hit for each line of the block that matches. `None` if the bytes are no block.
pub fn scan(block: &[u8], query: &Query, hits: &mut Vec<Hit>) -> Option<()> {
    let (passages, text): (Vec<Passage>, _) = postcard::take_from_bytes(block).ok()?;
    let folded = query.fold(text);
    let mut line_end = 0;
    while let Some(found) = query.finder().find(&folded[line_end..]) {
        let start = line_end + found;
        let end = start + query.finder().needle().len();
        let line_start = memchr::memrchr(b'\n', &text[..start]).map_or(0, |offset| offset + 1);
        line_end = end + memchr::memchr(b'\n', &text[end..])?;
        let Passage { step, kind, .. } =
            *passages.get(passages.partition_point(|passage| passage.end <= start))?;
        let line = str::from_utf8(&text[line_start..line_end]).ok()?;
        let (text, matched) = excerpt(line, start - line_start..end - line_start);
        hits.push(Hit { step, kind, text, matched });
    }
    Some(())
}

/// The part of `line` around `matched`, and where the match is in that.
fn excerpt(line: &str, matched: Range<usize>) -> (String, Range<usize>) {
    let indentation = (line.len() - line.trim_start().len()).min(matched.start);
    let start =
        line.floor_char_boundary(matched.start.saturating_sub(CONTEXT_LEN)).max(indentation);
    let end = line.ceil_char_boundary(matched.end + CONTEXT_LEN);
    let before = if start > indentation { "…" } else { "" };
    let after = if end < line.len() { "…" } else { "" };
    let match_start = before.len() + matched.start - start;
    ([before, &line[start..end], after].concat(), match_start..match_start + matched.len())
}
