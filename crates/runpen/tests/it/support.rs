//! What most tests use: a world, and ways to look at JSON and at the provider's requests.

use runpen_scripted::{Provider, ReceivedRequest};
use runpen_testkit::World;
use serde_json::Value;

/// The binary under test. Its path may hold any character, so a script should use `$RUNPEN`.
pub const RUNPEN: &str = env!("CARGO_BIN_EXE_runpen");

pub fn world() -> World {
    World::new(RUNPEN)
}

/// The commands that `--help` lists, by their groups.
pub fn listed_commands(world: &World) -> Vec<String> {
    let help = world.runpen(&["--help"]).ok().stdout;
    let groups = help.split_once("Start a run:").unwrap().1.split_once("Options:").unwrap().0;
    let rows = groups.lines().filter_map(|line| line.strip_prefix("  "));
    rows.map(|row| row.split(' ').next().unwrap().to_owned()).collect()
}

/// The given fields of each object in a JSON array, for comparing at a glance.
pub fn pick(objects: &Value, fields: &[&str]) -> Value {
    let row = |object: &Value| fields.iter().map(|field| object[field].clone()).collect::<Value>();
    objects.as_array().unwrap().iter().map(row).collect()
}

/// The requests that reached the provider and offer tools, which leaves out titles and the like.
pub fn main_calls(provider: &Provider) -> Vec<ReceivedRequest> {
    let offers_tools = |request: &ReceivedRequest| {
        request.conversation.as_ref().is_some_and(|conversation| !conversation.tools.is_empty())
    };
    provider.requests().into_iter().filter(offers_tools).collect()
}

/// The body of the last of [`main_calls`].
pub fn last_request(provider: &Provider) -> String {
    String::from_utf8(main_calls(provider).pop().unwrap().body.into()).unwrap()
}
