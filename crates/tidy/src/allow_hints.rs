//! Keeps all advice to allow a host in the one file that knows which hosts must get none.

use crate::workspace;

#[test]
fn only_allow_hint_puts_a_host_after_the_words_that_allow_it() {
    let mut files = Vec::new();
    for folder in workspace::crate_folders().iter().filter(|folder| !folder.ends_with("tidy")) {
        files.extend(workspace::rust_files(&folder.join("src")));
    }
    files.retain(|file| {
        let code = std::fs::read_to_string(file).unwrap();
        ["--allow-host {", "--allow-host={", "runpen allow {"]
            .iter()
            .any(|text| code.contains(text))
    });
    let files: Vec<_> = files.iter().map(|file| workspace::shown(file)).collect();
    assert_eq!(files, ["crates/proxy/src/allow_hint.rs"], "use `AllowHint` for such advice");
}
