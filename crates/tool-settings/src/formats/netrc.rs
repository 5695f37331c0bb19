//! `.netrc`. A machine whose password is left out goes whole.

use super::editor::Editor;

#[derive(Default)]
struct Entry {
    machine: String,
    login: Option<String>,
    password: Option<String>,
}

pub fn rewrite(text: &str, editor: &mut dyn Editor) -> String {
    let mut copy = String::new();
    for Entry { machine, login, password } in entries(text) {
        let mut edit = |field: &str, value: Option<String>| {
            editor.edit(&format!("{machine}.{field}"), &value?)
        };
        let Some(password) = edit("password", password) else { continue };
        let login = edit("login", login).filter(|login| !login.is_empty());
        let login = login.map(|login| format!(" login {login}")).unwrap_or_default();
        copy += &format!("machine {machine}{login} password {password}\n");
    }
    copy
}

fn entries(text: &str) -> Vec<Entry> {
    let mut entries: Vec<Entry> = Vec::new();
    let mut rest = text;
    while let Some(word) = next_word(&mut rest) {
        match (word.as_str(), entries.last_mut()) {
            ("machine", _) => entries.push(Entry {
                machine: next_word(&mut rest).unwrap_or_default(),
                ..Entry::default()
            }),
            ("default", _) => entries.push(Entry { machine: word, ..Entry::default() }),
            ("login" | "user", Some(entry)) => entry.login = next_word(&mut rest),
            ("password", Some(entry)) => entry.password = next_word(&mut rest),
            ("account", _) => drop(next_word(&mut rest)),
            // A macro ends with an empty line.
            ("macdef", _) => rest = rest.split_once("\n\n").map_or("", |(_, after)| after),
            (word, _) if word.starts_with('#') => {
                rest = rest.split_once('\n').map_or("", |(_, after)| after)
            }
            _ => {}
        }
    }
    entries
}

/// Takes a word, or a text in double quotes, off the start of `rest`.
fn next_word(rest: &mut &str) -> Option<String> {
    let text = rest.trim_start();
    let Some(quoted) = text.strip_prefix('"') else {
        let word = text.split_whitespace().next()?;
        *rest = &text[word.len()..];
        return Some(word.into());
    };
    let mut chars = quoted.chars();
    let mut word = String::new();
    while let Some(c) = chars.next().filter(|c| *c != '"') {
        word.extend(if c == '\\' { chars.next() } else { Some(c) });
    }
    *rest = chars.as_str();
    Some(word)
}
