//! Forks against the rules of real providers: threads, bound thinking, settings and errors.

use runpen_scripted::{Provider, Script, Turn};
use runpen_testkit::{KEY, Origin, Running, Screen, World, tool, wait_until};
use serde_json::{Value, json};

use crate::forks::last_run_id;
use crate::{RUNPEN, for_each_agent, headless, last_request, main_calls, pick, world};

for_each_agent!(an_exhausted_quota_is_not_retried);

const ANTHROPIC: &str = "https://api.anthropic.com";
const REFUSED_REASONING: &str = "earlier reasoning that the provider would not take back";

/// A model that thinks before each of these commands, and then ends.
fn thinking_script(commands: &[&str]) -> Vec<Turn> {
    let turns = commands.iter().map(|command| Turn::shell(*command)).chain([Turn::say("Done.")]);
    turns.map(|turn| Turn { thinks: true, ..turn }).collect()
}

#[track_caller]
fn fork(world: &World, args: &[&str]) -> Value {
    world.runpen(&[&["fork", "--json"], args].concat()).ok().json()
}

fn has_lost(outcome: &Value, what: &str) -> bool {
    outcome["lost"].as_array().unwrap().contains(&json!(what))
}

fn last_body(provider: &Provider) -> Value {
    serde_json::from_str(&last_request(provider)).unwrap()
}

#[test]
fn message_threads_are_off_unless_asked_for_and_a_fork_rebuilds_them() {
    let mut world = world();
    let provider =
        world.provider(thinking_script(&["echo ONE-$((1))", "mkdir sub; cd sub", "echo three"]));
    provider.switch_threads_on();
    world.runpen(&headless("claude", "the task")).ok();
    assert_eq!(last_body(&provider)["thread"], Value::Null);

    world.set("CLAUDE_CODE_TETHER_LIVE", "1");
    world.set("OPENAI_API_KEY", KEY);
    world.runpen(&headless("claude", "the task")).ok();
    assert_eq!(last_body(&provider)["thread"]["type"], "continue");
    let parent = last_run_id(&world);
    for model in [&[][..], &["--model", "openai/gpt-5.5"]] {
        let outcome = fork(&world, &[&[&parent, "--from", "3"], model].concat());
        let last = last_request(&provider);
        assert!(
            outcome["steps"] == 2 && last.contains("the task") && last.contains("ONE-1"),
            "{last}"
        );
    }
    assert_eq!(provider.refusals(), [""; 0]);
    world.assert_replays_identical();
}

/// An agent that leaves its history with OpenAI, and sends only each new result.
const CHAINING_AGENT: &str = r#"
import json, os, subprocess, urllib.request
request = {"input": "the task"}
while True:
    body = json.dumps({"model": "m", "tools": [{"type": "function", "name": "bash"}], **request})
    headers = {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
    answer = json.load(urllib.request.urlopen(urllib.request.Request("https://api.openai.com/v1/responses", body.encode(), headers)))
    if (call := answer["output"][-1])["type"] != "function_call":
        break
    output = subprocess.run(["bash", "-c", json.loads(call["arguments"])["command"]], capture_output=True, text=True).stdout
    request = {"previous_response_id": answer["id"], "input": [{"type": "function_call_output", "call_id": call["call_id"], "output": output}]}
"#;

#[test]
fn a_chain_of_stored_responses_is_forked_with_its_whole_history() {
    let mut world = world();
    let provider = world.provider(thinking_script(&["echo a >> log", "echo b >> log", "cat log"]));
    world.set("OPENAI_API_KEY", KEY);
    world.write("agent.py", CHAINING_AGENT);
    world.runpen(&["exec", "--", "python3", "agent.py"]).ok();
    let parent = last_run_id(&world);
    for model in ["m", "anthropic/m"] {
        fork(&world, &[&parent, "--from", "2", "--model", model]);
        assert_eq!(pick(&world.show()["commands"], &["stdout"]), json!([[""], ["a\nb\n"]]));
        assert!(last_request(&provider).contains("the task"), "{model}");
    }
    world.assert_replays_identical();
}

#[test]
fn a_typed_session_is_compared_though_its_thinking_is_bound_to_other_tools() {
    let mut world = world();
    let provider = world.provider(thinking_script(&["touch a"]));
    let mut screen = Screen::start(&world, RUNPEN, &["claude", "--model", "claude-opus-5-5"]);
    crate::fidelity::wait_until_ready(&mut screen, "claude");
    crate::fidelity::submit_first_prompt(&mut screen, &provider, "the task");
    screen.wait_for("Done.");
    crate::fidelity::exit_agent(&mut screen);

    let args = ["compare", "--from", "2", "--json", "--models", "claude-opus-5-5,claude-fable-5-1"];
    let rows = world.runpen(&args).ok().json();
    assert_eq!(pick(&rows, &["exit_code", "error"]), json!([[0, null], [0, null]]));
    assert!(has_lost(&rows[0], REFUSED_REASONING) && provider.refusals().is_empty(), "{rows}");
}

/// An agent on Anthropic's API with no SDK. It first asks for a title, with the very prompt of its
/// work. That prompt is in the file `task`, and its system prompt has the size of the file `log`.
const TITLED_AGENT: &str = r#"
import json, os, subprocess, sys, urllib.request
def ask(messages, **more):
    body = json.dumps({"model": "claude-opus-5-5", "max_tokens": 9999, "messages": messages, **more})
    request = urllib.request.Request(sys.argv[1] + "/v1/messages", body.encode(), {"x-api-key": os.environ["ANTHROPIC_API_KEY"]})
    try:
        return json.load(urllib.request.urlopen(request))["content"]
    except urllib.error.HTTPError:
        sys.exit(0)
history = [{"role": "user", "content": open("task").read()}]
system = f"The log has {os.path.getsize('log')} bytes."
ask(history, system="Write a title.")
while (said := ask(history, system=system, tools=[{"name": "bash", "input_schema": {}}]))[-1]["type"] == "tool_use":
    output = subprocess.run(["bash", "-c", said[-1]["input"]["command"]], capture_output=True, text=True).stdout
    history += [{"role": "assistant", "content": said}, {"role": "user", "content": [{"type": "tool_result", "tool_use_id": said[-1]["id"], "content": output}]}]
"#;

fn record_titled_agent(url: &str, commands: &[&str]) -> (World, Provider) {
    let mut world = world();
    let provider = world.provider(thinking_script(commands));
    world.write("agent.py", TITLED_AGENT);
    world.write("task", "keep a log");
    world.write("log", "");
    world.set("ANTHROPIC_BASE_URL", url);
    world.runpen(&["exec", "--", "python3", "agent.py", url]).ok();
    (world, provider)
}

#[test]
fn a_title_gets_no_history_and_a_fork_that_cannot_find_its_conversation_fails() {
    let commands = ["echo a >> log", "echo b >> log; cat log", "echo paint the shed > task"];
    let (world, provider) = record_titled_agent(ANTHROPIC, &commands);
    let parent = last_run_id(&world);
    let seen_before = provider.requests().len();
    let outcome = fork(&world, &["--from", "3"]);
    assert_eq!(pick(&world.show()["commands"], &["stdout"]), json!([["a\nb\n"], [""]]));
    let title = provider.requests()[seen_before].conversation.clone().unwrap();
    assert!(title.tools.is_empty() && title.messages.len() == 1, "{title:?}");
    assert!(has_lost(&outcome, REFUSED_REASONING), "{outcome}");
    world.assert_replays_identical();

    // The fork's own fork finds the conversation too.
    fork(&world, &[&last_run_id(&world), "--from", "2"]);
    assert_eq!(world.show()["commands"][0]["stdout"], "a\nb\n");

    // At the last step the program has another task, and it hides the error that it gets.
    let failed = world.runpen(&["fork", &parent, "--from", "5", "--json", "--verify", "true"]);
    assert!(failed.stderr.contains("did not start the recorded conversation again"), "{failed:?}");
    assert_eq!((failed.status.code(), &failed.json()["passed"]), (Some(1), &json!(false)));
}

#[test]
fn thinking_that_a_gateway_refuses_is_taken_out_once() {
    let (world, provider) =
        record_titled_agent("https://llm.example", &["echo a >> log", "true", "true"]);
    let outcome = fork(&world, &["--from", "3"]);
    assert!(has_lost(&outcome, REFUSED_REASONING) && outcome["steps"] == 4, "{outcome}");
    assert_eq!(provider.refusals().len(), 1);
    // The fork's own two turns have kept their thinking.
    assert_eq!(last_request(&provider).matches("\"signature\"").count(), 2);
}

#[test]
fn built_in_providers_refuse_nothing() {
    let (mut world, provider) = record_titled_agent(ANTHROPIC, &["true", "true", "true"]);
    let parent = last_run_id(&world);
    world.set("AZURE_OPENAI_ENDPOINT", "https://mine.openai.azure.com");
    for (key_variable, model, host) in [
        ("DEEPSEEK_API_KEY", "deepseek/deepseek-v4-pro", "api.deepseek.com"),
        ("MISTRAL_API_KEY", "mistral/devstral-latest", "api.mistral.ai"),
        ("AZURE_OPENAI_API_KEY", "azure/gpt-5.5", "mine.openai.azure.com"),
        ("OPENROUTER_API_KEY", "openrouter/google/gemini-3.1-pro-preview", "openrouter.ai"),
    ] {
        world.set(key_variable, KEY);
        let outcome =
            fork(&world, &[&parent, "--from", "3", "--model", model, "--prompt", "A hint."]);
        assert_eq!((&outcome["error"], provider.refusals()), (&Value::Null, Vec::new()), "{model}");
        assert!(last_request(&provider).contains("A hint."));
        assert_eq!(main_calls(&provider).pop().unwrap().host, host);
    }
}

#[test]
fn opencodes_settings_are_fitted_to_another_model_of_its_provider() {
    let mut world = world();
    let provider = world.provider(vec![Turn::shell("true"), Turn::say("Done.")]);
    let model = "anthropic/claude-sonnet-4-5";
    world.runpen(&["opencode", "run", "--model", model, "--variant", "high", "the task"]).ok();
    assert_eq!(last_body(&provider)["thinking"]["type"], "enabled");
    fork(&world, &["--from", "2", "--model", "claude-opus-5-5"]);
    let sent = last_body(&provider);
    assert_eq!(
        json!([sent["model"], sent["thinking"]["type"], sent["output_config"]["effort"]]),
        json!(["claude-opus-5-5", "adaptive", "high"])
    );
    assert_eq!(provider.refusals(), [""; 0]);
}

#[test]
fn an_overflow_in_mid_stream_makes_claude_code_compact() {
    let mut world = world();
    let turns = [vec![Turn::shell("seq 99"); 3], vec![Turn::say("Done.")]].concat();
    let provider = world.provider(turns);
    world.runpen(&headless("claude", "the task")).ok();
    let others = vec![("THE-SUMMARY".into(), vec![Turn::say("After."); 4])];
    let turn = Turn { text: "THE-SUMMARY".into(), ..Turn::shell("seq 99") };
    provider.set_script(Script { turns: vec![turn; 4], others });
    let error = json!({"code": "context_length_exceeded", "message": "Your input is too large."});
    let events = [
        json!({"type": "response.created", "response": {"id": "resp_1"}}),
        json!({"type": "response.failed", "response": {"status": "failed", "error": error}}),
    ];
    // The fork's first two answers give the agent a history of its own to compact.
    let stream: String = events.iter().map(|event| format!("data: {event}\n\n")).collect();
    provider.reply_after_answers(3, 200, &stream);
    world.set("OPENAI_API_KEY", KEY);
    let forked = world.runpen(&["fork", "--from", "2", "--model", "openai/gpt-5.5"]).ok();
    assert!(forked.stdout.contains("After."), "{forked:?}");
    assert!(last_request(&provider).contains("THE-SUMMARY"));
}

fn an_exhausted_quota_is_not_retried(agent: &str) {
    let mut world = world();
    let provider = world.provider_for(agent, vec![Turn::say("Done.")]);
    world.runpen(&headless(agent, "the task")).ok();
    let calls_before = main_calls(&provider).len();
    let error = json!({"error": {"code": "insufficient_quota", "message": "Buy more."}});
    provider.reply_after_answers(0, 429, &error.to_string());
    world.set("GROQ_API_KEY", KEY);
    let outcome = world.runpen(&["fork", "--from", "1", "--json", "--model", "groq/m"]).json();
    assert_eq!(
        (&outcome["error"], main_calls(&provider).len()),
        (&json!("Buy more."), calls_before + 1)
    );
}

/// Prints the text of a streamed answer from Google's API, and says when the response has begun.
const WAITING_CLIENT: &str = r#"
import sys
from google import genai
hooks = {"response": [lambda response: print("begun", flush=True)]}
client = genai.Client(http_options={"client_args": {"event_hooks": hooks}})
print("".join(chunk.text or "" for chunk in client.models.generate_content_stream(model="m", contents="hi")))
"#;

#[test]
fn the_providers_own_sdks_are_kept_waiting_while_a_model_is_silent() {
    let mut world = world();
    let _provider = world.provider_for("gemini", Script::default());
    world.write("agent.py", WAITING_CLIENT);
    let python = tool("sdks/venv/bin").join("python");
    world.runpen(&["exec", "--", python.to_str().unwrap(), "agent.py"]).ok();
    let slow = Origin::listen();
    world.env.remove("HTTP_PROXY");
    world.write("~/.config/runpen/config.toml", format!("providers.slow.url = '{}'", slow.url()));
    let mut fork =
        world.command("bash", &["-c", "exec $RUNPEN fork --from 1 --model slow/m >~/said"]);
    let running = Running::new(fork.env("RUNPEN", &world.binary));

    // The model says nothing until a keep-alive has reached the client.
    let mut connection = slow.accept();
    connection.request();
    connection.send("HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n");
    connection.send_chunk(": thinking\n\n");
    wait_until(|| world.read("~/said").contains("begun"), || "for a keep-alive".into());
    let chunk = json!({"choices": [{"delta": {"content": "At last."}, "finish_reason": "stop"}]});
    connection.send_chunk(&format!("data: {chunk}\n\n"));
    connection.send_chunk("");
    running.wait().ok();
    assert_eq!(world.read("~/said"), "begun\nAt last.\n");
}
