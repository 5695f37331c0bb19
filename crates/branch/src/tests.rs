//! Branches of real git repositories, with the host's own git in the place of an agent.

use std::path::{Path, PathBuf};
use std::process::Command;

use runpen_host::{Error, ErrorKind, Machine, Notices, Silent};
use runpen_store::{Root, RootKind};

use crate::{Access, Branch, OpenBranch, Sharing, Source};

const REPOSITORY: &str = "git init -qb main; echo a > a; git add .; git commit -qm first";

struct Fixture {
    _top: tempfile::TempDir,
    machine: Machine,
    project: PathBuf,
}

#[track_caller]
fn sh(folder: &Path, script: &str) -> String {
    let mut command = Command::new("sh");
    command.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
    for name in ["GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL"]
    {
        command.env(name, "test");
    }
    let output = command.args(["-ec", script]).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

impl Fixture {
    fn new(script: &str) -> Self {
        let top = tempfile::tempdir().unwrap();
        let project = top.path().join("project");
        std::fs::create_dir(&project).unwrap();
        sh(&project, script);
        let env = [("PATH".into(), std::env::var_os("PATH").unwrap())].into();
        let machine = Machine { state: top.path().join("state"), env, ..Machine::default() };
        Self { _top: top, machine, project }
    }

    fn open(&self, name: &str, access: Access) -> Result<OpenBranch, Error> {
        let roots = vec![Root { path: (&self.project).into(), kind: RootKind::Project }];
        let source = Source { roots, own_git_folder: Default::default(), sharing: Sharing::Never };
        crate::open(&self.machine, name, source, access, &Silent)
    }

    /// Runs `script` on the branch `work`, publishes that, and returns what the user is told.
    fn run(&self, script: &str) -> String {
        let open = self.open("work", Access::Agent).unwrap();
        sh(&open.branch.copies()[0], script);
        let notices = Notices::default();
        crate::publish(&self.machine, &open.branch.folder, &notices);
        notices.take().concat()
    }

    fn log(&self, name: &str) -> String {
        sh(&self.project, &format!("git log --format=%s {name}")).replace('\n', " ")
    }
}

#[test]
fn the_copy_has_all_of_the_project_and_shares_nothing_with_it() {
    let fixture = Fixture::new(&format!(
        "{REPOSITORY}; echo b >> a; mkdir deps; echo d > deps/d; ln -s deps/d link; chmod 500 deps; touch .git/index.lock"
    ));
    let state = "find . -path ./.git -prune -o -mindepth 1 -printf '%p %m %l %T@\\n' | sort; cat a";
    let before = sh(&fixture.project, state);
    let copy = &fixture.open("fix/it", Access::Agent).unwrap().branch.copies()[0];
    assert_eq!(sh(copy, state), before);
    assert_eq!(sh(copy, "git add a; git status -sb -uno"), "## fix/it\nM  a\n");

    sh(copy, "echo mine >> a; chmod 700 deps");
    assert_eq!(sh(&fixture.project, state), before);
    assert_eq!(sh(&fixture.project, "chmod 700 deps; git branch"), "* main\n");
}

#[test]
fn commits_arrive_as_one_ref_with_no_setting_or_hook() {
    for init in ["", "--object-format=sha256"] {
        let fixture = Fixture::new(&REPOSITORY.replace("init", &format!("init {init}")));
        let settings = "cat .git/config; ls .git .git/hooks";
        let before = sh(&fixture.project, settings);
        let extras =
            "git tag t; git branch other; git config core.pager x; touch .git/hooks/pre-push";
        assert_eq!(fixture.run(&format!("git commit -qm one --allow-empty; {extras}")), "");
        assert_eq!(fixture.run("echo b > a; git commit -qam two --amend"), "");

        assert_eq!(fixture.log("work"), "two first ");
        assert_eq!(sh(&fixture.project, settings), before);
        let refs =
            sh(&fixture.project, "git fsck --no-dangling; git for-each-ref --format='%(refname)'");
        assert_eq!(refs, "refs/heads/main\nrefs/heads/work\n");
    }
}

#[test]
fn a_git_branch_that_the_user_has_moved_or_checked_out_stays() {
    for (users_step, expected) in [
        ("git checkout -q work", "checked out"),
        ("git worktree add -q ../other work", "checked out"),
        ("git branch -f work main", "moved"),
    ] {
        let fixture = Fixture::new(REPOSITORY);
        fixture.run("git commit -qm one --allow-empty");
        sh(&fixture.project, users_step);
        let before = fixture.log("work");
        let said = fixture.run("git commit -qm two --allow-empty");
        assert!(said.contains(expected), "{said}");
        assert_eq!(fixture.log("work"), before);
        let tip = said.rsplit(' ').next().unwrap().trim_end_matches('`');
        assert_eq!(fixture.log(tip), "two one first ");
    }
}

#[test]
fn a_commit_that_fails_gits_checks_does_not_arrive() {
    let fixture = Fixture::new(REPOSITORY);
    fixture.run("git commit -qm good --allow-empty");
    let tree = r#"printf '100644 blob %s\t.git\n' $(git rev-parse HEAD:a) | git mktree"#;
    let said =
        fixture.run(&format!("git update-ref HEAD $(git commit-tree -p HEAD -m bad $({tree}))"));
    assert!(said.contains("have not arrived"), "{said}");
    assert_eq!(fixture.log("work"), "good first ");
}

#[test]
fn a_name_that_git_has_for_something_else_is_refused_and_leaves_nothing() {
    let fixture = Fixture::new(&format!(
        "{REPOSITORY}; git branch same; git commit -qm own --allow-empty; git branch old; git commit -qm next --amend --allow-empty"
    ));
    for name in ["main", "old", "same/below"] {
        assert_eq!(fixture.open(name, Access::Agent).err().unwrap().kind(), ErrorKind::Usage);
    }
    assert!(Branch::all(&fixture.machine.state).is_empty());
    assert!(fixture.open("same", Access::Agent).is_ok());
}

#[test]
fn a_name_above_or_below_that_of_a_branch_at_work_is_refused() {
    let fixture = Fixture::new(REPOSITORY);
    let _at_work = fixture.open("a/b", Access::Agent).unwrap();
    for (name, is_free) in [("a", false), ("a/b/c", false), ("a/bc", true)] {
        assert_eq!(fixture.open(name, Access::Agent).is_ok(), is_free, "{name}");
    }
}

#[test]
fn one_agent_has_a_branch_and_a_shell_may_join_it() {
    let fixture = Fixture::new("echo a > a");
    let first = fixture.open("work", Access::Agent).unwrap();
    assert_eq!(fixture.open("work", Access::Agent).err().unwrap().kind(), ErrorKind::Busy);
    assert_eq!(fixture.open("work", Access::Shell).unwrap().branch.folder, first.branch.folder);
    assert!(first.branch.lock_alone().is_err());
}

#[test]
fn an_earlier_copy_is_brought_up_to_date_with_only_what_has_changed() {
    let fixture = Fixture::new(
        "mkdir -p same/deep gone/deep becomes-file locked; ln -s a link; chmod 750 same
        for file in same/deep/a gone/deep/a becomes-file/a locked/a edited becomes-folder mode; do echo 1 > $file; done
        chmod 555 locked; sleep 0.1",
    );
    let copy = fixture.project.with_file_name("copy");
    std::fs::create_dir(&copy).unwrap();
    let update = |known| {
        let copier = crate::copy::Copier::default();
        let listing = copier.copy_root(&fixture.project, &copy, Path::new(""), known).unwrap();
        let state = "find . -printf '%p %y %m %T@ %l\\n' | sort; grep -r . . | sort";
        assert_eq!(sh(&copy, state), sh(&fixture.project, state));
        (listing, copier.files_copied.into_inner())
    };
    let (listing, count) = update(None);
    assert_eq!((count, update(Some(&listing)).1), (8, 0));

    sh(
        &fixture.project,
        "rm -r gone becomes-file becomes-folder; echo 2 > becomes-file; mkdir becomes-folder; ln -sf b link
        cp -p edited ../time; echo 2 > edited; touch -r ../time edited; echo 2 > locked/a; chmod 755 mode; chmod 700 same/deep",
    );
    assert_eq!(update(Some(&listing)).1, 5);
    sh(&fixture.project, "chmod 755 locked ../copy/locked");
}

#[test]
fn no_commit_arrives_from_a_repository_that_the_copy_only_points_to() {
    for pointer in [
        "echo $other > .git/objects/info/alternates",
        "rmdir .git/objects/pack; ln -s $other/pack .git/objects",
    ] {
        let fixture = Fixture::new(&format!(
            "git init -q ../other; git -C ../other commit -qm other --allow-empty; git -C ../other gc -q; {REPOSITORY}"
        ));
        let other = fixture.project.with_file_name("other/.git");
        let said = fixture.run(&format!(
            "other={}/objects; {pointer}; git update-ref HEAD $(git --git-dir=$other/.. rev-parse HEAD)",
            other.display()
        ));
        assert!(said.contains("have not arrived"), "{said}");
        assert_eq!(sh(&fixture.project, "git branch"), "* main\n");
    }
}
