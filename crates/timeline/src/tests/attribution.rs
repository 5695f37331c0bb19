//! What `runpen why` finds out.

use super::fixture::Act::{self, End, Prompt, Put, Say, Shell, Start, Step};
use super::fixture::Call::Tool;
use super::fixture::Fixture;
use crate::{Attribution, attribute};

fn describe(found: &Attribution) -> String {
    let mut parts =
        vec![format!("{:?}{}", found.author, if found.is_certain() { "" } else { "?" })];
    parts.extend(found.prompt.iter().map(|prompt| format!("> {prompt}")));
    parts.extend(found.explanation.clone());
    parts.extend(found.commands.iter().map(|command| format!("$ {command}")));
    parts.extend(found.tools.clone());
    parts.join(" | ")
}

/// `expected` describes each change to the file `a`.
#[track_caller]
fn check(script: &[Act<'_>], expected: &[&str]) {
    let fixture = Fixture::new(&[]);
    fixture.record(script);
    let found =
        attribute(&fixture.machine, &fixture.project, &fixture.project.join("a"), &[]).unwrap();
    assert_eq!(found.iter().map(describe).collect::<Vec<_>>(), expected);
}

#[test]
fn each_change_to_the_file_is_explained_newest_first() {
    check(
        &[
            Prompt("fix it"),
            Say("Building."),
            Shell("make", &[Put("a", "1"), Put("ab", "1")]),
            Say("Editing."),
            Step(&[Tool("Edit", "a")]),
            Put("a", "2"),
            Step(&[]),
            Put("a", "3"),
        ],
        &["Outside", "Run | > fix it | Editing. | Edit", "Run | > fix it | Building. | $ make"],
    );
}

#[test]
fn the_models_last_words_hold_until_the_next_prompt() {
    let write = Shell("make", &[Put("a", "1")]);
    check(&[Prompt("one"), Say("Hm."), Step(&[]), write], &["Run | > one | Hm. | $ make"]);
    check(&[Prompt("one"), Say("Hm."), Step(&[]), Prompt("two"), write], &["Run | > two | $ make"]);
}

#[test]
fn more_than_one_suspect_is_uncertain() {
    check(
        &[Step(&[]), Start("one"), Start("two"), Put("a", "1"), End(1), End(2)],
        &["Run? | $ one | $ two"],
    );
    check(&[Step(&[]), Start("serve"), Step(&[]), Put("a", "1")], &["Outside? | $ serve"]);
}
