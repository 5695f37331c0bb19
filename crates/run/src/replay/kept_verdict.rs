//! The verdict that the store keeps of a replay, for the viewer.

use runpen_matching::{Difference, Judgement};
use runpen_secrets::{Masker, Secret};
use serde_json::{Value, json};

/// A part of a key that is this long counts as the key. The prefix of a kind of key is shorter.
const MIN_PART_LEN: usize = 16;
const WITHHELD: &str = "(not kept, since it holds an API key)";

/// The verdict as it may be stored. A replay is given no key, and so masks none, but it may read
/// one in today's files. An excerpt may have cut that key, so a text with a part of one is left out.
pub fn kept_verdict(judgement: &Judgement, keys: impl FnOnce() -> Masker) -> Value {
    let first_difference = judgement.differences.first().cloned().map(|mut difference| {
        let keys = keys().secrets();
        let Difference { step: _, kind: _, place, recorded, replayed } = &mut difference;
        for text in [place].into_iter().chain(recorded).chain(replayed) {
            if keys.iter().any(|key| has_part_of(text, key)) {
                *text = WITHHELD.into();
            }
        }
        difference
    });
    json!({"verdict": judgement.verdict, "first_difference": first_difference})
}

fn has_part_of(text: &str, key: &Secret) -> bool {
    let key = key.expose().as_bytes();
    let len = key.len().clamp(1, MIN_PART_LEN);
    text.as_bytes().windows(len).any(|window| key.windows(len).any(|part| part == window))
}

#[test]
fn a_cut_key_is_found_and_its_placeholder_is_not() {
    let key = Secret::new("sk-ant-api03-0123456789abcdefghijklmn");
    for (text, has_part) in [
        ("KEY=sk-ant-api03-0123456789abcdefghijklmn", true),
        ("KEY=sk-ant-api03-01234…", true),
        ("…56789abcdefghijklmn", true),
        ("KEY=sk-ant-api03-runpen-placeholder-key_0", false),
        ("", false),
    ] {
        assert_eq!(has_part_of(text, &key), has_part, "{text}");
    }
}
