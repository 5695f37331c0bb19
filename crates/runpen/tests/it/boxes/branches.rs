//! A branch is at the project's own path in every kind of box.

use super::{Boxed, on_every_back_end};

on_every_back_end!(a_branch_lasts_and_its_commits_arrive);

fn a_branch_lasts_and_its_commits_arrive(back_end: &'static str) {
    let boxed = Boxed::new(back_end);
    boxed.sh("git init -qb main; echo 0 > file; git add .; git commit -qm first");
    // Under bubblewrap, a project of this size gets an overlay.
    boxed.sh("echo node_modules > .git/info/exclude; mkdir node_modules; head -c 25000000 /dev/zero > node_modules/large");
    boxed.run(&["--branch", "work"], "echo 1 > file; git commit -qam own");
    let seen = boxed.run(&["--branch", "work"], "pwd; cat file").stdout;
    assert_eq!(seen, format!("{}\n1\n", boxed.project.display()));
    assert_eq!(boxed.sh("cat file; git log --format=%s work"), "0\nown\nfirst\n");

    boxed.runpen(&["apply", "work"]).ok();
    assert_eq!(boxed.sh("cat file; git status -s; git log --format=%s"), "1\nown\nfirst\n");
}
