//! What `apply` and `gc` make of a branch when the user has been at work too.

use crate::branches::{lines, on_branch, project, state_of};

#[test]
fn a_file_that_could_not_be_written_is_still_to_be_applied() {
    let world = project();
    on_branch(&world, "work", "echo new > new; echo other > other");
    world.sh("mkfifo new");
    assert_eq!(world.runpen(&["apply", "work"]).status.code(), Some(1));
    world.sh("rm new");
    assert_eq!(state_of(&world, "work"), "unapplied");
    world.runpen(&["apply", "work"]).ok();
    assert_eq!(world.sh("cat new other"), "new\nother\n");
}

#[test]
fn a_change_that_the_branch_takes_back_is_taken_back_in_the_project() {
    let world = project();
    for script in [
        "sed -i s/2/b/ lines; git commit -qm b lines",
        "sed -i s/b/c/ lines",
        "git checkout -q lines",
    ] {
        on_branch(&world, "work", script);
        world.runpen(&["apply", "work"]).ok();
    }
    assert_eq!(lines(&world), "1 b 3 4 5 6 7 8 9 ");
}

#[test]
fn an_apply_that_was_reverted_by_hand_can_be_undone_and_made_again() {
    let world = project();
    on_branch(&world, "work", "echo new > new");
    world.runpen(&["apply", "work"]).ok();
    world.sh("rm new");
    world.runpen(&["undo"]).ok();
    world.runpen(&["apply", "work"]).ok();
    assert_eq!(world.read("new"), "new\n");
}

#[test]
fn a_git_branch_is_not_moved_over_commits_from_before_the_start_or_while_git_is_at_work() {
    let world = project();
    world.sh("git checkout -qb feature; git commit -qm feature --allow-empty");
    on_branch(&world, "work", "echo new > new; git add new; git commit -qm new");
    world.sh("git checkout -q main");
    world.runpen(&["apply", "work"]).ok();
    assert_eq!(world.sh("git log --format=%s"), "first\n");

    world.sh("git checkout -q feature; touch .git/index.lock");
    assert!(world.runpen(&["apply", "work"]).ok().stdout.contains("apply again"));
    assert_eq!(world.sh("rm .git/index.lock; git log --format=%s"), "feature\nfirst\n");
    world.runpen(&["apply", "work"]).ok();
    assert_eq!(world.sh("git log --format=%s; git status -s"), "new\nfeature\nfirst\n M draft\n");
}

#[test]
fn a_file_that_is_committed_among_build_output_is_applied() {
    let world = project();
    world.sh("mkdir dist; echo out > dist/out");
    on_branch(&world, "work", "echo run > dist/run.sh; git add -f dist/run.sh; git commit -qm run");
    world.runpen(&["apply", "work"]).ok();
    assert_eq!(world.sh("cat dist/run.sh; git status -s"), "run\n M draft\n");
}

#[test]
fn what_git_has_merged_with_other_line_endings_is_not_merged_again() {
    let world = project();
    world.sh("echo 'lines eol=crlf' > .gitattributes; git add .gitattributes; git commit -qm crlf; rm lines; git checkout -q lines");
    on_branch(&world, "work", "sed -i s/2/two/ lines; git commit -qm two lines");
    world.sh("git merge -q work; sed -i s/8/mine/ lines");
    assert_eq!(state_of(&world, "work"), "applied");
}

#[test]
fn a_branch_is_not_removed_with_work_that_only_it_has() {
    let world = project();
    world.sh("echo data >> .git/info/exclude; git branch old; git commit -qm second --allow-empty");
    let commit = "git commit -qm own --allow-empty";
    for (name, script) in [
        ("ignored", "mkdir data; echo 1 > data/results".into()),
        ("tagged", format!("{commit}; git tag kept; git reset -q HEAD~")),
        ("detached", format!("git checkout -q --detach; {commit}")),
    ] {
        on_branch(&world, name, &script);
        assert!(
            world.runpen(&["gc", name]).stderr.contains("has work that the project lacks"),
            "{name}"
        );
    }

    on_branch(&world, "moved", "true");
    world.sh("git branch -f moved old");
    on_branch(&world, "moved", "git commit -qm moved --allow-empty");
    assert_eq!(world.runpen(&["gc", "moved"]).status.code(), Some(2));

    world.sh("rm -r ~/.local/share/runpen");
    on_branch(&world, "ignored", "true");
    assert!(world.runpen(&["gc", "ignored"]).stderr.contains("nobody can tell"));
}

#[test]
fn a_link_that_the_user_changes_during_a_branch_run_stays() {
    let world = project();
    world.sh("mkdir -p dot/a dot/b ~/meet; touch dot/a/rc dot/b/rc; ln -s a dot/now; ln -sf $PWD/dot/now/rc ~/.bashrc");
    let wait = "touch ~/meet/ready; until [ -e ~/meet/go ]; do sleep 0.05; done";
    let run = world.start(&["--branch", "work", "--add-dir", "~/meet", "shell", wait]);
    world.wait_for_file("~/meet/ready");
    world.sh("ln -sfn b dot/now; touch ~/meet/go");
    run.wait().ok();
    assert_eq!(world.sh("readlink dot/now"), "b\n");
}

#[test]
fn an_undo_beside_the_users_commits_brings_the_stash_back_and_keeps_their_side_branch() {
    let world = project();
    world.sh("git commit -qam second; echo stashed > draft; git stash -q");
    world.in_box("git stash drop -q; git reset -q --hard HEAD~").ok();
    let run = crate::forks::last_run_id(&world);
    world.sh("git commit -qm mine --allow-empty");
    world.runpen(&["undo", &run]).ok();
    assert_eq!(world.sh("git stash list | wc -l"), "1\n");

    let side = format!("main-{run}");
    world.sh(&format!(
        "git branch -f {side} $(git commit-tree -m precious -p {side} {side}^{{tree}})"
    ));
    world.runpen(&["undo", &run]).ok();
    assert_eq!(world.sh(&format!("git log --format=%s {side}")), "precious\nsecond\nfirst\n");
}

#[test]
fn uncommitted_work_that_the_branch_has_stashed_stays() {
    let world = project();
    world.sh("sed -i s/2/mine/ lines; echo mine > notes");
    on_branch(&world, "work", "git stash -qu; sed -i s/8/eight/ lines; git commit -qam eight");
    let applied = world.runpen(&["apply", "work"]).ok().stdout;
    assert!(applied.contains("notes: the branch has only dropped"), "{applied}");
    assert_eq!(lines(&world), "1 mine 3 4 5 6 7 eight 9 ");
    assert_eq!(world.sh("cat draft notes"), "1\nmine\n");
}
