//! The limits in `docs/format.md`, each passed under a cap on memory and time. `proxy` has the one on
//! a compressed answer, and `sharing` those on a bundle.

use runpen_testkit::{Origin, Running, World};
use serde_json::json;

use crate::{pick, world};

#[test]
fn past_a_limit_comes_a_refusal_or_a_marked_cut_in_bounded_memory() {
    let mut world = world();
    let origin = Origin::listen();
    world.set("ANTHROPIC_BASE_URL", origin.url());
    world.write(
        "agent.sh",
        "$SHELL -c 'head -c 300000000 /dev/zero' | wc -c; $SHELL -c 'truncate -s 9G huge'
        curl -so /dev/null -w '%{http_code}' -X POST -T huge $ANTHROPIC_BASE_URL/v1/messages",
    );
    assert_eq!(
        world.sh("ulimit -d 1000000 -t 60; $RUNPEN exec -- sh agent.sh || true"),
        "300000000\n413"
    );
    let report = world.runpen(&["show"]).ok().stdout;
    assert!(
        report.contains("only the first 16 MiB")
            && report.contains("Not checkpointed (too large): huge")
            && !origin.was_reached(),
        "{}",
        &report[report.len().saturating_sub(900)..]
    );
}

/// Opens connections to the proxy until one is refused, runs a command, and connects again.
const CROWD: &str = r#"
import os, resource, socket, subprocess
print(resource.getrlimit(resource.RLIMIT_NOFILE)[0])
resource.setrlimit(resource.RLIMIT_NOFILE, (12000, 12000))
door = ("127.0.0.1", int(os.environ["HTTP_PROXY"].rsplit(":", 1)[1].strip("/")))
crowd = []
def is_served():
    crowd.append(socket.create_connection(door))
    try:
        crowd[-1].sendall(b"GET / HTTP/1.1\r\nhost: x\r\n\r\n")
        return crowd[-1].recv(4096).startswith(b"HTTP/1.1 400")
    except ConnectionError:
        return False
while is_served():
    pass
print(2048 <= len(crowd) < 5000)
subprocess.run([os.environ["SHELL"], "-c", "echo > during"], check=True)
del crowd[:]
while not is_served():
    pass
"#;

#[test]
fn past_the_limit_on_connections_the_next_is_closed_and_the_record_goes_on() {
    let world = world();
    world.write("crowd.py", CROWD);
    assert_eq!(
        world.sh(
            "ulimit -d 1000000 -t 60 -n 12000; ulimit -Sn 1024; $RUNPEN exec -- python3 crowd.py"
        ),
        "1024\nTrue\n"
    );
    let shown = world.show();
    assert_eq!(pick(&shown["commands"], &["command"]), json!([["echo > during"]]));
    assert_eq!(pick(&shown["changes"], &["path"]), json!([["during"]]));
}

/// Starts a run that asks `origin` once, and prints the answer's length. It may use so many `megabytes`.
fn ask_under_cap(world: &mut World, origin: &Origin, megabytes: u32) -> Running {
    world.set("ANTHROPIC_BASE_URL", origin.url());
    world.write("ask.sh", "curl -s $ANTHROPIC_BASE_URL/v1/messages -d @ask.json | wc -c");
    let script = format!("ulimit -d {megabytes}000 -t 60; exec \"$0\" exec -- sh ask.sh");
    Running::new(&mut world.command("bash", &["-c", &script, world.binary.to_str().unwrap()]))
}

#[test]
fn an_answer_past_its_limit_is_passed_on_whole_and_cut_in_the_record() {
    let mut world = world();
    let origin = Origin::listen();
    world.write("ask.json", r#"{"model": "m"}"#);
    let run = ask_under_cap(&mut world, &origin, 1200);
    let mut connection = origin.accept();
    connection.request();
    connection.send(format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n", 1500 << 20));
    for _ in 0..1500 {
        connection.send(vec![b'a'; 1 << 20]);
    }
    let outcome = run.wait().ok();
    assert_eq!(outcome.stdout.trim(), (1500 << 20).to_string());
    assert!(outcome.stderr.contains("only the first 256 MiB of answer 1 are kept"), "{outcome:?}");
    assert_eq!(world.sh("$RUNPEN show --response 1 | wc -c").trim(), (256 << 20).to_string());
}

#[test]
fn json_that_is_nested_past_the_limit_is_passed_on_and_stored() {
    let mut world = world();
    let origin = Origin::listen();
    let deep = format!("{{\"content\": {}{}}}", "[".repeat(1 << 20), "]".repeat(1 << 20));
    world.write("ask.json", &deep);
    let run = ask_under_cap(&mut world, &origin, 250);
    let mut connection = origin.accept();
    assert!(connection.request().1 == deep.as_bytes());
    connection.reply(200, &deep);
    let outcome = run.wait().ok();
    assert_eq!(outcome.stdout.trim(), deep.len().to_string());
    assert!(outcome.stderr.contains("record incomplete"), "{outcome:?}");
    world.sh("for side in request response; do $RUNPEN show --$side 1 | cmp - ask.json; done");
}

#[test]
fn folders_that_are_nested_past_the_limit_are_left_out_and_listed() {
    let world = world();
    world.sh("mkdir -p $(printf 'd/%.0s' $(seq 1500)); ulimit -d 250000 -t 60
        $RUNPEN exec -- sh -c 'echo 1 > d/d/file'");
    let report = world.runpen(&["show"]).ok().stdout;
    assert!(report.contains("Not checkpointed (nested too deeply): d/d/"), "{report}");
    assert_eq!(pick(&world.show()["changes"], &["path"]), json!([["d/d/file"]]));
}

#[test]
fn a_run_whose_events_pass_the_limit_is_refused_unread() {
    let world = world();
    world.in_box("true").ok();
    // Each frame claims to start a segment of 4 MiB.
    let frame = [0, 4 << 20 | 1 << 31, 0].map(u32::to_le_bytes).concat();
    let events = world.store().join("runs").join(crate::forks::last_run_id(&world)).join("events");
    std::fs::write(events, frame.repeat(129)).unwrap();
    let said = world.sh("ulimit -d 100000 -t 20; ! $RUNPEN show 2>&1");
    assert!(said.contains("its events pass 512 MiB"), "{said}");
}
