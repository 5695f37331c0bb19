//! The names that a branch may have.

use runpen_host::Error;
use runpen_store::is_run_id;

const MAX_LEN: usize = 100;

/// Fails unless git takes `name` for a branch, a shell takes it as it is, and it can mean no run.
pub fn check_name(name: &str) -> Result<(), Error> {
    let is_good_part = |part: &str| {
        part.starts_with(|first: char| first.is_alphanumeric() || first == '_')
            && part.chars().all(|letter| letter.is_alphanumeric() || "._-+".contains(letter))
            && !part.contains("..")
            && !part.ends_with('.')
            && !part.ends_with(".lock")
    };
    if name.len() > MAX_LEN || !name.split('/').all(is_good_part) {
        return Err(Error::usage(format!("`{}` cannot be a branch's name", name.escape_debug()))
            .hint("use letters, digits, `-`, `_`, `.` and `/`, as in `fix/parser`"));
    }
    if matches!(name, "last" | "HEAD") || is_run_id(name) {
        return Err(Error::usage(format!("`{name}` has another meaning to runpen or to git"))
            .hint("give the branch another name"));
    }
    Ok(())
}

#[test]
fn a_name_is_one_that_git_takes_and_that_means_no_run() {
    for name in ["a", "fix/parser", "v1.2_x-y", "größe"] {
        assert!(check_name(name).is_ok(), "{name}");
    }
    let bad = [
        "",
        "-f",
        "a b",
        "a..b",
        "../a",
        "a/",
        "a//b",
        "a.lock",
        "a.",
        "a@{1}",
        "last",
        "0123456789",
    ];
    for name in bad {
        assert!(check_name(name).is_err(), "{name}");
    }
}
