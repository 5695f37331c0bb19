//! The scripts of a Harbor task. They are bytes, since a file's name need not be UTF-8.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use runpen_checkpoint::{Change, Node};
use runpen_store::Hash;

use super::project::Link;

/// A solution's script, and the files that it copies.
pub struct Solution {
    pub script: Vec<u8>,
    /// The content of each file in `files`, beside the script. They are named by number, from 1:
    /// Harbor gives some names a meaning there, and refuses links that lead out of the task.
    pub files: Vec<Hash>,
}

/// The script that runs `check` in the folder `cwd`, and writes the reward.
pub fn test_script(cwd: &Path, check: &str) -> Vec<u8> {
    let mut script = b"#!/bin/bash\n# The reward is 1 if the check ends with status 0.\n".to_vec();
    script.extend(b"mkdir -p /logs/verifier\necho 0 > /logs/verifier/reward.txt\n");
    add_line(&mut script, "cd", &[cwd.as_os_str()], " || exit 0");
    let on_success = " < /dev/null || exit 0\necho 1 > /logs/verifier/reward.txt";
    add_line(&mut script, "bash -c --", &[check.as_ref()], on_success);
    script
}

/// The script that makes the project's symbolic links, when it is run in the project.
pub fn link_script(links: &[Link]) -> Vec<u8> {
    let mut script = b"# Makes the project's symbolic links.\nset -e\n".to_vec();
    for link in links {
        add_line(&mut script, "ln -s --", &[&link.target, link.path.as_os_str()], "");
    }
    script
}

/// The solution that makes `changes`, which list each folder before what it holds, in `project`.
pub fn solution(project: &Path, changes: &[Change]) -> Solution {
    let mut script = b"#!/bin/bash\n# Makes the changes that the run made.\nset -eu\n".to_vec();
    script.extend(b"files=$(cd \"$(dirname \"$0\")\" && pwd)/files\n");
    add_line(&mut script, "cd", &[project.as_os_str()], "");
    let path_of = |change: &Change| Path::new(".").join(&change.path).into_os_string();
    // Removals come first, so that none goes through a link that has taken a folder's place.
    for change in changes {
        let stays_folder = matches!(
            (&change.before, &change.after),
            (Some(Node::Dir { .. }), Some(Node::Dir { .. }))
        );
        if change.before.is_some() && !stays_folder {
            add_line(&mut script, "rm -rf", &[&path_of(change)], "");
        }
    }
    let mut files = Vec::new();
    for change in changes {
        let path = path_of(change);
        match &change.after {
            Some(Node::Dir { .. }) => add_line(&mut script, "mkdir -p", &[&path], ""),
            Some(Node::Symlink { target, .. }) => {
                add_line(&mut script, "ln -s --", &[&target.0, &path], "");
            }
            Some(Node::File { content, .. }) => {
                files.push(*content);
                add_line(&mut script, &format!("cp \"$files/{}\"", files.len()), &[&path], "");
            }
            Some(Node::LeftOut(_)) | None => {}
        }
    }
    // A folder's mode may forbid writing, so it is set after all that the folder holds.
    for change in changes.iter().rev() {
        if let Some(Node::File { mode, .. } | Node::Dir { mode, .. }) = change.after {
            add_line(&mut script, &format!("chmod {:o}", mode & 0o777), &[&path_of(change)], "");
        }
    }
    Solution { script, files }
}

/// Adds a line of `start`, each of `words` in quotes, and `end`.
fn add_line(script: &mut Vec<u8>, start: &str, words: &[&OsStr], end: &str) {
    script.extend(start.as_bytes());
    for word in words {
        let pieces: Vec<_> = word.as_bytes().split(|byte| *byte == b'\'').collect();
        script.extend(b" '");
        script.extend(pieces.join(&br"'\''"[..]));
        script.push(b'\'');
    }
    script.extend(end.as_bytes());
    script.push(b'\n');
}

#[test]
fn a_solution_takes_names_as_text_and_removes_nothing_through_a_link() {
    use std::fs;

    let top = tempfile::tempdir().unwrap();
    let project = top.path().join("it's $HOME");
    for folder in [project.join("old"), project.join("kept"), top.path().join("files")] {
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join("1"), "text").unwrap();
    }
    let hash = Hash::of(b"text");
    let file = Some(Node::File { content: hash, size: 4, mode: 0o755, mtime_ns: 0 });
    let folder = Some(Node::Dir { tree: hash, mode: 0o755, mtime_ns: 0 });
    let link = Some(Node::Symlink { target: OsStr::new("kept").into(), mtime_ns: 0 });
    let odd_name = Path::new(OsStr::from_bytes(b"-a'; touch ran\n$(touch ran)\xff"));
    let changes = [
        Change { path: odd_name.into(), before: None, after: file.clone() },
        Change { path: "old".into(), before: folder, after: link },
        Change { path: "old/1".into(), before: file, after: None },
    ];
    let script = top.path().join("solve.sh");
    fs::write(&script, solution(&project, &changes).script).unwrap();

    assert!(std::process::Command::new("bash").arg(script).status().unwrap().success());
    assert_eq!(fs::read(project.join(odd_name)).unwrap(), b"text");
    assert!(project.join("old").is_symlink() && project.join("kept/1").exists());
    assert_eq!(fs::read_dir(project).unwrap().count(), 3);
}
