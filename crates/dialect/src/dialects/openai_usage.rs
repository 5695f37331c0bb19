//! Token counts, which OpenAI's two dialects lay out alike under different names.

use serde_json::Value;

use crate::conversation::Usage;
use crate::json::count;

/// Reads a `usage` object whose fields start with these words, as `prompt_tokens` does.
pub fn read(counts: &Value, input_word: &str, output_word: &str) -> Option<Usage> {
    let details = &counts[format!("{input_word}_tokens_details")];
    let usage = Usage::with_cache_included(
        counts[format!("{input_word}_tokens")].as_u64()?,
        count(&details["cached_tokens"]),
        count(&counts[format!("{output_word}_tokens")]),
    );
    let cache_write = count(&details["cache_write_tokens"]);
    Some(Usage { input: usage.input.saturating_sub(cache_write), cache_write, ..usage })
}
