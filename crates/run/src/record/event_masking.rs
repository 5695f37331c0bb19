//! The last masking of an event, which covers each text that its maker has not thought of.

use std::borrow::Cow;
use std::io;

use runpen_secrets::Masker;
use runpen_store::Event;
use serde_json::Value;

/// Returns `event` with every text in it masked.
pub fn mask_event(event: Event, masker: &Masker) -> io::Result<Event> {
    let json = serde_json::to_vec(&event)?;
    if matches!(masker.mask(&json), Cow::Borrowed(_)) {
        return Ok(event);
    }
    let mut fields = serde_json::from_slice(&json)?;
    mask_texts(&mut fields, masker);
    Ok(serde_json::from_value(fields)?)
}

/// Only texts are masked, since a secret that is all digits may occur in a number by chance.
fn mask_texts(json: &mut Value, masker: &Masker) {
    match json {
        Value::String(text) => *text = masker.mask_text(text),
        Value::Array(elements) => {
            for element in elements {
                mask_texts(element, masker);
            }
        }
        Value::Object(fields) => {
            for field in fields.values_mut() {
                mask_texts(field, masker);
            }
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}

#[cfg(test)]
mod tests {
    use runpen_secrets::Secret;
    use runpen_store::{Command, Gap, GapKind};

    use super::*;

    #[test]
    fn every_text_of_an_event_is_masked_and_no_number() {
        let events = |word: &str| {
            [
                Event::Server { server: 12345678, name: format!("a {word}") },
                Event::Gap(Gap::new(GapKind::Mcp, "a gap").hint(word)),
                Event::Screen { words: vec![word.into()] },
                Event::Command(Command {
                    command: 1,
                    step: 1,
                    shell: word.into(),
                    text: word.into(),
                    cwd: "/".into(),
                    merged: false,
                }),
            ]
        };
        for secret in ["made-up-\"Key\"-0123", "12345678"] {
            let masker = Masker::default();
            masker.add(&Secret::new(secret), "MASKED");
            assert_eq!(
                events(secret).map(|event| mask_event(event, &masker).unwrap()),
                events("MASKED")
            );
        }
    }
}
