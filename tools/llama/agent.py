"""A small agent on the providers' own SDKs: agent.py DIALECT URL TASK

It has one tool, which runs a command. It prints, as JSON, the model's last words and the tokens that
the SDK counted. If the provider refuses a request, it prints the error instead.
"""

import json
import subprocess
import sys
from typing import Any

import anthropic
import openai

MODEL = "small"
MAX_TOKENS = 64
MAX_STEPS = 3
SCHEMA = {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]}

# The input tokens, cached or not, and the output tokens of each answer.
counts: list[tuple[int, int]] = []


def run(arguments: Any) -> str:
    command = ["bash", "-c", arguments["command"]]
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()


def work_in_messages(url: str, history: list[Any]) -> str:
    client = anthropic.Anthropic(base_url=url)
    tools: list[Any] = [{"name": "bash", "input_schema": SCHEMA}]
    for _ in range(MAX_STEPS):
        with client.messages.stream(
            model=MODEL, max_tokens=MAX_TOKENS, tools=tools, messages=history
        ) as stream:
            answer = stream.get_final_message()
        usage = answer.usage
        cached = usage.cache_read_input_tokens or 0
        counts.append((usage.input_tokens + cached, usage.output_tokens))
        last = answer.content[-1]
        if last.type != "tool_use":
            return last.text if last.type == "text" else ""
        result = {"type": "tool_result", "tool_use_id": last.id, "content": run(last.input)}
        history.append({"role": "assistant", "content": [last.to_dict()]})
        history.append({"role": "user", "content": [result]})
    return ""


def work_in_chat(url: str, history: list[Any]) -> str:
    client = openai.OpenAI(base_url=f"{url}/v1")
    tools: list[Any] = [{"type": "function", "function": {"name": "bash", "parameters": SCHEMA}}]
    for _ in range(MAX_STEPS):
        answer = client.chat.completions.create(
            model=MODEL, max_tokens=MAX_TOKENS, tools=tools, messages=history
        )
        assert answer.usage
        counts.append((answer.usage.prompt_tokens, answer.usage.completion_tokens))
        message = answer.choices[0].message
        if not message.tool_calls:
            return message.content or ""
        history.append(message.to_dict())
        for call in message.tool_calls:
            assert call.type == "function"
            output = run(json.loads(call.function.arguments))
            history.append({"role": "tool", "tool_call_id": call.id, "content": output})
    return ""


def work_in_responses(url: str, history: list[Any]) -> str:
    client = openai.OpenAI(base_url=f"{url}/v1")
    tools: list[Any] = [{"type": "function", "name": "bash", "parameters": SCHEMA}]
    for _ in range(MAX_STEPS):
        events = client.responses.create(
            model=MODEL, max_output_tokens=MAX_TOKENS, tools=tools, input=history, stream=True
        )
        [answer] = [event.response for event in events if event.type == "response.completed"]
        assert answer.usage
        counts.append((answer.usage.input_tokens, answer.usage.output_tokens))
        last = answer.output[-1]
        if last.type != "function_call":
            return answer.output_text
        output = run(json.loads(last.arguments))
        history.append(last.to_dict())
        history.append({"type": "function_call_output", "call_id": last.call_id, "output": output})
    return ""


def main(dialect: str, url: str, task: str) -> None:
    work = {
        "anthropic": work_in_messages,
        "openai-chat": work_in_chat,
        "openai-responses": work_in_responses,
    }[dialect]
    try:
        text = work(url, [{"role": "user", "content": task}])
    except (anthropic.BadRequestError, openai.BadRequestError) as error:
        print(json.dumps({"error": error.body}))
        return
    input_tokens, output_tokens = map(sum, zip(*counts))
    print(json.dumps({"text": text, "input": input_tokens, "output": output_tokens}))


if __name__ == "__main__":
    main(*sys.argv[1:])
