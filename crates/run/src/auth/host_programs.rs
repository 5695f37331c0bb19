//! The environment of the programs that the host runs for credentials, while a box is at work.

use std::path::Path;

use runpen_host::Machine;

/// The variables that list where programs and their modules are looked for.
const CODE_VARIABLES: [&str; 6] =
    ["PATH", "PYTHONPATH", "PYTHONHOME", "NODE_PATH", "VIRTUAL_ENV", "CLOUDSDK_PYTHON"];

/// `machine`, with no place in its variables where a box that can write `writable` could put code.
pub fn without_boxs_code(machine: &Machine, writable: &[&Path]) -> Machine {
    let mut machine = machine.clone();
    for name in CODE_VARIABLES {
        let Some(list) = machine.env.remove(name) else { continue };
        let is_safe = |place: &std::path::PathBuf| {
            // This variable may name a program on PATH.
            let is_name = name == "CLOUDSDK_PYTHON" && place.iter().count() == 1;
            is_name || place.is_absolute() && !runpen_files::passes_through(place, writable)
        };
        let kept = std::env::join_paths(std::env::split_paths(&list).filter(is_safe));
        if let Some(kept) = kept.ok().filter(|kept| !kept.is_empty()) {
            machine.env.insert(name.into(), kept);
        }
    }
    machine
}

#[test]
fn no_code_is_looked_for_in_a_writable_folder() {
    let top = tempfile::tempdir().unwrap();
    let project = top.path().canonicalize().unwrap();
    let mut machine = Machine::default();
    let inside = project.join(".venv/bin").display().to_string();
    machine.env.insert("PATH".into(), format!("{inside}:bin:/usr/bin").into());
    machine.env.insert("PYTHONPATH".into(), project.clone().into());
    machine.env.insert("CLOUDSDK_PYTHON".into(), "python3".into());

    let env = without_boxs_code(&machine, &[&project]).env;
    assert_eq!(env["PATH"], "/usr/bin");
    assert_eq!(env["CLOUDSDK_PYTHON"], "python3");
    assert!(!env.contains_key("PYTHONPATH"));
}
