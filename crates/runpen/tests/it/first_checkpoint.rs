//! Checkpoint 0 of a large project, which is read while the agent starts.

use runpen_testkit::{KEY, Screen, World};
use serde_json::json;

use crate::undo::{record, undo};
use crate::{pick, world};

const STATE: &str = "{ find . -printf '%p %y %m\\n'; find . -type f -exec cksum {} +; } | sort";

/// Has enough files that they are not read before the agent starts.
fn large_world() -> World {
    let world = world();
    for number in 0..2500 {
        world.write(&format!("d{}/f{number}", number % 10), format!("{number}\n"));
    }
    world
}

#[test]
fn what_a_program_does_at_once_is_undone_exactly() {
    let world = large_world();
    let original = world.sh(STATE);
    world.in_box("mkdir d1/new; echo x > d9/f2499; rm -r d5; mv d7 moved; chmod 700 d0/f0").ok();
    undo(&world, &[]);
    assert_eq!(world.sh(STATE), original);
    world.runpen(&["verify"]).ok();
}

#[test]
fn each_step_has_its_checkpoint_and_the_run_replays() {
    let mut world = large_world();
    record(&mut world, &["echo one > d9/f2499", "mkdir new; echo two > new/file"]);
    let changes = pick(&world.show()["changes"], &["step", "path"]);
    assert_eq!(changes, json!([[1, "d9/f2499"], [2, "new/file"]]));
    world.assert_replays_identical();
    undo(&world, &["--to", "2"]);
    assert_eq!(world.sh("cat d9/f2499; ls -d n* 2>/dev/null || true"), "one\n");
}

#[test]
fn a_key_in_dot_env_is_named_before_the_agent_starts_and_any_other_afterwards() {
    let mut world = large_world();
    world.set("ANTHROPIC_API_KEY", KEY);
    world.write(".env", format!("OTHER={KEY}\n"));
    world.write("d3/notes", KEY);
    let said = world.in_box("echo STARTED >&2").ok().stderr;
    let places = ["`.env` holds", "STARTED", "`d3/notes` holds"].map(|text| said.find(text));
    assert!(places[0].is_some() && places.is_sorted(), "{said}");
    assert_eq!(said.matches("holds your real API key").count(), 2, "{said}");
    world.assert_not_stored(KEY);
}

/// Starts `script` in a box, and kills runpen once the script has printed a line.
fn kill_at_first_line(world: &World, script: &str) {
    world.sh(&format!(
        "mkfifo ~/said; $RUNPEN exec -- sh -c '{script}; sleep 999' > ~/said &
        read < ~/said; kill -9 $!; wait; rm ~/said"
    ));
}

#[test]
fn a_kill_while_it_is_read_loses_no_file_and_an_earlier_killed_run_is_still_undone() {
    let world = world();
    world.write("a", "old\n");
    kill_at_first_line(&world, "echo new > a; echo started");
    // These take no room, and far longer to read than the kill takes to come.
    world.sh("seq -f large%g 500 | xargs truncate -s 60M");
    kill_at_first_line(&world, "echo started; rm a large*");
    assert_eq!(world.sh("cat a; ls large* | wc -l; rm large*"), "new\n500\n");
    assert!(
        world
            .runpen(&["undo", &crate::forks::last_run_id(&world)])
            .stderr
            .contains("has no checkpoint")
    );
    world.runpen(&["verify"]).ok();
    undo(&world, &["--force"]);
    assert_eq!(world.read("a"), "old\n");
}

#[test]
fn the_wait_for_it_after_the_agents_exit_can_be_interrupted() {
    let world = world();
    world.sh("seq -f large%g 5000 | xargs truncate -s 60M");
    let mut screen = Screen::start(
        &world,
        "sh",
        &["-c", "trap : INT; $RUNPEN exec -- true; echo status $?; sleep 999"],
    );
    screen.wait_for("taking the first checkpoint");
    screen.type_in("\x03");
    screen.wait_for("status 130");
}

#[cfg(target_arch = "x86_64")]
#[test]
fn a_32_bit_program_waits_for_it_too() {
    let world = large_world();
    // It calls `unlink`, and then `exit`.
    let program = ".globl _start\n_start: mov $10, %eax; mov $path, %ebx; int $0x80
        mov $1, %eax; mov $0, %ebx; int $0x80\npath: .asciz \"d9/f999\"\n";
    world.write("~/remove.s", program);
    world.sh("cc -m32 -nostdlib -static -o remove ~/remove.s");
    let said = world.runpen(&["exec", "--", "./remove"]).ok().stderr;
    assert!(said.contains("deleted d9/f999") && said.contains("a 32-bit program ran"), "{said}");
    world.runpen(&["undo"]);
    assert_eq!(world.read("d9/f999"), "999\n");
}

/// Runs its arguments under a filter that has a listener, of which a process can have only one.
const UNDER_A_LISTENER: &str = r#"
import ctypes, platform, struct, subprocess, sys
libc = ctypes.CDLL(None)
allow_all = ctypes.create_string_buffer(struct.pack("HBBI", 6, 0, 0, 0x7FFF0000))
libc.prctl(38, 1, 0, 0, 0)
seccomp = {"x86_64": 317, "aarch64": 277}[platform.machine()]
assert libc.syscall(seccomp, 1, 8, struct.pack("HP", 1, ctypes.addressof(allow_all))) > 0
sys.exit(subprocess.call(sys.argv[1:]))
"#;

#[test]
fn where_the_journal_is_refused_the_agent_waits_for_it() {
    let world = large_world();
    let original = world.sh(STATE);
    world.write("~/listen.py", UNDER_A_LISTENER);
    let said = world.sh("python3 ~/listen.py $RUNPEN exec -- sh -c 'rm -r d*' 2>&1");
    assert!(said.contains("no write journal, since it is inside another run"), "{said}");
    undo(&world, &[]);
    assert_eq!(world.sh(STATE), original);
}
