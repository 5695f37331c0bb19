//! The opening: the history in a fresh agent's first request, which its later requests start with.

use serde_json::{Value, json};

use super::history::{blocks, blocks_key, is_from_model, is_from_system, is_prompt, trimmed_text};
use super::likeness::likeness;

/// A prompt that the agent has changed since its first request is still at least this much alike.
const MIN_LIKENESS: f64 = 0.7;

/// Enough of an opening to find it again. Items are counted without the system's, unless a field
/// says otherwise.
pub struct Opening {
    pub prompt: String,
    /// Whether a text that is much like the prompt counts as the prompt.
    pub prompt_may_change: bool,
    /// The index of the item that holds the prompt.
    prompt_item: usize,
    /// The index of the prompt's block in that item.
    prompt_block: usize,
    items_after_prompt: usize,
    blocks_in_last_item: usize,
    /// How many of the system's items end the opening.
    trailing_system_items: usize,
}

impl Opening {
    /// Learns the opening from the history of a first request.
    pub fn learn(history: &[Value], items_after_prompt: usize) -> Option<Self> {
        let items: Vec<_> = history.iter().filter(|item| !is_from_system(item)).collect();
        let prompt_item = items.len().checked_sub(1 + items_after_prompt)?;
        let candidates = blocks(items[prompt_item]);
        let prompt_block = candidates
            .iter()
            .rposition(|block| is_prompt(trimmed_text(block)))
            .or(candidates.len().checked_sub(1))?;
        let trailing = history.iter().rev().take_while(|item| is_from_system(item));
        Some(Self {
            prompt: trimmed_text(&candidates[prompt_block]).into(),
            prompt_may_change: false,
            prompt_item,
            prompt_block,
            items_after_prompt,
            blocks_in_last_item: blocks(items.last()?).len(),
            trailing_system_items: trailing.count(),
        })
    }

    /// The item with the prompt, in the history from which the opening was learnt.
    pub fn prompt_item_in<'a>(&self, history: &'a [Value]) -> Option<&'a Value> {
        history.iter().filter(|item| !is_from_system(item)).nth(self.prompt_item)
    }

    /// The items that follow the opening, or `None` if `history` does not have the opening.
    pub fn items_after(&self, history: &[Value]) -> Option<Vec<Value>> {
        let (last, own_blocks) = self.find_end(history)?;
        let mut rest = Vec::new();
        // An agent may add to the opening's last message, as when it asks for a summary.
        let added: Vec<_> = blocks(&history[last]).into_iter().skip(own_blocks).collect();
        if !added.is_empty() {
            rest.push(json!({"role": "user", blocks_key(&history[last]): added}));
        }
        let later = &history[last + 1..];
        let trailing = later.iter().take(self.trailing_system_items);
        let skipped = trailing.take_while(|item| is_from_system(item)).count();
        rest.extend_from_slice(&later[skipped..]);
        Some(rest)
    }

    /// Some agents put the time in the prompt anew, or add a reminder only to the newest prompt.
    /// Such a prompt counts only in its own place, and before an answer.
    fn find_changed_prompt(&self, history: &[Value], indexes: &[usize]) -> Option<(usize, usize)> {
        let item = &history[*indexes.get(self.prompt_item)?];
        let next = &history[*indexes.get(self.prompt_item + 1)?];
        let blocks = blocks(item);
        let text = trimmed_text(blocks.get(self.prompt_block)?);
        let is_alike = !text.is_empty() && self.prompt.starts_with(text)
            || likeness(text, &self.prompt) >= MIN_LIKENESS;
        let is_answered = is_from_model(next) || next["type"] == "reasoning";
        (self.prompt_may_change && is_alike && is_answered)
            .then_some((self.prompt_item, self.prompt_block))
    }

    /// The index in `history` of the opening's last item, and how many of that item's blocks belong
    /// to the opening.
    fn find_end(&self, history: &[Value]) -> Option<(usize, usize)> {
        let indexes: Vec<_> =
            (0..history.len()).filter(|index| !is_from_system(&history[*index])).collect();
        // The prompt may have moved towards the start, but never towards the end.
        let unchanged = (0..=self.prompt_item).rev().find_map(|item| {
            let candidates = blocks(&history[*indexes.get(item)?]);
            let mut candidates = candidates.iter().take(self.prompt_block + 1);
            Some((item, candidates.position(|block| trimmed_text(block) == self.prompt)?))
        });
        let (item, block) = unchanged.or_else(|| self.find_changed_prompt(history, &indexes))?;
        Some(if self.items_after_prompt == 0 {
            (indexes[item], (block + self.blocks_in_last_item).saturating_sub(self.prompt_block))
        } else if let Some(last) = indexes.get(item + self.items_after_prompt) {
            (*last, self.blocks_in_last_item)
        } else {
            (indexes[item], block + 1)
        })
    }
}
