//! Finds files of one crate that depend on each other in a cycle.
//!
//! A file depends on another if it names an item that the other defines. Declaring a module or
//! re-exporting from it is no dependency, and test code does not count.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use proc_macro2::{Delimiter, TokenStream, TokenTree};

use crate::workspace;

/// A path such as `crate::a::B`, as its parts. A module's own path starts with `crate`.
type ItemPath = Vec<String>;

/// What one file imports and names.
#[derive(Default)]
struct Module {
    /// The path behind each name that a `use` brings in.
    imports: BTreeMap<String, ItemPath>,
    /// The paths in its code and in its private `use` lines.
    mentions: BTreeSet<ItemPath>,
}

fn is_word(token: Option<&TokenTree>, word: &str) -> bool {
    matches!(token, Some(TokenTree::Ident(identifier)) if identifier == word)
}

fn is_mark(token: Option<&TokenTree>, mark: char) -> bool {
    matches!(token, Some(TokenTree::Punct(punct)) if punct.as_char() == mark)
}

/// Flattens what follows `use` into each name and its path.
fn read_use_tree(tokens: &[TokenTree], prefix: &[String]) -> Vec<(String, ItemPath)> {
    let mut found = Vec::new();
    for branch in tokens.split(|token| is_mark(Some(token), ',')) {
        let words = branch.iter().filter(|token| matches!(token, TokenTree::Ident(_)));
        let words: Vec<_> = words.map(ToString::to_string).collect();
        let mut path = prefix.to_vec();
        path.extend(words.iter().take_while(|word| *word != "as").cloned());
        if let Some(TokenTree::Group(group)) = branch.last() {
            found.extend(read_use_tree(&Vec::from_iter(group.stream()), &path));
        } else if let Some(name) = words.last() {
            path.pop_if(|last| last == "self");
            let name = if name == "self" { &path[path.len() - 1] } else { name };
            found.push((name.clone(), path.clone()));
        }
    }
    found
}

impl Module {
    fn read(&mut self, tokens: TokenStream) {
        let tokens = Vec::from_iter(tokens);
        let ends_item = |token: &TokenTree| match token {
            TokenTree::Group(group) => group.delimiter() == Delimiter::Brace,
            _ => is_mark(Some(token), ';'),
        };
        let mut at = 0;
        while let Some(token) = tokens.get(at) {
            let before = |distance: usize| tokens.get(at.wrapping_sub(distance));
            let rest = &tokens[at + 1..];
            match token {
                TokenTree::Group(group) if group.to_string().replace(' ', "") == "[cfg(test)]" => {
                    at += 1 + rest.iter().position(ends_item).unwrap_or(rest.len());
                }
                TokenTree::Group(group) => self.read(group.stream()),
                TokenTree::Ident(word) if word == "use" && !is_mark(rest.first(), '<') => {
                    let len = rest.iter().position(|token| is_mark(Some(token), ';')).unwrap();
                    let is_export = is_word(before(1), "pub") || is_word(before(2), "pub");
                    for (name, path) in read_use_tree(&rest[..len], &[]) {
                        if !is_export {
                            self.mentions.insert(path.clone());
                        }
                        self.imports.insert(name, path);
                    }
                    at += len;
                }
                TokenTree::Ident(word) if !is_word(before(1), "mod") => {
                    let mut path = vec![word.to_string()];
                    let is_member = is_mark(before(1), '.') && !is_mark(before(2), '.');
                    let is_definition = is_word(before(1), "fn");
                    while is_mark(tokens.get(at + 1), ':')
                        && is_mark(tokens.get(at + 2), ':')
                        && let Some(TokenTree::Ident(part)) = tokens.get(at + 3)
                    {
                        path.push(part.to_string());
                        at += 3;
                    }
                    if !is_member && !is_definition {
                        self.mentions.insert(path);
                    }
                }
                _ => {}
            }
            at += 1;
        }
    }
}

/// One crate's files, by their modules' paths.
struct Crate(BTreeMap<ItemPath, Module>);

impl Crate {
    /// Each source is a file's path below `src`, and its text.
    fn new<'a>(sources: impl IntoIterator<Item = (&'a Path, &'a str)>) -> Self {
        let mut modules = BTreeMap::new();
        for (file, text) in sources {
            let mut path = vec!["crate".to_owned()];
            path.extend(file.with_extension("").iter().map(|part| part.display().to_string()));
            path.pop_if(|last| ["mod", "lib", "main"].contains(&last.as_str()));
            let mut module = Module::default();
            module.read(text.parse().unwrap());
            modules.insert(path, module);
        }
        Self(modules)
    }

    /// The module that defines the item at `path`, as `from` writes it. `None` if the path ends at
    /// a module. An item of another crate counts as defined where it is imported.
    fn defining_module(&self, from: &[String], path: &[String]) -> Option<ItemPath> {
        let (first, rest) = path.split_first()?;
        let child = [from, std::slice::from_ref(first)].concat();
        match first.as_str() {
            "crate" => self.defining_module(&from[..1], rest),
            "self" => self.defining_module(from, rest),
            "super" if from.len() > 1 => self.defining_module(&from[..from.len() - 1], rest),
            _ if self.0.contains_key(&child) && !rest.is_empty() => {
                self.defining_module(&child, rest)
            }
            _ => match self.0.get(from)?.imports.get(first) {
                Some(import) if import[0] != *first || self.0.contains_key(&child) => {
                    self.defining_module(from, &[import, rest].concat())
                }
                _ if self.0.contains_key(&child) => None,
                _ => Some(from.to_vec()),
            },
        }
    }

    /// For each module in a cycle, the shortest way back to it.
    fn cycles(&self) -> BTreeSet<String> {
        let mut dependencies: BTreeMap<&ItemPath, BTreeSet<ItemPath>> = BTreeMap::new();
        for (path, module) in &self.0 {
            let used = module.mentions.iter().filter_map(|item| self.defining_module(path, item));
            dependencies.insert(path, used.filter(|other| other != path).collect());
        }
        let mut cycles = BTreeSet::new();
        for start in self.0.keys() {
            let mut seen = BTreeSet::new();
            let mut ways = std::collections::VecDeque::from([vec![start]]);
            while let Some(way) = ways.pop_front() {
                let next = &dependencies[way[way.len() - 1]];
                if next.contains(start) {
                    let mut names: Vec<_> = way.iter().map(|path| path.join("::")).collect();
                    let first = (0..names.len()).min_by_key(|at| &names[*at]).unwrap();
                    names.rotate_left(first);
                    cycles.insert(format!("{} -> {}", names.join(" -> "), names[0]));
                    break;
                }
                let unseen = next.iter().filter(|module| seen.insert(*module));
                ways.extend(unseen.map(|module| [&way[..], &[module]].concat()));
            }
        }
        cycles
    }
}

#[test]
fn no_files_import_each_other_in_a_cycle() {
    let mut found = Vec::new();
    for folder in workspace::crate_folders() {
        let src = folder.join("src");
        let mut files = workspace::rust_files(&src);
        files.retain(|file| !file.ends_with("tests.rs"));
        let texts: Vec<_> =
            files.iter().map(|file| std::fs::read_to_string(file).unwrap()).collect();
        let paths = files.iter().map(|file| file.strip_prefix(&src).unwrap());
        for cycle in Crate::new(paths.zip(texts.iter().map(String::as_str))).cycles() {
            found.push(format!("{}: {cycle}", workspace::shown(&folder)));
        }
    }
    assert!(
        found.is_empty(),
        "move what these share into a file of its own:\n{}",
        found.join("\n")
    );
}

#[test]
fn a_cycle_is_found_however_it_is_written() {
    let check = |lib: &str, a: &str, b: &str| {
        let files = [("lib.rs", lib), ("a.rs", a), ("b/mod.rs", b)];
        Vec::from_iter(Crate::new(files.map(|(file, text)| (Path::new(file), text))).cycles())
    };
    let a_and_b = ["crate::a -> crate::b -> crate::a"];
    assert_eq!(check("", "use crate::b::{B, C};", "fn f() { super::a::g() }"), a_and_b);
    assert_eq!(check("pub use a::A;", "use crate::b; fn g() { b::f() }", "use crate::A;"), a_and_b);
    assert_eq!(
        check("pub use a::A; struct Top(A);", "use crate::Top;", ""),
        ["crate -> crate::a -> crate"]
    );
    assert!(check("mod a; pub use a::A; struct Top;", "use crate::Top;", "").is_empty());
    assert!(
        check("", "use crate::b::B;", "#[cfg(test)] mod tests { use crate::a::A; }").is_empty()
    );
}
