//! Normalisers: the ways in which two faithful runs may differ.

/// One named way in which two faithful runs differ. Its rule is applied to both runs before they
/// are compared.
#[derive(Clone, Copy, Debug)]
pub struct Normaliser {
    pub name: &'static str,
    pub rule: NormaliserRule,
}

/// What a [`Normaliser`] does.
#[derive(Clone, Copy, Debug)]
pub enum NormaliserRule {
    /// Removes the request's field at this JSON pointer, in which `*` is each item of a list.
    DropField(&'static str),
    /// Removes each of the request's fields of this name, at any depth.
    DropEvery(&'static str),
    /// In any list of the request, sorts neighbouring items that have this field, by its value.
    SortBy(&'static str),
    /// In any text, replaces each match of this regular expression, apart from its first group.
    Mask(&'static str),
    /// Like a mask. The second group is a name that the agent made up and the model may send back,
    /// so a replay puts the new name in the recorded one's place.
    Handle(&'static str),
    /// Sorts the lines of a request's text that matches this regular expression.
    SortLines(&'static str),
    /// In any text of a request, sorts the matches of this regular expression among themselves.
    SortMatches(&'static str),
    /// Removes each message of the request whose text starts with this prefix.
    DropMessage(&'static str),
    /// Sorts each of the request's lists of this name.
    SortList(&'static str),
}

impl Normaliser {
    pub(crate) const fn new(name: &'static str, rule: NormaliserRule) -> Self {
        Self { name, rule }
    }
}

/// The normalisers that hold for every agent.
pub(crate) const COMMON_NORMALISERS: &[Normaliser] = &[
    // A commit's id holds its time. The commit's content is compared with git's state.
    Normaliser::new(
        "new-commit-id",
        NormaliserRule::Mask(r"(?m)^(\[\S+(?: \(root-commit\)| HEAD)? )[0-9a-f]{7,64}\]"),
    ),
    Normaliser::new(
        "listed-time",
        NormaliserRule::Mask(r"(?m)^([-l][-rwxsStT]{9}\S* +\d+ \S+ +\S+ +\d+ )\w{3} +\d+ +[\d:]+"),
    ),
    // A folder's size and link count depend on the filesystem.
    Normaliser::new(
        "listed-time",
        NormaliserRule::Mask(r"(?m)^(d[-rwxsStT]{9})\S* +\d+ \S+ +\S+ +\d+ \w{3} +\d+ +[\d:]+"),
    ),
    // With no box, the run's own instructions are in a folder with a random name.
    Normaliser::new(
        "run-folder",
        NormaliserRule::Mask(
            r"(^|[\s'\x22])/(?:run/runpen|\S*/runpen/scratch/[0-9a-f]{16}/run)/instructions",
        ),
    ),
    // Calls that run side by side are reported as they finish, and the cache mark goes on the last.
    Normaliser::new("result-order", NormaliserRule::SortBy("tool_use_id")),
    Normaliser::new("result-order", NormaliserRule::SortBy("tool_call_id")),
    Normaliser::new("result-order", NormaliserRule::SortBy("call_id")),
    Normaliser::new("cache-mark", NormaliserRule::DropEvery("cache_control")),
    Normaliser::new("session-id", NormaliserRule::DropField("/metadata/user_id")),
    Normaliser::new("session-id", NormaliserRule::DropField("/prompt_cache_key")),
];
