//! Undoes the chance order in which an agent has joined a command's stdout and stderr.
//!
//! An agent that reads two pipes may put a line of one into the middle of a line of the other. The
//! record has the streams apart, so such a text can be recognised.

use std::borrow::Cow;

/// An agent shortens longer output, which then is no mix of the two streams.
pub const MAX_STREAM_LEN: usize = 64 << 10;
/// Streams that are much alike can be mixed in many ways. Beyond so many, the text stays as it is.
const MAX_READINGS: usize = 64;

/// What one command wrote.
pub struct Streams {
    pub stdout: String,
    pub stderr: String,
}

impl Streams {
    fn len(&self) -> usize {
        self.stdout.len() + self.stderr.len()
    }

    /// Whether `text` ends with all of both streams, each in its own order.
    fn are_mixed_at_end_of(&self, text: &str) -> bool {
        let Some(start) = text.len().checked_sub(self.len()) else { return false };
        let Some(mix) = text.get(start..) else { return false };
        let (stdout, stderr) = (self.stdout.as_bytes(), self.stderr.as_bytes());
        let starts_like = |stream: &[u8]| stream.first() == mix.as_bytes().first();
        if !starts_like(stdout) && !starts_like(stderr) {
            return false;
        }
        // For each way to read the mix so far, how many of its bytes are stdout's.
        let mut readings = vec![0];
        let mut next = Vec::new();
        for (position, byte) in mix.as_bytes().iter().enumerate() {
            for from_stdout in readings.drain(..) {
                if stderr.get(position - from_stdout) == Some(byte) {
                    next.push(from_stdout);
                }
                if stdout.get(from_stdout) == Some(byte) {
                    next.push(from_stdout + 1);
                }
            }
            next.dedup();
            if next.is_empty() || next.len() > MAX_READINGS {
                return false;
            }
            std::mem::swap(&mut readings, &mut next);
        }
        true
    }
}

/// If `text` ends with a mix of one command's streams, puts its stdout and then its stderr there.
pub fn unmix<'a>(text: &'a str, commands: &[Streams]) -> Cow<'a, str> {
    let mixed = commands.iter().filter(|streams| streams.are_mixed_at_end_of(text));
    match mixed.max_by_key(|streams| streams.len()) {
        Some(streams) => {
            let before = &text[..text.len() - streams.len()];
            [before, &streams.stdout, &streams.stderr].concat().into()
        }
        None => text.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_mix_of_both_streams_is_put_in_order() {
        let commands = [Streams { stdout: "test ä: FAILED\n".into(), stderr: "error\n".into() }];
        let in_order = "Output:\ntest ä: FAILED\nerror\n";
        for (text, is_mix) in [
            ("Output:\ntest ä: error\nFAILED\n", true),
            ("Output:\nerror\ntest ä: FAILED\n", true),
            ("Output:\nteerrst ä: FAIorLED\n\n", true),
            ("Output:\ntest ä: error\nPASSED\n", false),
            ("Output:\nFAILED\nerror\ntest ä: ", false),
            ("ää: error\nFAILED\nxxx", false),
            ("error\n", false),
        ] {
            assert_eq!(unmix(text, &commands), if is_mix { in_order } else { text });
        }
    }
}
