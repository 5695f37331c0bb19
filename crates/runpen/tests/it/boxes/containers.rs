//! What only a container has: images, root, and a platform of its own.

use runpen_scripted::Turn;
use runpen_testkit::wait_until;

use super::*;

crate::for_each_agent!(
    a_container_is_named_for_its_project_and_gone_after_a_kill [docker, podman],
    a_kill_at_any_moment_leaves_no_container [docker, podman],
    any_image_runs_as_it_is [docker, podman],
    the_proxy_works_with_and_without_the_mounted_socket [docker, podman],
    with_no_bubblewrap_an_unboxed_run_is_replayed_and_forked_in_a_container [docker, podman],
    admin_gives_root_and_the_files_stay_the_users [docker, podman],
    a_python_project_gets_an_environment_beside_the_hosts [docker, podman],
    the_image_is_built_when_it_must_be [docker, podman],
);

/// The number of containers that the world's project has, as a line of text.
fn container_count(world: &World, engine: &str) -> String {
    let name_prefix = "runpen-$(printf %s $PWD | sha256sum | cut -c-12)-";
    world.sh(&format!(
        "{engine} ps --all --format '{{{{.Names}}}}' | grep -c ^{name_prefix} || true"
    ))
}

/// `RUNPEN_TEST_ROUNDS` sets the number of kills.
fn a_kill_at_any_moment_leaves_no_container(engine: &'static str) {
    let mut world = Boxed::new(engine);
    let mut random = fastrand::Rng::with_seed(4);
    world.options[3] = BUSYBOX;
    world.stdout_of("echo 0 > count");
    for round in 0..std::env::var("RUNPEN_TEST_ROUNDS").map_or(2, |rounds| rounds.parse().unwrap())
    {
        world.sh("$RUNPEN gc --keep 0");
        let running = world.start_script(
            &[],
            "for n in $(seq 999); do $SHELL -c \"echo $n > new; mv new count\"; done; sleep 999",
        );
        std::thread::sleep(std::time::Duration::from_millis(random.u64(..900)));
        running.signal(rustix::process::Signal::KILL);
        running.wait();
        let clients =
            format!("pgrep -fc -- '--mount=.*src={}[,]' || true", world.project.display());
        wait_until(
            || world.sh(&clients) == "0\n" && container_count(&world, engine) == "0\n",
            || format!("for round {round} to end"),
        );
        if world.runpen(&["list", "--json"]).ok().json()[0]["status"] == "interrupted" {
            let has_changes = world.read("count") != "0\n";
            assert!(
                !has_changes
                    || world.sh("$RUNPEN verify >&2; $RUNPEN undo --force >&2; cat count") == "0\n"
            );
        }
        assert_eq!(world.sh("ls -A ~/.local/state/runpen/scratch; rm -f new; echo 0 > count"), "");
    }
}

fn a_container_is_named_for_its_project_and_gone_after_a_kill(engine: &'static str) {
    let world = Boxed::new(engine);
    let count = || container_count(&world, engine);
    let runs =
        ["a", "b"].map(|name| world.start_script(&[], &format!("touch {name}; exec sleep 999")));
    for name in ["a", "b"] {
        world.wait_for_file(name);
    }
    assert_eq!(count(), "2\n");
    runs[0].signal(rustix::process::Signal::KILL);
    runs[1].signal(rustix::process::Signal::TERM);
    wait_until(|| count() == "0\n", || "for the containers to go".into());
}

fn the_proxy_works_with_and_without_the_mounted_socket(engine: &'static str) {
    let mut boxed = Boxed::new(engine);
    let origin = runpen_testkit::Origin::listen();
    let allowed = format!("127.0.0.1:{}", origin.port);
    let script = format!("curl -s {}; grep -c /run/runpen/handover /proc/mounts", origin.url());
    for is_blocked in [false, true] {
        if is_blocked {
            // The engine is started through a script that takes the socket away, as a virtual machine would.
            let real = boxed.sh(&format!("command -v {engine}"));
            let socket = "$HOME/.local/state/runpen/scratch/*/handover/socket";
            let wrapper = format!(
                "#!/bin/sh\nrm {socket} 2>/dev/null && touch $HOME/blocked\nexec {} \"$@\"\n",
                real.trim()
            );
            boxed.write_program(&format!("~/bin/{engine}"), &wrapper);
            boxed.put_on_path("~/bin");
        }
        let running = boxed.start_script(&["--verbose", "--allow-host", &allowed], &script);
        let mut connection = origin.accept();
        connection.request();
        connection.reply(200, "answer ");
        let ended = running.wait().ok();
        assert_eq!(ended.stdout, "answer 1\n");
        let log = ended.stderr.split("bug report is `").nth(1).unwrap().split('`').next().unwrap();
        let log = std::fs::read_to_string(log).unwrap();
        assert_eq!(log.contains("bypasses the engine's pipe"), !is_blocked, "{log}");
        assert_eq!(boxed.path("~/blocked").exists(), is_blocked);
    }
}

fn any_image_runs_as_it_is(engine: &'static str) {
    let mut world = Boxed::new(engine);
    world.options[3] = BUSYBOX;
    assert_eq!(world.stdout_of("$SHELL -c 'echo made | tee file'"), "made\n");
    assert_eq!(world.show()["commands"][0]["stdout"], "made\n");
    world.assert_replays_identical();
    world.runpen(&world.args(&["shell", "grep -c lo /proc/net/if_inet6"])).ok();
    assert_eq!(world.show()["commands"][0]["stdout"], "1\n");
    let refusal = |args: &[&str]| world.runpen(&[&["--box", engine], args].concat()).stderr;
    assert_has(&refusal(&["--image", BUSYBOX, "claude"]), &["has no `claude`", "npm install -g"]);
    assert_has(
        &refusal(&["--image", BUSYBOX, "exec", "--", "git"]),
        &["cannot start `git` in the image"],
    );
    assert_has(
        &refusal(&["--image", "localhost/none", "shell"]),
        &["there is no image `localhost/none`"],
    );
}

fn with_no_bubblewrap_an_unboxed_run_is_replayed_and_forked_in_a_container(engine: &'static str) {
    let mut world = Boxed::new(engine);
    let _provider = world.provider(vec![Turn::shell("echo made > file"), Turn::say("Done.")]);
    world.write_program("~/bin/bwrap", "#!/bin/sh\necho 'bwrap: no namespaces' >&2; exit 1\n");
    world.put_on_path("~/bin");
    world
        .write("~/.config/runpen/config.toml", format!("box = '{engine}'\nimage.name = '{IMAGE}'"));
    world.runpen(&crate::unboxed(&crate::approving("claude", "go"))).ok();
    let recorded = crate::forks::last_run_id(&world);
    world.sh("rm file");

    let replayed = world.runpen(&["replay"]).ok();
    assert_has(&(replayed.stdout + &replayed.stderr), &["identical", "are those of the image"]);
    world.runpen(&["fork", &recorded, "--from", "1", "--verify", "grep made file"]).ok();
    assert_eq!(world.show()["box"], engine);
    world.runpen(&["fork", &recorded, "--from", "1", "--agent", "/usr/bin/claude"]).ok();
    assert_eq!(world.sh("ls"), "");
    world.runpen(&["resume", &recorded, "--branch", "more", "--prompt", "go on"]).ok();
    assert_eq!(world.show()["box"], engine);

    world.runpen(&crate::unboxed(&["exec", "--", "python3", "-c", "open('made', 'w')"])).ok();
    world.assert_replays_identical();
}

fn admin_gives_root_and_the_files_stay_the_users(engine: &'static str) {
    let world = Boxed::new(engine);
    let script = "id -u; touch /usr/bin/new && chown 1 /usr/bin/new && echo installed; mkdir -p made/deep ~/.npm/deep; touch made/deep/file";
    assert_eq!(
        world.runpen(&world.args(&["shell", "--admin", script])).ok().stdout,
        "0\ninstalled\n"
    );
    assert_eq!(world.sh("find ~ ! -uid $(id -u); rm -r made"), "");
    assert_eq!(world.runpen(&world.args(&["shell", script])).ok().stdout, "4321\n");
    for options in [&["--box", "bwrap"][..], &[]] {
        assert_has(
            &world.runpen(&[options, &["shell", "--admin"]].concat()).stderr,
            &["`--admin` needs a container", "--box docker"],
        );
    }
}

fn a_python_project_gets_an_environment_beside_the_hosts(engine: &'static str) {
    let world = Boxed::new(engine);
    world.sh("touch requirements.txt; python3 -m venv --without-pip .venv");
    let before = world.sh("find .venv -printf '%p %T@\\n'");
    let site = "$(python -c 'import site; print(site.getsitepackages()[0])')";
    // A run that starts while the first is making the environment waits for it, and does not clear it.
    let first =
        world.start_script(&[], &format!("pip --version && echo 'print(42)' > {site}/mine.py"));
    world.sh("in_venv() { find ~/.local/state/runpen/projects/*/own/venv-* \"$@\" 2>/dev/null; }
        until in_venv -name .unfinished -o -name pip | grep -q .; do sleep 0.05; done
        touch $(in_venv -maxdepth 0)/witness");
    world.run(&[], "pip --version && test -e ~/.venv/witness");
    first.wait().ok();
    assert_eq!(world.stdout_of("python -m mine; .venv/bin/python -m mine"), "42\n42\n");
    assert_eq!(world.sh("find .venv -printf '%p %T@\\n'"), before);

    // One whose making was cut off is made again.
    world.run(&[], "rm ~/.venv/bin/pip; touch ~/.venv/.unfinished");
    world.run(&[], "~/.venv/bin/pip --version && test ! -e ~/.venv/.unfinished");
}

#[test]
fn an_image_of_another_platform_has_node_modules_of_its_own() {
    let mut world = Boxed::new("docker");
    world.sh(&format!(
        "mkdir node_modules; touch package.json node_modules/of-the-host
        printf 'FROM {BUSYBOX}\\nRUN touch /lib/ld-musl-$(uname -m).so.1' | docker build -q --network=none -t localhost/test-musl:1 -"
    ));
    assert_eq!(world.stdout_of("ls node_modules"), "of-the-host\n");
    world.options[3] = "localhost/test-musl:1";
    assert_eq!(world.stdout_of("ls node_modules; touch node_modules/of-the-box"), "");
    assert_eq!(
        (world.stdout_of("ls node_modules"), world.sh("ls node_modules")),
        ("of-the-box\n".into(), "of-the-host\n".into())
    );
}

/// Builds the real recipe on a base image whose package managers only note what they are asked.
fn the_image_is_built_when_it_must_be(engine: &'static str) {
    let mut world = Boxed::new(engine);
    world.options.truncate(2);

    // The stub package managers fail once something listens on this port.
    let failing = runpen_testkit::Origin::listen();
    let port = failing.port;
    drop(failing);
    let stub = format!(
        "#!/bin/sh\nmkdir -p /var/lib; echo $(basename $0) $* $(cat /proc/sys/kernel/random/uuid) >> /asked; ! nc 127.0.0.1 {port} </dev/null\n"
    );
    world.write_program("~/base/stub", &stub);
    let copies = ["apt-get", "npm", "update-ca-certificates"]
        .map(|program| format!("COPY stub /usr/bin/{program}\n"))
        .concat();
    world.write("~/base/Dockerfile", format!("FROM {BUSYBOX}\n{copies}"));
    world.sh(&format!("{engine} build -q --network=none -t localhost/test-base:1 ~/base"));
    world.write("~/company.pem", "the company's\n");
    let configure = |without: &str| {
        let settings = format!(
            "[image]\nbase = 'localhost/test-base:1'\nca = '~/company.pem'\nwithout = ['python', 'java', 'build', 'glab', {without}]"
        );
        world.write("~/.config/runpen/config.toml", settings);
    };
    let run = |options: &[&str], notice: &str| {
        let run = world.run(options, "cat /usr/local/share/ca-certificates/* /asked");
        assert!(
            run.stderr.contains(notice) && (!notice.is_empty() || !run.stderr.contains("image")),
            "{run:?}"
        );
        run.stdout
    };
    let make_image_old = || {
        world.sh(&format!("echo FROM localhost/runpen:latest | {engine} build -q --label runpen.built=1 -t localhost/runpen:latest -"))
    };

    // The first run builds the image, and the second uses it.
    configure("");
    let first = run(&[], "building the image for");
    assert_has(
        &first,
        &[
            "the company's\n",
            "recommends gh ",
            "claude-code",
            "@openai/codex",
            "opencode-ai",
            "gemini-cli",
        ],
    );
    assert!(!first.contains("maven"));
    assert_eq!(run(&[], ""), first);

    // An old image gets its agents again, and keeps its system packages.
    make_image_old();
    let refreshed = run(&[], "over 48 hours old");
    let layers = |asked: &str| {
        asked
            .split_once("claude-code")
            .map(|(system, agents)| (system.to_owned(), agents.to_owned()))
            .unwrap()
    };
    assert!(layers(&refreshed).0 == layers(&first).0 && layers(&refreshed).1 != layers(&first).1);

    // A changed recipe or `--rebuild` builds it anew, and leaves no dangling image.
    configure("'gh'");
    let dangling = || {
        world.sh(&format!("{engine} images -q --filter dangling=true --filter label=runpen=image"))
    };
    let in_use_locks = || {
        let files = world.sh("ls ~/.local/state/runpen/containers/in-use-*");
        Vec::from_iter(files.lines().map(|file| std::fs::File::open(file).unwrap()))
    };
    // The old image stays while it is marked as in use, as by a run between two of its boxes.
    let held = in_use_locks();
    assert!(held.iter().all(|lock| lock.lock_shared().is_ok()));
    let changed = run(&[], "its recipe has changed");
    assert_ne!(dangling(), "");
    drop(held);
    let live = world.start_script(&[], "touch ready; while [ -e ready ]; do sleep 0.1; done");
    world.wait_for_file("ready");
    assert_eq!(in_use_locks().iter().filter(|lock| lock.try_lock().is_err()).count(), 1);
    world.sh("rm ready");
    live.wait().ok();
    assert!(!changed.contains("recommends gh "));
    let rebuilt = run(&["--rebuild"], "as `--rebuild` asks");
    assert_ne!(layers(&rebuilt).0, layers(&changed).0);
    assert_eq!(dangling(), "");

    // When a refresh fails, the old image is used, and the next run does not try again.
    make_image_old();
    let listener = std::net::TcpListener::bind(("127.0.0.1", port)).unwrap();
    std::thread::spawn(move || listener.incoming().for_each(drop));
    assert_eq!(run(&[], "could not be refreshed"), rebuilt);
    assert!(!world.run(&[], "true").stderr.contains("updating"));

    // With no bubblewrap, the rc is still read, unless it leads into the project.
    world.write_program(
        "~/bin/bwrap",
        "#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2; exit 1",
    );
    world.put_on_path("~/bin");
    world.sh("rm -f ~/.local/state/runpen/bubblewrap-works");
    if engine == "podman" {
        world.set("DOCKER_HOST", "unix:///nonexistent");
    }
    world.write("~/.bashrc", "export MINE=mine");
    let auto = world.runpen(&["exec", "--", "sh", "-c", "$SHELL -c 'echo $MINE'"]).ok();
    assert!(
        auto.stderr.starts_with(&format!(
            "warning: using {engine}, since this system does not let bubblewrap"
        )),
        "{auto:?}"
    );
    assert_eq!((&*auto.stdout, &world.show()["box"]), ("mine\n", &engine.into()));
    let doctor = world.runpen(&["doctor", "claude", "--json"]).json();
    assert_has(
        &crate::pick(&doctor["checks"], &["name", "box", "ok"]).to_string(),
        &[&format!(r#"["image","{engine}",true]"#)],
    );
    world.write("rc", "touch ~/escaped");
    world.write("~/.bashrc", ". ~/project/rc");
    assert_has(&world.runpen(&["exec", "--", "true"]).ok().stderr, &["your rc is not read again"]);
    assert!(!world.path("~/escaped").exists());
}

#[test]
fn with_no_back_end_the_run_fails_with_the_fix_for_each() {
    let mut world = crate::world();
    world.set("PATH", "/nonexistent");
    let refused = world.runpen(&["exec", "--", "/bin/touch", "ran"]);
    assert_has(&refused.stderr, &["install bubblewrap", "install docker.io", "install podman"]);
    assert!(refused.status.code() == Some(2) && !world.path("ran").exists());
}
