//! A real model behind a real server: llama.cpp, in each of its three dialects.

use std::process::{Child, Stdio};

use runpen_testkit::{KEY, Origin, Outcome, World, tool, wait_until};
use serde_json::{Value, json};

use crate::forks::last_run_id;
use crate::{pick, world};

const DIALECTS: [&str; 3] = ["anthropic", "openai-chat", "openai-responses"];
/// The prompt of the template's example, which the model copies.
const TASK: &str = "Keep a log.";
const CONTEXT_TOKENS: usize = 1024;

/// A running `llama-server`. It ends when this is dropped.
struct Server {
    process: Child,
    url: String,
}

impl Server {
    /// Also adds the server to runpen's settings, as one provider for each dialect.
    fn start(world: &mut World) -> Self {
        let port = Origin::listen().port.to_string();
        let url = format!("http://127.0.0.1:{port}");
        let mut command =
            world.command(tool("llama/unpacked/bin/llama-server"), &["--port", &port]);
        command.arg("--model").arg(tool("llama/unpacked/model.gguf"));
        command.arg("--jinja").arg("--chat-template-file").arg(tool("llama/chat.jinja"));
        command.args(["--ctx-size", &CONTEXT_TOKENS.to_string()]);
        command.args(["--parallel", "1", "--threads", "1", "--temp", "0", "--offline"]);
        let process = command.stdout(Stdio::null()).spawn().unwrap();
        let server = Self { process, url };
        let health = format!("curl --silent {}/health || true", server.url);
        wait_until(|| world.sh(&health).contains("\"ok\""), || "for llama-server".into());

        let provider = |dialect| {
            format!(
                "providers.{dialect}-llama = {{url = '{}', dialect = '{dialect}'}}\n",
                server.url
            )
        };
        world.write("~/.config/runpen/config.toml", DIALECTS.map(provider).concat());
        for vendor in ["ANTHROPIC", "OPENAI"] {
            world.set(&format!("{vendor}_API_KEY"), KEY);
            world.set(&format!("{vendor}_BASE_URL"), &server.url);
        }
        server
    }

    fn record(&self, world: &World, dialect: &str, task: &str) -> Outcome {
        world.write("agent.py", std::fs::read(tool("llama/agent.py")).unwrap());
        let python = tool("sdks/venv/bin").join("python");
        let agent = [python.to_str().unwrap(), "agent.py", dialect, &self.url, task];
        world.runpen(&[&["exec", "--"], &agent[..]].concat()).ok()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// Checks that the last run's record has the words and the tokens that the agent's SDK gave it.
#[track_caller]
fn assert_record_agrees(world: &World, printed: &Value) -> Value {
    let shown = world.show();
    let count = |kind: &str| shown["usage"][kind].as_u64().unwrap();
    let last = shown["exchanges"].as_array().unwrap().last().unwrap();
    let input = count("input") + count("cache_read");
    assert_eq!(json!({"text": last["text"], "input": input, "output": count("output")}), *printed);
    assert_eq!(printed["text"], "The log is kept.");
    assert_eq!(shown["coverage"]["complete"], true, "{}", shown["coverage"]);
    shown
}

fn record_fork_and_replay(dialect: &str) {
    let mut world = world();
    let server = Server::start(&mut world);
    let printed = server.record(&world, dialect, TASK).json();
    let shown = assert_record_agrees(&world, &printed);
    assert_eq!(pick(&shown["exchanges"], &["dialect"]), json!([[dialect], [dialect]]));
    assert_eq!(world.read("log"), "hello\n");
    let mut runs = vec![last_run_id(&world)];

    // From step 1 the model calls the tool anew. From step 2 it has the result, and only answers.
    for to in DIALECTS {
        for (step, outputs) in [("1", json!([["hello\n"]])), ("2", json!([]))] {
            let model = format!("{to}-llama/small");
            let forked = world.runpen(&["fork", &runs[0], "--from", step, "--model", &model]).ok();
            let shown = assert_record_agrees(&world, &forked.json());
            assert_eq!(pick(&shown["commands"], &["stdout"]), outputs, "to {to} from step {step}");
            assert_eq!(shown["exchanges"][0]["dialect"], to);
        }
        runs.push(last_run_id(&world));
    }

    drop(server);
    for run in &runs {
        let report = world.runpen(&["replay", run, "--json"]).json();
        assert_eq!(report["verdict"], "identical", "{report:#}");
    }
}

#[test]
fn real_messages_are_recorded_forked_and_replayed() {
    record_fork_and_replay("anthropic");
}

#[test]
fn real_chat_completions_are_recorded_forked_and_replayed() {
    record_fork_and_replay("openai-chat");
}

#[test]
fn real_responses_are_recorded_forked_and_replayed() {
    record_fork_and_replay("openai-responses");
}

#[test]
fn real_overflows_reach_the_agent_as_its_own_providers() {
    let mut world = world();
    let server = Server::start(&mut world);
    server.record(&world, "openai-responses", &"long ".repeat(CONTEXT_TOKENS));
    let parent = last_run_id(&world);
    for to in DIALECTS {
        let model = format!("{to}-llama/small");
        let forked = world.runpen(&["fork", &parent, "--from", "1", "--model", &model]).json();
        assert_eq!(forked["error"]["code"], "context_length_exceeded", "{to}: {forked}");
    }
}
