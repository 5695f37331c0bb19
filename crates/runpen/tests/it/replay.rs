//! The three verdicts, and the private copy.

use runpen_scripted::{Provider, Turn};
use runpen_testkit::{Origin, World};
use serde_json::{Value, json};

use crate::{pick, world};

/// Records runpen's built-in agent running these commands, one step each. `~/today` is mounted
/// read-only and is not recorded, so a test can make the replay meet something else there.
fn record_with_today(world: &mut World, commands: &[&str]) {
    let provider =
        Provider::start(commands.iter().copied().map(Turn::shell).collect::<Vec<_>>()).unwrap();
    world.set("HTTP_PROXY", provider.url());
    world.write("~/today/value", "first\n");
    world.sh("ln -sf $RUNPEN ~/today/runpen-demo-agent");
    world
        .runpen(&["--add-dir", "~/today:ro", "exec", "--", "../today/runpen-demo-agent", "go"])
        .ok();
    world.go_offline(provider);
    world.write("~/today/value", "second\n");
}

/// Replays the last run, and returns the verdict and the first difference.
fn replay_difference(world: &World) -> Value {
    let report = world.replay();
    json!([
        report["verdict"],
        pick(
            &json!([report["first_difference"]]),
            &["step", "kind", "place", "recorded", "replayed"]
        )[0]
    ])
}

#[test]
fn other_text_is_drift_which_fails_only_when_strict() {
    let mut world = world();
    record_with_today(&mut world, &["true", "cat ~/today/value"]);
    assert_eq!(
        replay_difference(&world),
        json!(["drifted", [2, "output", "`cat ~/today/value`", "first", "second"]])
    );
    assert_eq!(world.runpen(&["replay", "--strict"]).status.code(), Some(1));
}

#[test]
fn a_request_that_differs_is_drift_with_its_field() {
    let mut world = world();
    let read = runpen_scripted::Action::Read(world.path("~/today/value"));
    record_with_today(&mut world, &[]);
    let provider = Provider::start(vec![Turn::default().and(read)]).unwrap();
    world.set("HTTP_PROXY", provider.url());
    world
        .runpen(&["--add-dir", "~/today:ro", "exec", "--", "../today/runpen-demo-agent", "go"])
        .ok();
    world.write("~/today/value", "third\n");
    let place = "request 2: messages[2].content[0].content";
    assert_eq!(
        replay_difference(&world),
        json!(["drifted", [2, "request", place, "second", "third"]])
    );
}

#[test]
fn another_exit_code_file_mode_or_commit_diverges_at_its_step() {
    let is_first = "grep -q first ~/today/value";
    for (command, expected) in [
        (is_first.to_owned(), json!([2, "exit_code", format!("`{is_first}`"), "exit 0", "exit 1"])),
        ("mkdir d; cp ~/today/value d/f".into(), json!([2, "file", "d/f", "first\n", "second\n"])),
        (
            format!("{is_first} && mkdir -m 755 empty; true"),
            json!([2, "file", "empty", "a folder, mode 755", null]),
        ),
        (
            "ln -s $(cat ~/today/value) link".into(),
            json!([2, "file", "link", "a link to first", "a link to second"]),
        ),
        (
            "git checkout -qb $(cat ~/today/value)".into(),
            json!([2, "git", ".git: HEAD", "ref: refs/heads/first", "ref: refs/heads/second"]),
        ),
    ] {
        let mut world = world();
        world.sh("git init -q");
        // The last step clears up, so only a comparison at each step can tell.
        record_with_today(&mut world, &["echo same > same", &command, "rm -rf d empty link .git"]);
        assert_eq!(replay_difference(&world), json!(["diverged", expected]));
    }
}

#[test]
fn a_missing_or_an_extra_request_diverges() {
    for (times, place) in
        [("1", "request 2, never sent again"), ("3", "a request with no recorded answer")]
    {
        let mut world = world();
        let provider = world.provider(Vec::new());
        world.write("~/today/times", "2");
        let ask = r#"curl -s --json '{"model":"m","messages":[]}' -H "x-api-key: $ANTHROPIC_API_KEY" https://api.anthropic.com/v1/messages"#;
        let script = format!(
            "for i in $(seq $(cat ~/today/times)); do {ask}; done; [ $i != 3 ] || sleep 999"
        );
        world.runpen(&["--add-dir", "~/today:ro", "exec", "--", "bash", "-c", &script]).ok();
        world.write("~/today/times", times);
        let difference = replay_difference(&world);
        assert_eq!((&difference[0], &difference[1][2]), (&json!("diverged"), &json!(place)));
        assert_eq!(provider.requests().len(), 2, "the replay reached the provider");
    }
}

#[test]
fn requests_side_by_side_each_get_their_own_answer_in_any_order() {
    let mut world = world();
    let gateway = Origin::listen();
    world.set("OPENAI_BASE_URL", gateway.url());
    world.write("~/today/order", "a b c");
    let ask = r#"curl -s --json "{\"model\":\"m\",\"messages\":[{\"role\":\"user\",\"content\":\"$name\"}]}" $OPENAI_BASE_URL/chat/completions"#;
    let script =
        format!("for name in $(cat ~/today/order); do {ask} > $name & sleep 0.1; done; wait");
    let run = world.start(&["--add-dir", "~/today:ro", "exec", "--", "bash", "-c", &script]);
    // All three requests arrive before any is answered.
    let connections = [(); 3].map(|()| gateway.accept());
    let requests = connections.map(|mut connection| (connection.request().1, connection));
    for (body, connection) in requests {
        let request: Value = serde_json::from_slice(&body).unwrap();
        connection.reply(200, &format!("for {}", request["messages"][0]["content"]));
    }
    run.wait().ok();
    assert_eq!(world.read("b"), "for \"b\"");
    world.write("~/today/order", "c a b");
    world.assert_replays_identical();
    // With other prompts nothing tells which answer is whose, and none is guessed.
    world.write("~/today/order", "x y z");
    assert_eq!(world.replay()["first_difference"]["kind"], "step");
}

#[test]
fn a_replay_has_no_network_even_where_the_recording_had() {
    let world = world();
    let server = Origin::listen();
    let host = format!("127.0.0.1:{}", server.port);
    let script = format!("$SHELL -c 'curl -s {}'; true", server.url());
    let run = world.start(&["--allow-host", &host, "exec", "--", "bash", "-c", &script]);
    let mut connection = server.accept();
    connection.request();
    connection.reply(200, "online");
    run.wait().ok();
    let report = world.replay();
    assert_eq!(
        (&report["verdict"], &report["first_difference"]["kind"]),
        (&json!("diverged"), &json!("exit_code"))
    );
    assert!(report["notes"][0].as_str().unwrap().contains("a replay has no network"));
    assert!(!server.was_reached());
}

#[test]
fn input_times_and_umask_are_the_recordings_and_the_project_may_be_gone() {
    let world = world();
    world.sh("touch -d 2001-02-03 old; umask 077; echo piped | $RUNPEN exec -- sh -c 'cat > input; date -r old > time'");
    let id = world.show()["id"].as_str().unwrap().to_owned();
    assert!(
        world
            .sh(&format!("cd; rm -r project; $RUNPEN replay {}", &id[..6]))
            .starts_with("identical")
    );
    assert!(!world.project.exists());
}

#[test]
fn dependencies_are_lent_with_or_without_overlays_and_never_written() {
    for has_overlays in [true, false] {
        let mut world = world();
        if !has_overlays {
            // This wrapper refuses overlays, as bubblewrap 0.8 and 0.9 do.
            let old_bwrap = "#!/bin/sh\ncase \"$*\" in *--overlay*) echo 'bwrap: Unknown option --overlay-src' >&2; exit 1; esac\nexec /usr/bin/bwrap \"$@\"";
            world.write_program("~/old/bwrap", old_bwrap);
            world.put_on_path("~/old");
        }
        let install = "mkdir -p web/node_modules/a src/__pycache__; (cd web/node_modules/a; seq 300 | xargs touch; echo lib > 1); touch src/__pycache__/c";
        world.sh(&format!("{install}; echo kept > web/kept"));
        let commands = [
            "cat web/node_modules/a/1; ls -A . web src/*; echo more >> web/node_modules/a/1",
            "python3 -c 'import os; os.rename(\"src\", \"lib\")'; rm web/kept",
            "rm -r web/node_modules && mkdir web/node_modules && ls web/node_modules",
        ];
        record_with_today(&mut world, &commands);
        assert_eq!(pick(&world.show()["commands"], &["exit_code"]), json!([[0], [0], [0]]));
        world.sh(&format!("{install}; echo later > later; echo later > web/later"));
        let before = world.fingerprint();
        world.assert_replays_identical();
        assert_eq!(world.fingerprint(), before);

        // An overlay is used exactly where one works.
        record_with_today(&mut world, &["stat -f -c %T ."]);
        let supported = world.sh("/usr/bin/bwrap --help").contains("--overlay");
        assert_eq!(
            world.replay()["first_difference"]["replayed"] == "overlayfs",
            has_overlays && supported
        );
    }
}

#[test]
fn a_verdict_names_what_it_did_not_compare_and_what_was_lent_changed() {
    let world = world();
    world.sh("git init -q; echo out > .gitignore; mkdir out");
    world.in_box("head -c 9 /dev/urandom > out/random").ok();
    assert_eq!(
        pick(&json!([world.replay()]), &["verdict", "notes"]),
        json!([["identical", ["not checkpointed, so not compared: out"]]])
    );
    world.in_box("sleep 0.05; [ -e out/done ] || touch out/done log").ok();
    assert!(
        world.replay()["notes"][1].as_str().unwrap().ends_with("lent only as it is today: out")
    );
}

#[test]
fn a_difference_does_not_print_a_secret() {
    let world = world();
    world
        .runpen(&[
            "-e",
            "DB_PASSWORD=Hunter2Hunter2",
            "exec",
            "--",
            "sh",
            "-c",
            "echo $DB_PASSWORD > conf",
        ])
        .ok();
    let report = world.replay().to_string();
    assert!(report.contains("only its placeholder") && !report.contains("Hunter2"), "{report}");
}

#[test]
fn the_runs_own_output_in_the_project_is_no_change() {
    let world = world();
    // The short sleep lets the rest of the pipeline open its files first.
    let run = "(sleep 0.2; exec $RUNPEN exec -- sh -c 'date +%N; touch made')";
    for (redirect, files) in [
        ("> out 2> err", json!([["err"], ["out"]])),
        ("| tee log | cat > last", json!([["last"], ["log"]])),
    ] {
        world.sh(&format!("rm -f *; {run} {redirect}"));
        let shown = world.show();
        assert_eq!(
            (pick(&shown["changes"], &["path"]), pick(&shown["left_out"], &["path"])),
            (json!([["made"]]), files)
        );
        world.assert_replays_identical();
    }
}

#[test]
fn a_catalogue_is_replayed_and_any_other_request_gets_404() {
    let mut world = world();
    let gateway = Origin::listen();
    world.set("OPENAI_BASE_URL", gateway.url());
    let script = "for path in v1/models v1/models other; do curl -s -w ' %{http_code}\\n' $OPENAI_BASE_URL/$path; done > log";
    let run = world.start(&["exec", "--", "bash", "-c", script]);
    for body in ["first", "second", "private"] {
        let mut connection = gateway.accept();
        connection.request();
        connection.reply(200, body);
    }
    run.wait().ok();
    assert_eq!(world.read("log"), "first 200\nsecond 200\nprivate 200\n");
    let difference = &world.replay()["first_difference"];
    assert_eq!(difference["recorded"], "…private 200\n");
    assert!(
        difference["replayed"].as_str().unwrap().ends_with("a replay has no network\"}} 404\n"),
        "{difference}"
    );
}

#[test]
fn a_large_copy_is_made_from_the_last_one_and_has_nothing_of_what_was_done_to_it() {
    let mut world = world();
    world.sh("for d in a b c d e f; do mkdir -p $d/in; (cd $d/in; echo $d > own; seq 900 | xargs touch; touch -d @1 *); done; ln -s own e/in/link");
    let inspect = "find . -mindepth 1 -printf '%p %m %n %T@ %l\\n' | sort | cksum; cat */in/own";
    // Each of these changes keeps a file's size and time, or the names in a folder.
    let spoil = "echo X > a/in/own; touch -d @1 a/in/own; mv b x; mv c b; mv x c; ln -f d/in/1 d/in/2; touch -hd @2 e/in/link";
    record_with_today(&mut world, &[inspect, spoil]);
    let inode = || world.sh("stat -c %i.%W.%z ~/.local/state/runpen/copies/*/files/f/in/own");
    world.assert_replays_identical();
    let first_inode = inode();
    for _ in 0..2 {
        world.assert_replays_identical();
        assert_eq!(inode(), first_inode);
    }
    assert_eq!(world.sh("$RUNPEN gc >&2; ls ~/.local/state/runpen/copies"), "");
}
