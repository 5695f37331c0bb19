//! The proxy, byte by byte against a plain socket, and through the user's own proxy.

use runpen_scripted::Turn;
use runpen_testkit::{KEY, Origin, World};
use serde_json::{Value, json};

use crate::routes::ASK;
use crate::{pick, world};

const STREAM_HEAD: &str =
    "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n";

/// A gateway on the host's loopback, named by the user.
fn with_gateway() -> (World, Origin) {
    let mut world = world();
    let gateway = Origin::listen();
    world.set("ANTHROPIC_BASE_URL", gateway.url());
    world.set("ANTHROPIC_API_KEY", KEY);
    world.write("ask.json", ASK);
    (world, gateway)
}

/// The command that posts `ask.json` to the gateway, with more `options` for curl.
fn curl_post(options: &str) -> String {
    format!(
        r#"curl -sN --json @ask.json -H "X-Api-Key: $ANTHROPIC_API_KEY" "$ANTHROPIC_BASE_URL/v1/messages" {options}"#
    )
}

#[test]
fn an_answer_streams_through_with_every_end_to_end_header() {
    let (world, gateway) = with_gateway();
    let headers =
        r#"-H "X-Echo: $ANTHROPIC_API_KEY" -H 'Connection: x-hop' -H 'X-Hop: 1' -D /tmp/head"#;
    let script = format!(
        "{} | {{ read line; touch first; echo $line; cat; cat /tmp/head; }}",
        curl_post(headers)
    );
    let run = world.start(&["exec", "--", "bash", "-c", &script]);

    // The gateway gets the real key in the key's header only, and no hop-by-hop header.
    let mut connection = gateway.accept();
    let (head, body) = connection.request();
    assert_eq!(body, ASK.as_bytes());
    assert!(
        head.starts_with("POST /v1/messages HTTP/1.1\r\n")
            && head.contains(&format!("X-Api-Key: {KEY}\r\n")),
        "{head}"
    );
    assert!(
        head.contains("X-Echo: sk-ant-api03-runpen-placeholder") && !head.contains("X-Hop"),
        "{head}"
    );

    // The client gets the first event before the second is sent, and every header.
    let response_headers = "Retry-After: 7\r\nanthropic-ratelimit-x: 1\r\nSet-Cookie: a=cookie-one\r\nSet-Cookie: b=2\r\n";
    connection.send(format!("{STREAM_HEAD}{response_headers}\r\n"));
    connection.send_chunk("data: one\n\n");
    world.wait_for_file("first");
    connection.send_chunk("data: two\n\n");
    connection.send_chunk("");
    let stdout = run.wait().ok().stdout;
    assert!(
        stdout.starts_with("data: one\n\ndata: two\n\n")
            && response_headers.lines().all(|line| stdout.contains(line)),
        "{stdout}"
    );
    assert_eq!(world.runpen(&["show", "--response", "1"]).stdout, "data: one\n\ndata: two\n\n");
    world.assert_not_stored("cookie-one");
    world.assert_not_stored(KEY);
}

#[test]
fn bodies_that_do_not_parse_or_are_compressed_are_relayed_and_kept() {
    let (world, gateway) = with_gateway();
    world.write("rubbish", b"{not \xff json");
    let script = format!(
        "gzip -n < ask.json > ask.gz; {}; {}",
        curl_post("").replace("ask.json", "rubbish"),
        curl_post("-H 'Content-Encoding: gzip'").replace("ask.json", "ask.gz")
    );
    let run = world.start(&["exec", "--", "bash", "-c", &script]);
    for sent in ["rubbish", "ask.gz"] {
        let mut connection = gateway.accept();
        assert_eq!(connection.request().1, std::fs::read(world.path(sent)).unwrap());
        connection.reply(200, "<html>");
    }
    assert_eq!(run.wait().ok().stdout, "<html><html>");
    assert_eq!(
        pick(&world.show()["exchanges"], &["step", "model", "status"]),
        json!([[1, null, 200], [2, "m", 200]])
    );
    world.sh("$RUNPEN show --request 1 | cmp - rubbish; $RUNPEN show --request 2 | cmp - ask.json");
    world.assert_replays_identical();
}

#[test]
fn a_small_answer_that_unpacks_to_a_gigabyte_is_passed_on_and_cut_in_the_record() {
    let (world, gateway) = with_gateway();
    world.sh("head -c 16M /dev/zero | gzip > ~/part.gz; for _ in $(seq 64); do cat ~/part.gz; done > ~/bomb.gz");
    let bomb = std::fs::read(world.path("~/bomb.gz")).unwrap();
    let script =
        format!("ulimit -d 250000 -t 60; exec \"$0\" exec -- sh -c '{}'", curl_post("-o got"));
    let mut command = world.command("bash", &["-c", &script, world.binary.to_str().unwrap()]);
    let run = runpen_testkit::Running::new(&mut command);
    let mut connection = gateway.accept();
    connection.request();
    connection.send(format!(
        "HTTP/1.1 200 OK\r\ncontent-encoding: gzip\r\ncontent-length: {}\r\n\r\n",
        bomb.len()
    ));
    connection.send(bomb);
    let stderr = run.wait().ok().stderr;
    assert!(stderr.contains("only the first 32 MiB of answer 1 are kept"), "{stderr}");
    world.sh("cmp got ~/bomb.gz");
}

#[test]
fn a_broken_stream_and_its_retry_are_kept_and_replayed() {
    let (world, gateway) = with_gateway();
    let script =
        format!("for try in 1 2 3; do {} >> log; echo \" $?\" >> log; done", curl_post(""));
    let run = world.start(&["exec", "--", "bash", "-c", &script]);
    let next_request = || {
        let mut connection = gateway.accept();
        connection.request();
        connection
    };
    let mut broken = next_request();
    broken.send(format!("{STREAM_HEAD}\r\n"));
    broken.send_chunk("half");
    drop(broken);
    next_request().reply(529, "busy");
    next_request().reply(200, "whole");
    run.wait().ok();
    assert_eq!(world.read("log"), "half 18\nbusy 0\nwhole 0\n");
    assert_eq!(
        pick(&world.show()["exchanges"], &["step", "status", "complete"]),
        json!([[1, 200, false], [1, 529, true], [1, 200, true]])
    );
    world.assert_replays_identical();
}

#[test]
fn each_dialect_is_read_streamed_or_not_through_the_users_proxy() {
    let mut world = world();
    let provider = world.provider(vec![Turn::say("Hello.")]);
    world.set("OPENAI_API_KEY", KEY);
    let mut script = String::new();
    let mut expected = Vec::new();
    for (dialect, url, history) in [
        ("anthropic", "https://api.anthropic.com/v1/messages", "messages"),
        ("openai-chat", "https://api.openai.com/v1/chat/completions", "messages"),
        ("openai-responses", "https://api.openai.com/v1/responses", "input"),
    ] {
        for stream in [false, true] {
            let body = json!({"model": "m", "stream": stream, "tools": [{"name": "t"}], history: [{"role": "user", "content": "hi"}]});
            script += &format!(
                "curl -sf --compressed --json '{body}' -H \"Authorization: Bearer $OPENAI_API_KEY\" {url} | grep -c Hello >> log\n"
            );
            expected.push(json!([expected.len() + 1, dialect, url, 200, "Hello."]));
        }
    }
    world.in_box(&script).ok();
    let shown = world.show();
    assert_eq!(
        pick(&shown["exchanges"], &["step", "dialect", "url", "status", "text"]),
        Value::from(expected)
    );
    assert_eq!(shown["usage"]["output"], 6 * 20);
    world.go_offline(provider);
    world.assert_replays_identical();
}

#[test]
fn a_key_reaches_its_own_origin_only_and_other_bodies_are_not_kept() {
    let mut world = world();
    let provider = world.provider(Vec::new());
    world.write("post", r#"curl -s --json '{"text":"private-'"$((6*7))"'"}' -H "x-api-key: $ANTHROPIC_API_KEY" "$@""#);
    let script = "sh post https://other.example/chat/messages; sh post http://api.anthropic.com/a; sh post -H 'Host: tenant.example' https://api.anthropic.com/b";
    world.in_box(&script.replace("sh post", "/bin/sh post")).ok();
    let seen: Vec<_> = provider
        .requests()
        .iter()
        .map(|seen| (seen.host.clone(), seen.credential() == KEY))
        .collect();
    assert_eq!(
        json!(seen),
        json!([
            ["other.example", false],
            ["api.anthropic.com", false],
            ["api.anthropic.com", true]
        ])
    );
    assert_eq!(world.show()["exchanges"], json!([]));
    assert!(world.stored_text().contains("other.example"));
    world.assert_not_stored("private-42");
}

#[test]
fn commands_are_tunnelled_untouched_and_trust_what_the_host_trusts() {
    let mut world = world();
    let provider = world.provider(Vec::new());
    let ask = "curl -sv https://api.anthropic.com/api/hello 2>&1 | grep -E \"issuer:|verify ok\"";
    let run = world.in_box(&format!("{ask}; $SHELL -c '{ask}'; true")).ok();
    let issuers: Vec<_> = run
        .stdout
        .lines()
        .filter_map(|line| line.split_once("CN="))
        .map(|(_, name)| name)
        .collect();
    assert_eq!(
        (issuers, run.stdout.matches("verify ok").count()),
        (vec!["runpen run", "runpen scripted provider"], 2)
    );
    assert!(run.stderr.contains("a command reached api.anthropic.com"), "{run:?}");

    // Without the company's CA, the host does not trust the company's proxy either.
    world.env.remove("SSL_CERT_FILE");
    let run =
        world.in_box(&format!("curl -s --json '{ASK}' https://api.anthropic.com/v1/messages"));
    assert!(
        run.stdout.contains("certificate") && run.stderr.contains("export SSL_CERT_FILE="),
        "{run:?}"
    );
    assert_eq!(provider.requests().len(), 2);
}

#[test]
fn through_the_users_proxy_names_that_do_not_resolve_are_judged_by_name() {
    let mut world = world();
    let provider = world.provider(Vec::new());
    world.set("NO_PROXY", "direct.example");
    let hosts = "public.example wiki.internal nas localhost allowed.internal a.direct.example";
    let script = format!(
        "for host in {hosts}; do curl -s --noproxy '' -o /dev/null -w '%{{http_code}} ' https://$host/hello; done"
    );
    let run = world
        .runpen(&["--allow-host", "allowed.internal", "exec", "--", "bash", "-c", &script])
        .ok();
    assert_eq!(run.stdout, "200 403 403 403 200 502 ");
    assert_eq!(
        provider.requests().iter().map(|seen| &*seen.host).collect::<Vec<_>>(),
        ["public.example", "allowed.internal"]
    );
}

#[test]
fn the_users_proxy_gets_its_password_and_the_box_does_not() {
    let mut world = world();
    let proxy = Origin::listen();
    world.set("https_proxy", format!("http://me:pa%24%24word@127.0.0.1:{}", proxy.port));
    let run = world.start(&[
        "exec",
        "--",
        "bash",
        "-c",
        "env | grep -c 'pa%2[4]'; curl -s https://public.example",
    ]);
    let mut connection = proxy.accept();
    let head = connection.request().0;
    assert!(
        head.starts_with("CONNECT public.example:443 ") && head.contains("Basic bWU6cGEkJHdvcmQ="),
        "{head}"
    );
    connection.reply(407, "");
    let stdout = run.wait().stdout;
    assert!(stdout.starts_with("0\n") && stdout.contains("your proxy answered 407"), "{stdout}");
    world.assert_not_stored("pa%24");
}

#[test]
fn a_named_loopback_port_is_reached_at_its_own_address_and_no_other_is() {
    let world = world();
    let named = Origin::listen();
    let other = Origin::listen();
    world.write(
        "~/.config/runpen/config.toml",
        format!("[project.\"~/project\"]\nnet.allow_hosts = ['localhost:{}']", named.port),
    );
    world.write(".runpen.toml", format!("net.allow_hosts = ['localhost:{}']", other.port));
    let script = format!(
        "read line < /dev/tcp/localhost/{}; echo $line; curl -s --noproxy '' -o /dev/null -w '%{{http_code}}' localhost:{}",
        named.port, other.port
    );
    let run = world.start(&["exec", "--", "bash", "-c", &script]);
    named.accept().send("the server speaks first\n");
    let run = run.wait().ok();
    assert_eq!(run.stdout, "the server speaks first\n403");
    assert!(run.stderr.contains(".runpen.toml can only add to `checkpoint.include`"), "{run:?}");
    assert!(!other.was_reached());
}

#[test]
fn an_upgrade_is_relayed_unless_it_is_a_model_call() {
    let (world, gateway) = with_gateway();
    let upgrade = |path| {
        format!(
            r"exec 3<>/dev/tcp/127.0.0.1/{}; printf 'GET {path} HTTP/1.1\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n' >&3",
            gateway.port
        )
    };
    let script = format!(
        "{}; head -c 12 <&3; {}; grep -m1 -a frame <&3",
        upgrade("/v1/responses"),
        upgrade("/events")
    );
    let run = world.start(&["exec", "--", "bash", "-c", &script]);
    let mut connection = gateway.accept();
    assert!(connection.request().0.starts_with("GET /events"));
    connection.send(
        "HTTP/1.1 101 Switching\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\na frame\n",
    );
    assert_eq!(run.wait().ok().stdout, "HTTP/1.1 426a frame\n");
}

/// Each conversation resends its history, which grows from 60 KB to 800 KB, with a nonce at its
/// start and a cache mark that moves. The text is Python's own library, and signatures are random.
const CONVERSATIONS: &str = r#"
import base64, glob, json, os, random, sys, urllib.request
random.seed(1)
source = "".join(open(path, errors="replace").read() for path in sorted(glob.glob(os.path.dirname(os.__file__) + "/*.py")))
at = 60000
histories, sent = [[] for _ in range(int(sys.argv[1]))], 0
for turn in range(200):
    for history in histories:
        signature = "SignedMessages00" + base64.b64encode(random.randbytes(200)).decode()
        history.append({"role": "assistant", "content": [{"type": "thinking", "signature": signature}]})
        history.append({"role": "user", "content": [{"type": "text", "text": source[at:at + 3200]}]})
        at += 3200
        marked = history[:-1] + [{**history[-1], "cache_control": {"type": "ephemeral"}}]
        body = json.dumps({"model": "m", "stream": True, "system": f"{random.random()} {source[:60000]}", "messages": marked}).encode()
        sent += len(body)
        urllib.request.urlopen(urllib.request.Request("http://api.anthropic.com/v1/messages", body, {"content-type": "application/json"})).read()
assert at < len(source)
print(sent)
"#;

#[test]
fn a_growing_history_is_stored_in_under_a_hundredth_of_its_bytes() {
    for conversations in [1, 4] {
        let mut world = world();
        let provider = runpen_scripted::Provider::start(Vec::new()).unwrap();
        world.set("HTTP_PROXY", provider.url());
        let stdout = world
            .runpen(&["exec", "--", "python3", "-c", CONVERSATIONS, &conversations.to_string()])
            .ok()
            .stdout;
        let sent: u64 = stdout.trim().parse().unwrap();
        let on_disk: u64 =
            world.sh("du -sB1 ~/.local/share/runpen | cut -f1").trim().parse().unwrap();
        println!("{conversations} conversations: {sent} bytes sent, {on_disk} on disk");
        assert!(
            sent > 80_000_000 * conversations && on_disk * 100 < sent,
            "{sent} sent, {on_disk} on disk"
        );
        let seen = provider.requests();
        for number in [1, 137, seen.len()] {
            assert!(
                world.runpen(&["show", "--request", &number.to_string()]).stdout.as_bytes()
                    == seen[number - 1].body
            );
        }
    }
}
