//! An agent sends the same requests with and without runpen.

use runpen_matching::Normalisers;
use runpen_testkit::{Running, World};
use serde_json::{Value, json};

use crate::agents::set_up_greeting_task;
use crate::{RUNPEN, approving, for_each_agent, headless, main_calls, unboxed, world};

for_each_agent!(in_a_box, with_no_box);

/// Does the task from the same start with each command line, and compares what the provider got.
fn assert_same_requests(agent: &str, plain: &[&str], wrapped: &[&str]) {
    let mut world = world();
    let script = set_up_greeting_task(&world);
    // runpen would add its lines on the box and the directory rule to the model's instructions.
    world.write("~/.config/runpen/config.toml", "tell_model = false\nshell.cd = 'off'");
    world.sh("cp -a ~ ../../start");
    let [plain, wrapped] = [plain, &[&[RUNPEN], wrapped].concat()].map(|args| {
        world.sh("cd ../..; rm -rf home; cp -a start home");
        normalised_requests(&mut world, agent, script.clone(), args)
    });
    assert_eq!((plain.len(), wrapped.len()), (5, 5));
    for (plain, wrapped) in plain.iter().zip(&wrapped) {
        let [plain, wrapped] =
            [plain, wrapped].map(|request| format!("{request:#}").replace("\\n", "\n"));
        for (plain, wrapped) in plain.lines().zip(wrapped.lines()) {
            assert_eq!(plain, wrapped);
        }
        assert_eq!(plain.len(), wrapped.len());
    }
}

/// Runs the command line `args`, and returns the conversation's requests without what differs
/// between faithful runs.
fn normalised_requests(
    world: &mut World,
    agent: &str,
    mut script: Vec<runpen_scripted::Turn>,
    args: &[&str],
) -> Vec<Value> {
    // The task's fourth step prints the key, for which a box has a placeholder. Its replacement
    // writes to one stream only, since an agent that reads two pipes joins them in the order in
    // which it happens to wake.
    script[3] =
        runpen_scripted::Turn::shell("no-such-program; git commit -qam fix; git status -s >&2");
    let provider = world.provider_for(agent, script);
    world.set("NODE_EXTRA_CA_CERTS", world.env["SSL_CERT_FILE"].clone());
    Running::new(&mut world.command(args[0], &args[1..])).wait().ok();
    let normalisers = Normalisers::of(runpen_agents::by_program(agent).unwrap());
    let requests = main_calls(&provider).into_iter().map(|seen| {
        let mut names: Vec<_> = seen.headers.keys().map(|name| name.as_str()).collect();
        // `connection` is a hop-by-hop header, which ends at any proxy.
        names.retain(|name| *name != "connection");
        names.sort_unstable();
        json!([
            seen.host,
            seen.path,
            seen.query,
            seen.credential(),
            names,
            normalisers.request(&seen.body)
        ])
    });
    requests.collect()
}

fn in_a_box(agent: &str) {
    let prompts_off: &[&str] = match agent {
        "claude" => &["--dangerously-skip-permissions"],
        "codex" => &["--dangerously-bypass-approvals-and-sandbox"],
        "gemini" => &["--yolo", "--skip-trust"],
        "opencode" => &["--auto"],
        _ => &["--auto", "--standalone"],
    };
    // Claude Code refuses to skip its prompts when root runs it.
    let as_a_user = ["bwrap", "--unshare-user", "--uid", "1000", "--dev-bind", "/", "/", "--"];
    let plain = [
        if agent == "claude" { &as_a_user[..] } else { &[] },
        &headless(agent, "greet"),
        prompts_off,
    ]
    .concat();
    assert_same_requests(agent, &plain, &headless(agent, "greet"));
}

fn with_no_box(agent: &str) {
    let mut plain = approving(agent, "greet");
    if agent == "opencode2" {
        plain.push("--standalone");
    }
    assert_same_requests(agent, &plain, &unboxed(&approving(agent, "greet")));
}
