//! The shim records commands, and changes nothing about them.

use serde_json::json;

use crate::{pick, world};

/// Runs each command in each shell with each kind of output, and prints all that it observed.
const DRIVER: &str = r#"
import hashlib, os, signal, socket, subprocess, sys, tempfile, threading

def read_all(source, into):
    into.append(hashlib.sha1(source.read()).hexdigest())

def run(shell, command, kind):
    seen, threads, ends = [[], []], [], []
    file = tempfile.TemporaryFile()
    for index in range(1 if kind in ("one pipe", "one file") else 2):
        if kind == "one file":
            ends.append(os.dup(file.fileno()))
            continue
        ours, theirs = [end.detach() for end in socket.socketpair()] if kind == "sockets" else os.pipe()
        ends.append(theirs)
        threads.append(threading.Thread(target=read_all, args=(open(ours, "rb"), seen[index])))
    child = subprocess.Popen([shell, "-c", command, "name", "an arg"], stdin=subprocess.DEVNULL,
                             stdout=ends[0], stderr=ends[-1], start_new_session=True)
    for end in ends: os.close(end)
    for thread in threads: thread.start()
    status = child.wait()
    for thread in threads: thread.join()
    file.seek(0)
    return status, seen, hashlib.sha1(file.read()).hexdigest()

for shell in ("bash", "zsh", "sh"):
    for kind in ("pipes", "one pipe", "sockets", "one file"):
        for command in sys.argv[1:]:
            print(shell, kind, repr(command), run(shell, command, kind))
"#;

const COMMANDS: &[&str] = &[
    "",
    "echo $0 $1; exit 42",
    "for i in 1 2 3 4 5 6 7 8 9; do echo out $i; echo err $i >&2; done",
    "printf 'a\\000\\377\\r\\n'",
    "seq 200000",
    "kill -TERM $$",
    "kill -KILL $$",
    "kill -PIPE $$",
    "trap 'echo caught' TERM; kill -TERM 0; sleep 0.1",
    "no-such-program",
    "if then",
    "yes | head -1",
    "exec >&- 2>&-; exit 3",
    "[ -p /dev/stdout ] && echo pipe; [ -S /dev/stdout ] && echo socket; [ -f /dev/stdout ] && echo file",
    "exec grep -E 'Sig(Blk|Ign)' /proc/self/status",
    "ls /proc/self/fd; command -v bash; echo $SHELL",
];

#[test]
fn commands_give_the_same_bytes_and_status_as_without_it() {
    let mut world = world();
    world.set("PATH", "/usr/bin:/bin");
    // Both through `env`, so that both inherit the same signal dispositions.
    let [plain, boxed] = [&[][..], &[crate::RUNPEN, "exec", "--"]].map(|wrapper| {
        let args = [wrapper, &["python3", "-c", DRIVER], COMMANDS].concat();
        runpen_testkit::Running::new(&mut world.command("env", &args)).wait().ok().stdout
    });
    assert_eq!(boxed.lines().count(), plain.lines().count());
    assert_eq!(plain.lines().count(), 12 * COMMANDS.len());
    for (plain, boxed) in plain.lines().zip(boxed.lines()) {
        assert_eq!(plain, boxed);
    }
    let commands = &world.show()["commands"];
    assert_eq!(commands.as_array().unwrap().len(), plain.lines().count());
    for (number, command) in commands.as_array().unwrap().iter().enumerate() {
        assert_eq!(command["command"], COMMANDS[number % COMMANDS.len()]);
        if command["command"] == "seq 200000" {
            assert_eq!(command["stdout"].as_str().unwrap().lines().count(), 200_000);
        }
    }
}

#[test]
fn text_directory_status_and_output_are_recorded_and_inner_shells_are_not() {
    let world = world();
    world.write("sub/script.sh", "echo from a file");
    let script = r#"cd sub; $SHELL -c 'echo out; echo err >&2; bash -c "sh -c true"; /run/runpen/bin/zsh -c true; sleep 0.2; exit 3' | cat
        zsh -c 'kill -INT $$'; sh script.sh 'a b'; true"#;
    world.in_box(script).ok();
    let commands = &world.show()["commands"];
    assert_eq!(
        pick(commands, &["shell", "cwd", "exit_code", "signal", "stdout", "stderr"]),
        json!([
            ["bash", world.path("sub"), 3, null, "out\n", "err\n"],
            ["zsh", world.path("sub"), 130, 2, "", ""],
            ["sh", world.path("sub"), 0, null, "from a file\n", ""]
        ])
    );
    assert_eq!(commands[2]["command"], "script.sh 'a b'");
    assert!(commands[0]["duration_ms"].as_u64().unwrap() >= 200);
}

#[test]
fn a_signal_arrives_once_whether_sent_to_the_process_or_its_group() {
    let world = world();
    // The shim is held still until the command has dealt with a group's signal, so that a second
    // one could not merge with the first.
    let driver = r#"
import os, signal, subprocess
count = """exec python3 -c '
import signal as s
s.pthread_sigmask(s.SIG_BLOCK, [s.SIGUSR1, s.SIGUSR2]); open("ready", "w"); n = 0
while s.sigwait([s.SIGUSR1, s.SIGUSR2]) == s.SIGUSR1: n += 1; open("seen", "w")
print(n)'"""
def wait(name):
    while not os.path.exists(name): pass
    os.remove(name)
for send in (os.kill, os.killpg):
    child = subprocess.Popen(["bash", "-c", count], start_new_session=True)
    wait("ready")
    while subprocess.run(["pgrep", "-f", "^runpen-witness"], stdout=subprocess.DEVNULL).returncode: pass
    if send is os.killpg: os.kill(child.pid, signal.SIGSTOP)
    send(child.pid, signal.SIGUSR1)
    wait("seen")
    os.kill(child.pid, signal.SIGCONT)
    os.kill(child.pid, signal.SIGUSR2)
    child.wait()
"#;
    assert_eq!(world.runpen(&["exec", "--", "python3", "-c", driver]).ok().stdout, "1\n1\n");
}

#[test]
fn a_background_job_keeps_its_output_but_does_not_hold_the_shell() {
    let world = world();
    let script = r#"{ $SHELL -c '(until [ -e go ]; do sleep 0.02; done; echo late) & echo early'; touch go; } | cat"#;
    assert_eq!(world.in_box(script).ok().stdout, "early\nlate\n");
    assert_eq!(world.show()["commands"][0]["stdout"], "early\nlate\n");
}

#[test]
fn a_closed_pipe_and_sigkill_reach_the_command() {
    let world = world();
    let script = r#"$SHELL -c yes | head -1; echo ${PIPESTATUS[0]}
        $SHELL -c 'echo $$ > pid; exec sleep 999' & until [ -s pid ]; do :; done; kill -9 $!
        while kill -0 $(cat pid); do :; done 2>/dev/null"#;
    assert_eq!(world.in_box(script).ok().stdout, "y\n141\n");
    assert_eq!(pick(&world.show()["commands"], &["signal"]), json!([[13], [9]]));
}

#[test]
fn output_past_the_limit_is_passed_on_and_the_cut_is_said() {
    let world = world();
    let run = world.in_box("$SHELL -c 'yes | head -c 20000000' | wc -c").ok();
    assert_eq!(run.stdout, "20000000\n");
    assert!(run.stderr.contains("only the first 16 MiB of command 1's output"), "{run:?}");
    assert_eq!(world.show()["commands"][0]["stdout"].as_str().unwrap().len(), 16 << 20);
}

#[test]
fn a_launcher_script_is_the_agent_and_no_command() {
    let world = world();
    world.write_program("part", "#!/usr/bin/env bash\necho python3");
    world.write_program("launch", "#!/usr/bin/env bash\nexec $(./part) -c 'import subprocess; subprocess.run([\"sh\", \"-c\", \"echo real\"])'");
    assert_eq!(world.runpen(&["exec", "--", "./launch"]).ok().stdout, "real\n");
    assert_eq!(pick(&world.show()["commands"], &["command"]), json!([["echo real"]]));
}

#[test]
fn a_shim_that_cannot_reach_the_recorder_still_runs_the_command() {
    assert_eq!(
        world().in_box("rm /run/runpen/shim.socket; $SHELL -c 'echo ran'; true").ok().stdout,
        "ran\n"
    );
}
