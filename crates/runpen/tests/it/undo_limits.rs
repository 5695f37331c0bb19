//! What `undo` restores besides content, and what it says and exits with when it cannot.

use std::fs::File;

use runpen_files::Attributes;
use runpen_testkit::KEY;
use serde_json::json;

use crate::undo::{record, undo};
use crate::world;

#[test]
fn hard_links_extended_attributes_and_holes_come_back_or_are_named() {
    let mut world = world();
    world.sh("echo 1 | tee link tagged deleted shared; ln link twin; ln shared ~/elsewhere; truncate -s 2M sparse
        mkdir folder; python3 -c 'import os; [os.setxattr(f, \"user.tag\", b\"v\") for f in (\"tagged\", \"deleted\", \"folder\")]'");
    let paths = ["tagged", "deleted", "folder", "sparse"].map(|name| world.path(name));
    let attributes =
        || paths.each_ref().map(|path| Attributes::of(File::open(path).unwrap()).unwrap());
    let before = attributes();
    assert!(before[3].has_holes && before[..3].iter().all(|file| file.xattrs.len() == 1));
    record(&mut world, &["echo 2 | tee -a link tagged sparse; rm -r deleted folder shared"]);

    let named = json!(["shared: it is back, but no longer a hard link to all its other names"]);
    assert_eq!(undo(&world, &[])["not_undone"], named);
    assert_eq!(attributes(), before);
    assert_eq!(world.sh("[ link -ef twin ] && cat twin; stat -c %s sparse"), "1\n2097152\n");
}

#[test]
fn what_the_run_made_unreadable_comes_back() {
    let world = world();
    world.sh("git init -q; mkdir closed flat; echo mine | tee a b c closed/d flat/e; git add .; git commit -qm first");
    let state = "find . -printf '%p %m\\n' | sort; cat a b c closed/d flat/e";
    let before = world.sh(state);
    // The superuser can read all.
    let runpen = "unshare --map-user=1234 --map-group=1234 $RUNPEN";
    world.sh(&format!(
        "{runpen} exec -- sh -c '$SHELL -c \"chmod 0 a c closed; chmod -R 644 flat; chmod 0 .git/refs/heads\"; rm -f a; echo gone > b; chmod 200 b' >&2
        {runpen} undo >&2"
    ));
    assert_eq!(world.sh(state), before);
}

#[test]
fn a_file_that_is_open_for_writing_is_a_conflict() {
    let mut world = world();
    world.sh("echo 1 > app.db");
    record(&mut world, &["echo 2 >> app.db"]);
    let writer = File::options().append(true).open(world.path("app.db")).unwrap();
    let refused = world.runpen(&["undo"]);
    assert_eq!(refused.status.code(), Some(1));
    assert!(refused.stderr.contains("has it open for writing"), "{refused:?}");
    drop(writer);
    let _reader = File::open(world.path("app.db")).unwrap();
    undo(&world, &[]);
}

#[test]
fn a_key_goes_only_where_that_same_key_was() {
    let mut world = world();
    world.set("ANTHROPIC_API_KEY", KEY);
    world.sh("echo $ANTHROPIC_API_KEY > conf; printf '\\0%s' $ANTHROPIC_API_KEY > binary");
    let placeholder =
        runpen_secrets::placeholder("ANTHROPIC_API_KEY", &runpen_secrets::Secret::new(KEY));
    record(&mut world, &[format!("rm conf binary; echo literal {placeholder} > quoted")]);

    // A placeholder that a file really held stays one.
    assert_eq!(
        world.sh("$RUNPEN undo quoted >&2; $RUNPEN redo >&2; cat quoted"),
        format!("literal {placeholder}\n")
    );
    let starred = world.runpen(&["undo", "binary"]);
    assert!(starred.status.code() == Some(1) && starred.stdout.contains("stars"), "{starred:?}");

    let other = format!("{KEY}-other").replace("api03-", "api03-0");
    world.set("ANTHROPIC_API_KEY", &other);
    world.write("conf", &other);
    let undone = world.runpen(&["undo", "--force", "conf"]);
    assert!(undone.status.code() == Some(1) && undone.stdout.contains("placeholder"), "{undone:?}");
    assert_eq!(world.sh("cat conf"), format!("{placeholder}\n"));
    assert_eq!(world.sh("$RUNPEN redo --force >&2; cat conf"), other);
    world.assert_not_stored(&other);
}

#[test]
fn a_moved_project_keeps_its_runs_and_its_undos() {
    let mut world = world();
    world.sh("git init -q; echo 1 | tee a b");
    record(&mut world, &["rm a", "rm b"]);
    let id = undo(&world, &["b"])["run"].as_str().unwrap().to_owned();
    let said = world.sh(&format!(
        "cd; mv project moved; mkdir elsewhere; cd elsewhere; $RUNPEN undo {id} 2>&1 || true
        cd ../moved; $RUNPEN redo >&2; ls; $RUNPEN undo >&2; cat a b; $RUNPEN list | grep -c {id}; [ ! -e ../project ]"
    ));
    assert!(said.contains("is no longer there") && said.ends_with("anew\n1\n1\n1\n"), "{said}");
}

#[test]
fn a_dry_run_leaves_the_store_as_it_is_and_a_path_may_look_like_an_id() {
    let mut world = world();
    world.sh("git init -q; mkdir feed; echo 1 | tee a feed/b");
    record(&mut world, &["rm -r feed; echo 2 > a"]);
    record(&mut world, &["git status"]);
    world.sh("echo mine > a");
    let store = "find ~/.local/share/runpen -printf '%p %s %T@\\n' | sort";
    let before = world.sh(store);
    let preview = undo(&world, &["--dry-run", "--force"]);
    assert_eq!(world.sh(store), before);
    assert_eq!(preview["passed_over"], json!([undo(&world, &["last"])["run"]]));
    undo(&world, &["feed"]);
    assert_eq!(world.sh("cat a feed/b"), "mine\n1\n");
}
