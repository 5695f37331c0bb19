//! The agent's input that cannot be recorded yet.

#[derive(Clone, Copy)]
pub enum InputKind {
    Keystrokes,
    Stdin,
}

/// The end of each kind of input, held back while it may be the start of a secret.
#[derive(Default)]
pub struct UnsettledInput {
    keystrokes: Vec<u8>,
    stdin: Vec<u8>,
}

impl UnsettledInput {
    pub fn of(&mut self, kind: InputKind) -> &mut Vec<u8> {
        match kind {
            InputKind::Keystrokes => &mut self.keystrokes,
            InputKind::Stdin => &mut self.stdin,
        }
    }
}
