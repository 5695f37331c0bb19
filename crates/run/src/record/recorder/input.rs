//! Records what the user gives the agent: keystrokes, standard input and the terminal's size.

use std::sync::Arc;

use runpen_store::Event;
use runpen_terminal::{Input, OnInput};

use super::Recorder;
use crate::record::unsettled_input::InputKind;

impl Recorder {
    /// A callback that records what the user gives the agent.
    pub fn on_input(self: &Arc<Self>) -> OnInput {
        let recorder = self.clone();
        Arc::new(move |input| match input {
            Input::Keystrokes(keystrokes) => recorder.keystrokes(keystrokes),
            Input::Screen(words) => recorder.event(Event::Screen {
                words: words.iter().map(|word| recorder.masker.mask_text(word)).collect(),
            }),
            Input::Stream(bytes) => recorder.add_input(InputKind::Stdin, bytes),
            Input::Resize { rows, columns } => recorder.event(Event::Resize { rows, columns }),
        })
    }

    pub fn keystrokes(&self, keystrokes: &[u8]) {
        self.add_input(InputKind::Keystrokes, keystrokes);
    }

    /// Records the input that was held back.
    pub(super) fn finish_input(&self) {
        for kind in [InputKind::Keystrokes, InputKind::Stdin] {
            let rest = std::mem::take(self.state.lock().unsettled.of(kind));
            self.write_input(kind, &rest);
        }
    }

    fn add_input(&self, kind: InputKind, bytes: &[u8]) {
        let mut state = self.state.lock();
        let unsettled = state.unsettled.of(kind);
        unsettled.extend_from_slice(bytes);
        let settled = self.masker.take_settled(unsettled);
        drop(state);
        self.write_input(kind, &settled);
    }

    fn write_input(&self, kind: InputKind, bytes: &[u8]) {
        if bytes.is_empty() {
            return;
        }
        let body = self.body(bytes);
        self.event(match kind {
            InputKind::Keystrokes => Event::Keystrokes { body },
            InputKind::Stdin => Event::Stdin { body },
        });
    }
}
