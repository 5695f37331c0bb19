//! Finds the prompts that make a task's instruction.

use std::io;

use runpen_agents::Agent;
use runpen_dialect::{Conversation, Role};
use runpen_timeline::Timeline;

pub struct Instruction {
    pub prompts: Vec<String>,
    /// Whether the run began in the middle of a conversation.
    pub had_history: bool,
}

/// The run's own prompts. A fork goes on with its parent's, which are in its first request.
pub fn instruction_of(run: &Timeline) -> io::Result<Instruction> {
    let first = run.exchanges.iter().find(|exchange| exchange.request.step.is_some());
    let Some(first) = first else {
        return Ok(Instruction { prompts: Vec::new(), had_history: false });
    };
    let history = run.conversation(first)?;
    let mut own = run.prompts();
    let mut prompts = Vec::new();
    if let Some(fork) = run.launch.fork.as_ref().filter(|fork| !fork.adds_prompt) {
        prompts = prompts_in(run.agent, &history, fork.prompt.as_deref());
        own.retain(|(step, _)| Some(*step) != first.request.step);
    }
    prompts.extend(own.into_iter().map(|(step, start)| run.whole_prompt(step, start).into()));
    prompts.retain(|prompt| !prompt.trim().is_empty());
    Ok(Instruction { prompts, had_history: history.answers().next().is_some() })
}

/// The user's prompts in `history`. `added` is a fork's own, which may hide another in its message.
fn prompts_in(agent: &dyn Agent, history: &Conversation, added: Option<&str>) -> Vec<String> {
    let mut prompts = Vec::new();
    for between_turns in history.messages.split(|message| message.role == Role::Assistant) {
        let mut messages = between_turns.to_vec();
        for message in &mut messages {
            message.texts.retain(|text| Some(text.as_str()) != added);
        }
        prompts.extend(agent.prompt_in(&Conversation { messages, ..Conversation::default() }));
    }
    prompts.extend(added.map(str::to_owned));
    prompts
}

#[test]
fn a_forks_prompt_follows_those_of_its_history() {
    let history = runpen_dialect::Dialect::Chat.read_request(&serde_json::json!({"messages": [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "first"},
        {"role": "user", "content": "<note>x</note>"},
        {"role": "assistant", "content": "Done."},
        {"role": "user", "content": "second"},
        {"role": "user", "content": "added"},
    ]}));
    let prompts = prompts_in(runpen_agents::EXEC, &history, Some("added"));
    assert_eq!(prompts, ["first", "second", "added"]);
}
