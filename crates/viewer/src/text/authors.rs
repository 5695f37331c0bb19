//! Follows a file through its versions, to tell which step added or removed each line, and to keep
//! somebody else's edits out of a diff.

use similar::DiffTag;

use super::diff::{SourceLine, compare};

/// Who made a version of a file.
#[derive(Clone, Copy, PartialEq)]
pub enum Author {
    /// A step whose changes the diff is to show.
    Step(u32),
    Other,
}

/// A line that the file has had at some time.
struct TrackedLine<'a> {
    text: &'a str,
    added_by: Option<Author>,
    removed_by: Option<Author>,
}

/// The two sides of a diff that has only the steps' changes. So the old side is `first` with the
/// others' edits in it.
pub fn sides<'a>(first: &'a str, versions: &'a [(Author, String)]) -> [Vec<SourceLine<'a>>; 2] {
    let first_lines = first.split_inclusive('\n');
    let mut lines: Vec<_> =
        first_lines.map(|text| TrackedLine { text, added_by: None, removed_by: None }).collect();
    for (author, text) in versions {
        lines = revise(lines, *author, text);
    }
    let step_of = |author| match author {
        Some(Author::Step(step)) => Some(step),
        _ => None,
    };
    let old = lines
        .iter()
        .filter(|line| step_of(line.added_by).is_none() && line.removed_by != Some(Author::Other));
    let new = lines.iter().filter(|line| line.removed_by.is_none());
    [
        old.map(|line| (line.text, step_of(line.removed_by))).collect(),
        new.map(|line| (line.text, step_of(line.added_by))).collect(),
    ]
}

fn revise<'a>(lines: Vec<TrackedLine<'a>>, author: Author, text: &'a str) -> Vec<TrackedLine<'a>> {
    let present = lines.iter().filter(|line| line.removed_by.is_none());
    let old: Vec<_> = present.map(|line| line.text).collect();
    let new: Vec<_> = text.split_inclusive('\n').collect();
    let mut earlier = lines.into_iter();
    let mut revised = Vec::new();
    for stretch in compare(&old, &new) {
        let is_changed = stretch.tag() != DiffTag::Equal;
        let mut left = stretch.old_range().len();
        while left > 0
            && let Some(mut line) = earlier.next()
        {
            if line.removed_by.is_none() {
                left -= 1;
                line.removed_by = is_changed.then_some(author);
            }
            revised.push(line);
        }
        if is_changed {
            let added = new.get(stretch.new_range()).unwrap_or_default().iter();
            revised.extend(added.map(|text| TrackedLine {
                text,
                added_by: Some(author),
                removed_by: None,
            }));
        }
    }
    revised.extend(earlier);
    revised
}

#[test]
fn each_line_has_its_step_and_the_users_edit_is_on_both_sides() {
    let versions = [
        (Author::Step(1), "A\nb\nc\nd\n".to_owned()),
        (Author::Other, "A\nb\nmine\nd\n".to_owned()),
        (Author::Step(3), "A\nb\nmine\ne\n".to_owned()),
    ];
    let [old, new] = sides("a\nb\nc\nd\n", &versions);
    assert_eq!(old, [("a\n", Some(1)), ("b\n", None), ("mine\n", None), ("d\n", Some(3))]);
    assert_eq!(new, [("A\n", Some(1)), ("b\n", None), ("mine\n", None), ("e\n", Some(3))]);
}
