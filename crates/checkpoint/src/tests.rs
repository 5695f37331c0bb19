//! Tests that take checkpoints of real folders, and restore and compare them.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use runpen_files::Dir;
use runpen_store::{Hash, Objects, RunWriter, Store};

use super::*;

struct Fixture {
    top: tempfile::TempDir,
    project: PathBuf,
    run: RunWriter,
}

impl Fixture {
    fn new(script: &str) -> Self {
        let top = tempfile::tempdir().unwrap();
        let project = top.path().join("project");
        std::fs::create_dir(&project).unwrap();
        let run = Store::open(&top.path().join("store")).unwrap().create_run().unwrap();
        let fixture = Self { top, project, run };
        fixture.sh(script);
        fixture
    }

    fn sh(&self, script: &str) {
        let output = Command::new("sh")
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap())
            .envs(["AUTHOR", "COMMITTER"].map(|role| (format!("GIT_{role}_NAME"), "Test")))
            .env("EMAIL", "test@example.com")
            .args(["-ec", script])
            .current_dir(&self.project)
            .output()
            .unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }

    fn objects(&self) -> &Objects {
        self.run.objects()
    }

    fn scanner(&self) -> Scanner {
        Scanner::new(
            &self.project,
            Rules::new(&Patterns::default()),
            KeyFilter::new(Default::default()),
        )
    }

    fn left_out(&self, tree: Hash) -> Vec<String> {
        left_out(self.objects(), tree)
            .unwrap()
            .iter()
            .map(|(path, _)| path.display().to_string())
            .collect()
    }

    fn changed(&self, before: Hash, after: Hash) -> Vec<String> {
        diff(self.objects(), before, after)
            .unwrap()
            .iter()
            .map(|change| change.path.display().to_string())
            .collect()
    }

    /// The difference in git's state after each of two scripts, run from the same start.
    fn git_difference(&self, scripts: [&str; 2]) -> Option<String> {
        self.sh("rm -rf ../start; cp -a . ../start");
        let trees = scripts.map(|script| {
            self.sh(script);
            let tree = self.scanner().checkpoint(self.objects()).unwrap();
            self.sh("find . -mindepth 1 -delete; cp -a ../start/. .");
            tree
        });
        let folders = git::changed_folders(self.objects(), trees).unwrap();
        assert_eq!(folders.len(), 1);
        git::compare(self.objects(), folders[0].1, self.top.path())
            .unwrap()
            .map(|difference| difference.place)
    }
}

/// Describes a folder with `find`, independently of the code under test.
fn listing(folder: &Path) -> Vec<u8> {
    let script =
        "find . -mindepth 1 -printf '%p %y %m %l %T@\\n' -type f -exec cksum {} \\; | sort";
    Command::new("sh").args(["-c", script]).current_dir(folder).output().unwrap().stdout
}

#[test]
fn every_checkpoint_of_random_changes_restores_exactly_whether_walked_or_watched() {
    let fixture = Fixture::new(":");
    let mut scanner = fixture.scanner().watching();
    let mut rng = fastrand::Rng::with_seed(7);
    for round in 0..150 {
        for _ in 0..6 {
            let name = |rng: &mut fastrand::Rng| ["a", "b", "ü c", ".env"][rng.usize(..4)];
            let path: PathBuf = (0..rng.usize(1..4)).map(|_| name(&mut rng)).collect();
            let path = fixture.project.join(path);
            let _ = match rng.u8(..8) {
                0 | 1 => std::fs::write(&path, [rng.u8(..)]),
                2 => std::fs::create_dir_all(&path),
                3 => symlink("missing/target", &path),
                4 => std::fs::remove_file(&path).or_else(|_| std::fs::remove_dir_all(&path)),
                6 if round % 9 == 0 => {
                    std::fs::hard_link(&path, fixture.project.join(name(&mut rng)))
                }
                5 => std::fs::rename(&path, fixture.project.join(name(&mut rng))),
                _ => std::fs::set_permissions(
                    &path,
                    PermissionsExt::from_mode(0o700 | rng.u32(..0o100)),
                ),
            };
        }
        let take = if round % 7 == 0 { Scanner::checkpoint } else { Scanner::quick_checkpoint };
        let tree = take(&mut scanner, fixture.objects()).unwrap();
        let copy = tempfile::tempdir().unwrap();
        restore(fixture.objects(), tree, &Dir::open(copy.path()).unwrap()).unwrap();
        assert_eq!(listing(copy.path()), listing(&fixture.project), "round {round}");
    }
}

#[test]
fn a_watcher_that_overflows_or_loses_its_root_is_made_up_for_by_a_walk() {
    let fixture = Fixture::new("mkdir many; echo 0 > a");
    let mut scanner = fixture.scanner().watching();
    let mut before = scanner.quick_checkpoint(fixture.objects()).unwrap();
    let flood = "seq $(cat /proc/sys/fs/inotify/max_queued_events) | sed 's/.*/many many2/' | xargs touch -c; echo 1 > a";
    let replace_root = "cd ..; mv project old; cp -a old project; echo 2 > project/a";
    for script in ["touch many2", flood, replace_root, "echo 3 > a"] {
        fixture.sh(script);
        let after = scanner.quick_checkpoint(fixture.objects()).unwrap();
        assert_eq!(fixture.changed(before, after).len(), 1, "{script}");
        before = after;
    }
}

#[test]
fn a_change_that_keeps_size_and_mtime_is_seen_but_a_touch_is_none() {
    let fixture = Fixture::new("echo one > a; echo b > b; touch -d 2020-01-01 a; sleep 0.05");
    let mut scanner = fixture.scanner();
    let before = scanner.checkpoint(fixture.objects()).unwrap();
    fixture.sh("echo two > a; touch -d 2020-01-01 a b; mkfifo fifo; mkdir empty");
    let after = scanner.checkpoint(fixture.objects()).unwrap();
    assert_eq!(fixture.changed(before, after), ["a", "empty"]);
}

#[test]
fn ignored_files_are_covered_but_not_dependencies_or_what_is_too_large() {
    for version in ["2", "4"] {
        let fixture = Fixture::new(&format!(
            "git init -q; printf '\\357\\273\\277dist\\r\\n.env\\r\\nnotes/\\r\\ndata/\\r\\n' > .gitignore
             mkdir -p dist notes node_modules/x build sub/env data sub/dist
             touch .env notes/n dist/out dist/tracked node_modules/x/i build/source sub/env/pyvenv.cfg
             truncate -s 65M big; truncate -s 60M data/1 data/2 data/3 data/4 data/5
             git add -f .gitignore dist/tracked; git update-index --index-version {version}"
        ));
        let tree = fixture.scanner().checkpoint(fixture.objects()).unwrap();
        assert_eq!(
            fixture.left_out(tree),
            ["big", "data", "dist/out", "node_modules", "sub/dist", "sub/env"]
        );
    }
}

#[test]
fn the_rules_are_fixed_at_the_first_checkpoint() {
    let fixture = Fixture::new("git init -q; mkdir src; echo 1 > src/a; echo 1 > log");
    let mut scanner = fixture.scanner();
    let before = scanner.checkpoint(fixture.objects()).unwrap();
    fixture.sh(
        "echo build > .gitignore; mkdir build; touch build/x src/CACHEDIR.TAG; truncate -s 65M log",
    );
    let after = scanner.checkpoint(fixture.objects()).unwrap();
    assert_eq!(
        fixture.changed(before, after),
        [".gitignore", "build", "build/x", "log", "src/CACHEDIR.TAG"]
    );
}

#[test]
fn include_and_exclude_adjust_the_rules() {
    let fixture = Fixture::new(
        "mkdir -p node_modules/mine node_modules/other; touch node_modules/mine/i a.log b.log",
    );
    let patterns = Patterns {
        include: vec!["node_modules/mine".into(), "b.log".into()],
        exclude: vec!["*.log".into()],
    };
    let tree =
        Scanner::new(&fixture.project, Rules::new(&patterns), KeyFilter::new(Default::default()))
            .checkpoint(fixture.objects())
            .unwrap();
    assert_eq!(fixture.left_out(tree), ["a.log", "node_modules/other"]);
}

#[test]
fn git_is_compared_by_meaning() {
    for format in ["sha1", "sha256"] {
        let fixture = Fixture::new(&format!(
            "git init -q -b main --object-format={format}; echo 1 > a; git add a; git commit -qm one; echo 2 > a"
        ));
        let early =
            "export GIT_COMMITTER_DATE=2020-01-01T00:00:00; git commit -qam two; git tag -am v v";
        let late = "git commit -qam two; git tag -am v v";
        assert_eq!(fixture.git_difference([early, late]), None);
        assert_eq!(fixture.git_difference([&format!("{early}; git gc -q"), late]), None);
        let difference = |a, b| fixture.git_difference([a, b]).unwrap();
        assert_eq!(difference("git commit -qam two", "git add a"), "refs/heads/main");
        assert_eq!(difference("git add a", "git status -s"), "index: a");
        assert_eq!(difference("git checkout -qb other", "git branch other"), "HEAD");
    }
}

const SURVEYED_PROJECT: &str =
    "git init -q; mkdir -p a/b empty gone; echo x > a/b/c; echo y > gone/d
    echo z > top; echo KEY=1 > .env; : > log; ln -s top link; git add a; git commit -qm first";

#[test]
fn a_finished_survey_is_the_same_as_a_checkpoint() {
    let fixture = Fixture::new(SURVEYED_PROJECT);
    let objects = fixture.objects();
    let mut scanner = fixture.scanner();
    scanner.survey(objects, &Unread::default()).unwrap();
    let tree = scanner.finish_survey(objects).unwrap();
    assert_eq!(tree, fixture.scanner().checkpoint(objects).unwrap());

    fixture.sh("echo other > a/b/c");
    let mut later = fixture.scanner();
    later.load_cache(&scanner.cache(), objects);
    later.survey(objects, &Unread::default()).unwrap();
    let tree = later.finish_survey(objects).unwrap();
    assert_eq!(tree, fixture.scanner().checkpoint(objects).unwrap());
}

#[test]
fn a_survey_fixes_folders_and_settings() {
    let fixture = Fixture::new(SURVEYED_PROJECT);
    let objects = fixture.objects();
    let mut scanner = fixture.scanner();
    scanner.survey(objects, &Unread::default()).unwrap();
    fixture.sh(
        "mkdir a/new; rm -r empty gone; for f in top .env .git/config; do echo '#' >> $f; done",
    );
    let first = scanner.finish_survey(objects).unwrap();
    let second = scanner.checkpoint(objects).unwrap();
    let changes = diff_with_git(objects, first, second).unwrap();
    let paths: Vec<_> = changes.iter().map(|change| change.path.to_str().unwrap()).collect();
    assert_eq!(paths, [".env", ".git/config", "a/new", "empty"]);
}
