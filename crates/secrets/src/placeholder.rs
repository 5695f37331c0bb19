//! Placeholders: what the box and the record hold in place of a secret.

use crate::secret::Secret;

const PLACEHOLDER_MARK: &str = "runpen-placeholder-";

/// The placeholder for the key known as `name`. It is the same on every run, so a
/// replay needs no key, and it keeps the prefix by which clients tell kinds of key apart.
pub fn placeholder(name: &str, real: &Secret) -> String {
    const PREFIXES: &[&str] = &[
        "sk-ant-api03-",
        "sk-ant-oat01-",
        "sk-ant-ort01-",
        "sk-ant-",
        "sk-",
        "workos:",
        "gho_",
        "ghu_",
        "github_pat_",
    ];
    let prefix = PREFIXES.iter().find(|prefix| real.expose().starts_with(**prefix)).unwrap_or(&"");
    let name: String = name
        .chars()
        .map(|c| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' })
        .collect();
    // The ending keeps one placeholder from being the start of another.
    format!("{prefix}{PLACEHOLDER_MARK}{name}_0")
}

/// The placeholder for the variable `name`, whose secret the user has tied to hosts. By it a record tells
/// such a variable from one whose secret was in the box, and is only masked.
pub fn tied_placeholder(name: &str, real: &Secret) -> String {
    placeholder(&format!("secret-{name}"), real)
}

/// Whether `value` is a placeholder, or holds one.
pub fn is_placeholder(value: &str) -> bool {
    value.contains(PLACEHOLDER_MARK)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_placeholder_keeps_only_the_kind_of_key() {
        let real = Secret::new("sk-ant-oat01-abcdef");
        assert_eq!(placeholder("MY_KEY", &real), "sk-ant-oat01-runpen-placeholder-my-key_0");
    }
}
