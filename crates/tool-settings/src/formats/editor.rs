//! What a format asks about each setting that it reads.

pub trait Editor {
    /// The value that the copy has for a setting, or `None` to leave the setting out. The parts of
    /// a nested key have dots between them.
    fn edit(&mut self, key: &str, value: &str) -> Option<String>;

    /// A key with its references to variables filled in.
    fn expand_key(&self, key: &str) -> String {
        key.into()
    }
}

/// The key of the setting `name` inside the one with the key `parent`, which is empty at the top.
pub fn nested_key(parent: &str, name: &str) -> String {
    if parent.is_empty() { name.into() } else { format!("{parent}.{name}") }
}
