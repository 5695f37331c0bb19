//! Finds the entries of a cache that a pattern of the table matches. No link is followed.

use std::path::{Path, PathBuf};

use runpen_files::{Dir, Kind};

/// The entries of `top` that match one of `patterns`, or `None` if there are more than `limit`.
pub fn matches(top: &Dir, patterns: &[&str], limit: usize) -> Option<Vec<(PathBuf, Kind)>> {
    let mut found = Vec::new();
    for pattern in patterns {
        collect(top, Path::new(""), &Vec::from_iter(pattern.split('/')), limit, &mut found)?;
    }
    Some(found)
}

fn collect(
    dir: &Dir,
    path: &Path,
    parts: &[&str],
    limit: usize,
    found: &mut Vec<(PathBuf, Kind)>,
) -> Option<()> {
    let Some((&part, rest)) = parts.split_first() else { return Some(()) };
    let entries = if part.contains('*') {
        dir.entries().unwrap_or_default()
    } else {
        Vec::from_iter(dir.meta(part).map(|meta| (part.into(), meta.kind)))
    };
    for (name, kind) in entries {
        let goes_on = if part == "**" { kind == Kind::Dir } else { !rest.is_empty() };
        if part != "**" && !name_matches(part, &name.to_string_lossy()) {
            continue;
        }
        if !goes_on {
            found.push((path.join(name), kind));
        } else if let Ok(inner) = dir.dir(&name) {
            collect(
                &inner,
                &path.join(name),
                if part == "**" { parts } else { rest },
                limit,
                found,
            )?;
        }
    }
    (found.len() <= limit).then_some(())
}

/// As in a shell, a `*` at the start does not match a dot.
fn name_matches(part: &str, name: &str) -> bool {
    let Some((start, rest)) = part.split_once('*') else { return part == name };
    let Some(mut tail) = name.strip_prefix(start) else { return false };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    if let Some((_, after)) = tail.split_once(middle) {
        tail = after;
    } else {
        return false;
    }
    tail.ends_with(end) && !(start.is_empty() && name.starts_with('.'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns() {
        let folder = tempfile::tempdir().unwrap();
        let top = Dir::open(folder.path()).unwrap();
        for file in ["a-1/x.zip", "a-1/.hidden", "b/deep/er/y", ".links/z"] {
            top.write(file, b"", 0o644).unwrap();
        }
        top.symlink("link", "b".as_ref()).unwrap();
        for (pattern, expected) in [
            ("*-*", &["a-1"][..]),
            ("*/*", &["a-1/x.zip", "b/deep"]),
            ("a*/.*", &["a-1/.hidden"]),
            ("*/*.zip", &["a-1/x.zip"]),
            ("b/**", &["b/deep/er/y"]),
            ("link/**", &[]),
            ("missing/*", &[]),
        ] {
            let found = matches(&top, &[pattern], 9).unwrap();
            let mut paths: Vec<_> = found.iter().map(|(path, _)| path.to_str().unwrap()).collect();
            paths.sort();
            assert_eq!(paths, expected, "{pattern}");
        }
        assert_eq!(matches(&top, &["**"], 3), None);
    }
}
