//! Names the command that makes the installed dependencies match a lock file that has been written.

use std::collections::BTreeSet;
use std::path::Path;

use crate::journal::Entry;

const LOCK_FILES: [(&str, &str); 12] = [
    ("package-lock.json", "npm install"),
    ("pnpm-lock.yaml", "pnpm install"),
    ("yarn.lock", "yarn install"),
    ("bun.lock", "bun install"),
    ("bun.lockb", "bun install"),
    ("uv.lock", "uv sync"),
    ("poetry.lock", "poetry install"),
    ("pdm.lock", "pdm sync"),
    ("Pipfile.lock", "pipenv sync"),
    ("requirements.txt", "pip install -r requirements.txt"),
    ("Gemfile.lock", "bundle install"),
    ("composer.lock", "composer install"),
];

/// A sentence for each lock file among `written`. There is none if dependencies are written too.
pub(crate) fn install_advice(project: &Path, written: &[Entry]) -> BTreeSet<String> {
    if written.iter().any(|entry| entry.is_uncovered) {
        return BTreeSet::new();
    }
    let advice = |entry: &Entry| {
        let path = entry.full_path();
        let (_, command) = LOCK_FILES.iter().find(|(name, _)| path.ends_with(name))?;
        entry.to.as_ref()?;
        let shown = path.strip_prefix(project).unwrap_or(&path).display();
        Some(format!("`{shown}` has changed; to have the dependencies match it: `{command}`"))
    };
    written.iter().filter_map(advice).collect()
}
