//! Work that a record cannot hold or read is named, with its cause.

use runpen_scripted::Turn;
use runpen_testkit::World;
use serde_json::{Value, json};

use crate::{pick, world};

/// `post(PATH, BODY)` calls the provider, whatever it answers.
const POST: &str = r#"
import json, os, subprocess, urllib.error, urllib.request
def post(path, body):
    headers = {"content-type": "application/json", "x-api-key": os.environ["ANTHROPIC_API_KEY"]}
    try:
        urllib.request.urlopen(urllib.request.Request("https://api.anthropic.com" + path, json.dumps(body).encode(), headers)).read()
    except urllib.error.HTTPError:
        pass
def ask():
    post("/v1/messages", {"model": "m", "messages": [{"role": "user", "content": "hi"}]})
"#;

fn gaps_of(world: &World, program: &str) -> Value {
    world.runpen(&["exec", "--", "python3", "-c", &format!("{POST}{program}")]).ok();
    world.show()["coverage"]["gaps"].take()
}

#[test]
fn a_call_in_an_unknown_dialect_is_the_only_gap_with_or_without_other_calls() {
    let mut world = world();
    let _provider = world.provider(vec![Turn::say("Hello.")]);
    let unknown = r#"post("/v1/complete", {"model": "m", "prompt": "hi"})"#;
    for program in [unknown.to_owned(), format!("ask(); {unknown}; {unknown}")] {
        let gaps = gaps_of(&world, &program);
        assert_eq!(pick(&gaps, &["kind"]), json!([["unknown_dialect"]]));
        assert!(gaps.to_string().contains("api.anthropic.com (`…/complete`)"), "{gaps}");
    }
    assert_eq!(gaps_of(&world, r#"ask(); post("/events", {"name": "started"})"#), json!([]));
}

#[test]
fn a_shell_that_no_shim_saw_is_found_by_its_writes() {
    let mut world = world();
    let _provider = world.provider(vec![Turn::say("Hello.")]);
    world.sh("mkdir own; cp /bin/dash own/dash");
    let run_with = |shell| format!("ask(); subprocess.call(['{shell}', '-c', 'touch a; true'])");
    let gaps = gaps_of(&world, &run_with("own/dash"));
    assert_eq!(pick(&gaps, &["kind"]), json!([["unseen_commands"]]));
    let said = gaps.to_string();
    assert!(said.contains("at step 1 (`touch a; true`)") && said.contains("`own/dash`"), "{said}");

    // A recorded shell is no gap. Nor is the program's own work, also if the program is a shell.
    assert_eq!(gaps_of(&world, &format!("{}; open('b', 'w')", run_with("bash"))), json!([]));
    world.write("ask.py", format!("{POST}ask()"));
    world.runpen(&["exec", "--", "own/dash", "-c", "python3 ask.py; (touch c; true); true"]).ok();
    assert_eq!(world.show()["coverage"]["gaps"], json!([]));
}
