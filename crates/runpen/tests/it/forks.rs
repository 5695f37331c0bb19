//! Forks of the real agents, checked at the provider; `compare`; `apply`.

use runpen_scripted::{Action, Provider, Script, Seen, Turn};
use runpen_testkit::{KEY, Screen, World, tool, wait_until};
use serde_json::{Value, json};

use crate::undo::record;
use crate::{RUNPEN, for_each_agent, headless, last_request, main_calls, pick, world};

const OTHER_KEY: &str = "made-up-key-of-another-vendor";

for_each_agent!(it_goes_on_with_its_own_provider_and_with_another, a_typed_session_is_forked_and_typed_into, a_fork_compacts_with_its_history [claude, codex, opencode, opencode2]);

#[track_caller]
fn fork(world: &World, args: &[&str]) -> String {
    world.runpen(&[&["fork", "--json"], args].concat()).ok().json()["id"].as_str().unwrap().into()
}

pub fn id(world: &World) -> String {
    world.show()["id"].as_str().unwrap().into()
}

fn thinking(turn: Turn) -> Turn {
    Turn { thinks: true, ..turn }
}

/// The prompts, the model's words, and the results.
fn story(seen: &Seen) -> Vec<String> {
    let messages = seen
        .conversation
        .iter()
        .flat_map(|it| &it.messages)
        .filter(|it| it.role != runpen_dialect::Role::System);
    messages
        .flat_map(|it| it.results.iter().map(|it| it.text.clone()).chain(it.texts.clone()))
        .collect()
}

fn it_goes_on_with_its_own_provider_and_with_another(agent: &str) {
    let mut world = world();
    world.sh("git init -q; echo old > notes; echo node_modules > .gitignore; git add .; git commit -qm first; mkdir node_modules; echo lent > node_modules/a");
    let start = [
        thinking(Turn::say("First.").and(Action::Read(world.path("notes")))),
        thinking(Turn::shell("mkdir sub; echo once | tee -a log; cd sub")),
    ];
    let script = |rest: &[Turn]| [&start, rest].concat();
    let provider = world.provider_for(
        agent,
        script(&[
            Turn::shell(format!("echo WRONG-TURN | tee {}", world.path("log").display())),
            Turn::say("Done."),
        ]),
    );
    let model: &[&str] = if agent == "claude" { &["--model", "claude-sonnet-4-5"] } else { &[] };
    world.runpen(&[&headless(agent, "the task"), model].concat()).ok();
    let (parent, recorded, before) = (id(&world), main_calls(&provider), world.fingerprint());

    let edit = Action::Edit { path: world.path("notes"), old: "old".into(), new: "new".into() };
    let look = format!(
        "pwd; cd {}; cat log notes node_modules/a; git log --format=%s",
        world.project.display()
    );
    provider.set_script(script(&[
        thinking(Turn::default().and(edit)),
        thinking(Turn::shell(&look)),
        Turn::say("Better."),
    ]));
    let own = fork(&world, &["--from", "3"]);
    let (asked, shown) = (main_calls(&provider).split_off(recorded.len()), world.show());
    assert_eq!(asked[0].conversation, recorded[2].conversation);
    assert!(asked.len() == 3 && asked.iter().all(|it| it.credential() == KEY));
    assert_eq!(
        (&shown["parent"], &shown["from"], &shown["coverage"]["complete"]),
        (&json!(parent), &json!(3), &json!(true))
    );
    let place = if agent == "claude" { "/sub" } else { "" };
    assert_eq!(
        pick(&shown["commands"], &["command", "stdout"]),
        json!([[look, format!("{}{place}\nonce\nnew\nlent\nfirst\n", world.project.display())]])
    );

    // A fork of that fork, with a hint, and with no key but the other vendor's.
    let (model, variable, url) = match agent {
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
    let (args, seen) =
        ([&*own, "--from", "2", "--model", model, "--prompt", "A hint."], provider.seen().len());
    let refused = world.runpen(&[&["fork"], &args[..]].concat());
    assert!(
        refused.stderr.contains(variable) && provider.seen().len() == seen && id(&world) == own,
        "{refused:?}"
    );
    world.set(variable, OTHER_KEY);
    provider.require_key(OTHER_KEY);
    let sides = thinking(Turn::shell(format!(
        "cp {} {}",
        world.path("notes").display(),
        world.path("copy").display()
    )));
    provider.set_script(script(&[
        Turn::default(),
        sides.and(Action::Shell("echo SIDE-$(echo B)".into())),
        Turn::say("Elsewhere."),
    ]));
    let other = fork(&world, &args);
    let all = provider.seen().split_off(seen);
    let calls: Vec<_> = all.iter().filter(|it| it.conversation.is_some()).collect();
    assert!(
        calls
            .iter()
            .all(|it| format!("{}{}", it.host, it.path) == url && it.credential() == OTHER_KEY),
        "{:?}",
        Vec::from_iter(calls.iter().map(|it| &it.path))
    );
    assert!(
        !format!("{all:?}").contains(KEY)
            && !format!("{:?}", Vec::from_iter(all.iter().map(|it| it.credential()))).contains(KEY)
    );
    let first =
        story(calls.iter().find(|it| !it.conversation.as_ref().unwrap().tools.is_empty()).unwrap())
            .concat();
    assert!(
        story(&asked[1]).iter().all(|it| first.contains(it)) && first.contains("A hint."),
        "{first}"
    );
    let last = last_request(&provider);
    assert!(
        last.contains("SIDE-B") && last.contains("Signed") && !last.contains("WRONG-TURN"),
        "{last}"
    );
    assert!(world.runpen(&["show"]).stdout.contains("the earlier model's reasoning"));
    assert!(
        world
            .runpen(&["diff", &parent, &other])
            .stdout
            .contains("+++ b/copy\n@@ -0,0 +1 @@\n+new\n")
    );
    assert_eq!(world.fingerprint(), before);
    world.assert_not_kept(OTHER_KEY);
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
    crate::fidelity::submit_first(&mut screen, &provider, "the task");
    screen.wait_for("Went wrong.");
    crate::fidelity::leave(&mut screen);
    let recorded = main_calls(&provider).pop().unwrap();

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
    crate::fidelity::leave(&mut screen);
    let last = story(&main_calls(&provider).pop().unwrap());
    assert!(
        last.starts_with(&story(&recorded)) && last.concat().contains("now copy it"),
        "{last:?}"
    );
    assert_eq!(pick(&world.show()["changes"], &["path"]), json!([["b"]]));

    // With no terminal, it runs to its end.
    let headless = world.runpen(&["replay", &id(&world), "--from", "3"]).ok();
    assert!(
        headless.stdout.contains("Copied it.")
            && story(&main_calls(&provider).pop().unwrap()) == last,
        "{headless:?}"
    );
    assert!(
        provider
            .seen()
            .iter()
            .all(|it| !String::from_utf8_lossy(&it.body).contains("Go on from step"))
    );
}

fn a_fork_compacts_with_its_history(agent: &str) {
    let mut world = world();
    let first = Turn::shell("echo EARLY-$(echo RESULT)");
    let provider = world.provider_for(agent, vec![first.clone(), Turn::say("Done.")]);
    world.runpen(&headless(agent, "the task")).ok();
    let (seen, summary) = (provider.seen().len(), "## Objective\n- THE-SUMMARY");
    let long = |text: &str| Turn { text: text.into(), ..Turn::shell("seq 5000") };
    let full = Turn { input_tokens: Some(990_000), ..long("THE-SUMMARY") };
    // In OpenCode 1 the summary is the answer to a question.
    let others = ["THE-SUMMARY", "What did we do so far"]
        .map(|it| (it.into(), vec![Turn::say("After."); 4]))
        .into();
    provider.set_script(Script {
        turns: vec![first, long("THE-SUMMARY"), full, Turn::say(summary)],
        others,
    });
    provider.summarise_with(summary);
    // Codex leaves the summary to its provider, so another vendor's must be translated.
    world.set("GEMINI_API_KEY", KEY);
    let model: &[&str] = if agent == "codex" { &["--model", "google/gemini-9"] } else { &[] };
    world.runpen(&[&["fork", "--from", "2"], model].concat()).ok();
    let bodies = Vec::from_iter(
        provider.seen()[seen..]
            .iter()
            .filter(|it| it.conversation.is_some())
            .map(|it| String::from_utf8_lossy(&it.body).into_owned()),
    );
    let [.., summarising, after] = &bodies[..] else { panic!("{}", bodies.len()) };
    assert!(summarising.contains("EARLY-RESULT"), "{}", world.runpen(&["show"]).stdout);
    assert!(
        after.contains("THE-SUMMARY") && !after.contains("EARLY-RESULT"),
        "{}",
        world.runpen(&["show"]).stdout
    );
}

const SDKS: &str = r#"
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
    ["OPENAI_API_KEY", "GEMINI_API_KEY"].into_iter().for_each(|name| world.set(name, KEY));
    let dialects = ["anthropic", "openai-chat", "openai-responses", "gemini"];
    let table = |it| {
        format!(
            "[providers.{it}]\nurl = 'https://llm.example/{it}/'\ndialect = '{it}'\nkey_env = 'OPENAI_API_KEY'\n"
        )
    };
    world.write("~/.config/runpen/config.toml", dialects.map(table).concat());
    world.write("agent.py", SDKS);
    let (python, said) = (
        tool("sdks/venv/bin").join("python"),
        json!(["Hé \"you\"\n", [{"x": "one"}, {"x": "🦀"}], 20]),
    );
    for from in dialects {
        world.runpen(&["exec", "--", python.to_str().unwrap(), "agent.py", from]);
        for to in dialects.into_iter().filter(|it| *it != from) {
            let forked =
                world.runpen(&["fork", "--from", "1", "--model", &format!("{to}/other")]).ok();
            assert_eq!(forked.json(), json!([said, said]), "{from} to {to}");
            assert_eq!(
                pick(&world.show()["exchanges"], &["dialect", "model"]),
                json!([[to, "other"], [to, "other"]])
            );
            assert!(provider.seen().pop().unwrap().path.starts_with(&format!("/{to}/v1")));
        }
    }
}

/// A provider of the settings', on loopback, whose model runs these commands after `earlier` steps.
pub fn local(world: &World, name: &str, earlier: usize, commands: &[&str]) -> Provider {
    let turns = std::iter::repeat_n(Turn::default(), earlier)
        .chain(commands.iter().map(|it| Turn::shell(*it)));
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
        local(&world, "good", 1, &["seq 3 > a; mkdir node_modules"]),
        local(&world, "endless", 1, &["true"; 9]),
    ];
    drop(local(&world, "gone", 0, &[]));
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
    let table = world
        .runpen(&[&args[..], &["endless/m", "--repeat", "2", "--max-tokens", "1"]].concat())
        .ok()
        .stdout;
    assert!(
        table.matches("unknown").count() == 2
            && table.matches("failed (stopped at `--max-tokens 1`)").count() == 2,
        "{table}"
    );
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

    let slow = local(&world, "slow", 1, &["sleep 999"]);
    let running =
        world.start(&[&args[..], &["good/m,slow/m,good/m", "--jobs", "1", "--json"]].concat());
    wait_until(|| !slow.seen().is_empty(), || "for the second fork".into());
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
    let _provider = local(
        &world,
        "good",
        1,
        &[
            "echo right > a; git commit -qam right; touch .envrc; echo x > .git/hooks/pre-push; git config core.pager evil",
        ],
    );
    let (parent, fork) = (id(&world), fork(&world, &["--from", "2", "--model", "good/m"]));
    world.write("mine", "edited\n");
    let expected = "right\nearly\nfirst\n M mine\n?? .envrc\n==> a <==\nright\n\n==> early <==\n1\n\n==> mine <==\nedited\n";
    for undo in [&["undo", "--dry-run"][..], &["undo", &parent, "--to", "2"], &["undo", &parent]] {
        world.runpen(undo).ok();
        let (before, applied) = (world.sh(STATE), world.runpen(&["apply", &fork]).ok());
        assert_eq!(world.sh(STATE), expected, "{undo:?}");
        assert!(
            applied.stderr.contains("may run on this machine: .envrc")
                && applied.stdout.contains(".git/config"),
            "{applied:?}"
        );
        world.runpen(&["undo"]).ok();
        assert_eq!(world.sh(STATE), before, "{undo:?}");
    }
    world.write("a", "also edited\n");
    let refused: Value = world.runpen(&["apply", &fork, "--json"]).json();
    assert_eq!((&refused["conflicts"], &refused["written"]), (&json!(["a"]), &json!(false)));
    assert_eq!(
        world.sh("$RUNPEN apply --force >&2; cat a; $RUNPEN undo >&2; cat a"),
        "right\nalso edited\n"
    );
    assert!(world.runpen(&["apply", &parent]).stderr.contains("is no fork"));
}
