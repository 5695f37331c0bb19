//! The smallest agent that can fix a bug, for a machine that has no real one.
//!
//! It speaks Anthropic Messages over plain HTTP through `HTTP_PROXY`, and has three tools.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};

use runpen_dialect::{Answer, Dialect, ToolCall};
use serde_json::{Value, json};

/// runpen's binary acts as this agent when `argv[0]` is this name.
pub const AGENT_ROLE: &str = "runpen-demo-agent";
const URL: &str = "http://scripted-model.example/v1/messages";

/// Works on `prompt` until the model calls no more tools, and gives its last words.
pub fn run_agent(prompt: &str) -> io::Result<String> {
    let tools = ["bash", "read", "edit"]
        .map(|name| json!({"name": name, "input_schema": {"type": "object"}}));
    let mut messages = vec![json!({"role": "user", "content": prompt})];
    loop {
        let request =
            json!({"model": "scripted", "max_tokens": 1024, "tools": tools, "messages": messages});
        let answer = ask_model(&request)?;
        if answer.calls.is_empty() {
            return Ok(answer.text);
        }
        let reply: Value = serde_json::from_str(&Dialect::Messages.write_whole(&answer, "", ""))?;
        messages.push(json!({"role": "assistant", "content": reply["content"]}));
        let results = answer.calls.iter().map(|call| {
            let result = use_tool(call).unwrap_or_else(|error| error.to_string());
            json!({"type": "tool_result", "tool_use_id": call.id, "content": result})
        });
        messages.push(json!({"role": "user", "content": results.collect::<Vec<_>>()}));
    }
}

fn ask_model(request: &Value) -> io::Result<Answer> {
    let proxy =
        std::env::var("HTTP_PROXY").map_err(|_| io::Error::other("HTTP_PROXY is not set"))?;
    let proxy = proxy.trim_start_matches("http://");
    let (account, address) = proxy.rsplit_once('@').unwrap_or(("", proxy));
    let token = account.rsplit(':').next().unwrap_or_default();
    let mut connection = TcpStream::connect(address)?;
    let body = request.to_string();
    // HTTP/1.0 keeps the reply free of chunks.
    let head = format!(
        "POST {URL} HTTP/1.0\r\nproxy-authorization: Bearer {token}\r\n\
         content-type: application/json\r\ncontent-length: {}\r\n\r\n",
        body.len()
    );
    connection.write_all((head + &body).as_bytes())?;
    let mut reply = String::new();
    connection.read_to_string(&mut reply)?;
    let (_head, reply_body) = reply.split_once("\r\n\r\n").unwrap_or_default();
    let answer = Dialect::Messages.read_answer(reply_body.as_bytes());
    match answer.error {
        Some(message) => Err(io::Error::other(message)),
        None => Ok(answer),
    }
}

fn use_tool(call: &ToolCall) -> io::Result<String> {
    let input = |name: &str| call.input[name].as_str().unwrap_or_default();
    match call.name.as_str() {
        "bash" => {
            let shell = std::env::var_os("SHELL").unwrap_or_else(|| "sh".into());
            let output =
                Command::new(shell).args(["-c", input("command")]).stdin(Stdio::null()).output()?;
            let printed = [output.stdout, output.stderr].concat();
            Ok(format!("{}{}", String::from_utf8_lossy(&printed), output.status))
        }
        "read" => std::fs::read_to_string(input("filePath")),
        "edit" => {
            let text = std::fs::read_to_string(input("filePath"))?;
            let edited = text.replacen(input("oldString"), input("newString"), 1);
            std::fs::write(input("filePath"), edited)?;
            Ok("Edited.".into())
        }
        other => Err(io::Error::other(format!("there is no tool `{other}`"))),
    }
}
