//! How much of the machine a box can take.

use serde_json::json;

use super::*;
use crate::pick;

on_every_back_end!(
    a_limit_holds_or_the_run_does_not_start,
    temporary_files_are_on_disk_or_bounded_and_go_with_the_run,
);

/// Two commands: one that takes 400 MB, and one that takes next to nothing.
const GREEDY_THEN_MODEST: &str = r#"touch started
    bash -c 'python3 -c "b = b\"x\" * 400_000_000"'; bash -c 'echo modest'"#;

fn a_limit_holds_or_the_run_does_not_start(back_end: &'static str) {
    let world = Boxed::new(back_end);
    let run = world.start_script(&["--memory", "150MB"], GREEDY_THEN_MODEST).wait();

    // Whether a user without root gets a cgroup depends on the machine.
    if matches!(back_end, "bwrap" | "podman") && run.status.code() == Some(2) {
        assert_has(&run.stderr, &["cannot enforce `--memory 150MB`", "`--memory off`"]);
        assert!(!world.path("started").exists());
        return;
    }
    assert_has(&run.ok().stderr, &["the memory limit (`--memory 150MB`) killed", "in `python3 -c"]);
    assert_eq!(
        pick(&world.show()["commands"], &["exit_code", "limit"]),
        json!([[137, "memory"], [0, null]])
    );

    let start_many = "import subprocess\nfor _ in range(80): subprocess.Popen(['sleep', '9'])";
    world.write("many.py", start_many);
    let run = world.start_script(&["--processes", "40"], "bash -c 'python3 many.py'").wait();
    assert_has(&run.stderr, &["the process limit (`--processes 40`)", "in `python3 many.py`"]);
    assert_eq!(world.show()["commands"][0]["limit"], "processes");
}

#[test]
fn a_setting_gives_a_limit_and_an_option_lifts_it() {
    let world = Boxed::new("bwrap_as_root");
    world.write("~/.config/runpen/config.toml", "memory = '150MB'");
    assert_has(&world.run(&[], GREEDY_THEN_MODEST).stderr, &["the memory limit"]);

    world.run(&["--memory", "off"], GREEDY_THEN_MODEST);
    assert_eq!(pick(&world.show()["commands"], &["exit_code"]), json!([[0], [0]]));
}

#[test]
fn a_replay_has_the_runs_limit_unless_an_option_lifts_it() {
    let world = Boxed::new("bwrap_as_root");
    world.run(&["--memory", "150MB"], GREEDY_THEN_MODEST);
    world.write(".runpen.toml", "not TOML");
    assert_ne!(world.replay()["verdict"], "diverged");
    assert_eq!(
        world.runpen(&["replay", "--json", "--memory", "off"]).json()["verdict"],
        "diverged"
    );
}

#[test]
fn a_limit_with_no_box_is_refused() {
    let world = crate::world();
    let run = world.runpen(&["--box", "none", "--memory", "1GB", "exec", "--", "touch", "started"]);
    assert_has(&run.stderr, &["cannot enforce `--memory 1GB`"]);
    assert!(run.status.code() == Some(2) && !world.path("started").exists());
}

fn temporary_files_are_on_disk_or_bounded_and_go_with_the_run(back_end: &'static str) {
    let world = Boxed::new(back_end);
    let script = r#"import os
total = 0
for line in open("/proc/mounts"):
    _, place, kind, *_ = line.split()
    if kind == "tmpfs" and os.path.isdir(place) and os.access(place, os.W_OK):
        stat = os.statvfs(place)
        total += stat.f_blocks * stat.f_frsize
print(total)"#;
    world.write("room.py", script);

    let room = world.stdout_of("touch /tmp/left-behind /var/tmp/left-behind && python3 room.py");

    assert!(room.trim().parse::<u64>().unwrap() < 4 << 30, "{room}");
    assert_eq!(world.sh("find ~ -name left-behind"), "");
}
