//! Real agents on Amazon Bedrock, whose clients check each frame of a stream.

use runpen_scripted::{Action, Provider, Turn};
use runpen_testkit::{KEY, World};
use serde_json::json;

use crate::{last_request, main_calls, pick, world};

const MODEL: &str = "us.anthropic.claude-opus-4-5-20251101-v1:0";
const OTHER_MODEL: &str = "us.anthropic.claude-opus-4-6-v1";
/// The model says both. The run knows that the first is a secret, and `scrub` is told of the second.
const KNOWN_SECRET: &str = "made-up-token-0123456789";
const LATER_SECRET: &str = "found-out-afterwards-42";
/// The variables that each live run is given.
const VARIABLES: [&str; 8] = [
    "-e",
    "AWS_BEARER_TOKEN_BEDROCK",
    "-e",
    "AWS_REGION",
    "-e",
    "AWS_EC2_METADATA_DISABLED",
    "-e",
    "DB_TOKEN",
];

fn start(world: &mut World) -> Provider {
    world.write("notes", "old\n");
    let edit = Action::Edit { path: world.path("notes"), old: "old".into(), new: "new".into() };
    let provider = world.provider(vec![
        Turn { thinks: true, ..Turn::default().and(Action::Read(world.path("notes"))) },
        Turn::default().and(edit),
        Turn::shell("echo made | tee log"),
        Turn::say(format!("It is {KNOWN_SECRET} or {LATER_SECRET}.")),
    ]);
    world.env.remove("ANTHROPIC_API_KEY");
    world.set("AWS_BEARER_TOKEN_BEDROCK", KEY);
    world.set("AWS_REGION", "us-east-1");
    world.set("AWS_EC2_METADATA_DISABLED", "true");
    world.set("DB_TOKEN", KNOWN_SECRET);
    provider
}

/// Records the script, and checks what is read of it. Returns the run's id.
fn record(world: &World, agent_args: &[&str], dialect: &str) -> String {
    let run = world.runpen(&[&VARIABLES, agent_args].concat()).ok();
    let shown = world.show();
    assert_eq!(shown["coverage"]["gaps"], json!([]), "{run:?}");
    let exchanges = shown["exchanges"].as_array().unwrap().iter();
    let steps: Vec<_> = exchanges.filter(|exchange| !exchange["step"].is_null()).collect();
    assert_eq!(pick(&json!(steps), &["dialect", "model"]), json!(vec![[dialect, MODEL]; 4]));
    assert_eq!(steps[3]["usage"]["output"], 20);
    assert_eq!(pick(&shown["commands"], &["step", "stdout"]), json!([[3, "made\n"]]));
    assert_eq!(
        pick(&shown["changes"], &["step", "path", "outside"]),
        json!([[2, "notes", false], [3, "log", false]])
    );
    let text = steps[3]["text"].as_str().unwrap();
    assert!(text.contains(LATER_SECRET) && !text.contains(KNOWN_SECRET), "{text}");
    shown["id"].as_str().unwrap().into()
}

fn fork(world: &World, id: &str, model: &str) -> runpen_testkit::Outcome {
    let args = ["fork", id, "--from", "4", "--model", model, "--prompt", "and then?"];
    world.runpen(&[&args[..], &VARIABLES].concat())
}

fn assert_forked_with_history(provider: &Provider, model: &str) {
    let conversation = main_calls(provider).pop().unwrap().conversation.unwrap();
    assert_eq!((conversation.model.as_deref(), conversation.answers().count()), (Some(model), 3));
    assert!(last_request(provider).contains("and then?"));
}

#[test]
fn claude_codes_frames_are_read_masked_scrubbed_replayed_and_forked() {
    let mut world = world();
    let provider = start(&mut world);
    world.set("CLAUDE_CODE_USE_BEDROCK", "1");
    let id = record(&world, &["claude", "--model", MODEL, "-p", "go"], "anthropic");

    world.runpen(&["scrub", "--match", LATER_SECRET]).ok();
    let shown = world.show();
    let last = shown["exchanges"].as_array().unwrap().last().unwrap();
    let text = last["text"].as_str().unwrap();
    assert!(text.starts_with("It is") && !text.contains(LATER_SECRET), "{text}");
    let stored = world.runpen(&["show", "--response", &last["exchange"].to_string()]).ok();
    assert!(stored.stdout.contains(":event-type"), "{stored:?}");
    world.assert_replays_identical();

    world.set("OPENAI_API_KEY", KEY);
    let forked = fork(&world, &id, "openai/gpt-5.5").ok();
    assert!(forked.stdout.contains(LATER_SECRET), "{forked:?}");
    assert_forked_with_history(&provider, "gpt-5.5");
    world.assert_replays_identical();

    world.runpen(&["undo", &id]).ok();
    assert_eq!(world.sh("cat notes; ls"), "old\nnotes\n");
}

#[test]
fn opencodes_converse_is_read_replayed_and_forked_but_not_translated() {
    let mut world = world();
    let provider = start(&mut world);
    let model = format!("amazon-bedrock/{MODEL}");
    let id = record(&world, &["opencode", "run", "--model", &model, "go"], "bedrock-converse");
    world.assert_replays_identical();

    fork(&world, &id, OTHER_MODEL).ok();
    assert_forked_with_history(&provider, OTHER_MODEL);
    let refused = fork(&world, &id, "openai/gpt-5.5");
    assert!(
        !refused.status.success() && refused.stderr.contains("does not translate"),
        "{refused:?}"
    );
}
