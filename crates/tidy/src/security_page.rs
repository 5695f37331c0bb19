//! Holds `docs/security.md` to its word that each promise has a test.

use crate::workspace;

#[test]
fn each_promise_names_a_test_that_exists() {
    let crates = workspace::crate_folders();
    let page = std::fs::read_to_string(crates[0].join("../../docs/security.md")).unwrap();
    let files = crates.iter().flat_map(|folder| workspace::rust_files(folder));
    let source: String = files.map(|file| std::fs::read_to_string(file).unwrap()).collect();

    let tables = page.split("| promise | test |\n|---|---|\n").skip(1);
    let rows: Vec<_> =
        tables.flat_map(|table| table.lines().take_while(|line| !line.is_empty())).collect();

    assert!(rows.len() > 40);
    for row in rows {
        let test = row.rsplit('`').nth(1).unwrap_or_default();
        assert!(source.contains(&format!("fn {test}(")), "no such test: {row}");
    }
}
