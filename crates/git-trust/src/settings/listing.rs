//! A config's settings, as git lists them.

use std::collections::BTreeMap;

/// The values of each key, in their order.
pub type Settings = BTreeMap<String, Vec<String>>;

pub fn values_of<'a>(settings: &'a Settings, key: &str) -> &'a [String] {
    settings.get(key).map_or(&[], Vec::as_slice)
}
