/// One named way in which two faithful runs differ. It is applied to both before they are compared.
#[derive(Clone, Copy, Debug)]
pub struct Normaliser {
    pub name: &'static str,
    pub rule: Rule,
}

#[derive(Clone, Copy, Debug)]
pub enum Rule {
    /// Removes the request's field at this JSON pointer, in which `*` is each item of a list.
    DropField(&'static str),
    /// Removes each of the request's fields of this name, at any depth.
    DropEvery(&'static str),
    /// In any list of the request, sorts neighbouring items that have this field by it.
    SortBy(&'static str),
    /// In any text, replaces each match of this regular expression, apart from its first group.
    Mask(&'static str),
    /// Like a mask. Its second group is a name that the agent made up and the model may send back,
    /// so a replay puts its own in the recorded one's place.
    Handle(&'static str),
    /// Sorts the lines of a request's text that matches this regular expression.
    SortLines(&'static str),
    /// In any text of a request, sorts the matches of this regular expression among themselves.
    SortMatches(&'static str),
    /// Removes each message of the request whose text starts with this.
    DropMessage(&'static str),
    /// Sorts each of the request's lists of this name.
    SortList(&'static str),
}

impl Normaliser {
    pub(crate) const fn new(name: &'static str, rule: Rule) -> Self {
        Self { name, rule }
    }
}

/// The normalisers of every agent, followed by `own`.
pub(crate) fn common_and(own: impl IntoIterator<Item = Normaliser>) -> Vec<Normaliser> {
    let mask = |name, pattern| Normaliser::new(name, Rule::Mask(pattern));
    let common = [
        // A commit's id holds its time. Its content is compared with git's state.
        mask("new-commit-id", r"(?m)^(\[\S+(?: \(root-commit\)| HEAD)? )[0-9a-f]{7,64}\]"),
        mask("listed-time", r"(?m)^([-l][-rwxsStT]{9}\S* +\d+ \S+ +\S+ +\d+ )\w{3} +\d+ +[\d:]+"),
        // A folder's size and link count depend on the filesystem.
        mask("listed-time", r"(?m)^(d[-rwxsStT]{9})\S* +\d+ \S+ +\S+ +\d+ \w{3} +\d+ +[\d:]+"),
        // With no box, the run's own instructions are in a folder with a random name.
        mask(
            "run-folder",
            r"(^|[\s'\x22])/(?:run/runpen|\S*/runpen/scratch/[0-9a-f]{16}/run)/instructions",
        ),
        // Calls that run side by side are reported as they finish, and the cache mark goes on the last.
        Normaliser::new("result-order", Rule::SortBy("tool_use_id")),
        Normaliser::new("result-order", Rule::SortBy("tool_call_id")),
        Normaliser::new("result-order", Rule::SortBy("call_id")),
        Normaliser::new("cache-mark", Rule::DropEvery("cache_control")),
        Normaliser::new("session-id", Rule::DropField("/metadata/user_id")),
        Normaliser::new("session-id", Rule::DropField("/prompt_cache_key")),
    ];
    common.into_iter().chain(own).collect()
}
