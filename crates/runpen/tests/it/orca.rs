//! Importing OrcaReplay's run folders.

use serde_json::{Value, json};

use crate::{pick, world};

#[test]
fn a_run_folder_is_shown_with_its_steps_commands_and_files() {
    let world = world();
    let trees = world.sh("mkdir run work; git init -q --bare run/fs; cd work; export GIT_DIR=../run/fs GIT_WORK_TREE=.
        mkdir src; for it in old new; do echo $it > src/a; git add -A; git write-tree; done");
    let trees: Vec<_> = trees.lines().collect();
    let request =
        json!({"model": "m", "messages": [{"role": "user", "content": "the task"}]}).to_string();
    world.write("blob", json!(request).to_string());
    let blob = world.sh("h=$(sha256sum blob | cut -c-64); mkdir -p run/blobs/${h:0:2}; mv blob run/blobs/${h:0:2}/$h; printf $h");
    let event = |ms: u64, kind: &str, attrs: Value, payload: Value| json!({"seq": ms, "mono_us": ms * 1000, "type": kind, "attrs": attrs, "payload": payload});
    let request_event = |ms, payload| {
        event(ms, "model.request", json!({"model": "m", "path": "/v1/chat/completions"}), payload)
    };
    let response_event = |ms, text| {
        event(
            ms,
            "model.response",
            json!({"status": 200, "duration_ms": 40}),
            json!({"choices": [{"message": {"content": text}}]}).to_string().into(),
        )
    };
    let events = [
        event(1, "fs.snapshot", json!({"tree": trees[0]}), Value::Null),
        request_event(50, request.clone().into()),
        response_event(51, "One."),
        event(70, "fs.snapshot", json!({"tree": trees[1]}), Value::Null),
        event(71, "something.new", Value::Null, Value::Null),
        request_event(150, json!({"$blob": format!("sha256:{blob}")})),
        response_event(151, "Two."),
        event(200, "run.end", json!({"exit_code": 4}), Value::Null),
        event(
            60,
            "shell.exec",
            json!({"argv": ["bash", "-c", "make it"], "cwd": "C:\\work"}),
            Value::Null,
        ),
        event(65, "shell.result", json!({"exit_code": 1}), Value::Null),
    ];
    world.write(
        "run/events.jsonl",
        format!("\u{feff}{}{{\"seq\": 9", events.map(|event| format!("{event}\r\n")).concat()),
    );
    world.write("run/manifest.json", json!({"created_at": "2026-01-02T03:04:05Z", "adapter": {"id": "node"}, "argv": ["node"], "cwd": "C:\\work"}).to_string());

    // The import has the steps, commands and files, but cannot be replayed.
    world.runpen(&["import", "run"]).ok();
    let shown = world.show();
    assert_eq!(
        pick(&shown["exchanges"], &["step", "text", "duration_ms"]),
        json!([[1, "One.", 40], [2, "Two.", 40]])
    );
    assert_eq!(
        pick(&shown["commands"], &["step", "command", "exit_code"]),
        json!([[1, "make it", 1]])
    );
    assert_eq!(
        pick(&shown["changes"], &["step", "path", "kind"]),
        json!([[1, "src/a", "modified"]])
    );
    assert_eq!(
        (&shown["title"], &shown["exit_code"], pick(&shown["coverage"]["gaps"], &["kind"])),
        (&json!("the task"), &json!(4), json!([["imported"]]))
    );
    assert_eq!(world.runpen(&["show", "--request", "2"]).stdout, request);
    assert!(world.runpen(&["replay"]).stderr.contains("is OrcaReplay's"));

    // A folder without its files and blobs is imported too, and the report says what it lacks.
    world.sh("rm -r run/fs run/blobs");
    let bare = world.runpen(&["import", "run", "--json"]).ok().json();
    let report = world.runpen(&["show", bare["id"].as_str().unwrap()]).ok().stdout;
    assert!(
        report.contains("lacks the run's files") && report.contains("missing from `blobs`"),
        "{report}"
    );
    assert!(world.runpen(&["import", "work"]).stderr.contains("manifest.json"));
}
