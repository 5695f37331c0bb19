//! The `[store]` table: how large the store may grow.

use serde::Deserialize;

use crate::size::parse_size;

const DEFAULT_QUOTA: u64 = 10_000_000_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table, as in `store.quota = \"10 GB\"`")]
pub struct StoreTable {
    /// The size past which caches and the oldest runs are removed: `"10 GB"` by default, or `"off"`.
    quota: Option<toml::Value>,
}

/// The quota in bytes, or `None` for no limit.
pub fn quota(table: Option<StoreTable>) -> Result<Option<u64>, String> {
    let Some(quota) = table.and_then(|table| table.quota) else { return Ok(Some(DEFAULT_QUOTA)) };
    let text = quota.as_str().unwrap_or_default().trim().to_ascii_lowercase();
    match parse_size(&text) {
        Some(bytes) => Ok(Some(bytes)),
        None if text == "off" => Ok(None),
        None => Err("`store.quota` is neither a size such as \"10 GB\" nor \"off\"".into()),
    }
}
