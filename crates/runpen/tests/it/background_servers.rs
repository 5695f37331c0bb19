//! A run is boxed and recorded while the agent's own background server is up.

use runpen_scripted::{Provider, Turn};
use runpen_testkit::{KEY, Screen, World, wait_until};
use rustix::process::Signal;
use serde_json::json;

use crate::{RUNPEN, headless, main_calls, pick, unboxed, world};

/// When dropped, kills every process that has this world's home, however the test ends.
struct Leftovers<'a>(&'a World);

impl Drop for Leftovers<'_> {
    fn drop(&mut self) {
        let script = "for it in $(grep -lzx \"HOME=$0\" /proc/[0-9]*/environ | cut -d/ -f3); do kill -9 $it; done";
        let _ = self
            .0
            .command("sh", &["-c", script, self.0.home.to_str().unwrap()])
            .env_remove("HOME")
            .output();
    }
}

/// A task whose command writes outside the project, which shows whether it ran in a box.
fn probe() -> Vec<Turn> {
    vec![Turn::shell("touch ~/outside; echo ran"), Turn::say("The probe is done.")]
}

#[track_caller]
fn assert_recorded(world: &World, is_boxed: bool) {
    let shown = world.show();
    assert_eq!(
        json!([shown["steps"], pick(&shown["commands"], &["stdout"])]),
        json!([2, [["ran\n"]]])
    );
    assert_eq!(world.path("~/outside").exists(), !is_boxed);
}

#[test]
fn opencodes_service_gets_no_work_and_never_resumes_a_boxed_conversation() {
    let mut world = world();
    let provider = world.provider(probe());
    let _leftovers = Leftovers(&world);
    // The service has a provider of its own, which sees whatever work the service does.
    let service_provider = Provider::start(probe()).unwrap();
    world.write("~/service-ca.pem", service_provider.certificate_pem());
    let start_service = format!(
        "HTTPS_PROXY={} SSL_CERT_FILE=~/service-ca.pem opencode2 service start",
        service_provider.url()
    );
    world.sh(&start_service);

    world.runpen(&headless("opencode2", "go")).ok();
    assert_recorded(&world, true);
    world.runpen(&unboxed(&headless("opencode2", "go"))).ok();
    assert_recorded(&world, false);

    // The service does not take up a killed run's conversation, even after a restart.
    provider.set_script(vec![Turn::shell(
        "find ~ -name service.json > found; touch waiting; sleep 999",
    )]);
    let killed = world.start(&headless("opencode2", "boxed-conversation"));
    world.wait_for_file("waiting");
    killed.signal(Signal::KILL);
    killed.wait();
    assert_eq!((world.read("found"), main_calls(&service_provider).len()), (String::new(), 0));
    world.sh(&format!("opencode2 service stop || true; {start_service}; opencode2 run --model anthropic/claude-sonnet-4-5 plain"));
    let seen = service_provider.requests();
    assert!(!main_calls(&service_provider).is_empty(), "the service is what a plain run uses");
    assert!(
        seen.iter()
            .all(|request| !String::from_utf8_lossy(&request.body).contains("boxed-conversation"))
    );
}

#[test]
fn codexs_daemon_gets_no_work() {
    let mut world = world();
    let _provider = world.provider(probe());
    let _leftovers = Leftovers(&world);
    world.write(
        "~/.codex/auth.json",
        json!({"auth_mode": "apikey", "OPENAI_API_KEY": KEY}).to_string(),
    );
    let config = "approval_policy = 'never'\nsandbox_mode = 'danger-full-access'\ncheck_for_update_on_startup = false";
    world.write(
        "~/.codex/config.toml",
        format!("{config}\n[projects.{:?}]\ntrust_level = 'trusted'", world.project),
    );
    world.sh("codex app-server daemon start");
    world.wait_for_file("~/.codex/app-server-control/app-server-control.sock");

    for (args, is_boxed) in [(vec!["codex", "go"], true), (unboxed(&["codex", "go"]), false)] {
        let mut screen = Screen::start(&world, RUNPEN, &args);
        screen.wait_for("The probe is done.");
        let interrupt_until_gone = || {
            screen.type_in("\x03");
            std::thread::sleep(std::time::Duration::from_millis(300));
            screen.text().contains("runpen: recorded")
        };
        wait_until(interrupt_until_gone, || "for Codex to exit".into());
        screen.wait_for_exit();
        assert_recorded(&world, is_boxed);
    }
}
