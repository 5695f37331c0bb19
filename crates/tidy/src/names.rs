//! Keeps variables named for what they hold.

use proc_macro2::{TokenStream, TokenTree};

use crate::workspace;

fn has_identifier(tokens: TokenStream, name: &str) -> bool {
    tokens.into_iter().any(|token| match token {
        TokenTree::Ident(identifier) => identifier == name,
        TokenTree::Group(group) => has_identifier(group.stream(), name),
        _ => false,
    })
}

#[test]
fn no_variable_is_called_it() {
    let mut files = workspace::rust_files(&workspace::root().join("crates"));
    files.retain(|file| {
        has_identifier(std::fs::read_to_string(file).unwrap().parse().unwrap(), "it")
    });
    let files: Vec<_> = files.iter().map(|file| workspace::shown(file)).collect();
    assert!(files.is_empty(), "name `it` for what it holds, in:\n{}", files.join("\n"));
}
