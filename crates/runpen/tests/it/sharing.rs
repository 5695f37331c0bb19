//! `export` and `import`.

use runpen_checkpoint::{Entry, Node, Tree};
use runpen_scripted::{Action, Turn};
use runpen_store::{Event, Hash, Objects, Store};
use runpen_testkit::{KEY, Origin, Running, World, tool};
use serde_json::{Value, json};

use crate::forks::{last_run_id, local_provider};
use crate::undo::record;
use crate::{headless, pick, world};

const TOKEN: &str = "ghp_madeUp0123456789madeUp0123456789abcd";
const PASSWORD: &str = "made-up-Password-42";

/// Exports the last run in each format, and imports the bundle into a new world. Returns that
/// world, and all the text of the three exports.
pub fn export_and_import(from: &World) -> (World, String) {
    for format in ["html", "otlp", "bundle"] {
        from.runpen(&["export", "--format", format, "-o", &format!("../{format}")]).ok();
    }
    let importer = world();
    importer.runpen(&["import", from.path("~/bundle").to_str().unwrap()]).ok();
    let text = [from.read("~/html"), from.read("~/otlp"), importer.stored_text()].concat();
    (importer, text)
}

#[test]
fn a_real_agents_bundle_has_no_secret_and_replays_and_forks_in_an_empty_home() {
    let mut world = world();
    world.sh(&format!(
        "git init -q; echo OLD-$(echo HISTORY) > a; printf 'notes/\\nnode_modules\\n' > .gitignore; git add .; git commit -qm first
        for n in $(seq 12); do echo $n > a; git commit -qam $n; done; git tag v1 -m one; git gc -q
        git checkout -qb private; echo OTHER-$(echo BRANCH) > b; git add b; git commit -qm b; git checkout -q main
        git remote add origin https://me:IN-$(echo REMOTE)@git.example/r; echo '# IN-'HOOK > .git/hooks/pre-push
        mkdir notes node_modules; echo IGNORED-$(echo NOTE) > notes/a; touch node_modules/a
        echo DB_PASSWORD={PASSWORD} > .env; printf 'token={TOKEN}\\n{PASSWORD}\\n' > untracked"
    ));
    let turns = vec![
        Turn {
            thinks: true,
            ..Turn::shell("cat untracked; git status -sb; git log --oneline -3; git describe")
        },
        Turn::say(format!("It is {TOKEN}."))
            .and(Action::Shell(format!("echo {TOKEN} > copy; echo new > a; git commit -qam new"))),
        Turn::say("Done."),
    ];
    let _provider = world.provider(turns);
    world.runpen(&headless("claude", &format!("the password is {PASSWORD}"))).ok();

    // The export lists what it removed and withheld, and no format has a secret.
    let report =
        world.runpen(&["export", "--format", "bundle", "--json", "-o", "../b"]).ok().json();
    assert_eq!(
        (pick(&report["removed"], &["what"]), &report["withheld"], &report["lacks"]),
        (
            json!([["the value of DB_PASSWORD"], ["a GitHub token"]]),
            &json!([".env", "notes"]),
            &json!(["node_modules"])
        )
    );
    let (importer, text) = export_and_import(&world);
    for secret in [KEY, &TOKEN[4..], PASSWORD, "IGNORED-NOTE", "IN-REMOTE", "IN-HOOK"] {
        assert!(!text.contains(secret), "{secret}");
    }
    assert!(text.contains("SignedMessages00") && text.contains("call_0_1_0"));
    assert_eq!(last_run_id(&importer), last_run_id(&world));
    drop(world);

    // The replay drifts only because the withheld `.env` was in the git status that Claude Code
    // tells the model.
    let replayed = importer.replay();
    assert!(
        replayed["verdict"] == "drifted"
            && replayed["first_difference"]["recorded"].as_str().unwrap().contains(".env"),
        "{replayed:#}"
    );

    // A fork has a sound repository, without old history, other branches or the token.
    let inspect = "git fsck --no-dangling; git branch; git log --all -p | grep -c -e OLD-HISTORY -e OTHER-BRANCH; cat a copy";
    let _local = local_provider(&importer, "local", 2, &[inspect]);
    importer.runpen(&["fork", "--from", "3", "--model", "local/m"]).ok();
    assert_eq!(
        importer.show()["commands"][0]["stdout"],
        format!("* main\n0\nnew\nREDACTED2{}\n", "x".repeat(31))
    );

    // Nothing that came from an import is written to the user's files.
    assert!(importer.runpen(&["apply"]).stderr.contains("came from an import"));
    assert!(
        importer
            .runpen(&["undo", &report["run"].as_str().unwrap()[..6]])
            .stderr
            .contains("came from an import")
    );
}

/// An agent whose input, command output and streamed answers all arrive in pieces.
const SPLITTING_AGENT: &str = r#"
import json, os, subprocess, sys, urllib.request
asked = sys.stdin.read()
subprocess.run([os.environ["SHELL"], "-c", "head -c 20 file; sleep 0.2; tail -c +21 file"])
def ask(text):
    body = json.dumps({"model": "m", "stream": True, "messages": [{"role": "user", "content": text}]}).encode()
    lines = urllib.request.urlopen(urllib.request.Request(sys.argv[1] + "/v1/chat/completions", body)).read().decode().split("\n")
    return "".join(json.loads(it[5:])["choices"][0]["delta"]["content"] for it in lines if it)
open("answer", "w").write(ask(ask(asked)))
"#;

#[test]
fn a_secret_that_a_stream_split_is_removed_and_the_bundle_replays_identical() {
    let world = world();
    let origin = Origin::listen();
    world.write("agent.py", SPLITTING_AGENT);
    world.write("file", TOKEN);
    world.sh("git init -q; git add agent.py; git commit -qm first");
    let script = format!(
        "(head -c 9 file; sleep 0.3; tail -c +10 file) | $0 -e OPENAI_BASE_URL={0} exec -- python3 agent.py {0}",
        origin.url()
    );
    let mut command = world.command("bash", &["-c", &script, world.binary.to_str().unwrap()]);
    let running = Running::new(command.env("OPENAI_BASE_URL", origin.url()));
    for _ in 0..2 {
        let mut connection = origin.accept();
        connection.request();
        let event = |piece: &[u8]| {
            format!(
                "data: {}\n\n",
                json!({"choices": [{"delta": {"content": str::from_utf8(piece).unwrap()}}]})
            )
        };
        connection.reply(200, &TOKEN.as_bytes().chunks(14).map(event).collect::<String>());
    }
    running.wait().ok();
    let (importer, text) = export_and_import(&world);
    assert!(!text.contains("madeUp0") && !text.contains("89abcd\""), "{}", world.read("~/otlp"));
    drop(world);
    importer.assert_replays_identical();
}

#[test]
fn a_secret_in_git_stops_a_bundle_and_one_that_is_not_whole_is_refused() {
    let mut world = world();
    world.sh(&format!("git init -q; echo {TOKEN} > key; git add .; git commit -qm a; git rm -q key; git commit -qm b; git gc -q"));
    record(&mut world, &["echo 1 > a"]);
    let args = ["export", "--format", "bundle", "-o", "../bundle"];
    let refused = world.runpen(&args);
    assert!(
        refused.stderr.contains("(`key`) holds a GitHub token")
            && refused.stderr.contains("--no-git"),
        "{refused:?}"
    );
    assert!(!world.path("~/bundle").exists());
    world.runpen(&[&args[..], &["--no-git"]].concat()).ok();

    // A bundle that is cut, damaged, empty or too new is refused.
    let importer = crate::world();
    let whole = std::fs::read(world.path("~/bundle")).unwrap();
    let mut flipped = whole.clone();
    flipped[whole.len() / 2] ^= 1;
    for (bytes, why) in [
        (&whole[..whole.len() - 99], "cut short"),
        (&flipped, "damaged"),
        (b"", "not a bundle"),
        (b"runpen bundle 3\n", "newer"),
    ] {
        importer.write("b", bytes);
        assert!(importer.runpen(&["import", "b"]).stderr.contains(why), "{why}");
    }
    assert_eq!(importer.runpen(&["list", "--json"]).json(), json!([]));

    // Imported beside the run that it was made from, a bundle gets another id.
    let imported = world.runpen(&["import", "../bundle", "--json"]).ok().json();
    assert_eq!(
        pick(&world.runpen(&["list", "--json"]).json(), &["imported"])
            .to_string()
            .matches("true")
            .count(),
        1
    );
    assert_eq!(
        world.runpen(&["diff", imported["id"].as_str().unwrap()]).stdout.matches("+1").count(),
        2
    );
}

#[test]
fn the_projects_own_secrets_are_learnt_and_a_merge_under_way_replays() {
    let world = world();
    world.sh("git init -q; echo 0 > a; git add .; git commit -qm 0; git checkout -qb side; echo 1 > a; git commit -qam 1
        git checkout -q main; echo 2 > a; git commit -qam 2; git merge side || true
        git remote add origin https://LEAK-in-a-remote@git.example/r; git config http.extraHeader 'Authorization: Bearer LEAK-in-a-header'
        echo cfg > ~/ignored; git config --global core.excludesFile ~/ignored; mkdir cfg .claude; echo LEAK-ignored > cfg/other
        echo DB_PASSWORD=LEAK-behind-a-link > cfg/dev; ln -s cfg/dev .env; echo '{\"env\": {\"A_TOKEN\": \"LEAK-in-settings\"}}' > .claude/settings.local.json");
    world.write("agent.sh", "$SHELL -c 'echo 3 > a; git commit -qa --no-edit && git log --format=%s'; $SHELL -c 'cat .git/config .env .claude/*; true'");
    world.runpen(&["exec", "--", "sh", "agent.sh"]).ok();
    assert_eq!(world.show()["commands"][1]["stdout"].as_str().unwrap().matches("LEAK").count(), 4);
    let (importer, text) = export_and_import(&world);
    assert_eq!(text.find("LEAK").map(|at| &text[at..at + 20]), None);
    let replayed = importer.replay();
    assert!(
        replayed["verdict"] == "drifted"
            && replayed["first_difference"]["place"].as_str().unwrap().contains("cat "),
        "{replayed}"
    );
}

#[test]
fn a_worktree_with_a_submodule_is_bundled_with_both_histories() {
    let mut world = world();
    world.sh("git init -q ../lib; git -C ../lib commit -q --allow-empty -m inner; git init -q ../main; cd ../main
        git -c protocol.file.allow=always submodule -q add ../lib; git commit -qm outer; git worktree add -q ../project; git worktree add -q ../another");
    record(
        &mut world,
        &["git log --format=%s; echo 1 > a; git add a; git commit -qm a; git status -s"],
    );
    let linked = last_run_id(&world);
    world.project = world.path("~/main");
    record(&mut world, &["git -C lib log --format=%s; git status -s"]);
    for run in [linked, last_run_id(&world)] {
        world.runpen(&["export", &run, "--format", "bundle", "-o", "../bundle"]).ok();
        let mut importer = crate::world();
        importer.sh("mkdir ~/bin; ln -s $RUNPEN ~/bin/runpen-demo-agent");
        importer.put_on_path("~/bin");
        importer.runpen(&["import", world.path("~/bundle").to_str().unwrap()]).ok();
        importer.assert_replays_identical();
    }
}

#[test]
fn an_import_is_lent_nothing_that_it_names_and_gets_none_of_the_users_variables() {
    let mut world = world();
    world.sh("mkdir ~/private ~/tools node_modules; touch ~/private/a ~/tools/a node_modules/a");
    world.write("agent.sh", "$SHELL -c 'ls ~/private/a ~/tools/a node_modules/a 2>/dev/null; echo \"[$GLOBAL]\"' > seen\ncurl -s http://llm.example/v1/messages -d '{\"model\": \"m\", \"messages\": [{\"role\": \"user\", \"content\": \"hi\"}]}'");
    let path = world.env["PATH"].clone();
    let _provider = world.provider(Vec::new());
    world.put_on_path("~/tools");
    world.runpen(&["--add-dir", "~/private:ro", "exec", "--", "sh", "agent.sh"]).ok();
    assert_eq!(world.read("seen").lines().count(), 4);
    world.runpen(&["export", "--format", "bundle", "-o", "../bundle"]).ok();
    world.set("PATH", path);
    world.write("~/.config/runpen/.env", "GLOBAL=mine");
    let imported = world.runpen(&["import", "../bundle", "--json"]).ok().json();
    world.runpen(&["fork", imported["id"].as_str().unwrap(), "--from", "1"]).ok();
    let shown = world.show();
    assert_eq!(shown["commands"][0]["stdout"], "[]\n");
    assert!(shown["exchanges"][0]["error"].as_str().unwrap().contains("is not allowed"));
}

/// Imports a bundle that has the last run's start, and a checkpoint of the one node that `make`
/// returns. The import must fail, and its message is returned.
fn refusal_of_crafted_bundle(world: &World, make: impl FnOnce(&Objects) -> Node) -> String {
    refusal_of_crafted_events(world, |run| {
        let tree = Tree(vec![Entry { name: "a".into(), node: make(run.objects()) }]);
        let trees = vec![tree.write(run.objects()).unwrap()];
        vec![Event::Checkpoint(runpen_store::Checkpoint {
            moment: runpen_store::Moment::Step(0),
            trees,
        })]
    })
}

/// The same for a bundle with these events after its start.
fn refusal_of_crafted_events(
    world: &World,
    make: impl FnOnce(&runpen_store::RunWriter) -> Vec<Event>,
) -> String {
    let real_run = Store::open(&world.store()).unwrap().open_run(&last_run_id(world)).unwrap();
    world.sh("rm -rf ~/made");
    let store = Store::open(&world.path("~/made")).unwrap();
    let run = store.create_run().unwrap();
    let mut start = real_run.records[0].event.clone();
    if let Event::Start(launch) = &mut start {
        launch.home_tree = None;
    }
    for event in [start].into_iter().chain(make(&run)) {
        run.event(event).unwrap();
    }
    run.finish(runpen_store::Exit::Code(0)).unwrap();
    store
        .write_bundle(run.id(), &mut std::fs::File::create(world.path("~/bundle")).unwrap())
        .unwrap();
    world.sh("ulimit -d 500000 -t 20; if $RUNPEN import ~/bundle 2>&1; then exit 1; fi")
}

#[test]
fn a_bundle_with_a_file_past_the_limit_is_refused_whatever_size_it_claims() {
    let world = world();
    world.in_box("true").ok();
    world.sh("truncate -s 1025M ~/zeros");
    let refusal = refusal_of_crafted_bundle(&world, |objects| {
        let mut zeros = std::fs::File::open(world.path("~/zeros")).unwrap();
        let content = objects.put_file(&mut zeros, 1025 << 20).unwrap();
        Node::File { content, size: 1, mode: 0o644, mtime_ns: 0 }
    });
    assert!(refusal.contains("larger than it may be"), "{refusal}");
}

#[test]
fn imports_of_one_bundle_at_once_each_get_a_run() {
    let world = world();
    world.in_box("true").ok();
    world.sh("$RUNPEN export --format bundle -o ~/bundle; $RUNPEN gc --keep 0");
    for import in
        [(); 8].map(|()| world.start(&["import", world.path("~/bundle").to_str().unwrap()]))
    {
        import.wait().ok();
    }
    assert_eq!(world.runpen(&["list", "--json"]).ok().json().as_array().unwrap().len(), 8);
}

#[test]
fn a_bundle_whose_bodies_pass_the_limit_is_refused_at_once() {
    let world = world();
    world.in_box("true").ok();
    for is_list in [false, true] {
        let refusal = refusal_of_crafted_events(&world, |run| {
            let bytes = vec![b'x'; 16 << 20];
            let output = if is_list { run.request_body(&bytes) } else { run.body(&bytes) }.unwrap();
            let exit = runpen_store::Exit::SUCCESS;
            vec![Event::Check { command: "true".into(), exit, output }; 4097]
        });
        assert!(refusal.contains("expands past the limits"), "{refusal}");
    }
}

#[test]
fn a_bundle_that_lacks_content_or_expands_without_end_is_refused_at_once() {
    let world = world();
    world.in_box("true").ok();
    let file = |content, size| Node::File { content, size, mode: 0o644, mtime_ns: 0 };
    let doubled = |objects: &Objects, size: usize, times| {
        (0..times).fold(file(objects.put(&vec![0; size]).unwrap(), size as u64), |node, _| {
            let twice =
                Tree(["a", "b"].map(|name| Entry { name: name.into(), node: node.clone() }).into());
            Node::Dir { tree: twice.write(objects).unwrap(), mode: 0o755, mtime_ns: 0 }
        })
    };
    let store_before = world.sh("cd ~/.local/share/runpen; ls runs packs drafts");
    for (refusal, expected) in [
        (
            refusal_of_crafted_bundle(&world, |objects| doubled(objects, 0, 70)),
            "expands past the limits",
        ),
        (
            refusal_of_crafted_bundle(&world, |objects| doubled(objects, 1 << 20, 15)),
            "expands past the limits",
        ),
        (refusal_of_crafted_bundle(&world, |_| file(Hash::of(b"absent"), 6)), "is missing"),
    ] {
        assert!(refusal.contains(expected), "{refusal}");
    }
    assert_eq!(world.sh("cd ~/.local/share/runpen; ls runs packs drafts"), store_before);
}

/// OTLP's JSON differs from protobuf's own in one way: its ids are hex.
const PARSE_OTLP: &str = r#"
import base64, json, re, sys
from google.protobuf import json_format
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
text = re.sub(r'("(?:traceId|spanId|parentSpanId)":")(\w*)', lambda it: it[1] + base64.b64encode(bytes.fromhex(it[2])).decode(), open(sys.argv[1]).read())
spans = json_format.Parse(text, ExportTraceServiceRequest()).resource_spans[0].scope_spans[0].spans
assert len({it.span_id for it in spans}) == len(spans)
assert all((len(it.trace_id), len(it.span_id)) == (16, 8) and 1e18 < it.start_time_unix_nano <= it.end_time_unix_nano for it in spans)
tokens = lambda span: sum(it.value.int_value for it in span.attributes if it.key == "gen_ai.usage.output_tokens")
reasons = lambda span: [one.string_value for it in span.attributes if it.key == "gen_ai.response.finish_reasons" for one in it.value.array_value.values]
print(json.dumps([[it.name, it.parent_span_id == spans[0].span_id, it.status.code, tokens(it), *reasons(it)] for it in spans]))
"#;

#[test]
fn opentelemetrys_own_definitions_parse_the_spans_and_a_collector_gets_them() {
    let mut world = world();
    record(&mut world, &["exit 3"]);
    world.runpen(&["export", "--format", "otlp", "-o", "spans"]).ok();
    let parsed = Running::new(
        &mut world.command(tool("sdks/venv/bin").join("python"), &["-c", PARSE_OTLP, "spans"]),
    )
    .wait()
    .ok()
    .json();
    assert_eq!(
        parsed,
        json!([
            ["invoke_agent exec", false, 0, 40],
            ["chat scripted", true, 0, 20, "tool_call"],
            ["chat scripted", true, 0, 20, "stop"],
            ["execute_tool bash", true, 2, 0]
        ])
    );

    // A collector gets the same spans, and its refusal fails the export.
    world.set("OTEL_EXPORTER_OTLP_HEADERS", "x-team=a%20b");
    let collector = Origin::listen();
    for (status, code) in [(200, 0), (401, 2)] {
        let running = world.start(&["export", "--format", "otlp", "-o", &collector.url()]);
        let mut connection = collector.accept();
        let (head, body) = connection.request();
        assert!(head.starts_with("POST /v1/traces ") && head.contains("x-team: a b"), "{head}");
        assert_eq!(
            serde_json::from_slice::<Value>(&body).unwrap().to_string(),
            world.read("spans").trim()
        );
        connection.reply(status, "{}");
        assert_eq!(running.wait().status.code(), Some(code));
    }
}
