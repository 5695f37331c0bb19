//! A shell that is started by its path is recorded, and behaves as it does outside the box.

use serde_json::json;

use crate::{RUNPEN, pick, world};

/// Prints all that a shell can tell of how it was started, for each way of starting one.
const DRIVER: &str = r#"
import os, subprocess
os.closerange(3, 1024)
SELF = 'echo "$0 $# $- $BASH"; cat /proc/$$/comm; grep -E "Sig(Blk|Ign)" /proc/self/status; ls /proc/self/fd'
for shell in ("/bin/sh", "/usr/bin/sh", "/bin/dash", "/bin/bash", "/usr/bin/bash", "/bin/zsh"):
    subprocess.call([shell, "-ec", SELF, "name", "an arg"])
    subprocess.call(["other-name", "-c", SELF], executable=shell)
os.system(SELF)
subprocess.call(["./script"])
subprocess.call("trap '' PIPE; ./script <&-; /bin/bash -c '%s' <&-; env -i /bin/sh -c 'echo bare'" % SELF, shell=True)
subprocess.call(["/bin/rbash", "-c", "cd /"], stderr=1)
"#;

#[test]
fn each_is_one_command_and_cannot_tell_the_difference() {
    let mut world = world();
    world.set("PATH", "/usr/bin:/bin");
    let script = "#!/bin/bash -e\necho $0 $-; cat /proc/$$/comm; grep SigIgn /proc/self/status; ls /proc/$$/fd";
    world.write_program("script", script);
    let [plain, boxed] = [&[][..], &[RUNPEN, "exec", "--"]].map(|wrapper| {
        let args = [wrapper, &["python3", "-c", DRIVER]].concat();
        runpen_testkit::Running::new(&mut world.command("env", &args)).wait().ok().stdout
    });
    assert!(plain.contains("bare\n") && plain.contains("restricted"), "{plain}");
    assert_eq!(plain, boxed);

    // Neither the script nor a shell inside a command is a command.
    let shells = pick(&world.show()["commands"], &["shell"]);
    let twice =
        ["sh", "sh", "dash", "bash", "bash", "zsh"].into_iter().flat_map(|name| [[name]; 2]);
    assert_eq!(shells, json!(Vec::from_iter(twice.chain([["sh"], ["sh"], ["rbash"]]))));
    world.assert_replays_identical();
}

#[test]
fn a_worker_that_is_started_through_one_still_has_its_model_calls_recorded() {
    let mut world = world();
    let _provider = world.provider(Vec::new());
    let body =
        json!({"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": "hi"}]});
    let worker = format!(
        "curl -fsS https://api.anthropic.com/v1/messages -H \"x-api-key: $ANTHROPIC_API_KEY\" -d '{body}'"
    );
    let start = "import os, sys; sys.exit(os.system(sys.argv[1]) != 0)";
    world.runpen(&["exec", "--", "python3", "-c", start, &worker]).ok();
    let shown = world.show();
    assert_eq!(pick(&shown["exchanges"], &["status"]), json!([[200]]));
    assert_eq!(pick(&shown["commands"], &["command"]), json!([[worker]]));

    // A recipe of make's is the program, and no command.
    world.write("Makefile", "all:\n\ttrue; bash -c 'echo inner'\n");
    world.runpen(&["exec", "--", "timeout", "50", "make"]).ok();
    assert_eq!(pick(&world.show()["commands"], &["command"]), json!([["echo inner"]]));
}

#[test]
fn a_projects_env_file_gives_a_worker_no_provider_and_covering_can_be_switched_off() {
    let mut world = world();
    world.write(".env", "OPENAI_BASE_URL=https://elsewhere.example\n");
    let start = "import os; os.system('bash -c \"echo inner\"; echo url=$OPENAI_BASE_URL')";
    assert_eq!(world.runpen(&["exec", "--", "python3", "-c", start]).ok().stdout, "inner\nurl=\n");

    world.set("RUNPEN_SHELLS_BY_PATH", "0");
    world.runpen(&["exec", "--", "python3", "-c", start]).ok();
    assert_eq!(pick(&world.show()["commands"], &["command"]), json!([["echo inner"]]));
}
