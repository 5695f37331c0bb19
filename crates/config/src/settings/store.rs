//! How large the store may grow.

use serde::Deserialize;

const USUAL_QUOTA: u64 = 10_000_000_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table, as in `store.quota = \"10 GB\"`")]
pub(super) struct Table {
    quota: Option<toml::Value>,
}

/// In bytes; `None` for no limit.
pub(super) fn quota(table: Option<Table>) -> Result<Option<u64>, String> {
    let Some(value) = table.and_then(|it| it.quota) else { return Ok(Some(USUAL_QUOTA)) };
    let text = value.as_str().unwrap_or_default().trim().to_ascii_lowercase();
    let (number, unit) = text.split_at(text.find(|c: char| c.is_alphabetic()).unwrap_or(0));
    let base: f64 = if unit.contains('i') { 1024.0 } else { 1000.0 };
    let power = ["k", "m", "g", "t"]
        .iter()
        .position(|it| ["", "b", "ib"].contains(&unit.strip_prefix(it).unwrap_or("?")));
    match number.trim().parse::<f64>().ok().filter(|it| *it > 0.0).zip(power) {
        Some((number, power)) => Ok(Some((number * base.powi(power as i32 + 1)) as u64)),
        None if text == "off" => Ok(None),
        None => Err("`store.quota` is neither a size such as \"10 GB\" nor \"off\"".into()),
    }
}
