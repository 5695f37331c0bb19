//! Finds source files that no module declares, and which the compiler therefore never sees.

use std::fs::read_to_string;

use crate::workspace;

#[test]
fn every_source_file_is_declared() {
    let mut undeclared = Vec::new();
    for folder in workspace::crate_folders() {
        let files = workspace::rust_files(&folder.join("src"));
        for file in
            files.iter().filter(|file| !file.ends_with("lib.rs") && !file.ends_with("main.rs"))
        {
            let module = if file.ends_with("mod.rs") {
                file.parent().unwrap().into()
            } else {
                file.with_extension("")
            };
            let declaration = format!("mod {};", module.file_name().unwrap().display());
            let by_path = format!("{}\")]", file.file_name().unwrap().display());
            let is_declared_in = |parent: &std::path::PathBuf| {
                let text = read_to_string(parent).unwrap();
                let is_beside = parent.parent() == module.parent()
                    || Some(&*parent.with_extension("")) == module.parent();
                is_beside && text.contains(&declaration) || text.contains(&by_path)
            };
            if !files.iter().any(is_declared_in) {
                undeclared.push(workspace::shown(file));
            }
        }
    }
    assert!(undeclared.is_empty(), "declare or remove:\n{}", undeclared.join("\n"));
}
