//! Companies' set-ups: the real agents against stand-ins for each cloud, which check every credential.

mod azure;
mod bedrock;
mod sign_in;
mod vertex;

use runpen_scripted::{Provider, Turn};
use runpen_testkit::World;
use serde_json::{Value, json};

use crate::{main_calls, world};

/// Every made-up secret of these tests has this in it.
pub const SECRET: &str = "MadeUp0Secret";
/// Prints each such secret that the box can find in its variables, its home and its settings.
pub const SEARCH: &str = "(env; cat /proc/*/environ; grep -rah --exclude-dir=node_modules Made[U]p0 ~ /etc /run/runpen/*.json /run/runpen/aws*) 2>/dev/null \
    | grep -aoE 'Made[U]p0Secret[[:alnum:]-]*' | sort -u; echo searched";

/// A world with no API key, whose model has the box searched for secrets. The clouds' own tools
/// are stand-ins that fail, so that no test runs this machine's.
pub fn company() -> (World, Provider) {
    let mut world = world();
    let provider = world.provider(vec![Turn::shell(SEARCH), Turn::say("Done.")]);
    world.env.remove("ANTHROPIC_API_KEY");
    for tool in ["aws", "gcloud", "az"] {
        world.write_program(&format!("~/tools/bin/{tool}"), "#!/bin/sh\nexit 1\n");
    }
    world.put_on_path("~/tools/bin");
    (world, provider)
}

pub fn set_all(world: &mut World, variables: &[(&str, &str)]) {
    for (name, value) in variables {
        world.set(name, value);
    }
}

pub fn refusal(status: u16, message: &str) -> Option<(u16, Value)> {
    Some((status, json!({"message": message, "error": {"message": message}})))
}

/// From now on a model call needs `credential`, and must be for `host`.
pub fn require(provider: &Provider, host: &'static str, credential: String) {
    provider.guard_with(move |request| {
        let is_right = request.host == host && request.credential() == credential;
        refusal(403, "wrong credential").filter(|_| request.conversation.is_some() && !is_right)
    });
}

/// Checks that the last run reached its model, and that no secret was in its box or is in the store.
#[track_caller]
pub fn assert_worked_with_no_secret(world: &World, provider: &Provider) {
    let shown = world.show();
    assert_eq!(shown["commands"][0]["stdout"], "searched\n", "{shown:#}");
    assert_eq!(main_calls(provider).pop().unwrap().conversation.unwrap().answers().count(), 1);
    world.assert_not_stored(SECRET);
}

/// Forks the last run at its provider, and then replays the fork with no credentials and no provider.
#[track_caller]
pub fn assert_forks_and_replays(mut world: World, provider: Provider) {
    provider.set_script(vec![Turn::shell(SEARCH), Turn::shell(SEARCH), Turn::say("Forked.")]);
    let fork = world.runpen(&["fork", "--from", "2"]).ok();
    assert!(fork.stdout.contains("Forked."), "{fork:?}");
    assert_eq!(world.show()["commands"][0]["stdout"], "searched\n");
    world.assert_not_stored(SECRET);

    world.go_offline(provider);
    world.env.retain(|_, value| !value.to_string_lossy().contains(SECRET));
    world.sh("rm -rf ~/.aws ~/.config/gcloud ~/.config/anthropic ~/vault");
    let report = world.replay();
    assert_eq!(report["verdict"], "identical", "{report:#}");
}

#[test]
fn the_box_is_told_to_ask_no_metadata_service() {
    let mut world = world();
    // Only a shell runs here, and no SDK.
    world.env.retain(|name, _| !name.contains("METADATA"));
    let shown =
        world.in_box("echo $AWS_EC2_METADATA_DISABLED $METADATA_SERVER_DETECTION $NO_GCE_CHECK");
    assert_eq!(shown.ok().stdout, "true none true\n");
}
