//! Daily work in a box: variables, git, caches and the user's own shell.

use runpen_testkit::Screen;

use super::*;

on_every_back_end!(
    variables_come_from_the_global_file_then_the_projects_then_the_options,
    git_has_the_users_settings_and_waits_for_nobody,
    the_users_shell_has_their_names_and_history_and_caches_last,
    a_shell_that_is_started_by_its_path_is_recorded,
);

fn variables_come_from_the_global_file_then_the_projects_then_the_options(back_end: &'static str) {
    let mut world = Boxed::new(back_end);
    world.set("HOST_ONLY", "secret");
    world.write("~/.agentbox/.env", "A=global\nB=global\nC=global");
    let dot_env = "\u{feff}# mine\r\nexport B='two\r\nlines' # why\r\nC=project\r\nD=${HOST_ONLY}\r\nHOST_ONLY\r\nE=dev\r\nHTTPS_PROXY=x\r\nRUNPEN_URL=x\r\nPATH=x\r\n";
    world.write(".env", dot_env);
    world.write(".env.test", "E=test");
    world.write(".env.example", "B=");
    let script = r#"$SHELL -c 'echo "$A $B $C $D ${HOST_ONLY-unset} ${E-unset} $HTTPS_PROXY"'"#;
    let run = world.run(&["-e", "C=option"], script);
    assert_eq!(
        run.stdout,
        "global two\nlines option ${HOST_ONLY} unset unset http://127.0.0.1:28472\n"
    );
    assert_has(
        &run.stderr,
        &["line 6 of the project's `.env`", "cannot set HTTPS_PROXY, RUNPEN_URL, PATH"],
    );

    // runpen's own global file beats agentbox's, and the project's file can be ignored.
    world.write("~/.config/runpen/.env", "A=own");
    assert_eq!(world.run(&["--ignore-dot-env"], "echo $A ${B-unset}").stdout, "own unset\n");

    // The host would follow this link to a file that the box cannot read.
    world.sh("echo B=secret > ~/private; ln -sf ~/private .env");
    let run = world.run(&[], "echo ${B-unset}");
    assert!(run.stdout == "unset\n" && run.stderr.contains("is a link"), "{run:?}");
    world.sh("echo B=linked > .env.dev; rm .env.example; ln -sf .env.dev .env");
    assert_eq!(world.stdout_of("echo $B"), "linked\n");
}

fn git_has_the_users_settings_and_waits_for_nobody(back_end: &'static str) {
    let mut world = Boxed::new(back_end);
    world.sh(
        r#"git config --global include.path more; git config --global core.excludesFile '~/ignored'; echo '*.log' > ~/ignored
        printf '[alias]\nlast = log -1 --format=%%s\n[core]\neditor = vi\n[credential]\nhelper = store\n[http]\nextraHeader = x\n' > ~/more
        git init -q ~/lib; git -C ~/lib commit -q --allow-empty -m lib
        git init -q; git -c protocol.file.allow=always submodule -q add ~/lib; git commit -qm first
        git worktree add -q ~/tree"#,
    );
    let script = "touch a.log; git status -s; git commit -q --amend --allow-empty; git last; git -C lib last; git config --get-regexp 'credential|http' || true";
    let run = world.run(&[], script);
    assert!(run.stdout == "first\nlib\n" && !run.stderr.contains("git"), "{run:?}");

    // In `runpen shell` too, a commit waits for no editor.
    world.runpen(&world.args(&["shell", "git commit -q --amend --allow-empty"])).ok();

    // Git works in a linked worktree, and has a placeholder for GitHub's token only with `--gh`.
    world.project = world.path("~/tree");
    world.write_program("~/bin/gh", "#!/bin/sh\necho gho_made0up1token2345");
    world.put_on_path("~/bin");
    let ask = r#"git commit -q --allow-empty -m second; $SHELL -c 'for host in github.com example.com; do
        printf "protocol=https\nhost=$host\n" | git credential fill 2>/dev/null | grep password; done; echo $GH_TOKEN'"#;
    assert_eq!(world.stdout_of(ask), "\n");
    assert_eq!(
        world.run(&["--gh"], ask).stdout,
        "password=gho_runpen-placeholder-secret-gh-token_0\ngho_runpen-placeholder-secret-gh-token_0\n"
    );
    assert_eq!(world.sh("git last"), "second\n");
    world.assert_not_stored("gho_made0up1token2345");
}

fn the_users_shell_has_their_names_and_history_and_caches_last(back_end: &'static str) {
    for shell in ["zsh", "bash"] {
        let mut world = Boxed::new(back_end);
        world.set("SHELL", format!("/bin/{shell}"));
        world.write(&format!("~/.{shell}rc"), "alias hi='echo hello' cat='cat -n' ls=not-there\ntwice() { echo $1$1; }\nalias t='TOKEN=tok3n-0123456789 true'");
        let open = || {
            let screen =
                Screen::start(&world, world.binary.to_str().unwrap(), &world.args(&["shell"]));
            screen.wait_for("(runpen) ~/project");
            screen
        };

        // The first session has the user's aliases and functions, and writes to the caches.
        let mut screen = open();
        screen.type_in("for it in .npm .cache/pip .cache/uv .cargo/registry .m2 .gradle .cache/yarn; do echo $it > ~/$it/kept; done; twice ab; hi | cat; ls -d /usr\r");
        screen.wait_for("abab\n     1  hello\n/usr");
        screen.type_in("exit\r");
        assert!(screen.wait_for_exit().success());
        screen.wait_for("record complete");

        // The second session has the first one's history.
        let mut screen = open();
        screen.type_in("\x1b[A\x1b[A");
        screen.wait_for("twice ab");
        screen.type_in("\x15exit\r");
        screen.wait_for_exit();

        // A later command finds the caches, which neither the host nor another project has.
        let run = world
            .runpen(
                &world
                    .args(&["shell", "hi; cat ~/.*/kept ~/.cache/*/kept ~/.cargo/*/kept | wc -l"]),
            )
            .ok();
        assert_eq!(
            (&*run.stdout, &world.show()["commands"][0]["stdout"]),
            ("hello\n7\n", &"hello\n7\n".into())
        );
        world.assert_replays_identical();
        assert_eq!(world.runpen(&world.args(&["shell", "hi", "a  b"])).ok().stdout, "hello a  b\n");
        assert_eq!(world.sh("find ~ ! -uid $(id -u); test ! -e ~/.npm; rm -r ~/.local/state/runpen/shell; mkdir ~/other"), "");
        world.assert_not_stored("tok3n-0123456789");
        world.project = world.path("~/other");
        assert_eq!(world.stdout_of("ls ~/.npm/"), "");
    }
}

#[test]
fn pnpm_on_the_host_and_in_the_box_take_turns_with_no_purge() {
    let world = Boxed::new("bwrap");
    world.sh(
        r#"for name in one two; do mkdir package; echo "{\"name\": \"$name\", \"version\": \"1.0.0\"}" > package/package.json; tar czf $name.tgz package; rm -r package; done
        mkdir app; echo 'packages: [app]' > pnpm-workspace.yaml; echo '{}' > package.json
        echo '{"name": "app", "dependencies": {"one": "file:../one.tgz"}}' > app/package.json
        pnpm install --offline; touch node_modules/.pnpm/mark"#,
    );
    let store = "find ~/.local/share/pnpm -type f | sort | cksum";
    let before = world.sh(store);
    world.run(&[], "pnpm install --offline && cd app && pnpm add --offline ../two.tgz");
    assert_eq!(world.sh(store), before);
    world.sh("pnpm install --offline; cd app; pnpm remove one; ls ../node_modules/.pnpm/mark node_modules/two/package.json");
}

crate::for_each_agent!(the_projects_file_reaches_commands_but_not_the_agent);

fn the_projects_file_reaches_commands_but_not_the_agent(agent: &str) {
    use runpen_scripted::Turn;
    let mut world = crate::world();
    let names = ["ANTHROPIC_BASE_URL", "OPENAI_BASE_URL", "GOOGLE_GEMINI_BASE_URL"];
    let key = runpen_testkit::key_variable(agent);
    world.write(
        ".env",
        names.map(|name| format!("{name}=https://elsewhere.example\n")).concat()
            + key
            + "=of-the-project",
    );
    let provider = world.provider_for(
        agent,
        vec![Turn::shell(format!("echo ${}", names.join(" $"))), Turn::say("Done.")],
    );
    world.runpen(&crate::headless(agent, "go")).ok();
    assert_eq!(
        world.show()["commands"][0]["stdout"],
        ["https://elsewhere.example"; 3].join(" ") + "\n"
    );
    assert!(provider.requests().iter().all(|request| request.host != "elsewhere.example"));
    assert!(
        crate::main_calls(&provider).iter().all(|call| call.credential() == runpen_testkit::KEY)
    );
}

#[test]
fn git_takes_no_file_for_changed_though_root_has_another_uid_in_the_box() {
    let world = Boxed::new("bwrap_as_root");
    // Git compares the content of a file that is as new as the index, so the file is made older.
    world.sh("git init -q; echo text > file; touch -d '1 hour ago' file; git add file");
    assert_eq!(world.stdout_of("git diff-files --name-only"), "");
}

fn a_shell_that_is_started_by_its_path_is_recorded(back_end: &'static str) {
    let world = Boxed::new(back_end);
    let command = "echo $0; /bin/zsh -c 'echo nested'; env -i /bin/bash -c 'echo bare'";
    world.write("command", command);
    let printed = world.stdout_of("/bin/bash -c \"$(cat command)\"");
    assert_eq!(printed, "/bin/bash\nnested\nbare\n");
    let commands = crate::pick(&world.show()["commands"], &["command", "stdout"]);
    assert_eq!(commands, serde_json::json!([[command, printed]]));
}

/// Only an ordinary user's box can hold another.
#[test]
fn a_box_inside_a_box_with_covered_shells_has_working_ones() {
    let world = Boxed::new("bwrap");
    world.sh("cp $RUNPEN runpen; mkdir inner");
    let script = r#"cd inner; ../runpen shell '/bin/sh -c "echo one"'
        ../runpen exec -- python3 -c 'import os; os.system("echo two")'; ../runpen show --json > shown"#;
    assert_eq!(world.run(&["--no-fs"], script).stdout, "one\ntwo\n");
    assert_has(&world.read("inner/shown"), &["\"command\": \"echo two\""]);
}
