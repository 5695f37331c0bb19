//! What a box can reach, and what can reach it.

use runpen_testkit::{Origin, wait_until};
use serde_json::json;

use super::*;
use crate::pick;

on_every_back_end!(
    ports_and_hosts_can_be_given_at_the_start_or_later,
    a_real_postgresql_is_reached_at_its_own_address,
    the_three_kinds_of_network,
    git_over_ssh_works_with_the_dedicated_key_or_the_agent,
);

fn ports_and_hosts_can_be_given_at_the_start_or_later(back_end: &'static str) {
    let world = Boxed::new(back_end);
    let first_port = free_port();
    let later_port = free_port();
    let origin = Origin::listen();
    world.write("page", "served\n");
    let url = format!("http://localhost:{}", origin.port);
    let script = format!("python3 -m http.server -b 127.0.0.1 8000 2>/dev/null >&2 & until curl -so ready localhost:8000; do sleep 0.1; done
        until [ -e go ]; do sleep 0.05; done; curl -s {url}");

    // A port given at the start is published on 127.0.0.1 only.
    let run = world.start_script(&["-p", &format!("{first_port}:8000")], &script);
    world.wait_for_file("ready");
    assert_eq!(
        world.sh(&format!("curl -s 127.0.0.1:{first_port}/page; ! curl -s 127.0.0.2:{first_port}")),
        "served\n"
    );
    // A client that never asks does not hold up the others.
    let scratch = runpen_host::Scratch::all_paths(&world.path("~/.local/state/runpen")).remove(0);
    let _silent = runpen_files::platform::at_socket(
        &scratch,
        "control.socket",
        std::os::unix::net::UnixStream::connect,
    )
    .unwrap();
    assert_has(
        &world.runpen(&["allow", "-p", &first_port.to_string()]).stderr,
        &["cannot listen", "-p OTHER:"],
    );

    // `runpen allow` gives the running box another port and a host.
    world.write("~/.config/runpen/config.toml", "# mine\n");
    world
        .runpen(&["allow", "--save", "-p", &format!("127.0.0.2:{later_port}:8000"), &url[7..]])
        .ok();
    assert_eq!(world.sh(&format!("curl -s 127.0.0.2:{later_port}/page; touch go")), "served\n");
    let answer = || {
        let mut connection = origin.accept();
        connection.request();
        connection.reply(200, "from the host");
    };
    answer();
    assert_eq!(run.wait().ok().stdout, "from the host");

    // What `--save` has added to the settings holds for the next run.
    assert_has(&world.runpen(&["allow", "example.com"]).stderr, &["no box is running", "--save"]);
    assert_has(&world.read("~/.config/runpen/config.toml"), &["# mine\n"]);
    let next_run = world.start_script(&[], &format!("curl -s {url}"));
    answer();
    assert_eq!(next_run.wait().ok().stdout, "from the host");
}

fn a_real_postgresql_is_reached_at_its_own_address(back_end: &'static str) {
    let world = Boxed::new(back_end);
    let host = Boxed::new("bwrap");
    let port = free_port();
    let folder = world.sh("printf '%s\\n' /usr/lib/postgresql/*/bin | tail -1");
    let folder = folder.trim();
    let server = host.serve(&format!("{folder}/initdb --no-sync -U me -A trust data; exec {folder}/postgres -D data -p {port} -k ''"));
    let ask = format!(
        "PATH={folder}:$PATH psql -h localhost -p {port} -U me -Atc 'select 6 * 7' postgres 2>/dev/null || echo failed"
    );
    wait_until(|| world.sh(&ask) == "42\n", || "for PostgreSQL".into());
    assert_eq!(world.stdout_of(&ask), "failed\n");
    assert_eq!(world.run(&["--allow-host", &format!("localhost:{port}")], &ask).stdout, "42\n");
    assert_eq!(
        pick(&world.show()["hosts"], &["host", "port", "refused"]),
        json!([["localhost", port, false]])
    );
    server.signal(rustix::process::Signal::INT);
    server.wait();
}

fn the_three_kinds_of_network(back_end: &'static str) {
    let mut world = Boxed::new(back_end);
    let provider = world.provider(Vec::new());
    let ask = r#"$SHELL -c 'for host in api.anthropic.com a.example.com example.org nas.local; do curl -so /dev/null -w "%{http_connect} " https://$host; done; true'"#;

    // The default reaches every public host, and `--net model` only providers and allowed hosts.
    assert_eq!(world.stdout_of(ask), "200 200 200 403 ");
    assert_eq!(
        world.run(&["--net", "model", "--allow-host", "*.example.com"], ask).stdout,
        "200 200 403 403 "
    );
    assert_has(
        &world.runpen(&["show"]).stdout,
        &[
            "a.example.com",
            "example.org:443 (refused)",
            "--allow-host example.org:443 --allow-host nas.local:443",
        ],
    );

    // The project's settings can narrow the network, but not widen it.
    world.write(".runpen.toml", "net.mode = 'model'");
    assert_eq!(world.stdout_of(ask), "200 403 403 403 ");
    world.write(".runpen.toml", "net.mode = 'host'\nbox = 'none'");
    assert_eq!(world.stdout_of(ask), "200 200 200 403 ");
    world.sh("rm .runpen.toml");

    // With `--net host` the host's loopback is reached directly, and the proxy wants its token.
    let origin = Origin::listen();
    let script = format!(
        r#"curl -s --noproxy '*' {}; curl -so /dev/null -w ' %{{http_code}}' -x "${{HTTP_PROXY##*@}}" http://example.org"#,
        origin.url()
    );
    let run = world.start_script(&["--net", "host"], &script);
    let mut connection = origin.accept();
    connection.request();
    connection.reply(200, "direct");
    let run = run.wait().ok();
    assert!(run.stdout == "direct 407" && run.stderr.contains("no network isolation"), "{run:?}");

    // An agent on the host's network is still recorded whole.
    provider.set_script(vec![
        runpen_scripted::Turn::shell("echo open"),
        runpen_scripted::Turn::say("Done."),
    ]);
    world.runpen(&world.args(&["--net", "host", "claude", "-p", "go"])).ok();
    assert_eq!(world.show()["coverage"]["gaps"], json!([]));
    world.go_offline(provider);
    world.assert_replays_identical();
}

fn git_over_ssh_works_with_the_dedicated_key_or_the_agent(back_end: &'static str) {
    let mut world = Boxed::new(back_end);
    let host = Boxed::new("bwrap");
    let port = free_port();
    let public_key = world.runpen(&["ssh-init"]).ok().stdout;
    assert_eq!(world.runpen(&["ssh-init"]).ok().stdout, public_key);
    world.sh("mkdir ~/.ssh; ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/own; git init -q; git commit -q --allow-empty -m first");
    host.write("allowed", public_key);
    host.sh("ssh-keygen -q -t ed25519 -N '' -f key; git init -q --bare origin");
    let _server = host.serve(&format!(
        "exec $SSHD -D -f /dev/null -h $PWD/key -p {port} -o ListenAddress=127.0.0.1 -o AuthorizedKeysFile=$PWD/allowed -o StrictModes=no -o PidFile=none"
    ));
    wait_until(|| std::net::TcpStream::connect(("127.0.0.1", port)).is_ok(), || "for sshd".into());
    world.sh(&format!(
        "git remote add origin ssh://runpen-tester@127.0.0.1:{port}{}",
        host.path("origin").display()
    ));

    // The dedicated key pushes, once the server is allowed.
    assert_has(
        &world.stdout_of("git push -u origin main 2>&1 || true"),
        &[&format!("`runpen allow 127.0.0.1:{port}`")],
    );
    let allowed = format!("--allow-host=127.0.0.1:{port}");
    world.run(&[&allowed], "git push -qu origin main");
    assert_eq!(world.sh("git config branch.main.remote"), "origin\n");

    // The user's own key signs and pushes only through `--ssh-agent`, and stays out of the box.
    host.write("allowed", world.read("~/.ssh/own.pub"));
    world.sh("git config --global gpg.format ssh; git config --global commit.gpgsign true; git config --global user.signingkey ~/.ssh/own");
    assert_has(
        &world.run(&[], "git commit -q --allow-empty -m unsigned").stderr,
        &["are not signed"],
    );
    assert_has(
        &world.start_script(&["--ssh-agent"], "true").wait().stderr,
        &["no ssh-agent", "ssh-add"],
    );
    let socket = world.path("~/agent");
    world.set("SSH_AUTH_SOCK", socket);
    let _agent = world.serve("exec ssh-agent -D -a $SSH_AUTH_SOCK");
    world.wait_for_file("~/agent");
    world.sh("ssh-add -q ~/.ssh/own");
    assert_eq!(
        world.stdout_of("SSH_AUTH_SOCK=/run/runpen/ssh-agent.socket ssh-add -l 2>/dev/null; true"),
        ""
    );
    let run = world.run(
        &[&allowed, "--ssh-agent"],
        "git commit -q --allow-empty -m signed && git push -q && ls ~/.ssh",
    );
    assert_eq!(run.stdout, "known_hosts\n");
    assert_eq!(
        host.sh("git -C origin cat-file commit main | grep -c 'BEGIN SSH SIGNATURE'"),
        "1\n"
    );
}

#[test]
fn agentboxs_key_is_adopted_and_never_stored() {
    let world = Boxed::new("bwrap");
    world.sh(
        "mkdir -p ~/.agentbox/ssh; ssh-keygen -q -t ed25519 -N '' -f ~/.agentbox/ssh/id_ed25519",
    );
    assert_eq!(
        world.runpen(&["ssh-init"]).ok().stdout,
        world.read("~/.agentbox/ssh/id_ed25519.pub")
    );
    let key = world.read("~/.agentbox/ssh/id_ed25519");
    assert_eq!(world.stdout_of("$SHELL -c 'cat ~/.ssh/id_ed25519'"), key);
    world.assert_not_stored(key.lines().nth(4).unwrap());
}

#[test]
fn the_usual_clients_find_the_proxy() {
    let mut world = Boxed::new("bwrap_as_root");
    let provider = world.provider(Vec::new());
    for name in ["NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO", "PIP_CERT", "CARGO_HTTP_CAINFO"] {
        let file = world.env["SSL_CERT_FILE"].clone();
        world.set(name, file);
    }
    world.put_on_path(std::path::Path::new(env!("CARGO")).parent().unwrap().to_str().unwrap());
    world.put_on_path(runpen_testkit::tool("sdks/venv/bin").to_str().unwrap());
    world.write("Get.java", r#"class Get { public static void main(String[] a) throws Exception { new java.net.URL(a[0]).openStream(); } }"#);
    world.write_program(
        "ask",
        r#"curl https://curl.example.com
        git ls-remote https://git.example.com/a
        npm view --cafile $SSL_CERT_FILE --fetch-retries 0 --registry https://npm.example.com a
        pip download --retries 0 --index-url https://pip.example.com a
        cargo install --index sparse+https://cargo.example.com/ a
        node -e 'fetch("https://node.example.com").then((it) => console.log("node got", it.status))'
        java Get.java http://java.example.com; true"#,
    );
    let run = world.run(&[], "$SHELL ./ask");
    assert_has(&run.stdout, &["node got 404"]);
    let seen: Vec<_> = provider.requests().into_iter().map(|request| request.host).collect();
    for client in ["curl", "git", "npm", "pip", "cargo", "node", "java"] {
        assert!(seen.contains(&format!("{client}.example.com")), "{client}: {run:?}");
    }
}

#[test]
fn codexs_browser_login_completes_and_lasts_though_the_hosts_is_in_a_keyring() {
    let mut world = Boxed::new("bwrap_as_root");
    let provider = world.provider(vec![runpen_scripted::Turn::say("Done.")]);
    world.env.remove("ANTHROPIC_API_KEY");
    world.write("~/.codex/config.toml", "cli_auth_credentials_store = 'keyring'");
    // The user signs in, and the page sends the browser back.
    let browser = r#"#!/usr/bin/python3
import sys, urllib.parse, urllib.request
query = dict(urllib.parse.parse_qsl(urllib.parse.urlparse(sys.argv[1]).query))
urllib.request.build_opener(urllib.request.ProxyHandler({})).open(query["redirect_uri"] + "?code=c&state=" + query["state"])"#;
    world.write_program("~/bin/xdg-open", browser);
    world.put_on_path("~/bin");
    assert_has(&world.runpen(&["codex", "login"]).ok().stderr, &["a lasting login of their own"]);
    assert!(!world.path("~/.codex/auth.json").exists());
    let run = world.runpen(&crate::headless("codex", "go")).ok();
    assert!(!run.stderr.contains("lasting login"), "{run:?}");
    let [access, _] = provider.current_tokens().unwrap();
    assert!(crate::main_calls(&provider)[0].credential().ends_with(&access));
}
