/// One named way in which two faithful runs differ. It is applied to both before they are compared.
#[derive(Clone, Copy, Debug)]
pub struct Normaliser {
    pub name: &'static str,
    pub rule: Rule,
}

#[derive(Clone, Copy, Debug)]
pub enum Rule {
    /// Removes the request's field at this JSON pointer.
    DropField(&'static str),
    /// In any text, replaces each match of this regular expression, apart from its first group.
    Mask(&'static str),
    /// Sorts the lines of a request's text that matches this regular expression.
    SortLines(&'static str),
}

impl Normaliser {
    pub(crate) const fn new(name: &'static str, rule: Rule) -> Self {
        Self { name, rule }
    }
}

/// A commit's id holds its time. The commit's content is compared with git's state.
pub(crate) const NEW_COMMIT_ID: Normaliser = Normaliser::new(
    "new-commit-id",
    Rule::Mask(r"(?m)^(\[\S+(?: \(root-commit\)| HEAD)? )[0-9a-f]{7,64}\]"),
);
