//! Kills, a full disk, a failing provider, damage and crowds.

use std::time::Duration;

use runpen_scripted::{Provider, Turn};
use runpen_testkit::{KEY, Origin, Running, Screen, World, wait_until};
use serde_json::json;

use crate::forks::last_run_id;
use crate::undo::record;
use crate::{pick, world};

/// The processes whose command line names this world's built-in agent or its scratch folder.
fn survivors(world: &World) -> String {
    world.sh("for p in /proc/[0-9]*; do if grep -qsa \"$HOME/bin/runpen-demo-agen[t]\\|$HOME/.local/state/runpen/scratc[h]\" $p/cmdline; then echo $p; fi; done")
}

/// `RUNPEN_TEST_ROUNDS` sets the number of kills.
#[test]
fn a_kill_at_any_moment_leaves_a_run_that_opens_and_nothing_else() {
    let mut world = world();
    let mut random = fastrand::Rng::with_seed(3);
    world.sh("echo 0 > count; mkdir ~/bin; ln -s $RUNPEN ~/bin/runpen-demo-agent");
    let steps = (1..=40).map(|step| Turn::shell(format!("echo {step} > new; mv new count")));
    let provider =
        Provider::start(Vec::from_iter(steps.chain([Turn::shell("sleep 999")]))).unwrap();
    world.set("HTTP_PROXY", provider.url());
    for round in 0..std::env::var("RUNPEN_TEST_ROUNDS").map_or(9, |rounds| rounds.parse().unwrap())
    {
        let running = world.start(&[
            "exec",
            "--",
            world.path("~/bin/runpen-demo-agent").to_str().unwrap(),
            "go",
        ]);
        std::thread::sleep(Duration::from_millis(random.u64(..400)));
        // The victim is runpen, the helper or the agent, in turn. Each is found by its depth below
        // runpen, where bubblewrap is at depth 1.
        let victim = (0..[0, 2, 3][round % 3]).fold(running.id().to_string(), |parent, _| {
            format!("$(pgrep -P {parent} -n -x 'bwrap|runpen-helper|runpen-demo-age' || echo 0)")
        });
        wait_until(
            || {
                world.sh(&format!("p={victim}; if [ $p != 0 ] && kill -9 $p; then echo done; fi"))
                    == "done\n"
            },
            || "for the victim".into(),
        );
        running.wait();

        // No process or scratch folder is left. A run that had begun opens and can be undone.
        wait_until(|| survivors(&world).is_empty(), || survivors(&world));
        let listed = world.runpen(&["list", "--json"]).ok().json();
        assert_eq!(world.sh("ls -A ~/.local/state/runpen/scratch 2>/dev/null || true"), "");
        if !listed[0].is_null() {
            let shown = world.show();
            assert!(
                shown["status"] == "interrupted" || shown["signal"] == 9,
                "round {round}: {shown}"
            );
            world.runpen(&["verify"]).ok();
            if world.read("count") != "0\n" {
                assert_eq!(world.sh("$RUNPEN undo --force >&2; cat count"), "0\n", "round {round}");
            }
        }
        world.sh("rm -f new; echo 0 > count; $RUNPEN gc --keep 0");
    }
}

#[test]
fn what_a_killed_command_wrote_is_named_and_goes_back_by_force_and_no_earlier_run_does() {
    let world = world();
    world.sh("echo old > a; git init -q; git config user.name A; git config user.email a@example.com; git add a; git commit -qm first");
    world.in_box("echo good > good").ok();
    // With the journal, a checkpoint might take these writes in before the kill.
    let running = world.start(&[
        "--no-journal",
        "exec",
        "--",
        "sh",
        "-c",
        "$SHELL -c 'echo new > a; git commit -qam second; touch ready; sleep 999'; exit",
    ]);
    world.wait_for_file("ready");
    assert!(world.runpen(&["undo"]).stderr.contains("is at work"));
    running.signal(rustix::process::Signal::KILL);
    running.wait();

    // A plain undo names the killed command's changes and leaves them.
    let state = || world.sh("cat a good; git log --format=%s; git status --short");
    let undone = world.runpen(&["undo"]);
    assert_eq!(undone.status.code(), Some(1));
    assert!(undone.stdout.contains("a: it changed after the record was cut off"));
    let left_by_kill = state();
    assert_eq!(left_by_kill, "new\ngood\nsecond\nfirst\n?? good\n?? ready\n");

    // A forced undo takes them back, but not the earlier run's.
    world.runpen(&["undo", "--force"]).ok();
    assert_eq!(state(), "old\ngood\nfirst\n?? good\n");
    world.sh("$RUNPEN gc; $RUNPEN verify; $RUNPEN redo --force");
    assert_eq!(state(), left_by_kill);
}

#[test]
fn the_terminal_is_put_back_whoever_is_killed() {
    let world = world();
    world.write(
        "agent.sh",
        r"printf '\033[?1049;1000h\033[?25lready'; [ $1 = 9 ] || exec sleep 999",
    );
    // No interactive shell is there to restore the terminal, and the terminal outlasts runpen.
    let start = |depth: usize| {
        let line = format!(
            "(exec sh -c 'echo $$ > ~/pid; exec $RUNPEN exec -- sh agent.sh {depth}'); echo over; sleep 999"
        );
        Screen::start(&world, "sh", &["-c", &line])
    };
    for depth in [0, 2, 3] {
        let screen = start(depth);
        screen.wait_for("ready");
        assert!(screen.has_fullscreen_modes() && !screen.is_cooked());
        let namesakes = || world.sh("pgrep -c -P $(cat ~/pid) runpen || true");
        wait_until(
            || namesakes() == "0\n",
            || "for the keeper to be safe from `pkill runpen`".into(),
        );
        let victim = (0..depth).fold("$(cat ~/pid)".to_owned(), |parent, _| {
            format!("$(pgrep -P {parent} -x 'bwrap|runpen-helper|sleep')")
        });
        wait_until(
            || world.sh(&format!("kill -9 {victim} && echo done || true")) == "done\n",
            || "for the victim".into(),
        );
        wait_until(
            || screen.is_cooked() && !screen.has_fullscreen_modes(),
            || format!("for the terminal, at depth {depth}"),
        );
    }

    // A program that ends by itself keeps the terminal modes that it has set.
    let screen = start(9);
    screen.wait_for("over");
    assert!(screen.has_fullscreen_modes() && screen.is_cooked());
}

/// Runs `script` with the store on a file system of `kilobytes`. The store's path is `$0`.
fn with_small_store(world: &World, kilobytes: u32, script: &str) -> runpen_testkit::Outcome {
    let script = format!("mkdir -p $0; mount -t tmpfs -o size={kilobytes}k tmpfs $0; {script}");
    Running::new(
        world
            .command(
                "unshare",
                &["--mount", "bash", "-c", &script, world.store().to_str().unwrap()],
            )
            .env("RUNPEN", &world.binary),
    )
    .wait()
}

#[test]
fn with_a_full_disk_the_work_goes_on_and_what_was_recorded_can_be_undone() {
    let world = world();
    world.write("agent.sh", "$SHELL -c 'echo early > a'; $SHELL -c 'head -c 900000 /dev/urandom > b'; $SHELL -c 'seq 999999; echo late > c' | tail -1; exit 7");
    let outcome = with_small_store(
        &world,
        400,
        "$RUNPEN exec -- sh agent.sh; echo $?; mount -o remount,size=9m $0; $RUNPEN list --json | grep status; $RUNPEN undo a >&2; ls",
    );
    assert_eq!(
        outcome.stdout, "999999\n7\n    \"status\": \"interrupted\",\nagent.sh\nb\nc\n",
        "{outcome:?}"
    );
    assert!(
        outcome.stderr.contains("undo does not cover") && outcome.stderr.contains("No space left"),
        "{outcome:?}"
    );
}

#[test]
fn with_a_full_disk_during_a_large_first_checkpoint_no_file_can_be_changed() {
    let world = world();
    world.sh("head -c 9M /dev/urandom | split -b 4000 -a 3");
    let outcome = with_small_store(&world, 2000, "$RUNPEN exec -- rm xaaa; echo $?; ls xaaa");
    assert_eq!(outcome.stdout, "1\nxaaa\n", "{outcome:?}");
    let warning = "the first checkpoint failed, so the agent was not allowed to change any file";
    assert!(
        outcome.stderr.contains(warning) && outcome.stderr.contains("No space left"),
        "{outcome:?}"
    );
}

#[test]
fn a_read_only_store_starts_nothing_but_can_be_read_and_replayed() {
    let world = world();
    let outcome = with_small_store(
        &world,
        9000,
        "$RUNPEN exec -- true; mount -o remount,ro $0; $RUNPEN exec -- touch a; echo $?; $RUNPEN verify; $RUNPEN replay; $RUNPEN --no-record exec -- ls",
    );
    assert!(
        outcome.status.success()
            && outcome.stdout.starts_with("2\nwhole")
            && outcome.stdout.trim_end().ends_with("0 commands)"),
        "{outcome:?}"
    );
    assert!(
        outcome.stderr.contains("Read-only file system")
            && outcome.stderr.contains("XDG_DATA_HOME"),
        "{outcome:?}"
    );
}

#[test]
fn a_provider_that_stalls_resets_or_sends_rubbish_is_recorded_as_it_was() {
    let mut world = world();
    let origin = Origin::listen();
    world.set("ANTHROPIC_BASE_URL", origin.url());
    let ask = r#"curl -sN $ANTHROPIC_BASE_URL/v1/messages -d '{"model": "m"}'"#;
    let running = world.start(&["exec", "--", "sh", "-c", &format!("{ask}; {ask}; {ask}; {ask} > part & until [ -s part ]; do sleep 0.05; done; kill $!; touch left; {ask}")]);
    let head = "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n";
    let deep_json = "[".repeat(100_000);
    let mut open_connections = Vec::new();
    for (response, stays_open) in [
        ("\0rubbish\r\n\r\n".into(), false),
        (format!("{head}3\r\ncut\r\n"), false),
        (format!("{head}186a0\r\n{deep_json}\r\n0\r\n\r\n"), false),
        (format!("{head}4\r\npart\r\n"), true),
        (String::new(), true),
    ] {
        let mut connection = origin.accept();
        connection.request();
        connection.send(response);
        if stays_open {
            open_connections.push(connection);
        }
    }
    running.signal(rustix::process::Signal::INT);
    running.wait();
    assert_eq!(
        pick(&world.show()["exchanges"], &["status", "complete"]),
        json!([[502, false], [200, false], [200, true], [200, false], [null, false]])
    );
    assert_eq!(
        ["2", "3", "4"].map(|number| world.runpen(&["show", "--response", number]).stdout),
        ["cut", &deep_json, "part"]
    );
}

#[test]
fn a_log_that_is_cut_or_flipped_anywhere_opens_up_to_there() {
    let mut world = world();
    let mut random = fastrand::Rng::with_seed(5);
    record(&mut world, &["echo 1 > a", "echo 2 > b", "echo 3 > c"]);
    let run_id = last_run_id(&world);
    let whole = world.show();
    for name in ["events", "bodies"] {
        let file = world.store().join("runs").join(&run_id).join(name);
        let bytes = std::fs::read(&file).unwrap();
        for round in 0..12 {
            let mut damaged = bytes.clone();
            let at = random.usize(..bytes.len());
            if round % 2 == 0 {
                damaged.truncate(at)
            } else {
                damaged[at] ^= 1 << random.u8(..8)
            }
            std::fs::write(&file, damaged).unwrap();
            assert_eq!(world.runpen(&["verify"]).status.code(), Some(1), "{name} at {at}");

            // Unless its very start is damaged, the run opens up to the damage and can be undone.
            let shown = world.runpen(&["show", "--json"]);
            if shown.stderr.contains("the start of its log is damaged") {
                continue;
            }
            let shown = shown.ok().json();
            assert!(
                whole["changes"]
                    .as_array()
                    .unwrap()
                    .starts_with(shown["changes"].as_array().unwrap())
            );
            assert!(
                shown["coverage"]["complete"] == false
                    && (name == "bodies" || shown["status"] == "interrupted"),
                "{name} at {at}: {shown}"
            );
            let undone = world.runpen(&["undo", &run_id, "--dry-run"]);
            let is_before_any_checkpoint = name == "events"
                && shown["exchanges"] == json!([])
                && undone.stderr.contains("has no checkpoint");
            let names_the_gap = undone.stdout.contains("after the record was cut off");
            assert!(
                undone.status.code() == Some(names_the_gap.into()) || is_before_any_checkpoint,
                "{name} at {at}: {undone:?}"
            );
        }
        std::fs::write(file, bytes).unwrap();
    }
}

#[test]
fn sixteen_runs_share_a_store_beside_gc() {
    let world = world();
    let two_runs = "mkdir ~/p$n; cd ~/p$n; seq 9999 > shared; for round in 1 2; do $RUNPEN exec -- sh -c \"seq $n$round > shared\" || touch ~/failed; done";
    world.sh(&format!("(until [ -e done ]; do $RUNPEN gc --keep 1 || touch ~/failed; sleep 0.1; done) & (for n in $(seq 16); do ({two_runs}) & done; wait); touch done; wait"));
    world.sh("[ ! -e ~/failed ]; $RUNPEN gc --keep 1; $RUNPEN verify; for n in $(seq 16); do cd ~/p$n; $RUNPEN undo; seq ${n}1 | cmp - shared; done");
}

#[test]
fn files_that_change_kind_during_checkpoints_neither_stop_them_nor_lead_them_out() {
    let world = world();
    world.write("~/outside/a", "OUTSIDE-CONTENT");
    let churn = "until [ -e done ]; do mkdir x; echo 1 > x/a; rm -r x; mkfifo x; rm x; ln -s ~/outside x; rm x; ln -s ~/outside/a x; rm x; echo 2 > x; rm x; done";
    world.sh(&format!("({churn}) & $RUNPEN exec -- bash -c 'for n in $(seq 100); do $SHELL -c \"echo $n > count\"; done' || touch failed; touch done; wait; [ ! -e failed ]; $RUNPEN verify"));
    assert_eq!(pick(&world.show()["coverage"]["gaps"], &["kind"]), json!([["no_exchange"]]));
    world.assert_not_stored("OUTSIDE-CONTENT");
}

#[test]
fn the_verbose_log_has_the_events_and_neither_secrets_nor_the_users_words() {
    let mut world = world();
    let _provider = world.provider(vec![Turn::shell("echo PRIVATE-COMMAND")]);
    world.runpen(&["--verbose", "claude", "-p", "PRIVATE-PROMPT"]).ok();
    let log = world.read("~/.local/state/runpen/verbose.log");
    assert!(
        ["in bubblewrap", "https://api.anthropic.com/v1/messages", "command 1: exit 0"]
            .iter()
            .all(|text| log.contains(text)),
        "{log}"
    );
    assert!(
        !["PRIVATE", KEY, world.home.to_str().unwrap()].iter().any(|text| log.contains(text)),
        "{log}"
    );
    world.runpen(&["--verbose", "--add-dir", KEY, "claude"]);
    assert!(
        world
            .read("~/.local/state/runpen/verbose.log")
            .contains("error: there is no folder or file `REDACTED")
    );
}

#[test]
fn a_run_that_hangs_leaves_its_verbose_log() {
    let world = world();
    let run = world.start(&[
        "--verbose",
        "exec",
        "--",
        "bash",
        "-c",
        "$SHELL -c 'echo ready; sleep 999'; exit",
    ]);
    // A file as the sign would soon bring a checkpoint, and so another line in the log.
    runpen_testkit::wait_until(
        || run.stdout_so_far().contains("ready"),
        || "for the command".into(),
    );
    run.signal(rustix::process::Signal::KILL);
    run.wait();
    let log = world.read("~/.local/state/runpen/verbose.log");
    assert!(log.contains("in bubblewrap") && log.contains("checkpoint Step(0)"), "{log}");
    assert!(log.ends_with("command 1 in bash\n"), "{log}");
}
