//! Warns of what an undo, a redo or an apply has written, if it is a box's and the host may run it.

use std::collections::BTreeSet;
use std::path::PathBuf;

use runpen_host::{Machine, Reporter};
use runpen_store::Root;

use crate::autorun_files::AutorunBaseline;

/// `files` have absolute paths in `roots`. `patterns` are the user's, in `.gitignore` syntax.
pub fn warn_of_restored_files(
    machine: &Machine,
    roots: &[Root],
    patterns: &[String],
    files: &[PathBuf],
    reporter: &dyn Reporter,
) {
    if files.is_empty() {
        return;
    }
    let baseline = AutorunBaseline::take(machine, roots, patterns);
    let autorun_paths = baseline.paths();
    let roots = baseline.roots();
    let may_run = |file: &&PathBuf| {
        let mut in_roots = roots.iter().filter_map(|root| file.strip_prefix(root).ok());
        baseline.has_file(file)
            || in_roots.any(|path| autorun_paths.covers(path, file.is_symlink()))
    };
    let changed: BTreeSet<_> = files.iter().filter(may_run).cloned().collect();
    baseline.warn(&changed, &Default::default(), reporter);
}
