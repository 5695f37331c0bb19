//! Conversations after a kill, when the audit does not know the provider keys.

use runpen_agents::SharedEntries;
use runpen_host::{Level, Silent};

use super::driver::{KEY, NOTHING, World, provider_keys};
use crate::{Cleanup, SharedFolder};

/// One conversation's text on the host and in the box.
type Texts<'a> = [Option<&'a str>; 2];

/// A run starts with the conversation `host/chat`, `script` runs, and the run is killed. The texts
/// must be `after_kill` once the audit is done, and `at_next_run` once the keys are known again.
#[track_caller]
fn check(script: &str, name: &str, after_kill: Texts<'_>, at_next_run: Texts<'_>) {
    let world = World::new();
    world
        .sh_in(&world.top, "mkdir host box; printf a > host/chat; touch -t 200001010000 host/chat");
    let shared = SharedEntries { folder: world.top.join("host"), entries: vec!["chat*".into()] };
    let folder = SharedFolder::new(&shared, &world.top.join("box"));
    let start_run = || folder.sync(Some(&provider_keys()), Level::Note, &Silent);
    let texts = || ["host", "box"].map(|side| world.read(format!("{side}/{name}")));
    let owned = |texts: Texts<'_>| texts.map(|text| text.map(String::from));

    start_run();
    let scratch = world.scratch();
    world.write_list(&scratch, "r1", vec![Cleanup::SyncConversations(vec![folder.clone()])]);
    world.sh_in(&world.top, script);
    world.kill(scratch);

    assert_eq!(world.finish_killed_runs(), NOTHING);
    assert_eq!(texts(), owned(after_kill), "after the kill");
    start_run();
    assert_eq!(texts(), owned(at_next_run), "at the next run");
}

#[test]
fn the_boxs_changes_are_carried_after_a_kill() {
    check("", "chat", [Some("a"); 2], [Some("a"); 2]);
    check("printf b >> box/chat", "chat", [Some("ab"); 2], [Some("ab"); 2]);
    check("printf b > box/chat-2", "chat-2", [Some("b"); 2], [Some("b"); 2]);
    check("printf b > box/other", "other", [None, Some("b")], [None, Some("b")]);
}

#[test]
fn nothing_of_the_hosts_reaches_the_box_until_the_keys_are_known() {
    let with_key = format!("a{KEY}");
    let with_key = Some(with_key.as_str());
    let masked = [with_key, Some("aMASKED")];
    check(&format!("printf {KEY} >> host/chat"), "chat", [with_key, Some("a")], masked);
    check(&format!("printf a{KEY} > host/chat-2"), "chat-2", [with_key, None], masked);
    check("rm box/chat", "chat", [Some("a"), None], [Some("a"); 2]);
    check("rm host/chat", "chat", [None, Some("a")], [None, None]);
}

#[test]
fn a_conflict_waits_for_the_next_run() {
    let script = "printf bc >> host/chat; printf b >> box/chat";
    check(script, "chat", [Some("abc"), Some("ab")], [Some("abc"); 2]);
}
