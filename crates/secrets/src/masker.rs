//! Masks known secrets in what is recorded, in a way that can be undone.

use std::borrow::Cow;

use memchr::memmem;
use parking_lot::RwLock;

use crate::placeholder::{is_placeholder, placeholder};
use crate::secret::Secret;

/// Replaces known secrets, usually with their placeholders. Secrets can be added while it is in
/// use.
#[derive(Default)]
pub struct Masker {
    /// Longest secret first, so that a secret which holds another is masked whole.
    masks: RwLock<Vec<Mask>>,
}

/// One spelling of a secret, and what replaces it.
struct Mask {
    secret: Secret,
    replacement: String,
}

impl Mask {
    fn secret_bytes(&self) -> &[u8] {
        self.secret.expose().as_bytes()
    }
}

impl Masker {
    /// Masks `secret` with `replacement` from now on, unless the secret is a filler or a
    /// placeholder.
    pub fn add(&self, secret: &Secret, replacement: &str) {
        if secret.is_filler() || is_placeholder(secret.expose()) {
            return;
        }
        let mut masks = self.masks.write();
        // Most of what is masked is JSON, where a quote or a line break is spelled otherwise.
        let in_json =
            secret.expose().replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
        for spelling in [secret.clone(), Secret::new(in_json)] {
            if masks.iter().all(|mask| mask.secret != spelling) {
                masks.push(Mask { secret: spelling, replacement: replacement.to_owned() });
            }
        }
        masks.sort_by_key(|mask| std::cmp::Reverse(mask.secret_bytes().len()));
    }

    /// Masks `secret` with the placeholder for `name`.
    pub fn add_named(&self, name: &str, secret: &Secret) {
        self.add(secret, &placeholder(name, secret));
    }

    /// Every spelling of every known secret.
    pub fn secrets(&self) -> Vec<Secret> {
        self.masks.read().iter().map(|mask| mask.secret.clone()).collect()
    }

    /// Every spelling of every known secret, with what replaces it. A plain spelling is before its others.
    pub fn replacements(&self) -> Vec<(Secret, String)> {
        let masks = self.masks.read();
        masks.iter().rev().map(|mask| (mask.secret.clone(), mask.replacement.clone())).collect()
    }

    /// The result is borrowed if `bytes` hold no known secret.
    pub fn mask<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        self.mask_with(bytes, |mask| mask.replacement.clone())
    }

    pub fn mask_text(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.mask(text.as_bytes())).into_owned()
    }

    /// Like [`Masker::mask`], but a binary file, such as a database, keeps its offsets.
    pub fn mask_file<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        match self.mask(bytes) {
            Cow::Owned(_) if bytes.contains(&0) => {
                self.mask_with(bytes, |mask| "*".repeat(mask.secret_bytes().len()))
            }
            masked => masked,
        }
    }

    fn mask_with<'a>(
        &self,
        bytes: &'a [u8],
        replacement: impl Fn(&Mask) -> String,
    ) -> Cow<'a, [u8]> {
        let mut masked = Cow::Borrowed(bytes);
        for mask in self.masks.read().iter() {
            if let Some(replaced) =
                replace(&masked, mask.secret_bytes(), replacement(mask).as_bytes())
            {
                masked = Cow::Owned(replaced);
            }
        }
        masked
    }

    /// Puts each known secret back where its replacement stands.
    pub fn unmask(&self, bytes: Vec<u8>) -> Vec<u8> {
        // Shortest first, so that a secret comes back in its plain spelling.
        self.masks.read().iter().rev().fold(bytes, |bytes, mask| {
            replace(&bytes, mask.replacement.as_bytes(), mask.secret_bytes()).unwrap_or(bytes)
        })
    }

    /// Takes and masks the part of a growing stream that no later byte can turn into a secret. An
    /// end that may be the start of a secret stays in `pending`.
    pub fn take_settled(&self, pending: &mut Vec<u8>) -> Vec<u8> {
        let mut masked = self.mask(pending).into_owned();
        let masks = self.masks.read();
        let unsettled_lens = masks.iter().filter_map(|mask| {
            let secret = mask.secret_bytes();
            (1..secret.len()).rev().find(|len| masked.ends_with(&secret[..*len]))
        });
        let settled_len = masked.len() - unsettled_lens.max().unwrap_or(0);
        *pending = masked.split_off(settled_len);
        masked
    }
}

/// `bytes` with every `old` replaced, or `None` if there is none.
fn replace(bytes: &[u8], old: &[u8], new: &[u8]) -> Option<Vec<u8>> {
    let mut replaced: Option<Vec<u8>> = None;
    let mut done = 0;
    for start in memmem::find_iter(bytes, old) {
        let out = replaced.get_or_insert_default();
        out.extend_from_slice(&bytes[done..start]);
        out.extend_from_slice(new);
        done = start + old.len();
    }
    replaced.as_mut()?.extend_from_slice(&bytes[done..]);
    replaced
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_masked_wherever_a_stream_is_split() {
        let masker = Masker::default();
        masker.add(&Secret::new("abab-Secret"), "X");
        let text = b"ab abab-Secret, ababab-Secret abab-Sec";
        for split in 0..=text.len() {
            let mut pending = text[..split].to_vec();
            let mut out = masker.take_settled(&mut pending);
            pending.extend_from_slice(&text[split..]);
            out.extend(masker.take_settled(&mut pending));
            out.extend(pending);
            assert_eq!(out, b"ab X, abX abab-Sec", "split at {split}");
        }
    }

    #[test]
    fn a_secret_is_masked_in_its_json_spelling() {
        let masker = Masker::default();
        masker.add(&Secret::new("pass\"word\nline"), "X");
        assert_eq!(masker.mask_text(r#"{"a":"pass\"word\nline"}"#), r#"{"a":"X"}"#);
    }

    #[test]
    fn a_binary_file_keeps_its_length() {
        let masker = Masker::default();
        masker.add(&Secret::new("Secret-01"), "X");
        assert_eq!(*masker.mask_file(b"a Secret-01 b"), *b"a X b");
        assert_eq!(*masker.mask_file(b"\0Secret-01 b"), *b"\0********* b");
    }
}
