//! Tests that another model gets each tool that the agent runs.

use runpen_dialect::{Answer, Dialect, SseDecoder, ToolCall};
use serde_json::{Value, json};

use super::{translate, translator};

/// Has a model of Chat Completions call the first tool of `body`, and gives the agent's events.
fn call_first_tool(from: Dialect, body: &Value, input: &Value) -> Vec<Value> {
    let translated = translate(&translator(Dialect::Chat), from, body);
    let name = Dialect::Chat.read_request(&translated.outgoing.body).tools[0].clone();
    let call = ToolCall { id: "a".into(), name, input: input.clone() };
    let answer = Answer { calls: vec![call], ..Answer::default() };
    let mut reply = translated.reply;
    let stream = Dialect::Chat.write_stream(&answer, "1", "m").concat();
    SseDecoder::default().push((reply.push(stream.as_bytes()) + &reply.finish().0).as_bytes())
}

#[test]
fn a_typed_tool_of_responses_is_called_and_answered_as_a_function() {
    let exited = json!([{"stdout": "RESULT", "stderr": "", "outcome": {"exit_code": 3}}]);
    let screenshot = json!({"image_url": "data:image/png;base64,RESULT"});
    for (tool, input, pointer, mut result) in [
        (
            json!({"type": "shell"}),
            json!({"commands": ["x"]}),
            "/action/commands/0",
            json!({"output": exited}),
        ),
        (
            json!({"type": "local_shell"}),
            json!({"command": ["x"]}),
            "/action/command/0",
            json!({"output": "RESULT"}),
        ),
        (
            json!({"type": "apply_patch"}),
            json!({"path": "x"}),
            "/operation/path",
            json!({"output": "RESULT"}),
        ),
        (
            json!({"type": "computer"}),
            json!({"actions": [{"text": "x"}]}),
            "/actions/0/text",
            json!({"output": screenshot}),
        ),
        (
            json!({"type": "tool_search", "execution": "client"}),
            json!({"query": "x"}),
            "/arguments/query",
            json!({"type": "tool_search_output", "tools": [{"type": "function", "name": "RESULT"}]}),
        ),
    ] {
        let kind = tool["type"].as_str().unwrap();
        let user = json!({"role": "user", "content": "hi"});
        let body = json!({"input": [user], "tools": [tool]});
        let events = call_first_tool(Dialect::Responses, &body, &input);
        let item = &events.last().unwrap()["response"]["output"][0];
        assert_eq!(
            (&item["type"], item.pointer(pointer)),
            (&json!(format!("{kind}_call")), Some(&json!("x")))
        );

        result["call_id"] = item["call_id"].clone();
        result
            .as_object_mut()
            .unwrap()
            .entry("type")
            .or_insert(format!("{kind}_call_output").into());
        let body = json!({"input": [user, item, result], "tools": [tool]});
        let next = translate(&translator(Dialect::Messages), Dialect::Responses, &body).outgoing;
        let [call, result] = [1, 2].map(|turn| &next.body["messages"][turn]["content"][0]);
        assert_eq!((&call["name"], &call["input"]), (&json!(kind), &input));
        assert!(result["tool_use_id"] == "a" && result.to_string().contains("RESULT"), "{result}");
        assert!(next.lost.is_empty(), "{:?}", next.lost);
    }
}

#[test]
fn a_free_form_tool_of_chat_gets_its_text() {
    let body = json!({"messages": [], "tools": [{"type": "custom", "custom": {"name": "sql"}}]});
    let events = call_first_tool(Dialect::Chat, &body, &json!({"input": "select"}));
    let call = &events[1]["choices"][0]["delta"]["tool_calls"][0];
    assert_eq!(call["custom"], json!({"name": "sql", "input": "select"}));
}

#[test]
fn anthropics_typed_tools_get_schemas_and_the_rest_are_named() {
    let tools = json!([
        {"type": "bash_20250124", "name": "bash"},
        {"type": "text_editor_20250728", "name": "str_replace_based_edit_tool"},
        {"type": "memory_20250818", "name": "memory"},
        {"type": "computer_20251124", "name": "computer"},
        {"type": "web_search_20260318", "name": "web_search"},
        {"type": "abacus_20270101", "name": "abacus"},
    ]);
    let sent =
        translate(&translator(Dialect::Chat), Dialect::Messages, &json!({"tools": tools})).outgoing;
    for (index, parameter) in ["command", "old_str", "new_path", "coordinate"].iter().enumerate() {
        let function = &sent.body["tools"][index]["function"];
        assert_eq!(function["name"], tools[index]["name"]);
        assert!(function["parameters"]["properties"][parameter].is_object());
    }
    assert_eq!(
        Vec::from_iter(sent.lost),
        [
            "the provider's own tool `web_search`",
            "the tool `abacus`, whose parameters are not known"
        ]
    );
}

#[test]
fn gemini_gets_a_schema_whole() {
    let map = json!({"type": "object", "additionalProperties": {"type": "number"}});
    let schema = json!({"type": "object", "properties": {"any": {}, "map": map}});
    let body = json!({"tools": [{"name": "t", "input_schema": schema}]});
    let sent = translate(&translator(Dialect::Gemini), Dialect::Messages, &body).outgoing.body;
    assert_eq!(sent["tools"][0]["functionDeclarations"][0]["parametersJsonSchema"], schema);
}
