//! The verdict on one setting.

use runpen_sandbox::split_git_key;

use super::keys::{self, HARMLESS_KEYS};
use super::values;
use crate::place::Place;

/// Whether git on the host may obey this setting, though a box wrote it.
pub fn is_harmless(key: &str, value: &str, place: Place<'_>) -> bool {
    let has_safe_subsection = match split_git_key(key) {
        // Git takes the name of a remote for its address, if the remote has no other.
        (section, Some(name), _) if section.eq_ignore_ascii_case("remote") => {
            values::is_remote(name)
        }
        (_, Some(name), _) => !name.starts_with('-') && !name.contains(char::is_control),
        (_, None, _) => true,
    };
    let is_listed = |patterns: &[&str]| patterns.iter().any(|pattern| keys::matches(pattern, key));
    has_safe_subsection
        && HARMLESS_KEYS
            .iter()
            .any(|(rule, patterns)| is_listed(patterns) && rule.accepts(value, place))
}
