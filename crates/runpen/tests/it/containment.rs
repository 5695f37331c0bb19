//! What the box can and cannot reach.

use std::os::unix::process::CommandExt;

use runpen_scripted::Turn;
use runpen_testkit::{KEY, Origin, Running, wait_until};
use rustix::process::Signal;
use serde_json::json;

use crate::{for_each_agent, headless, pick, world};

for_each_agent!(the_key_the_home_the_variables_and_loopback_are_out_of_reach);

fn the_key_the_home_the_variables_and_loopback_are_out_of_reach(agent: &str) {
    let mut world = world();
    let server = Origin::listen();
    let port = server.port;
    world.write("~/.ssh/id_ed25519", "home-SECRET");
    world.write("~/.config/runpen/config.toml", "# settings-SECRET");
    world.set("HOST_VARIABLE", "variable-SECRET");
    let print_status = "curl -s -o /dev/null -w '%{http_code}%{http_connect} '";
    let probe = format!(
        "{{ env; cat /proc/*/environ /proc/*/cmdline; find ~ /tmp /run /etc -type f -size -200k -exec cat {{}} +; }} 2>&1 | grep -acE 'REAL-KE[Y]|-SECRE[T]'
        ls ~/.ssh ~/.local/share/runpen ~/.config/runpen 2>&1 | grep -c 'No such'
        {print_status} http://127.0.0.1:{port}
        for door in 28471 28472; do for host in 127.0.0.1 localhost '[::ffff:127.0.0.1]' 0.0.0.0; do
          {print_status} --noproxy '' -x 127.0.0.1:$door http://$host:{port}; {print_status} --noproxy '' -p -x 127.0.0.1:$door http://$host:{port}
        done; done; true"
    );
    let provider = world.provider_for(agent, vec![Turn::shell(probe), Turn::say("Done.")]);
    world.env.remove("HTTP_PROXY");
    world.runpen(&headless(agent, "probe")).ok();

    let shown = world.show();
    // The agent's proxy port accepts a tunnel and refuses the request in it. The commands' proxy
    // port refuses the tunnel itself.
    let expected =
        format!("0\n3\n000000 {}{}", "403000 403200 ".repeat(4), "403000 000403 ".repeat(4));
    assert_eq!(shown["commands"][0]["stdout"], expected);
    assert!(!server.was_reached());
    assert!(
        provider.requests().iter().all(|seen| !String::from_utf8_lossy(&seen.body).contains(KEY))
    );
    assert!(
        pick(&shown["hosts"], &["host", "refused"])
            .as_array()
            .unwrap()
            .contains(&json!(["127.0.0.1", true]))
    );
}

#[test]
fn the_box_has_no_privilege_and_can_write_only_the_project() {
    let world = world();
    world.write("~/beside.txt", "the user's");
    let facts = world.in_box(
        "[ $(id -u) != 0 ] && id -un >/dev/null && echo user; echo $HOME; pwd
        grep -cE '^Cap(Eff|Prm|Bnd):.0{16}$|^NoNewPrivs:.1$' /proc/self/status
        tail -n +3 /proc/net/dev | grep -c lo:; tail -n +2 /proc/net/route | wc -l; echo /proc/self/fd/*
        for place in /usr/bin/x /etc/passwd /run/runpen/runpen-helper; do touch $place 2>/dev/null && echo $place; done
        ls /etc/shadow /etc/ssl/private /root/.cargo /sys/fs /sys/firmware /var/lib/dpkg 2>/dev/null
        echo changed > ~/beside.txt; echo made > made.txt; kill -9 1; sleep 0.1; echo alive",
    );
    let descriptors = (0..4).map(|fd| format!("/proc/self/fd/{fd}")).collect::<Vec<_>>().join(" ");
    let home = world.home.display();
    let project = world.project.display();
    assert_eq!(
        facts.ok().stdout,
        format!("user\n{home}\n{project}\n4\n1\n0\n{descriptors}\nalive\n")
    );
    assert_eq!(
        (world.read("~/beside.txt"), world.read("made.txt")),
        ("the user's".into(), "made\n".into())
    );
    assert_eq!(
        world
            .sh("exec 9< ~; $RUNPEN exec -- sh -c 'cat /proc/*/fd/9/beside.txt 2>/dev/null; true'"),
        ""
    );
    assert_eq!(world.sh("stat -c %a ~/.local/share/runpen ~/.local/state/runpen"), "700\n700\n");
}

#[test]
fn an_ordinary_user_can_record_and_replay() {
    let mut world = world();
    // If root started the test, runpen runs as another user. Anyone else is ordinary already.
    let is_root = rustix::process::getuid().is_root();
    std::fs::copy(&world.binary, world.top.join("runpen")).unwrap();
    world.binary = world.top.join("runpen");
    world.sh("mkdir -p node_modules/a closed; (cd node_modules/a; touch $(seq 300)); touch closed/x; chmod 500 closed");
    if is_root {
        world.sh("chown -R 4242:4242 ../..");
    }
    let run = |args: &[&str]| {
        let mut command = world.command(&world.binary, args);
        Running::new(if is_root { command.uid(4242).gid(4242) } else { &mut command }).wait().ok()
    };
    let script = "id -un > who; ls node_modules/a | wc -l > count; mkdir ~/locked; touch ~/locked/x; chmod 0 ~/locked";
    run(&["exec", "--", "bash", "-c", script]);
    assert_eq!((world.read("who"), world.read("count")), ("tester\n".into(), "300\n".into()));
    assert!(run(&["replay"]).stdout.starts_with("identical"));
    assert_eq!(world.sh("ls ~/.local/state/runpen/scratch; chmod 700 closed"), "");
}

#[test]
fn the_box_dies_with_runpen_and_with_the_agent() {
    let world = world();
    let marker = format!("7{}.5", std::process::id());
    let is_alive = || world.sh(&format!("pgrep -fc '^sleep {marker}$' || true")) != "0\n";
    let linger =
        format!("setsid nohup sleep {marker} >/dev/null 2>&1 & until pgrep -f ^sleep; do :; done");
    world.in_box(&linger).ok();
    assert!(!is_alive());

    // The box also dies when runpen is killed, and the run is then marked as interrupted.
    let run = world.start(&[
        "exec",
        "--",
        "bash",
        "-c",
        &format!("{linger}; $SHELL -c 'echo x > made'; echo ready; wait"),
    ]);
    // A file as the sign might get into a checkpoint before the kill, or might not.
    wait_until(|| run.stdout_so_far().contains("ready"), || "for the script".into());
    assert!(is_alive());
    run.signal(Signal::KILL);
    run.wait();
    wait_until(|| !is_alive(), || "for the box to die".into());
    let shown = world.show();
    assert_eq!(
        (&shown["status"], &shown["coverage"]["gaps"][0]["kind"]),
        (&json!("interrupted"), &json!("interrupted"))
    );
    assert_eq!(pick(&shown["changes"], &["path"]), json!([["made"]]));
}

#[test]
fn toolchains_under_the_home_run_without_their_credentials() {
    let mut world = world();
    let launcher_for = |program: &str| format!("#!/usr/bin/env bash\nexec {program} \"$@\"\n");
    for (launcher, real, name) in [
        ("~/.cargo/bin/cargo", "~/.rustup/toolchains/stable/bin/cargo", "cargo"),
        ("~/.pyenv/shims/python", "~/.pyenv/versions/3.13/bin/python", "python"),
        ("~/.nvm/versions/node/v22/bin/npm", "~/.nvm/versions/node/v22/lib/npm", "npm"),
        ("~/miniconda3/bin/cc", "~/miniconda3/x86_64-conda-linux-gnu/bin/cc", "cc"),
        ("~/.local/share/mise/shims/go", "~/.local/share/mise/installs/go/1/bin/go", "go"),
    ] {
        world.write_program(launcher, &launcher_for(real));
        world.write_program(real, &format!("#!/bin/sh\necho {name}"));
        world.put_on_path(launcher.rsplit_once('/').unwrap().0);
    }
    for secret in [
        "~/.cargo/credentials.toml",
        "~/.npmrc",
        "~/.nvm/versions/node/v22/etc/npmrc",
        "~/.pyenv/versions/3.13/pip.conf",
        "~/miniconda3/.condarc",
        "~/notes",
    ] {
        world.write(secret, "token = SECRET");
    }
    world.write("~/.config/mise/config.toml", "[env]\nTOKEN = 'SECRET'\n[tools]\ngo = '1'\n");
    world.write("~/miniconda3/conda-meta/history", "");
    world.put_on_path("~/");
    let script = "cc; cargo; python; npm; go; tail -1 ~/.config/mise/config.toml; grep -rl SECRET ~; touch ~/.cargo/bin/x 2>/dev/null || echo read-only";
    assert_eq!(
        world.in_box(script).ok().stdout,
        "cc\ncargo\npython\nnpm\ngo\ngo = \"1\"\nread-only\n"
    );
}

#[test]
fn an_agent_runs_wherever_it_is_installed() {
    let mut world = world();
    world.write_program(
        "~/.local/share/agent/versions/1/node_modules/agent/cli",
        "#!/bin/sh\ncat \"$(dirname \"$(readlink -f \"$0\")\")/../helper/text\"",
    );
    world.write("~/.local/share/agent/versions/1/node_modules/helper/text", "found\n");
    world.write("~/.local/share/other/secret", "SECRET");
    world.sh("mkdir -p ~/.local/bin ~/links; ln -s ~/.local/share/agent/versions/1/node_modules/agent/cli ~/links/current; ln -s ../../links/current ~/.local/bin/claude");
    world.put_on_path("~/.local/bin");
    assert_eq!(world.runpen(&["claude"]).ok().stdout, "found\n");
    assert_eq!(world.in_box("ls ~/.local/share/other 2>/dev/null; true").ok().stdout, "");
}

#[test]
fn a_link_in_the_project_brings_nothing_into_the_next_box() {
    let mut world = world();
    world.write_program("~/private/bin/tool", "#!/bin/sh\necho SECRET");
    world.sh("git init -q ~/other; mkdir node_modules; ln -s ~/private/bin node_modules/.bin; echo \"gitdir: $HOME/other/.git\" > .git");
    world.write_program("tools/bwrap", "#!/bin/sh\ntouch ~/escaped");
    world.put_on_path("node_modules/.bin");
    world.put_on_path("tools");
    let run = world.in_box("ls ~").ok();
    assert_eq!(run.stdout, "project\n");
    assert!(run.stderr.contains("git will not work in the box"), "{run:?}");
    assert!(!world.path("~/escaped").exists());
}

#[test]
fn added_folders_and_variables_are_there_and_the_store_is_not() {
    let mut world = world();
    world.write("~/docs/a", "read\n");
    world.sh("mkdir -p ~/out ~/tools/bin ~/tools/share");
    world.put_on_path("~/tools/bin");
    world.set("XDG_DATA_HOME", world.path("~/tools/share"));
    world.set("MINE", "mine");
    let script = "cat ~/docs/a; touch ~/docs/b 2>/dev/null; echo $MINE $GIVEN > ~/out/b; ls -A ~/tools/share/runpen";
    let args = [
        "--add-dir",
        "~/docs:ro",
        "--add-dir",
        "~/out",
        "-e",
        "MINE",
        "-e",
        "GIVEN=a=b",
        "exec",
        "--",
        "sh",
        "-c",
        script,
    ];
    assert_eq!(world.runpen(&args).ok().stdout, "read\n");
    assert_eq!((world.sh("ls ~/docs"), world.read("~/out/b")), ("a\n".into(), "mine a=b\n".into()));
    assert_eq!(pick(&world.show()["changes"], &["path"]), json!([[world.path("~/out/b")]]));
    world.sh("rm ~/out/b");
    world.assert_replays_identical();
    assert!(!world.path("~/out/b").exists());
}
