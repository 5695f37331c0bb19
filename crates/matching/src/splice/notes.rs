//! The notes that an agent puts before the first prompt, such as the text of `CLAUDE.md`. A fork with
//! other files, or another version of the agent, needs its own notes in place of the recorded ones.

use serde_json::Value;

use super::history::{
    blocks, blocks_key, drop_cache_marks, history_in, is_from_model, is_from_system,
    replace_in_texts, trimmed_text,
};

/// How Codex starts the message that holds the project's instructions.
const CODEX_INSTRUCTIONS_START: &str = "# AGENTS.md instructions";
/// A shorter text could be in a history by chance.
const MIN_REPLACED_LEN: usize = 8;

fn is_note(block: &Value) -> bool {
    let text = trimmed_text(block);
    runpen_agents::is_agents_note(text) || text.starts_with(CODEX_INSTRUCTIONS_START)
}

/// The index of the item with the first prompt, and how many of its blocks come before that prompt.
fn end_of_notes(items: &[Value]) -> Option<(usize, usize)> {
    let opening = items.iter().take_while(|item| !is_from_model(item)).enumerate();
    let mut from_user = opening.filter(|(_, item)| !is_from_system(item));
    from_user.find_map(|(index, item)| {
        Some((index, blocks(item).iter().position(|block| !is_note(block))?))
    })
}

/// Puts the notes that start `live`, a fresh agent's history, in place of those that start `recorded`.
pub fn renew_notes(live: &[Value], recorded: &mut Vec<Value>) {
    let (Some((live_item, live_block)), Some((item, block))) =
        (end_of_notes(live), end_of_notes(recorded))
    else {
        return;
    };
    if live_block + block > 0 {
        let mut content = blocks(&live[live_item])[..live_block].to_vec();
        content.iter_mut().for_each(drop_cache_marks);
        content.extend(blocks(&recorded[item]).into_iter().skip(block));
        let key = blocks_key(&recorded[item]);
        recorded[item][key] = content.into();
    }
    let mut notes: Vec<_> =
        live[..live_item].iter().skip_while(|item| is_from_system(item)).cloned().collect();
    notes.iter_mut().for_each(drop_cache_marks);
    recorded.splice(..item, notes);
}

/// Gives a recorded request the `new` text of a file, wherever the model was given the whole `old` one.
pub fn replace_file_text(request: &mut Value, old: &str, new: &str) {
    let old = old.trim();
    let Some(items) = history_in(request).filter(|_| old.len() >= MIN_REPLACED_LEN) else { return };
    for item in items.iter_mut().filter(|item| !is_from_model(item)) {
        for key in ["content", "parts", "output"] {
            if let Some(content) = item.get_mut(key) {
                replace_in_texts(content, old, new.trim());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn user(texts: &[&str]) -> Value {
        json!({"role": "user", "content": Vec::from_iter(texts.iter().map(|text| json!({"type": "text", "text": text})))})
    }

    #[test]
    fn the_notes_are_the_live_agents_and_all_else_is_the_recordings() {
        let answer = json!({"role": "assistant", "content": "<ok>"});
        let system = json!({"role": "developer", "content": "rules"});
        let codex = "# AGENTS.md instructions for /p\nnew";
        for (live, mut recorded, expected) in [
            (
                vec![user(&["<new>", "Go on."])],
                vec![user(&["<a>", "<old>", "the task"]), answer.clone(), user(&["<later>"])],
                vec![user(&["<new>", "the task"]), answer, user(&["<later>"])],
            ),
            (
                vec![system, user(&[codex, "<env>"]), user(&["the task"])],
                vec![user(&["<env>"]), user(&["the task"])],
                vec![user(&[codex, "<env>"]), user(&["the task"])],
            ),
            (
                vec![user(&["the task"])],
                vec![user(&["<old>", "the task"])],
                vec![user(&["the task"])],
            ),
            (
                vec![user(&["<new>", "a"])],
                vec![user(&["<only notes>"])],
                vec![user(&["<only notes>"])],
            ),
        ] {
            renew_notes(&live, &mut recorded);
            assert_eq!(recorded, expected);
        }
    }

    #[test]
    fn a_files_text_is_replaced_but_not_in_the_models_own_words() {
        let answer = json!({"role": "assistant", "content": "Use tabs, always."});
        let mut request = json!({"messages": [user(&["Rules: Use tabs, always. Go"]), answer]});
        replace_file_text(&mut request, "Use tabs, always.\n", "Use spaces.\n");
        replace_file_text(&mut request, "Go", "Stop");
        assert_eq!(request, json!({"messages": [user(&["Rules: Use spaces. Go"]), answer]}));
    }
}
