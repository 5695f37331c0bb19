//! Lists in messages.

/// At most `most` of them, and how many more there are.
pub fn first_few(names: impl IntoIterator<Item = String>, most: usize) -> String {
    let mut names = names.into_iter();
    let mut shown = Vec::from_iter(names.by_ref().take(most));
    shown.extend(
        Some(names.count()).filter(|more| *more > 0).map(|more| format!("and {more} more")),
    );
    shown.join(", ")
}
