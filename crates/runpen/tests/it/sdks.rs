//! The providers' own Python SDKs, unchanged, under `exec`.

use runpen_scripted::Turn;
use runpen_testkit::{KEY, tool};
use serde_json::json;

use crate::{pick, world};

const PROGRAM: &str = r#"
import anthropic, openai
from google import genai

said, hi = [], [{"role": "user", "content": "hi"}]
client = anthropic.Anthropic()
asked = dict(model="m", max_tokens=9, messages=hi, tools=[{"name": "t", "input_schema": {"type": "object"}}])
said.append(client.messages.create(**asked).content[0].text)
with client.messages.stream(**asked) as stream:
    said.append("".join(stream.text_stream))

client = openai.OpenAI()
asked = dict(model="m", messages=hi, tools=[{"type": "function", "function": {"name": "t"}}])
said.append(client.chat.completions.create(**asked).choices[0].message.content)
said.append("".join(it.choices[0].delta.content or "" for it in client.chat.completions.create(**asked, stream=True)))
asked = dict(model="m", input="hi", tools=[{"type": "function", "name": "t"}])
said.append(client.responses.create(**asked).output_text)
said.append("".join(it.delta for it in client.responses.create(**asked, stream=True) if it.type.endswith("text.delta")))

client = genai.Client()
asked = dict(model="m", contents="hi", config={"tools": [{"function_declarations": [{"name": "t"}]}]})
said.append(client.models.generate_content(**asked).text)
said.append("".join(it.text for it in client.models.generate_content_stream(**asked)))
open("said", "w").write(" ".join(said))
"#;

#[test]
fn anthropics_openais_and_googles_record_and_replay() {
    let mut world = world();
    let provider = world.provider(vec![Turn::say("Hello.")]);
    for name in ["OPENAI_API_KEY", "GEMINI_API_KEY"] {
        world.set(name, KEY);
    }
    world.write("agent.py", PROGRAM);
    let python = tool("sdks/venv/bin").join("python");
    world.runpen(&["exec", "--", python.to_str().unwrap(), "agent.py"]).ok();
    assert_eq!(world.read("said"), ["Hello."; 8].join(" "));
    let shown = world.show();
    let dialects = ["anthropic", "openai-chat", "openai-responses", "gemini"];
    let expected =
        dialects.map(|dialect| [json!([dialect, "m", "Hello."]), json!([dialect, "m", "Hello."])]);
    assert_eq!(pick(&shown["exchanges"], &["dialect", "model", "text"]), json!(expected.concat()));
    assert_eq!(
        (&shown["coverage"]["complete"], &shown["usage"]["output"]),
        (&json!(true), &json!(160))
    );
    world.assert_not_stored(KEY);
    world.go_offline(provider);
    world.sh("rm said");
    world.assert_replays_identical();
}
