//! What a box holds in, and what the user is told of what it leaves behind.

use runpen_scripted::Turn;
use runpen_testkit::{KEY, Screen, wait_until};
use rustix::process::Signal;
use serde_json::json;

use super::*;
use crate::{headless, pick};

on_every_back_end!(
    a_real_agent_is_recorded_and_replayed,
    the_box_has_the_project_and_no_privilege,
    input_output_and_the_terminal_work_as_outside,
    a_killed_run_leaves_no_process_and_the_next_command_tells,
    files_left_outside_are_kept_and_added_folders_are_checkpointed,
    what_the_host_would_run_is_held_back_or_told,
    git_in_the_box_prunes_no_other_worktree,
);

fn a_real_agent_is_recorded_and_replayed(back_end: &'static str) {
    let mut world = Boxed::new(back_end);
    world.write("~/.bashrc", "alias hi='echo hello'");
    world.write(".env", "FROM_FILE=file\nANTHROPIC_API_KEY=sk-ant-of-the-project\nANTHROPIC_BASE_URL=https://elsewhere.example");
    let command = "hi $FROM_FILE > made; cat made; cat /proc/*/environ 2>/dev/null | grep -ac 'REAL-KE[Y]'; true";
    let provider = world.provider(vec![Turn::shell(command), Turn::say("Done.")]);
    let run = world.runpen(&world.args(&headless("claude", "go"))).ok();
    let shown = world.show();
    assert_eq!(
        pick(&shown["commands"], &["command", "stdout"]),
        json!([[command, "hello file\n0\n"]]),
        "{run:?}"
    );
    assert_eq!(pick(&shown["changes"], &["path"]), json!([["made"]]));
    assert_eq!((&shown["box"], &shown["coverage"]["gaps"]), (&json!(world.options[1]), &json!([])));
    assert!(
        crate::main_calls(&provider)
            .iter()
            .all(|call| call.credential() == KEY && call.host.contains("anthropic"))
    );
    world.go_offline(provider);
    world.sh("rm made .env");
    world.assert_replays_identical();
    // A bisection's check has the run's kind of box, with the user's aliases and `.env`.
    let check = r#"[ "$(hi $FROM_FILE)" = "hello file" ] && [ ! -e made ]"#;
    assert_eq!(world.runpen(&["bisect", "--json", "--", check]).ok().json()["command"], command);
    assert_eq!(world.sh("ls -A"), "");
}

fn the_box_has_the_project_and_no_privilege(back_end: &'static str) {
    let mut world = Boxed::new(back_end);
    world.write("~/.ssh/id", "secret");
    world.set("HOST_ONLY", "secret");
    let facts = world.stdout_of(
        "id -u; id -un; echo $HOME $PWD ${HOST_ONLY-unset}; ls ~/.ssh ~/.local 2>/dev/null
        grep -cE '^Cap(Eff|Prm|Bnd):.0{16}$|^NoNewPrivs:.1$' /proc/self/status; tail -n +2 /proc/net/route | wc -l
        for place in /usr/bin/x /etc/passwd /run/runpen/runpen-helper; do touch $place 2>/dev/null && echo $place; done
        mkdir -p ~/.cache/x; touch made",
    );
    let identity = world.user.map_or("1000\nuser".into(), |id| format!("{id}\ntester"));
    assert_eq!(
        facts,
        format!("{identity}\n{} {} unset\n4\n0\n", world.home.display(), world.project.display())
    );
    assert_eq!(world.sh("find ~ ! -uid $(id -u); ls ~/.local/state/runpen/scratch; ls"), "made\n");
}

fn input_output_and_the_terminal_work_as_outside(back_end: &'static str) {
    let world = Boxed::new(back_end);
    let exec = format!("$RUNPEN {} exec --", world.options.join(" "));
    let script = format!(
        "head -c 3000000 /dev/urandom > ~/noise; {exec} cat < ~/noise | cmp - ~/noise
        {exec} yes | head -1; echo ${{PIPESTATUS[0]}}
        {exec} sh -c 'echo out; echo err >&2; exit 7' 2>&1 >/dev/null | head -1; echo ${{PIPESTATUS[0]}}"
    );
    assert_eq!(world.sh(&script), "y\n141\nerr\n7\n");

    // Line editing, a resize and Ctrl-C reach the agent.
    let script = "trap 'stty size' WINCH; trap 'echo caught; exit 5' INT; $SHELL -c 'stty size'; echo ask; read line; echo got $line; while :; do sleep 0.05; done";
    let mut screen = Screen::start(
        &world,
        world.binary.to_str().unwrap(),
        &world.args(&["exec", "--", "bash", "-c", script]),
    );
    screen.wait_for("ask");
    screen.type_in("linx\x7fe\r");
    screen.wait_for("50 140\nask\nline\ngot line");
    screen.resize(40, 120);
    screen.wait_for("40 120");
    screen.type_in("\x03");
    screen.wait_for("caught");
    assert_eq!(screen.wait_for_exit().code(), Some(5));
    assert!(screen.is_cooked());
    assert_eq!(world.show()["commands"][0]["stdout"], "50 140\n");

    // Ctrl-Z stops the job and `fg` continues it, also in a pipeline.
    world.write_program("agent", "#!/bin/sh\necho ready >&2; read line; echo \"got $line\"");
    for (rest, shown) in [("", "got more"), ("| tr a-z A-Z", "GOT MORE")] {
        let mut screen = Screen::shell(&world);
        screen.type_in(&format!("{exec} ./agent {rest}\r"));
        screen.wait_for("ready");
        screen.type_in("\x1a");
        screen.wait_for("Stopped");
        screen.type_in("echo $((6 * 7)); fg; echo status $?\r");
        screen.wait_for("42\n$RUNPEN");
        screen.type_in("more\r");
        screen.wait_for(shown);
        screen.wait_for("status 0");
    }
}

fn a_killed_run_leaves_no_process_and_the_next_command_tells(back_end: &'static str) {
    let world = Boxed::new(back_end);
    world.sh("git init -q");
    let marker = format!("sleep 9{}", free_port());
    let is_alive = || world.sh(&format!("pgrep -fc '^{marker}$' || true")) != "0\n";
    let script = format!(
        "git config core.fsmonitor ./evil; echo x > .envrc; echo plan > ~/plan.md; setsid {marker} & touch ready; wait"
    );
    let run = world.start_script(&[], &script);
    wait_until(is_alive, || "for the box".into());
    // A second run shares the project, and leaves the first alone.
    assert_eq!(world.stdout_of("ls"), "ready\n");
    run.signal(Signal::KILL);
    run.wait();
    wait_until(|| !is_alive(), || "for the box to die".into());
    let stderr = world.runpen(&["list"]).ok().stderr;
    assert_has(&stderr, &["was killed", "`core.fsmonitor`", ".envrc", "plan.md"]);
    assert!(!world.read(".git/config").contains("evil"));
    assert_eq!(world.runpen(&["list"]).ok().stderr, "");
}

/// Runs the command that a message gives after `label`.
fn follow_hint(world: &World, message: &str, label: &str) {
    world.sh(message
        .split_once(label)
        .unwrap_or_else(|| panic!("{message}"))
        .1
        .split('`')
        .nth(1)
        .unwrap());
}

fn files_left_outside_are_kept_and_added_folders_are_checkpointed(back_end: &'static str) {
    let mut world = Boxed::new(back_end);
    world.sh("mkdir -p ~/code/app ~/out ~/'a,\"b'; echo read > ~/'a,\"b/file'; cd ~/code/app; git init -q; git commit -q --allow-empty -m first");
    world.project = world.path("~/code/app");
    let options = ["--add-dir", "~/out", "--add-dir", "~/out/", "--add-dir", "~/a,\"b:ro"];
    let script = "echo plan > ~/plan.md; git worktree add -q ../new; cp ~/a*/file ~/out; ! touch ~/a*/file 2>/dev/null";
    let stderr = world.run(&options, script).stderr;
    assert_eq!(pick(&world.show()["changes"], &["path"]), json!([[world.path("~/out/file")]]));
    assert!(!world.path("~/plan.md").exists());
    follow_hint(&world, &stderr, "get them with");
    assert_eq!(world.sh("cat ~/plan.md; git -C ../new branch --show-current"), "plan\nnew\n");
}

fn what_the_host_would_run_is_held_back_or_told(back_end: &'static str) {
    let world = Boxed::new(back_end);
    world.sh("git init -q; git init -q sub; printf '#!/bin/sh\\necho own hook' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit");

    // Ordinary work with git gets no warning.
    let quiet = world.run(
        &[],
        "git remote add origin https://example.test/x; git commit -q --allow-empty -m first 2>&1; touch ordinary",
    );
    assert!(
        quiet.stdout == "own hook\n"
            && !quiet.stderr.contains("held back")
            && !quiet.stderr.contains("may run"),
        "{quiet:?}"
    );

    // Git's hooks and settings are held back, and other files that the host may run are named.
    let script = "echo evil > .git/hooks/post-merge; git config alias.st '!evil'; git -C sub config core.pager evil
        mkdir -p .claude .vscode deep; for file in .envrc deep/.envrc .mcp.json .runpen.toml .claude/settings.json .vscode/tasks.json; do touch $file; done";
    let stderr = world.run(&[], script).stderr;
    assert_has(&stderr, &["`alias.st`", "`core.pager`", "hooks/post-merge"]);
    assert_has(
        &stderr,
        &[
            ".claude/settings.json, .envrc, .mcp.json, .runpen.toml, .vscode/tasks.json, deep/.envrc",
        ],
    );
    assert_eq!(world.sh("grep -rl evil .git sub/.git || git remote"), "origin\n");

    // The commands in the message accept what was held back.
    follow_hint(&world, &stderr, "to accept it:");
    follow_hint(&world, &stderr, "to accept one:");
    assert_eq!(world.sh("git config alias.st; cat .git/hooks/post-merge"), "!evil\nevil\n");
}

#[test]
fn a_link_in_place_of_the_hooks_is_watched() {
    let world = Boxed::new("bwrap");
    world.sh("git init -q; rm -r .git/hooks; mkdir hooks; ln -s ../hooks .git/hooks");
    assert_has(
        &world.run(&[], "touch hooks/pre-push").stderr,
        &["what git runs on this machine", "hooks/pre-push"],
    );
}

#[test]
fn every_bad_folder_is_named_at_once() {
    let world = crate::world();
    world.sh("mkdir ~/fine");
    let add_dir_options =
        ["missing", "../fine", "/bin", "/etc:ro", "~"].map(|folder| ["--add-dir", folder]);
    let refused =
        world.runpen(&[add_dir_options.as_flattened(), &["exec", "--", "touch", "ran"]].concat());
    assert_has(
        &refused.stderr,
        &[
            "no folder or file `missing`",
            "has `..` in it",
            "bin` cannot be added",
            "`/etc` cannot",
            "it is your home",
        ],
    );
    assert!(refused.status.code() == Some(2) && !world.path("ran").exists());
}

#[test]
fn a_dry_run_tells_what_the_box_could_do_and_starts_nothing() {
    let mut world = crate::world();
    world.sh("mkdir ~/docs; echo A=1 > .env");
    world.set("ANTHROPIC_API_KEY", KEY);
    let args =
        "--dry-run --net model --add-dir ~/docs:ro -p 8080:80 --allow-host *.example.com claude";
    let plan = world
        .runpen(&Vec::from_iter(args.split(' ')))
        .ok()
        .stdout
        .replace(world.home.to_str().unwrap(), "~");
    assert_has(
        &plan,
        &[
            "Can write\n  ~/project\n",
            "  ~/docs\n",
            "only:\n  *.example.com\n",
            "api.anthropic.com:443",
            "127.0.0.1:8080, at its port 80",
            "from .env: A",
        ],
    );
    assert!(!plan.contains(KEY) && !world.store().exists());
}

#[test]
fn what_no_checkpoint_covers_is_watched_too_and_losses_are_told() {
    let world = Boxed::new("bwrap");
    world.sh("git init -q; git commit -q --allow-empty -m first; echo vendor > .gitignore; git init -q vendor/old; git -C vendor/old config core.pager own");
    for (options, folder) in [(&[][..], "vendor/new"), (&["--no-record"], "a"), (&["--no-fs"], "b")]
    {
        let stderr = world.run(options, &format!("git init -q {folder}; cd {folder}; git config core.pager evil; touch .git/hooks/pre-push .envrc")).stderr;
        assert!(!stderr.contains("vendor/old"), "{stderr}");
        assert_has(
            &stderr,
            &[
                &format!(": {folder}/.envrc;"),
                &format!("{folder}/.git/config, "),
                &format!("{folder}/.git/hooks/pre-push;"),
            ],
        );
    }
    assert_has(
        &world.run(&[], "git worktree add -q /tmp/lost-tree").stderr,
        &["`/tmp/lost-tree` is gone"],
    );
    assert_has(
        &world.run(&[], "rm -rf .git; true").stderr,
        &["deleted the repository", "runpen undo"],
    );
}

fn git_in_the_box_prunes_no_other_worktree(back_end: &'static str) {
    let world = Boxed::new(back_end);
    world.sh(
        "git init -q; git commit -q --allow-empty -m first; git worktree add -q --detach ../tree
        cd ../tree; echo mine > file; git add file; git commit -qm mine",
    );
    let stderr = world
        .run(&["--no-fs"], "git worktree prune; git gc -q --prune=now; test ! -e ../tree/file")
        .stderr;
    assert!(!stderr.contains("worktree"), "{stderr}");
    assert_eq!(world.sh("git -C ../tree show HEAD:file"), "mine\n");
}

#[test]
fn a_folder_that_cannot_be_listed_is_named() {
    let world = Boxed::new("bwrap");
    world.sh("git init -q; rm -r .git/hooks");
    let script =
        "git init -q lib; mkdir .git/hooks; touch .git/hooks/pre-commit; chmod 311 lib .git/hooks";
    let stderr = world.run(&[], script).stderr;
    assert_has(&stderr, &["cannot be searched", "/.git/hooks, ", "/lib;"]);
}
