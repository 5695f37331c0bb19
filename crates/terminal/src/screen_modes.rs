//! Follows the modes that a program sets by escape sequences, so that they can be undone if it is killed.

use std::collections::BTreeSet;

use crate::escapes::{ESC, tokens};

/// Application cursor keys, the alternate screen, the mouse, focus reports, bracketed paste, and held-back drawing.
const USUALLY_OFF: [&str; 12] =
    ["1", "47", "1047", "1049", "1000", "1002", "1003", "1004", "1006", "1015", "2004", "2026"];
/// Wrapping, and the cursor.
const USUALLY_ON: [&str; 2] = ["7", "25"];
const MAX_SEQUENCE_LEN: usize = 64;

#[derive(Default)]
pub struct ScreenModes {
    /// The sequences that would undo the modes now set, each less its `ESC [`.
    resets: BTreeSet<String>,
    /// The start of a sequence that the last read cut.
    unfinished: Vec<u8>,
}

impl ScreenModes {
    /// Takes in more of the program's output. Returns whether any mode has changed.
    pub fn follow(&mut self, output: &[u8]) -> bool {
        let mut bytes = [&std::mem::take(&mut self.unfinished), output].concat();
        if let Some(at) = bytes.iter().rposition(|byte| *byte == ESC)
            && bytes.len() - at < MAX_SEQUENCE_LEN
            && !bytes[at..].iter().skip(2).any(u8::is_ascii_alphabetic)
        {
            self.unfinished = bytes.split_off(at);
        }
        let before = self.resets.clone();
        let sequences =
            tokens(&bytes).filter_map(|token| str::from_utf8(token.strip_prefix(b"\x1b[")?).ok());
        for sequence in sequences {
            self.apply(sequence);
        }
        self.resets != before
    }

    /// `sequence` is what follows `ESC [`.
    fn apply(&mut self, sequence: &str) {
        let mut set = |reset: String, is_needed: bool| {
            if is_needed {
                self.resets.insert(reset);
            } else {
                self.resets.remove(&reset);
            }
        };
        let Some((body, end)) = sequence.split_at_checked(sequence.len().saturating_sub(1)) else {
            return;
        };
        match (body.split_at_checked(1), end) {
            (Some(("?", modes)), "h" | "l") => {
                for mode in modes.split(';') {
                    if USUALLY_OFF.contains(&mode) {
                        set(format!("?{mode}l"), end == "h");
                    } else if USUALLY_ON.contains(&mode) {
                        set(format!("?{mode}h"), end == "l");
                    }
                }
            }
            // kitty's way to report keystrokes, and xterm's.
            (Some((direction @ (">" | "<"), _)), "u") => set("<u".into(), direction == ">"),
            (Some((">", level)), "m") if level.starts_with('4') => {
                set(">4m".into(), level.ends_with(['1', '2']))
            }
            _ => {}
        }
    }

    /// The escape sequences that undo every mode that is still set.
    pub fn reset_sequences(&self) -> String {
        self.resets.iter().flat_map(|reset| ["\x1b[", reset]).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_left_set_is_undone_wherever_the_output_is_cut() {
        let output = "\x1b[?1049;2004h\x1b[?25l\x1b[>1u\x1b[>4;2mé\x1b[1mtext\x1b[?2004l\x1b[>4;0m\x1b[?u\x1b[?9999h";
        for at in 0..output.len() {
            let mut modes = ScreenModes::default();
            let (start, rest) = output.as_bytes().split_at(at);
            assert!(modes.follow(start) | modes.follow(rest));
            assert_eq!(modes.reset_sequences(), "\x1b[<u\x1b[?1049l\x1b[?25h", "{at}");
        }
    }
}
