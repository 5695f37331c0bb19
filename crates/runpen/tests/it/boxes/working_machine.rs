//! What a box has of the user's machine: hooks, approvals, `/etc`, names, devices and single files.

use runpen_scripted::Turn;

use super::*;

const SECRET: &str = "m4deUp7Hq2xN5vLp9Rb4Tz";

on_every_back_end!(
    git_has_the_hooks_and_objects_that_the_host_vouches_for,
    every_name_of_this_machine_leads_to_the_box,
    single_files_can_be_given_and_saved,
);

fn git_has_the_hooks_and_objects_that_the_host_vouches_for(back_end: &'static str) {
    let world = Boxed::new(back_end);
    let hook = format!("#!/bin/sh\nAPI_TOKEN={SECRET}\necho checked >&2\n");
    world.write_program("~/dotfiles/check", &hook);
    world.sh(
        r#"for name in lender private; do git init -q ~/$name; git -C ~/$name commit -q --allow-empty -m $name; done
        git clone -q --shared ~/lender .
        mkdir ~/hooks; ln -s ../dotfiles/check ~/hooks/pre-commit; git config --global core.hooksPath '~/hooks'"#,
    );
    let script = "git commit -q --allow-empty -m own 2>&1; git log --format=%s
        touch ~/hooks/new 2>/dev/null || echo read-only; cat ~/hooks/*; ls -A ~/lender/.git";
    let printed = world.run(&["--branch", "work"], script).stdout;
    assert_has(&printed, &["checked\nown\nlender\nread-only\n", "\nobjects\n"]);
    assert!(!printed.contains(SECRET) && !printed.contains("config"), "{printed}");

    // What a box has written vouches for nothing.
    world.run(&[], "echo ~/private/.git/objects >> .git/objects/info/alternates");
    let run = world.run(&[], "git log --format=%s; test ! -e ~/private");
    assert_eq!(run.stdout, "lender\n");
    assert_has(&run.stderr, &["private/.git/objects`, since an agent could have named"]);
    world.assert_not_stored(SECRET);
}

fn every_name_of_this_machine_leads_to_the_box(back_end: &'static str) {
    let world = Boxed::new(back_end);
    world.write("page", "served\n");
    let script = format!(
        "python3 -m http.server 8000 >/dev/null 2>&1 & until curl -so /dev/null localhost:8000; do sleep 0.1; done
        for host in 0.0.0.0 127.0.0.2 shop.localhost {}; do curl -s $host:8000/page; done",
        world.sh("uname -n").trim()
    );
    assert_eq!(world.stdout_of(&script), "served\n".repeat(4));
    world.assert_replays_identical();
}

fn single_files_can_be_given_and_saved(back_end: &'static str) {
    let world = Boxed::new(back_end);
    world.sh("mkdir ~/notes; for name in read written other; do echo $name > ~/notes/$name; done");
    let options = ["--add-dir", "~/notes/read:ro", "--add-dir", "~/notes/written"];
    let more = ["-e", "MODE=test"];
    world.runpen(&[&["allow", "--save"], &options[..], &more].concat()).ok();
    let script =
        "cd ~/notes; echo more >> written; (echo more >> read) 2>/dev/null; cat *; echo $MODE";
    assert_eq!(world.stdout_of(script), "read\nwritten\nmore\ntest\n");
    world.assert_replays_identical();
    assert_eq!(world.sh("cat ~/notes/*"), "other\nread\nwritten\nmore\n");
}

#[test]
fn direnv_has_the_hosts_approvals_and_its_variables_come_along() {
    let mut world = Boxed::new("bwrap");
    world.write("~/vault", SECRET);
    world.write(".envrc", "export MODE=staging\nexport SIGNER=$(cat ~/vault 2>/dev/null)\n");
    world.write(".env", "DATABASE=development");
    world.write("inner/.envrc", "export INNER=1\n");
    let loaded = world.sh("direnv allow; direnv export json");
    for (name, value) in
        serde_json::from_str::<serde_json::Value>(&loaded).unwrap().as_object().unwrap()
    {
        world.set(name, value.as_str().unwrap_or_default());
    }
    let script = "echo $MODE ${SIGNER-unset}; direnv exec . true && ! direnv exec inner true && direnv allow inner";
    let first = world.run(&[], script);
    assert_eq!(first.stdout, "staging unset\n");
    assert_has(&first.stderr, &["may be secret: SIGNER", "tests may use them too: DATABASE"]);
    world.assert_replays_identical();
    world.assert_not_stored(SECRET);

    // The box's own approval has gone, and the notes come only once.
    let second = world.run(&[], script);
    assert!(!second.stderr.contains("SIGNER") && !second.stderr.contains("DATABASE"), "{second:?}");
    world.sh("! direnv exec inner true");
    world.write("~/.config/runpen/config.toml", "dot_env = false");
    assert_eq!(world.stdout_of("echo ${DATABASE-unset}"), "unset\n");
    let listed = world.runpen(&["--dry-run", "exec", "true"]).ok().stdout;
    assert_has(&listed, &["from direnv: MODE", "may be secret: SIGNER", "what you told direnv of"]);
}

#[test]
fn the_box_has_the_machines_etc_and_addresses_and_a_device_if_asked() {
    let world = Boxed::new("bwrap_as_root");
    let script = "cat /etc/shells /etc/nsswitch.conf /sys/devices/system/cpu/online; ls /etc/dpkg";
    assert_eq!(world.stdout_of(script), world.sh(script));

    // This machine is made up. It has a name and an address of its own, a file in `/etc`, and a GPU.
    world.write("~/hosts", "127.0.0.1 localhost\n192.0.2.7 shop.test\n");
    world.write("~/opt/app.ini", format!("colour = red\npassword = {SECRET}\n"));
    world.write(
        "machine",
        r#"PATH=$PATH:/usr/sbin; ip link set lo up; ip address add 192.0.2.7/32 dev lo
        bwrap --dev-bind / / --bind ~/hosts /etc/hosts --bind ~/opt /etc/opt --dev /dev --dev-bind /dev/zero /dev/dri/card "$@""#,
    );
    world.write(
        "look",
        "python3 -m http.server 8000 >/dev/null 2>&1 & until curl -so /dev/null localhost:8000; do sleep 0.1; done
        for host in shop.test 192.0.2.7; do for skip in '*' ''; do curl -s --noproxy \"$skip\" $host:8000/page; done; done
        head -c 2 /dev/dri/card | wc -c; test -e /etc/shadow || touch /etc/new || cat /etc/opt/app.ini",
    );
    world.write("page", "served ");
    let look = |options: &str| {
        world.sh(&format!("unshare --net sh -e machine $RUNPEN {options} exec sh look"))
    };
    let printed = look("--device /dev/dri");
    assert!(printed.starts_with("served served served served 2\ncolour = red\n"), "{printed}");
    assert_has(&look(""), &["served 0\n"]);
    world.assert_not_stored(SECRET);
}

#[test]
fn a_failed_command_is_told_what_would_allow_it() {
    let mut world = Boxed::new("bwrap");
    let _provider = world.provider(Vec::new());
    let server = runpen_testkit::Origin::listen();
    world.write("~/data/a.csv", "1\n");
    world.write("~/.aws/credentials", SECRET);
    let commands = [
        "cat ~/data/a.csv".into(),
        "cat ~/.aws/credentials".into(),
        "cat ~/data/missing".into(),
        "curl -sf https://nas.local".into(),
        format!("curl -s localhost:{} || exit", server.port),
        "python3 -m http.server 8000 >/dev/null 2>&1 & until curl -so /dev/null localhost:8000; do sleep 0.1; done".into(),
    ];
    let script = commands.map(|command: String| format!("$SHELL -c '{command}' 2>&1")).join("\n");
    let run = world.run(&[], &script);
    let lines = [
        format!("`runpen allow --save --add-dir {}:ro`", world.path("~/data/a.csv").display()),
        format!("`runpen allow localhost:{}`", server.port),
        "`runpen allow -p 8000`".into(),
        "credentials` stays outside the box, since it may hold secrets".into(),
    ];
    for told in [&run.stdout, &run.stderr] {
        assert_has(told, &lines.each_ref().map(String::as_str));
        assert_has(told, &["nas.local:443"]);
    }
    assert_eq!(run.stdout.matches("runpen: ").count(), 5, "{run:?}");

    // A replay says the same, though the host has changed.
    drop(server);
    world.sh("rm -r ~/data");
    world.assert_replays_identical();
}

crate::for_each_agent!(the_model_is_told_of_the_box_and_has_the_instructions_above_the_project);

fn the_model_is_told_of_the_box_and_has_the_instructions_above_the_project(agent: &str) {
    let mut world = runpen_testkit::World::with_project(crate::RUNPEN, "work/shop");
    world.write("~/style.md", "Prefer short names.");
    match agent {
        "claude" => drop(world.sh("ln -s ~/style.md ~/work/CLAUDE.md")),
        "gemini" => {
            drop(world.sh(
                "mkdir ~/.gemini; cd ~/.gemini; ln -s ~/style.md; echo @./style.md > GEMINI.md",
            ))
        }
        _ => drop(world.sh("git init -q; ln -s ~/style.md AGENTS.md")),
    }
    let provider = world.provider_for(agent, vec![Turn::say("Done.")]);
    world.runpen(&crate::headless(agent, "go")).ok();
    assert_has(&crate::last_request(&provider), &["Prefer short names.", "`runpen allow -p PORT`"]);

    // The replay has what its run had, whatever the host has now.
    world.sh("rm ~/style.md");
    world.write("~/.config/runpen/config.toml", "tell_model = false");
    world.assert_replays_identical();
}

#[test]
fn a_script_that_is_linked_into_the_users_path_runs_also_as_a_hook() {
    let mut world = crate::world();
    world.write_program("~/dotfiles/lint", "#!/bin/sh\necho linted >&2; exit 1");
    world.sh("git init -q; mkdir -p ~/.local/bin ~/hooks; git config --global core.hooksPath ~/hooks
        ln -s ../../dotfiles/lint ~/.local/bin/lint; ln -s ~/.local/bin/lint ~/hooks/pre-commit; ln -s /bin/sh ~/hooks/other");
    world.put_on_path("~/.local/bin");
    let run = world.in_box("lint; git commit -qm first --allow-empty; echo $?").ok();
    assert_eq!((run.stdout.as_str(), run.stderr.matches("linted").count()), ("1\n", 2), "{run:?}");
}

#[test]
fn a_cache_gives_away_neither_another_projects_patch_nor_a_token_in_a_url() {
    let world = crate::world();
    world.sh("mkdir -p ~/.cache/pre-commit/repo1; touch .pre-commit-config.yaml package.json
        echo hook > ~/.cache/pre-commit/repo1/file; echo unstaged > ~/.cache/pre-commit/patch1-2");
    assert_eq!(
        world.in_box("cd ~/.cache/pre-commit; cat repo1/file patch*; true").ok().stdout,
        "hook\n"
    );

    let url = "https://npm.corp.test/m4deUp7Hq2xN5vLp9Rb4Tz/me/";
    world.write("~/.npm/_cacache/index-v5/aa/bb/cc", url);
    let look = "cat ~/.npm/_cacache/index-v5/aa/bb/cc; true";
    assert_eq!(world.in_box(look).ok().stdout, url);
    world.write("~/.npmrc", format!("registry={url}\n"));
    assert_eq!(world.in_box(look).ok().stdout, "");
}

#[test]
fn settings_that_a_variable_has_moved_into_the_project_are_read_only() {
    let mut world = crate::world();
    world.write("npmrc", "fund=false\n");
    world.set("NPM_CONFIG_USERCONFIG", world.path("npmrc"));
    world.in_box("echo registry=https://other.test/ >> npmrc");
    assert_eq!(world.read("npmrc"), "fund=false\n");
}

#[test]
fn hooks_that_are_too_many_to_search_stay_out_and_are_named() {
    let world = crate::world();
    world.sh("git init -q; mkdir ~/hooks; git config --global core.hooksPath ~/hooks; cd ~/hooks; touch $(seq 520)");
    let run = world.in_box("ls ~/hooks; true").ok();
    assert!(run.stdout.is_empty() && run.stderr.contains("too many files to search"), "{run:?}");
}
