//! `runpen eval --on kubernetes`, on a real cluster that each test starts in namespaces of its own.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use runpen_scripted::{Provider, Turn};
use runpen_testkit::{KEY, World, tool, wait_until};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::forks::last_run_id;
use crate::{headless, main_calls, pick, world};

const PODS: &str = "[kubernetes]\nimage = 'localhost/test-image:1'\ncpu = '100m'\nmemory = '1Gi'\n";
/// Fails in a box that lacks the dependencies, or that can see a real key.
const MEND: &str = "cat node_modules/a && ! env | grep REAL-KE[Y] && ! grep -rs REAL-KE[Y] . ~ /run/runpen/ca.pem && cp rules answer";

struct Cluster(Child);

impl Cluster {
    /// Puts the cluster's `kubectl` on the world's PATH.
    fn start(world: &mut World) -> Self {
        let folder = world.top.join("cluster");
        std::fs::create_dir(&folder).unwrap();
        let mut serve = Command::new(tool("kubernetes/serve"));
        let mut cluster =
            Self(serve.arg(&folder).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
        let first_line = BufReader::new(cluster.0.stdout.take().unwrap()).lines().next();
        assert_eq!(first_line.map(Result::unwrap).as_deref(), Some("ready"));
        world.put_on_path(folder.join("bin").to_str().unwrap());
        cluster
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        let _ = self.0.wait();
    }
}

/// Records Claude Code as it copies the wrong `rules`, and writes a suite in which only today's are right.
fn record_task(world: &mut World, top: &str) -> Provider {
    let provider = world.provider(vec![Turn::shell(MEND), Turn::say("Done.")]);
    world.write_program("~/hooks/pre-commit", "#!/bin/sh\n");
    world.sh("git config --global core.hooksPath ~/hooks");
    world.write(".env", format!("ANTHROPIC_API_KEY={KEY}\n"));
    world.sh("git init -q; printf 'node_modules\\n.env\\n' > .gitignore; echo wrong > rules; git add .; git commit -qm first; mkdir node_modules; touch node_modules/a");
    world.runpen(&headless("claude", "Follow the rules")).ok();
    world.write("~/.config/runpen/.env", "SHOP_TOKEN=made-up-token-0123456789\n");
    world.write("rules", "right\n");
    world.write("hidden/check", "grep right answer\n");
    let task = format!(
        "[[task]]\nrun = '{}'\nverify = 'sh hidden/check'\nverify_with = ['hidden']",
        last_run_id(world)
    );
    let variants = "[[variant]]\nname = 'old'\n[[variant]]\nname = 'new'\nwith = ['rules']";
    let setup = "setup = 'test ! -e ~/hooks -a -z \"$SHOP_TOKEN\" && mkdir node_modules && touch node_modules/a'";
    world.write("~/suite.toml", format!("{top}\n{task}\n{variants}\n{PODS}{setup}\n"));
    provider
}

fn wait_for_no_pod(world: &World) {
    let left = || world.sh("kubectl get jobs,pods --output name");
    wait_until(|| left().is_empty(), left);
}

#[test]
fn a_suite_has_the_same_results_in_pods_though_one_is_lost() {
    let mut world = world();
    let _cluster = Cluster::start(&mut world);
    let repeat = std::env::var("RUNPEN_TEST_ROUNDS").unwrap_or("2".into());
    let provider = record_task(&mut world, &format!("repeat = {repeat}"));
    let eval = |place: &str| {
        let mut command =
            world.command(&world.binary, &["eval", "../suite.toml", "--json", "--on", place]);
        command.stdout(Stdio::piped()).spawn().unwrap()
    };
    let report_of = |child: Child| -> Value {
        serde_json::from_slice(&child.wait_with_output().unwrap().stdout).unwrap()
    };
    let local = report_of(eval("local"));

    // The first agent to ask waits for ever, until its pod is deleted.
    let seen = main_calls(&provider).len();
    provider.set_script(vec![Turn::shell("touch /tmp/doomed; sleep 999")]);
    let running = eval("kubernetes");
    wait_until(|| main_calls(&provider).len() > seen, || "for a first call".into());
    provider.set_script(vec![Turn::shell(MEND), Turn::say("Done.")]);
    let delete_doomed = "for pod in $(kubectl get pods -o name); do if kubectl exec $pod -c box -- test -e /tmp/doomed; then kubectl delete $pod; fi; done";
    wait_until(|| world.sh(delete_doomed).contains("deleted"), || "for the doomed pod".into());
    let objects = world.sh(&format!("({delete_doomed}) >&2; kubectl get jobs,pods,secrets,configmaps,networkpolicies --output yaml"));
    assert!(objects.contains("runpen-closed") && !objects.contains(KEY));
    let in_pods = report_of(running);

    let results =
        |report: &Value| pick(&report["trials"], &["variant", "passed", "steps", "error"]);
    assert_eq!(results(&in_pods), results(&local));
    assert_eq!(
        results(&local).as_array().unwrap()[..2],
        [json!(["old", false, 2, null]), json!(["new", true, 2, null])]
    );
    assert_eq!(in_pods["tasks"][0]["passes_at_start"], false);
    assert!(in_pods["trials"].as_array().unwrap().iter().any(|trial| trial["tries"] == 2));
    wait_for_no_pod(&world);

    // A pod's trial is a run like any other, and says that its network was open.
    let trial = in_pods["trials"][1]["run"].as_str().unwrap();
    let shown = world.runpen(&["show", "--json", trial]).ok().json();
    assert_eq!(pick(&shown["changes"], &["path"]), json!([["answer"]]));
    assert_eq!(pick(&shown["commands"], &["command"]), json!([[MEND]]));
    assert_eq!(pick(&shown["coverage"]["gaps"], &["kind"]), json!([["network"]]));
    assert!(shown["coverage"].to_string().contains("still reached another"));
    world.runpen(&["replay", trial]).ok();
    world.runpen(&["verify"]).ok();
}

#[test]
fn no_pod_outlives_its_client_and_a_closed_network_is_no_gap() {
    let mut world = world();
    let _cluster = Cluster::start(&mut world);
    let provider = record_task(&mut world, "");
    provider.set_script(vec![Turn::shell("sleep 999")]);
    // This cluster enforces no policy, so the test does: it cuts the pods off from each other.
    let isolate = r#"until kubectl get pods -l runpen/network=closed -o name | grep .; do sleep 0.2; done
        nsenter --net=/proc/$(cat ../../cluster/pid)/ns/net sh -c 'for port in $(ip -brief link show master cni0 | cut -d@ -f1); do ip link set $port type bridge_slave isolated on; done'"#;
    for signal in [Signal::INT, Signal::KILL] {
        let seen = main_calls(&provider).len();
        let running = world.start(&["eval", "../suite.toml", "--on", "kubernetes"]);
        world.sh(isolate);
        wait_until(|| main_calls(&provider).len() > seen, || "for a trial".into());
        assert!(
            world
                .sh("kubectl get jobs --output 'jsonpath={.items[*].spec.activeDeadlineSeconds}'")
                .starts_with("3600")
        );
        running.signal(signal);
        let ended = running.wait();
        assert!(!ended.stderr.contains("not shown to be closed"), "{ended:?}");
        wait_for_no_pod(&world);
    }

    world.sh("sed -i 's/test-image/no-image/' ../suite.toml");
    let refused = world.runpen(&["eval", "../suite.toml", "--on", "kubernetes"]);
    assert!(refused.stderr.contains("error: the pod did not start: "), "{refused:?}");
    wait_for_no_pod(&world);
}
