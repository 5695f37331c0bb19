//! Holds the crates and their files to the tables in `docs/architecture.md`.

use std::fs::read_to_string;

use crate::workspace;

#[test]
fn the_architecture_page_names_paths_that_exist() {
    let page = read_to_string(workspace::root().join("docs/architecture.md")).unwrap();
    let is_path = |text: &&str| {
        ["crates/", "tools/", "fuzz/", ".config/"].iter().any(|top| text.starts_with(top))
    };
    for path in page.split('`').filter(is_path) {
        assert!(workspace::root().join(path).exists(), "{path}");
    }
}

#[test]
fn the_walk_through_a_run_names_files_that_exist() {
    let page = read_to_string(workspace::root().join("docs/architecture.md")).unwrap();
    let (_, from_table) = page.split_once("| | file | what happens |").unwrap();
    let table = from_table.split("\n\n").next().unwrap();
    let files: Vec<_> = table.lines().filter_map(|row| row.split('`').nth(1)).collect();
    assert!(!files.is_empty());
    for file in files {
        let (name, path) = file.split_once('/').unwrap();
        assert!(
            workspace::root().join("crates").join(name).join("src").join(path).exists(),
            "{file}"
        );
    }
}

#[test]
fn each_crate_uses_only_those_below_it_in_the_table() {
    let page = read_to_string(workspace::root().join("docs/architecture.md")).unwrap();
    let (_, from_table) = page.split_once("| crate | owns |").unwrap();
    let table = from_table.split("\n\n").next().unwrap();
    let names: Vec<_> = table.lines().filter_map(|row| row.split('`').nth(1)).collect();
    assert_eq!(names.len(), workspace::crate_folders().len());

    for (row, name) in names.iter().enumerate().filter(|(_, name)| **name != "testkit") {
        let manifest = workspace::root().join("crates").join(name).join("Cargo.toml");
        let manifest: toml::Table = read_to_string(manifest).unwrap().parse().unwrap();
        let dependencies = manifest["dependencies"].as_table().unwrap().keys();
        for used in dependencies.filter_map(|package| package.strip_prefix("runpen-")) {
            assert!(names[row + 1..].contains(&used), "`{name}` uses `{used}`");
        }
    }
}
