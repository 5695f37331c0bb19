//! Helpers for the tests of the user's shell: an rc file, and tables of commands and results.

use runpen_testkit::{Outcome, Running, World};
use serde_json::Value;

use crate::world;

/// Runs each command in the given shell as an agent would, and prints the results as JSON.
const DRIVER: &str = r#"import json, subprocess, sys
results = []
for command in sys.argv[2:]:
    done = subprocess.run([sys.argv[1], "-c", command], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    results.append(done.stdout.decode(errors="backslashreplace").rstrip("\n") + (f"[{done.returncode}]" if done.returncode else ""))
print(json.dumps(results))"#;

/// A world whose user has `shell`, with `rc` as its rc file.
pub fn with_rc(shell: &str, rc: &str) -> World {
    let mut world = world();
    world.set("SHELL", format!("/bin/{shell}"));
    world.write(&format!("~/.{shell}rc"), rc);
    world
}

/// Replaces the user's settings for runpen.
pub fn configure(world: &World, settings: &str) {
    world.write("~/.config/runpen/config.toml", settings);
}

/// The arguments that make runpen run `commands` in `shell`. [`results`] reads the output.
pub fn driver_args<'a>(options: &[&'a str], shell: &'a str, commands: &[&'a str]) -> Vec<&'a str> {
    [options, &["exec", "--", "python3", "-c", DRIVER, shell], commands].concat()
}

/// Each command's output, followed by its status in brackets unless that is 0.
pub fn results(outcome: &Outcome) -> Vec<String> {
    serde_json::from_value(outcome.json()).unwrap()
}

/// Runs each command in `shell`, in a box and with none, and checks what it gives.
#[track_caller]
pub fn assert_gives(world: &World, shell: &str, table: &[(&str, &str)]) {
    for options in [&[][..], &["--box", "none"]] {
        assert_gives_with(world, options, shell, table);
    }
}

/// Like [`assert_gives`], in one run with these `options` for runpen.
#[track_caller]
pub fn assert_gives_with(
    world: &World,
    options: &[&str],
    shell: &str,
    table: &[(&str, &str)],
) -> Outcome {
    let commands: Vec<_> = table.iter().map(|(command, _)| *command).collect();
    let outcome = world.runpen(&driver_args(options, shell, &commands)).ok();
    let home = world.home.to_str().unwrap();
    let mismatches: Vec<_> = table
        .iter()
        .zip(results(&outcome))
        .filter(|((_, expected), found)| found.replace(home, "~") != *expected)
        .collect();
    assert!(mismatches.is_empty(), "{shell} {options:?}: {mismatches:?}\n{}", outcome.stderr);
    outcome
}

/// What `doctor` says of the shell, with no agent to try.
pub fn doctor(world: &World) -> Value {
    let mut command = world.command(&world.binary, &["doctor", "claude", "--json"]);
    Running::new(command.env("PATH", "/usr/bin:/bin")).wait().json()
}

/// Makes a test from each of these functions for zsh, and one for bash.
macro_rules! for_each_shell {
    ($($test:ident),* $(,)?) => { crate::for_each_agent!($($test [zsh, bash]),*); };
}
pub(crate) use for_each_shell;
