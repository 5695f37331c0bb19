//! Token counts, which OpenAI's two dialects lay out alike under different names.

use serde_json::Value;

use crate::conversation::Usage;
use crate::json::count;

/// Where servers that copy the dialects count cached tokens: DeepSeek, Moonshot, Mistral, and
/// gateways to Anthropic.
const CACHE_READ_KEYS: [&str; 4] =
    ["prompt_cache_hit_tokens", "cached_tokens", "num_cached_tokens", "cache_read_input_tokens"];

/// Reads a `usage` object whose fields start with these words, as `prompt_tokens` does.
pub fn read(counts: &Value, input_word: &str, output_word: &str) -> Option<Usage> {
    let input = counts[format!("{input_word}_tokens")].as_u64()?;
    let stated_output = count(&counts[format!("{output_word}_tokens")]);
    let total = count(&counts["total_tokens"]);
    // A gateway to Anthropic may count cached tokens in the total, but not in the input.
    let cached = count(&counts["cache_read_input_tokens"])
        .saturating_add(count(&counts["cache_creation_input_tokens"]));
    let is_apart = total.saturating_sub(input).saturating_sub(stated_output) == cached;
    let input = if is_apart { input.saturating_add(cached) } else { input };
    let details = &counts[format!("{input_word}_tokens_details")];
    let cache_reads = CACHE_READ_KEYS.iter().map(|key| count(&counts[key]));
    let cache_read = cache_reads.fold(count(&details["cached_tokens"]), u64::max);
    // xAI and Google count reasoning in the total, but not in the output.
    let output = stated_output.max(total.saturating_sub(input));
    let usage = Usage::with_cache_included(input, cache_read, output);
    // OpenRouter may count the same tokens as read and as written.
    let cache_write = count(&details["cache_write_tokens"])
        .max(count(&counts["cache_creation_input_tokens"]))
        .min(usage.input);
    Some(Usage { input: usage.input.saturating_sub(cache_write), cache_write, ..usage })
}
