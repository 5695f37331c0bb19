//! The shim records commands, and changes nothing about them.

use serde_json::json;

use crate::{pick, world};

/// Runs each command in a shell with each kind of output, and prints all that it observed.
const DRIVER: &str = r#"
import fcntl, hashlib, os, signal, socket, subprocess, sys, tempfile, termios, threading, time

def read_all(source, into, is_impatient):
    data = bytearray()
    try:
        while chunk := source.read(1 if is_impatient else 65536):
            data += chunk
            if is_impatient: break
    except OSError:
        pass  # a terminal's way to end
    if is_impatient: source.close()
    into.append(hashlib.sha1(data).hexdigest())

def run(shell, command, kind):
    seen, threads, ends, sources = [[], []], [], [], []
    file, is_own = tempfile.TemporaryFile(), kind == "own terminal"
    order = command.partition(" #")[2].split()
    for index in range(1 if kind in ("one pipe", "one file", "terminal", "own terminal") else 2):
        if kind == "one file":
            ends.append(os.dup(file.fileno()))
            continue
        ours, theirs = {"sockets": lambda: [end.detach() for end in socket.socketpair()], "terminal": os.openpty, "own terminal": os.openpty}.get(kind, os.pipe)()
        ends.append(theirs)
        sources.append(open(ours, "rb", 0))
        threads.append(threading.Thread(target=read_all, args=(sources[-1], seen[index], order == ["close"])))
    child = subprocess.Popen([shell, "-c", command, "name", "an arg"], stdin=ends[0] if is_own else subprocess.PIPE,
                             stdout=ends[0], stderr=ends[-1], start_new_session=True,
                             preexec_fn=(lambda: fcntl.ioctl(0, termios.TIOCSCTTY)) if is_own else None)
    for end in ends: os.close(end)
    for thread in threads: thread.start()
    if ": > ready" in command:
        while not os.path.exists("ready"): time.sleep(0.005)
        os.remove("ready")
    if order == ["feed"]: os.write(ours if is_own else child.stdin.fileno(), b"one\n\0two\n\x04")
    if order == ["interrupt"]: os.write(ours, b"\x03")
    if order == ["resize"]: termios.tcsetwinsize(ours, (7, 9))
    if len(order) == 2: getattr(os, order[0])(child.pid, getattr(signal, order[1]))
    if not is_own: child.stdin.close()
    status = child.wait()
    for thread in threads: thread.join()
    file.seek(0)
    return status, seen, hashlib.sha1(file.read()).hexdigest()

shell = sys.argv[1]
for kind in ("pipes", "one pipe", "sockets", "one file", "terminal", "own terminal"):
    for command in sys.argv[2:]:
        # A file has no reader to go away, and no end to wait for.
        if " #close" in command and "pipe" not in kind or " #late" in command and kind == "one file": continue
        if command.endswith(("interrupt", "resize")) and kind != "own terminal": continue
        print(shell, kind, repr(command), run(shell, command, kind))
"#;

/// A comment at the end of a command tells the driver what to do while the command runs: feed it,
/// close its output, use its terminal, or send a signal as an agent does at a timeout.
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
    "cd /usr && cd bin && cd - && pushd /etc && popd; ls /proc/self/fd; env | grep -c 'ZDOTDIR\\|BASH_ENV'",
    "cd /nowhere; echo $?\ncd /etc/passwd || cd -x || popd",
    "set -eux; cd /usr; cd /nowhere; echo never",
    "cd /; kill -TERM $$",
    "cd / && if then",
    "exit 255",
    "exit 256",
    "set -e; false; echo never",
    "/etc/passwd",
    "printf 'no end of line'",
    "echo 'naïve 日本' \"it's\" '$HOME' '\\n'",
    "cat <<'EOF'\n`a` $(b)\nEOF",
    "head -c 3000000 /dev/zero | tr '\\000' '\\377'",
    "seq 30000 >&2; seq 30000",
    "echo a; echo b > /dev/null; echo c >&2; echo d 2>&1",
    "exec 2>&1; echo merged >&2",
    "for fd in 0 1 2; do [ -t $fd ] && echo $fd is a terminal; done; true",
    "umask; ulimit -n; pwd; cd /; pwd",
    "[ $(ps -o pgid= -p $$) = $(ps -o sid= -p $$) ] && echo leader",
    "(: > ready); wc -l #feed",
    "(: > ready); read first; wc -c; echo got $first #feed",
    "exec <&- >&- 2>&-; sleep 0.1; exit 5",
    "trap 'exit 9' INT; (: > ready); while :; do :; done #interrupt",
    "exec sh -c \"trap 'stty size; exit' WINCH; (: > ready); while :; do :; done\" #resize",
    "trap 'echo last words' EXIT; exit 4",
    "kill -HUP $$",
    "ulimit -c 0; kill -SEGV $$",
    "trap '' INT; kill -INT $$; echo lived",
    "{ sh -c 'kill -USR1 $$'; } 2>/dev/null; echo $?",
    "timeout 0.05 sleep 9; echo $?",
    "sleep 9 & kill $!; wait $! 2>/dev/null; echo $?",
    "(exit 6) & wait $!",
    "trap '' HUP; echo early; (sleep 0.1; echo late) & #late",
    "setsid sleep 0.2 >/dev/null 2>&1 & echo left it",
    "exec yes #close",
    "trap '' PIPE; while echo y 2>/dev/null; do :; done 2>/dev/null; exit 8 #close",
    "echo begun; (: > ready); exec sleep 9 #kill SIGTERM",
    "echo begun; (: > ready); exec sleep 9 #killpg SIGTERM",
    "(: > ready); exec sleep 9 #kill SIGKILL",
    "(: > ready); exec sleep 9 #killpg SIGKILL",
    "trap 'echo cleaned up; exit 7' TERM; (: > ready); while :; do :; done #kill SIGTERM",
    "trap 'echo interrupted; exit 130' INT; (: > ready); while :; do :; done #killpg SIGINT",
];

crate::for_each_agent!(commands_give_the_same_bytes_and_status_as_without_it [bash, zsh, sh]);

fn commands_give_the_same_bytes_and_status_as_without_it(shell: &str) {
    let mut world = world();
    world.set("PATH", "/usr/bin:/bin");
    // Both runs start through `env`, so that they inherit the same signal dispositions.
    let [plain, boxed] = [&[][..], &[crate::RUNPEN, "exec", "--"]].map(|wrapper| {
        let args = [wrapper, &["python3", "-uc", DRIVER, shell], COMMANDS].concat();
        runpen_testkit::Running::new(&mut world.command("env", &args)).wait().ok().stdout
    });
    assert_eq!(boxed.lines().count(), plain.lines().count());
    assert!(COMMANDS.len() >= 40 && plain.lines().count() > 5 * COMMANDS.len());
    for (plain, boxed) in plain.lines().zip(boxed.lines()) {
        assert_eq!(plain, boxed);
    }

    // Every command is in the record.
    let commands = &world.show()["commands"];
    assert_eq!(commands.as_array().unwrap().len(), plain.lines().count());
    for (command, line) in commands.as_array().unwrap().iter().zip(plain.lines()) {
        assert!(COMMANDS.contains(&command["command"].as_str().unwrap()), "{line}");
        if command["command"] == "seq 200000" {
            assert_eq!(command["stdout"].as_str().unwrap().lines().count(), 200_000, "{line}");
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
    // signal could not merge with the first.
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
    let world = world();
    let script =
        "rm /run/runpen/shim.socket; for i in $(seq 40); do $SHELL -c 'echo by a pipe'; done | uniq
        rm -r /run/runpen/pipes; $SHELL -c 'echo ran'; true";
    assert_eq!(world.in_box(script).ok().stdout, "by a pipe\nran\n");
    assert_eq!(pick(&world.show()["commands"], &["stdout"]), json!(vec![["by a pipe\n"]; 40]));
}

#[test]
fn the_real_shell_is_never_a_shim_of_any_run_in_any_folder() {
    let mut world = world();
    // The PATH has another run's shim, made of another copy of runpen, and a link to that shim.
    world.sh("mkdir -p ~/old/bin ~/links; cp $RUNPEN ~/old/runpen-helper; ln -s ../runpen-helper ~/old/bin/bash; ln -s ~/old/bin/bash ~/links/bash");
    for folder in ["~/old/bin", "~/links"] {
        world.put_on_path(folder);
    }
    assert_eq!(world.sh("bash -c 'readlink /proc/$$/exe; :'"), "/usr/bin/bash\n");
    world.set("SHELL", world.path("~/links/bash"));
    world
        .runpen(&[
            "--box",
            "none",
            "exec",
            "--",
            "/bin/sh",
            "-c",
            "$SHELL -c 'readlink /proc/$$/exe; :'; true",
        ])
        .ok();
    assert_eq!(pick(&world.show()["commands"], &["stdout"]), json!([["/usr/bin/bash\n"]]));
}

#[test]
fn it_takes_the_name_of_the_shell_that_the_agent_would_have_chosen() {
    let mut world = world();
    world.sh("mkdir ~/bin; ln -s /bin/dash ~/bin/fish; ln -s /bin/dash ~/bin/mysh");
    let print_shell =
        "#!/bin/sh\nshell=${CLAUDE_CODE_SHELL:-$SHELL}; $shell -c true && echo $shell";
    for path in ["~/bin/claude", "~/bin/opencode2"] {
        world.write_program(path, print_shell);
    }
    world.put_on_path("~/bin");
    for (users_shell, chosen) in [
        ("/bin/bash", ["bash", "bash"]),
        ("/bin/zsh", ["zsh", "zsh"]),
        ("~/bin/fish", ["bash", "bash"]),
        ("~/bin/mysh", ["zsh", "mysh"]),
        ("/gone/ksh", ["zsh", "bash"]),
    ] {
        world.set("SHELL", world.path(users_shell));
        let shims = ["claude", "opencode2"].map(|agent| world.runpen(&[agent]).ok().stdout);
        assert_eq!(shims, chosen.map(|name| format!("/run/runpen/bin/{name}\n")), "{users_shell}");
    }
}

#[test]
fn a_shell_that_is_the_program_can_change_folder_while_it_exits_on_errors() {
    let run = world().runpen(&["exec", "--", "bash", "-ec", "cd /usr; pwd"]).ok();
    assert_eq!(run.stdout, "/usr\n");
}
