//! Checks the paths that `--with` and the like name in a project.

use std::path::{Path, PathBuf};

use runpen_checkpoint::{TodaysFiles, is_in_git_dir};
use runpen_files::{normalise, real_path};
use runpen_host::Error;

/// `typed` are relative to `cwd`. A link brings what it leads to as well, since that holds its text.
pub fn todays_files(project: &Path, cwd: &Path, typed: &[PathBuf]) -> Result<TodaysFiles, Error> {
    let mut paths = Vec::new();
    for given in typed {
        let path = normalise(&cwd.join(given));
        let folder = real_path(path.parent().unwrap_or(&path));
        let itself = folder.join(path.file_name().unwrap_or_default());
        for path in [real_path(&itself), itself] {
            let relative = path.strip_prefix(project).ok();
            let Some(relative) = relative
                .filter(|relative| relative.file_name().is_some() && !is_in_git_dir(relative))
            else {
                return Err(Error::usage(format!(
                    "`{}` does not lead to one of the project's files or folders",
                    given.display()
                ))
                .hint(format!("name one below `{}`, outside `.git`", project.display())));
            };
            paths.push(relative.to_owned());
        }
    }
    paths.sort();
    paths.dedup_by(|inner, outer| inner.starts_with(outer));
    Ok(TodaysFiles { source: project.into(), paths })
}

#[test]
fn a_link_brings_its_target_and_nothing_outside_the_project_is_taken() {
    let folder = tempfile::tempdir().unwrap();
    let project = folder.path().canonicalize().unwrap();
    std::fs::write(project.join("AGENTS.md"), "").unwrap();
    std::os::unix::fs::symlink("AGENTS.md", project.join("CLAUDE.md")).unwrap();
    std::os::unix::fs::symlink("/etc/passwd", project.join("out")).unwrap();
    let paths = |typed: &[&str]| {
        let typed: Vec<_> = typed.iter().map(PathBuf::from).collect();
        todays_files(&project, &project.join("src"), &typed).map(|files| files.paths).ok()
    };
    assert_eq!(
        paths(&["../CLAUDE.md", "a/b", "a/"]),
        Some(["AGENTS.md", "CLAUDE.md", "src/a"].map(PathBuf::from).into())
    );
    for typed in ["../out", "..", "../../x", "/etc/passwd", "../.git/config"] {
        assert_eq!(paths(&[typed]), None, "{typed}");
    }
}
