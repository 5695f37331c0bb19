//! Forks of the real agents, checked at the provider; `compare`; `apply`.

use runpen_scripted::{Action, Provider, ReceivedRequest, Script, Turn};
use runpen_testkit::{KEY, Screen, World, tool, wait_until};
use serde_json::{Value, json};

use crate::undo::record;
use crate::{RUNPEN, for_each_agent, headless, last_request, main_calls, pick, world};

const OTHER_KEY: &str = "made-up-key-of-another-vendor";

for_each_agent!(it_goes_on_with_its_own_provider_and_with_another, a_typed_session_is_forked_and_typed_into, a_fork_compacts_with_its_history [claude, codex, opencode, opencode2]);

#[track_caller]
/// Runs `runpen fork`, and returns the new run's id.
fn fork(world: &World, args: &[&str]) -> String {
    world.runpen(&[&["fork", "--json"], args].concat()).ok().json()["id"].as_str().unwrap().into()
}

pub fn last_run_id(world: &World) -> String {
    world.show()["id"].as_str().unwrap().into()
}

fn thinking(turn: Turn) -> Turn {
    Turn { thinks: true, ..turn }
}

/// The texts of a request's conversation: the prompts, the model's words, and the tools' results.
fn conversation_texts(seen: &ReceivedRequest) -> Vec<String> {
    let messages = seen
        .conversation
        .iter()
        .flat_map(|conversation| &conversation.messages)
        .filter(|message| message.role != runpen_dialect::Role::System);
    messages
        .flat_map(|message| {
            message.results.iter().map(|result| result.text.clone()).chain(message.texts.clone())
        })
        .collect()
}

fn it_goes_on_with_its_own_provider_and_with_another(agent: &str) {
    let mut world = world();
    world.sh("git init -q; echo old > notes; echo node_modules > .gitignore; git add .; git commit -qm first; mkdir node_modules; echo lent > node_modules/a");

    // The parent goes wrong at step 3.
    let first_turns = [
        thinking(Turn::say("First.").and(Action::Read(world.path("notes")))),
        thinking(Turn::shell("mkdir sub; echo once | tee -a log; cd sub")),
    ];
    let script = |rest: &[Turn]| [&first_turns, rest].concat();
    let provider = world.provider_for(
        agent,
        script(&[
            Turn::shell(format!("echo WRONG-TURN | tee {}", world.path("log").display())),
            Turn::say("Done."),
        ]),
    );
    let model: &[&str] = if agent == "claude" { &["--model", "claude-sonnet-4-5"] } else { &[] };
    world.runpen(&[&headless(agent, "the task"), model].concat()).ok();
    let parent = last_run_id(&world);
    let parent_calls = main_calls(&provider);
    let before = world.fingerprint();

    // A fork from step 3 has the parent's history, files and directory as they were before it.
    let edit = Action::Edit { path: world.path("notes"), old: "old".into(), new: "new".into() };
    let inspect = format!(
        "pwd; cd {}; cat log notes node_modules/a; git log --format=%s",
        world.project.display()
    );
    provider.set_script(script(&[
        thinking(Turn::default().and(edit)),
        thinking(Turn::shell(&inspect)),
        Turn::say("Better."),
    ]));
    let own_fork = fork(&world, &["--from", "3"]);
    let fork_calls = main_calls(&provider).split_off(parent_calls.len());
    let shown = world.show();
    // Claude Code's billing line is new in each request.
    let [forked, recorded] = [&fork_calls[0], &parent_calls[2]].map(|call| {
        let mut conversation = call.conversation.clone().unwrap();
        conversation.instructions.retain(|text| !text.starts_with("x-anthropic-billing-header:"));
        conversation
    });
    assert_eq!(forked, recorded);
    assert!(fork_calls.len() == 3 && fork_calls.iter().all(|call| call.credential() == KEY));
    assert_eq!(
        (&shown["parent"], &shown["from"], &shown["coverage"]["complete"]),
        (&json!(parent), &json!(3), &json!(true))
    );
    let subfolder = if agent == "claude" { "/sub" } else { "" };
    assert_eq!(
        pick(&shown["commands"], &["command", "stdout"]),
        json!([[
            inspect,
            format!("{}{subfolder}\nonce\nnew\nlent\nfirst\n", world.project.display())
        ]])
    );

    // A fork of that fork, with a hint and another vendor's model, is refused without that
    // vendor's key.
    let (model, key_variable, url) = match agent {
        "claude" => (
            "google/gemini-9",
            "GEMINI_API_KEY",
            "generativelanguage.googleapis.com/v1beta/models/gemini-9:streamGenerateContent",
        ),
        "codex" => ("anthropic/claude-9", "ANTHROPIC_API_KEY", "api.anthropic.com/v1/messages"),
        "opencode" => (
            "opencode-go/glm-5.3-flash",
            "OPENCODE_API_KEY",
            "opencode.ai/inference/go/openai/v1/chat/completions",
        ),
        _ => ("openai/gpt-9", "OPENAI_API_KEY", "api.openai.com/v1/responses"),
    };
    let args = [&*own_fork, "--from", "2", "--model", model, "--prompt", "A hint."];
    let seen_before = provider.requests().len();
    let refused = world.runpen(&[&["fork"], &args[..]].concat());
    assert!(
        refused.stderr.contains(key_variable)
            && provider.requests().len() == seen_before
            && last_run_id(&world) == own_fork,
        "{refused:?}"
    );

    // With the key, every model call goes to the other vendor, and none has the first key.
    world.set(key_variable, OTHER_KEY);
    provider.require_key(OTHER_KEY);
    let copy_turn = thinking(Turn::shell(format!(
        "cp {} {}",
        world.path("notes").display(),
        world.path("copy").display()
    )));
    provider.set_script(script(&[
        Turn::default(),
        copy_turn.and(Action::Shell("echo SIDE-$(echo B)".into())),
        Turn::say("Elsewhere."),
    ]));
    let other_fork = fork(&world, &args);
    let new_requests = provider.requests().split_off(seen_before);
    let calls: Vec<_> = new_requests.iter().filter(|call| call.conversation.is_some()).collect();
    assert!(
        calls
            .iter()
            .all(|call| format!("{}{}", call.host, call.path) == url
                && call.credential() == OTHER_KEY),
        "{:?}",
        Vec::from_iter(calls.iter().map(|call| &call.path))
    );
    assert!(
        !format!("{new_requests:?}").contains(KEY)
            && !format!(
                "{:?}",
                Vec::from_iter(new_requests.iter().map(|request| request.credential()))
            )
            .contains(KEY)
    );

    // The other vendor's model gets the history and the hint, and nothing of the wrong turn.
    let first_texts = conversation_texts(
        calls.iter().find(|call| !call.conversation.as_ref().unwrap().tools.is_empty()).unwrap(),
    )
    .concat();
    assert!(
        conversation_texts(&fork_calls[1]).iter().all(|text| first_texts.contains(text))
            && first_texts.contains("A hint."),
        "{first_texts}"
    );
    let last_body = last_request(&provider);
    assert!(
        last_body.contains("SIDE-B")
            && last_body.contains("Signed")
            && !last_body.contains("WRONG-TURN"),
        "{last_body}"
    );

    // The fork is a run like any other, and has left the project alone.
    assert!(world.runpen(&["show"]).stdout.contains("the earlier model's reasoning"));
    assert!(
        world
            .runpen(&["diff", &parent, &other_fork])
            .stdout
            .contains("+++ b/copy\n@@ -0,0 +1 @@\n+new\n")
    );
    assert_eq!(world.fingerprint(), before);
    world.assert_not_stored(OTHER_KEY);
    world.go_offline(provider);
    world.assert_replays_identical();
}

fn a_typed_session_is_forked_and_typed_into(agent: &str) {
    let mut world = world();
    world.write("~/.config/opencode/opencode.json", r#"{"model": "anthropic/claude-sonnet-4-5"}"#);
    let provider =
        world.provider_for(agent, vec![Turn::shell("touch a"), Turn::say("Went wrong.")]);
    let mut screen = Screen::start(&world, RUNPEN, &[agent]);
    crate::fidelity::wait_until_ready(&mut screen, agent);
    crate::fidelity::submit_first_prompt(&mut screen, &provider, "the task");
    screen.wait_for("Went wrong.");
    crate::fidelity::exit_agent(&mut screen);
    let recorded = main_calls(&provider).pop().unwrap();

    // The fork goes on from step 2 by itself, and then takes a typed prompt.
    provider.set_script(vec![
        Turn::default(),
        Turn::say("Went right."),
        Turn::shell("cp a b"),
        Turn::say("Copied it."),
    ]);
    let mut screen = Screen::start(&world, RUNPEN, &["fork", "--from", "2"]);
    screen.wait_for("Went right.");
    screen.submit("now copy it");
    screen.wait_for("Copied it.");
    crate::fidelity::exit_agent(&mut screen);
    let last_texts = conversation_texts(&main_calls(&provider).pop().unwrap());
    assert!(
        last_texts.starts_with(&conversation_texts(&recorded))
            && last_texts.concat().contains("now copy it"),
        "{last_texts:?}"
    );
    assert_eq!(pick(&world.show()["changes"], &["path"]), json!([["b"]]));

    // With no terminal, a fork runs to its end.
    let headless = world.runpen(&["replay", &last_run_id(&world), "--from", "3"]).ok();
    assert!(
        headless.stdout.contains("Copied it.")
            && conversation_texts(&main_calls(&provider).pop().unwrap()) == last_texts,
        "{headless:?}"
    );
    assert!(
        provider
            .requests()
            .iter()
            .all(|request| !String::from_utf8_lossy(&request.body).contains("Go on from step"))
    );
}

fn a_fork_compacts_with_its_history(agent: &str) {
    let mut world = world();
    let first_turn = Turn::shell("echo EARLY-$(echo RESULT)");
    let provider = world.provider_for(agent, vec![first_turn.clone(), Turn::say("Done.")]);
    world.runpen(&headless(agent, "the task")).ok();
    let seen_before = provider.requests().len();
    let summary = "## Objective\n- THE-SUMMARY";
    let long_turn = |text: &str| Turn { text: text.into(), ..Turn::shell("seq 5000") };
    let full_context = Turn { input_tokens: Some(990_000), ..long_turn("THE-SUMMARY") };
    // In OpenCode 1 the summary is the answer to a question.
    let others = ["THE-SUMMARY", "What did we do so far"]
        .map(|phrase| (phrase.into(), vec![Turn::say("After."); 4]))
        .into();
    provider.set_script(Script {
        turns: vec![first_turn, long_turn("THE-SUMMARY"), full_context, Turn::say(summary)],
        others,
    });
    provider.summarise_with(summary);
    // Codex leaves the summary to its provider, so another vendor's must be translated.
    world.set("GEMINI_API_KEY", KEY);
    let model: &[&str] = if agent == "codex" { &["--model", "google/gemini-9"] } else { &[] };
    world.runpen(&[&["fork", "--from", "2"], model].concat()).ok();
    let bodies = Vec::from_iter(
        provider.requests()[seen_before..]
            .iter()
            .filter(|request| request.conversation.is_some())
            .map(|request| String::from_utf8_lossy(&request.body).into_owned()),
    );
    let [.., summarising, after] = &bodies[..] else { panic!("{}", bodies.len()) };
    assert!(summarising.contains("EARLY-RESULT"), "{}", world.runpen(&["show"]).stdout);
    assert!(
        after.contains("THE-SUMMARY") && !after.contains("EARLY-RESULT"),
        "{}",
        world.runpen(&["show"]).stdout
    );
}

/// Asks through the SDK of the dialect in its argument, streamed and not, and prints each answer's
/// text, tool inputs and output tokens.
const SDK_CLIENT: &str = r#"
import json, sys
hi, schema = [{"role": "user", "content": "hi"}], {"type": "object", "properties": {"x": {"type": "string"}}}
if sys.argv[1] == "anthropic":
    import anthropic
    api = anthropic.Anthropic(_strict_response_validation=True).messages
    asked = dict(model="m", max_tokens=99, messages=hi, tools=[{"name": "t", "input_schema": schema}])
    with api.stream(**asked) as stream:
        both = [stream.get_final_message(), api.create(**asked)]
    said = [[it.content[0].text, [call.input for call in it.content[1:] if call.type == "tool_use"], it.usage.output_tokens] for it in both]
elif sys.argv[1] == "openai-chat":
    import openai
    api = openai.OpenAI(_strict_response_validation=True).chat.completions
    asked = dict(model="m", messages=hi, tools=[{"type": "function", "function": {"name": "t", "parameters": schema, "strict": True}}])
    with api.stream(**asked) as stream:
        both = [stream.get_final_completion(), api.create(**asked)]
    said = [[it.choices[0].message.content, [json.loads(call.function.arguments) for call in it.choices[0].message.tool_calls], it.usage.completion_tokens] for it in both]
elif sys.argv[1] == "openai-responses":
    import openai
    api = openai.OpenAI(_strict_response_validation=True).responses
    asked = dict(model="m", input="hi", tools=[{"type": "function", "name": "t", "parameters": schema}])
    with api.stream(**asked) as stream:
        both = [stream.get_final_response(), api.create(**asked)]
    said = [[it.output_text, [json.loads(call.arguments) for call in it.output[1:]], it.usage.output_tokens] for it in both]
else:
    from google import genai
    client = genai.Client()
    asked = dict(model="m", contents="hi", config={"tools": [{"function_declarations": [{"name": "t", "parameters": schema}]}]})
    both = [list(client.models.generate_content_stream(**asked)), [client.models.generate_content(**asked)]]
    parts = [[part for chunk in it for part in chunk.parts] for it in both]
    said = [["".join(p.text or "" for p in ps), [p.function_call.args for p in ps if p.function_call], it[-1].usage_metadata.candidates_token_count] for ps, it in zip(parts, both)]
print(json.dumps(said))
"#;

#[test]
fn the_providers_own_sdks_read_the_translated_answers_of_all_twelve_pairs() {
    let mut world = world();
    let call = |text: &str| Action::Tool("t".into(), json!({"x": text}));
    let provider = world.provider(vec![Turn::say("Hé \"you\"\n").and(call("one")).and(call("🦀"))]);
    for name in ["OPENAI_API_KEY", "GEMINI_API_KEY"] {
        world.set(name, KEY);
    }
    let dialects = ["anthropic", "openai-chat", "openai-responses", "gemini"];
    let provider_table = |dialect| {
        format!(
            "[providers.{dialect}]\nurl = 'https://llm.example/{dialect}/'\ndialect = '{dialect}'\nkey_env = 'OPENAI_API_KEY'\n"
        )
    };
    world.write("~/.config/runpen/config.toml", dialects.map(provider_table).concat());
    world.write("agent.py", SDK_CLIENT);
    let python = tool("sdks/venv/bin").join("python");
    let answer = json!(["Hé \"you\"\n", [{"x": "one"}, {"x": "🦀"}], 20]);
    for from in dialects {
        world.runpen(&["exec", "--", python.to_str().unwrap(), "agent.py", from]);
        for to in dialects.into_iter().filter(|dialect| *dialect != from) {
            let forked =
                world.runpen(&["fork", "--from", "1", "--model", &format!("{to}/other")]).ok();
            assert_eq!(forked.json(), json!([answer, answer]), "{from} to {to}");
            assert_eq!(
                pick(&world.show()["exchanges"], &["dialect", "model"]),
                json!([[to, "other"], [to, "other"]])
            );
            assert!(provider.requests().pop().unwrap().path.starts_with(&format!("/{to}/v1")));
        }
    }
}

/// Starts a provider on loopback and adds it to the settings as `name`. Its model runs `commands`,
/// one step each, after `earlier_steps` steps of history.
pub fn local_provider(
    world: &World,
    name: &str,
    earlier_steps: usize,
    commands: &[&str],
) -> Provider {
    let turns = std::iter::repeat_n(Turn::default(), earlier_steps)
        .chain(commands.iter().map(|command| Turn::shell(*command)));
    let provider = Provider::start(Vec::from_iter(turns)).unwrap();
    world.sh(&format!("mkdir -p ~/.config/runpen; printf '[providers.{name}]\\nurl = \"{}\"\\n' >> ~/.config/runpen/config.toml", provider.url()));
    provider
}

#[test]
fn compare_checks_each_fork_in_its_box_and_bounds_it() {
    let mut world = world();
    record(&mut world, &["echo 1 > a", "echo wrong > a"]);
    world.env.remove("HTTP_PROXY");
    let _providers = [
        local_provider(&world, "good", 1, &["seq 3 > a; mkdir node_modules"]),
        local_provider(&world, "endless", 1, &["true"; 9]),
    ];
    drop(local_provider(&world, "gone", 0, &[]));
    world.sh("printf '[prices.\"good/m\"]\\ninput = 0\\noutput = 1000\\n' >> ~/.config/runpen/config.toml");
    let args = [
        "compare",
        "--from",
        "2",
        "--verify",
        "touch litter; test -d node_modules && grep 3 a",
        "--max-steps",
        "4",
        "--models",
    ];

    // One provider is gone, one model passes the check, and one is stopped at the limit on steps.
    let rows =
        world.runpen(&[&args[..], &["gone/m,good/m,endless/m", "--json"]].concat()).ok().json();
    assert_eq!(
        pick(&rows, &["model", "passed", "steps", "cost", "added", "removed"]),
        json!([
            ["gone/m", false, 1, 0.0, 0, 0],
            ["good/m", true, 2, 0.04, 2, 0],
            ["endless/m", false, 4, null, 0, 0]
        ]),
        "{rows}"
    );
    assert!(
        rows[0]["error"].is_string()
            && rows[2]["error"] == "stopped at `--max-steps 4`"
            && !world.path("litter").exists()
    );

    // A limit on tokens stops each repeat, and a model with no price has an unknown cost.
    let table = world
        .runpen(&[&args[..], &["endless/m", "--repeat", "2", "--max-tokens", "1"]].concat())
        .ok()
        .stdout;
    assert!(
        table.matches("unknown").count() == 3
            && table.matches("failed (stopped at `--max-tokens 1`)").count() == 2,
        "{table}"
    );

    let unpriced = world.runpen(&[&args[..], &["good/m,endless/m", "--max-cost", "1"]].concat());
    assert!(unpriced.stderr.starts_with("error: `--max-cost 1` cannot be kept, since `endless/m`"));
    let capped = [&args[..], &["good/m", "--max-cost", "0.01", "--json"]].concat();
    assert_eq!(
        pick(&world.runpen(&capped).ok().json(), &["cost", "error"]),
        json!([[0.02, "stopped at `--max-cost 0.01`"]])
    );

    // A model or a step that cannot be used is refused before any fork starts.
    for (model, error) in [
        ("good/m,nobody/m", "no provider `nobody`"),
        ("google/m", "GEMINI_API_KEY"),
        ("good/", "not a model's name"),
    ] {
        let refused = world.runpen(&[&args[..], &[model]].concat());
        assert!(
            refused.status.code() == Some(2)
                && refused.stderr.contains(error)
                && !refused.stderr.contains("starting"),
            "{refused:?}"
        );
    }
    assert!(world.runpen(&["fork", "--from", "9"]).stderr.contains("has no step 9"));

    // An interrupt keeps the finished fork's result, and starts no further fork.
    let slow = local_provider(&world, "slow", 1, &["sleep 999"]);
    let running =
        world.start(&[&args[..], &["good/m,slow/m,good/m", "--jobs", "1", "--json"]].concat());
    wait_until(|| !slow.requests().is_empty(), || "for the second fork".into());
    running.signal(rustix::process::Signal::INT);
    let ended = running.wait();
    assert_eq!(
        (ended.status.code(), pick(&ended.json(), &["passed", "error"])),
        (Some(130), json!([[true, null], [false, "interrupted"]]))
    );
}

#[test]
fn apply_brings_a_fork_home_from_any_state_of_its_parent_and_is_undone() {
    const STATE: &str = "git fsck --full --no-dangling; git log --format=%s; git status -s; tail *; ls .git/hooks | sed /sample/d; git config core.pager || true";
    let mut world = world();
    world.sh("git init -q; echo 0 | tee a mine; git add .; git commit -qm first");
    record(
        &mut world,
        &[
            "echo 1 > early; git add .; git commit -qm early",
            "echo wrong | tee a stray; git add .; git commit -qm wrong",
        ],
    );
    world.env.remove("HTTP_PROXY");
    let _provider = local_provider(
        &world,
        "good",
        1,
        &[
            "echo right > a; git commit -qam right; touch .envrc; echo x > .git/hooks/pre-push; git config core.pager evil",
        ],
    );
    let parent = last_run_id(&world);
    let fork = fork(&world, &["--from", "2", "--model", "good/m"]);
    world.write("mine", "edited\n");
    let expected = "right\nearly\nfirst\n M mine\n?? .envrc\n==> a <==\nright\n\n==> early <==\n1\n\n==> mine <==\nedited\n";

    // The result is the same whether the parent is whole, partly undone or wholly undone.
    for undo in [&["undo", "--dry-run"][..], &["undo", &parent, "--to", "2"], &["undo", &parent]] {
        world.runpen(undo).ok();
        let before = world.sh(STATE);
        let applied = world.runpen(&["apply", &fork]).ok();
        assert_eq!(world.sh(STATE), expected, "{undo:?}");
        assert!(
            applied.stderr.contains("may run on this machine: .envrc")
                && applied.stdout.contains(".git/config"),
            "{applied:?}"
        );
        world.runpen(&["undo"]).ok();
        assert_eq!(world.sh(STATE), before, "{undo:?}");
    }

    // The user's edit to the same file is a conflict, and is not lost even with `--force`.
    world.write("a", "also edited\n");
    let refused: Value = world.runpen(&["apply", &fork, "--json"]).json();
    assert_eq!((&refused["conflicts"], &refused["written"]), (&json!(["a"]), &json!(false)));
    assert_eq!(
        world.sh("$RUNPEN apply --force >&2; cat a; $RUNPEN undo >&2; cat a"),
        "right\nalso edited\n"
    );
    assert!(world.runpen(&["apply", &parent]).stderr.contains("is no fork"));
}

/// A world in which the built-in agent has been recorded running `command`, with its provider still up.
fn recorded_command(command: &str, flags: &str) -> (World, Provider) {
    let mut world = world();
    let provider = Provider::start(vec![Turn::shell(command), Turn::say("Done.")]).unwrap();
    world.set("HTTP_PROXY", provider.url());
    world.put_on_path("~/bin");
    world.sh(&format!(
        "mkdir ~/bin; ln -s $RUNPEN ~/bin/runpen-demo-agent; umask 022; $RUNPEN {flags} exec -- runpen-demo-agent go"
    ));
    (world, provider)
}

#[test]
fn a_fork_has_its_parents_umask_and_so_replays() {
    let (world, _provider) = recorded_command("umask; touch made", "");
    world.sh("umask 077; $RUNPEN fork --from 1");
    assert_eq!(world.show()["commands"][0]["stdout"], "0022\n");
    world.assert_replays_identical();
}

#[test]
fn a_fork_whose_check_is_interrupted_is_whole() {
    let (world, _provider) = recorded_command("touch made", "");
    let marker = format!("sleep 8{}", std::process::id());
    let run = world.start(&["fork", "--from", "1", "--verify", &marker]);
    let is_checking = || world.sh(&format!("pgrep -fc '^{marker}$' || true")) != "0\n";
    wait_until(is_checking, || "for the check".into());
    run.signal(rustix::process::Signal::INT);
    assert!(run.wait().stderr.ends_with("error: interrupted\n"));
    assert_eq!(world.show()["status"], "finished");
    world.assert_replays_identical();
}

#[test]
fn a_loose_replay_of_a_run_with_no_checkpoints_stores_no_key() {
    let (mut world, _provider) = recorded_command("true", "--no-fs");
    world.set("OPENAI_API_KEY", KEY);
    world.write("sub/.env", format!("OPENAI_API_KEY={KEY}"));
    world.runpen(&["replay", "--loose"]).ok();
    // No run refers to that copy of the project, so only the packs themselves can show it.
    let store = runpen_store::Store::open(&world.store()).unwrap();
    let objects = store.open_run(&last_run_id(&world)).unwrap().objects;
    let is_stored = |text: String| objects.contains(runpen_store::Hash::of(text.as_bytes()));
    assert!(!is_stored(format!("OPENAI_API_KEY={KEY}")));
    let placeholder = world.in_box("printf %s $OPENAI_API_KEY").ok().stdout;
    assert!(is_stored(format!("OPENAI_API_KEY={placeholder}")));
}
