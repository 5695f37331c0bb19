//! `export --format atif` and `--format harbor`, against those formats' own packages.

use runpen_scripted::{Action, Script, Turn};
use runpen_testkit::{KEY, Running, World, tool};
use serde_json::{Value, json};

use crate::fidelity::subagent_turns;
use crate::forks::local_provider;
use crate::undo::record;
use crate::{for_each_agent, headless, pick, world};

const VALIDATE_ATIF: &str =
    "import atif, sys; atif.Trajectory.model_validate_json(open(sys.argv[1]).read())";

const LOAD_TASK: &str = "
import json, sys
from harbor.models.task.task import Task
assert Task.is_valid_dir(sys.argv[1])
task = Task(sys.argv[1])
task.file_filter.select(task.paths.solution_dir)
assert task.checksum and task.paths.solve_path.exists()
print(json.dumps([task.instruction, task.config.environment.workdir]))
";

fn python(world: &World, folder: &str, args: &[&str]) -> String {
    Running::new(&mut world.command(tool(folder).join("python"), args)).wait().ok().stdout
}

/// Exports the last run as a trajectory, which the validator must accept.
fn trajectory(world: &World) -> Value {
    world.runpen(&["export", "-o", "../run.atif.json"]).ok();
    python(world, "atif/venv/bin", &["-c", VALIDATE_ATIF, "../run.atif.json"]);
    serde_json::from_str(&world.read("~/run.atif.json")).unwrap()
}

fn steps_from(trajectory: &Value, source: &str) -> Vec<Value> {
    let steps = trajectory["steps"].as_array().unwrap().iter();
    steps.filter(|step| step["source"] == source).cloned().collect()
}

fn export_task(world: &World, args: &[&str]) -> String {
    world.runpen(&[&["export", "--format", "harbor", "-o", "../task"], args].concat()).ok().stdout
}

/// The rewards of the task in `~/task` before and after its solution, in a box that is laid out as
/// its Dockerfile and Harbor would. The box works on `~/copy`.
fn rewards(world: &World) -> String {
    world
        .sh(
            r#"cd ~; cp -a task/environment/project copy; (cd copy; sh ../task/environment/links.sh)
        project=$(sed -n 's/^COPY project\/ //p' task/environment/Dockerfile)
        bwrap --unshare-all --ro-bind /usr /usr --symlink usr/bin /bin --symlink usr/lib /lib \
            --ro-bind-try /lib64 /lib64 --dev /dev --bind copy "$project" --chdir / \
            --ro-bind task/tests /tests --ro-bind task/solution /solution \
            sh -ec 'reward() { /tests/test.sh >&2; cat /logs/verifier/reward.txt; }
                reward; /solution/solve.sh; reward'"#,
        )
        .replace('\n', " ")
        .trim()
        .into()
}

fn a_trajectory_has_the_subagent_below_its_call(agent: &str) {
    let mut world = world();
    let (mut turns, report) = subagent_turns(agent);
    let parallel = Turn::shell("echo FIRST-$((1))").and(Action::Shell("echo SECOND-$((2))".into()));
    turns.extend([parallel, Turn::say("Done.")]);
    // Codex sends the errand as an encrypted text, and only its name in the clear.
    let phrase = if agent == "codex" { "side_errand" } else { "side errand" };
    let others = vec![(phrase.into(), vec![Turn::shell("echo SIDE-$((3))"), report])];
    let _provider = world.provider_for(agent, Script { turns, others });
    world.runpen(&headless(agent, "the work")).ok();

    let trajectory = trajectory(&world);
    let prompts = pick(&steps_from(&trajectory, "user").into(), &["message"]).to_string();
    assert_eq!(prompts.matches("the work").count(), 1, "{prompts}");
    assert!(!trajectory.to_string().contains("context_management"), "{trajectory:#}");
    assert_ne!(trajectory["agent"]["version"], "unknown");
    let answers = steps_from(&trajectory, "agent");
    assert_eq!(world.show()["steps"], answers.len());
    let results = &answers[answers.len() - 2]["observation"]["results"];
    assert!(results[0].to_string().contains("FIRST-1"), "{results}");
    assert!(results[1].to_string().contains("SECOND-2"), "{results}");

    let reference = &answers[0]["observation"]["results"][0]["subagent_trajectory_ref"][0];
    let mut embedded = trajectory["subagent_trajectories"].as_array().unwrap().iter();
    let subagent = embedded.find(|side| side["trajectory_id"] == reference["trajectory_id"]);
    let side_answers = steps_from(subagent.expect("the call names its sub-agent"), "agent");
    assert_eq!(side_answers.len(), 2);
    assert!(side_answers[0]["observation"].to_string().contains("SIDE-3"));
    let total = trajectory["final_metrics"]["total_cost_usd"].as_f64().unwrap();
    assert!(total > 0.0 && (total - world.show()["cost"].as_f64().unwrap()).abs() < 1e-6);
}

for_each_agent!(a_trajectory_has_the_subagent_below_its_call);

#[test]
fn a_run_with_no_model_call_is_a_trajectory_but_no_task() {
    let world = world();
    world.runpen(&["exec", "--", "touch", "a"]).ok();
    let steps = &trajectory(&world)["steps"];
    assert!(steps[0]["message"].as_str().unwrap().ends_with("touch a"), "{steps}");

    for (args, expected) in [
        (&["--format", "harbor"][..], "--verify 'npm test'"),
        (&["--format", "harbor", "--verify", "true"], "has no prompt"),
        (&["--format", "harbor", "--verify", "true", "-o", "."], "not an empty folder"),
        (&["--format", "harbor", "--verify", "true", "--image", "a b"], "not the name of an image"),
        (&["--verify", "true"], "add `--format harbor`"),
    ] {
        let refused = world.runpen(&[&["export"], args].concat());
        assert_eq!(refused.status.code(), Some(2));
        assert!(refused.stderr.contains(expected), "{}", refused.stderr);
    }
    assert_eq!(world.sh("ls -A").trim(), "a");
}

/// Records a run that makes every kind of change, and exports it with a check that needs quoting.
fn task_of_many_changes() -> World {
    let mut world = world();
    world.sh("mkdir gone; echo 1 | tee gone/a edited tool becomes-folder; ln -s /nowhere link; ln -s . loop; ln -s /etc/passwd out");
    let changes = r#"rm -r gone becomes-folder; mkdir -p becomes-folder/empty; chmod +x tool
        printf '\0\377' > edited; ln -sfn /etc/elsewhere link; echo '*' > .harborignore; echo new > "it's \$new""#;
    record(&mut world, &[changes]);
    export_task(&world, &["--verify", r#"grep new "it's \$new" # '"#, "--image", "python:3.13"]);
    world
}

#[test]
fn a_task_fails_its_check_until_its_solution_has_run() {
    let world = task_of_many_changes();
    assert_eq!(world.read("~/task/instruction.md"), "go\n");
    assert!(world.read("~/task/environment/Dockerfile").starts_with("FROM python:3.13\n"));
    assert_eq!(world.sh("find ~/task -type l"), "");
    assert_eq!(rewards(&world), "0 1");
    world.sh("diff -r --no-dereference . ~/copy && test -x ~/copy/tool");
}

#[test]
fn real_harbor_loads_a_task_and_validates_a_trajectory() {
    let world = task_of_many_changes();
    let loaded = python(&world, "harbor/unpacked/bin", &["-c", LOAD_TASK, "../task"]);
    assert_eq!(serde_json::from_str::<Value>(&loaded).unwrap(), json!(["go\n", world.project]));

    trajectory(&world);
    let validator = ["-m", "harbor.utils.trajectory_validator", "../run.atif.json"];
    python(&world, "harbor/unpacked/bin", &validator);
}

#[test]
fn a_fork_brings_its_history_and_its_check() {
    let mut world = world();
    record(&mut world, &["echo 1 | tee a", "echo wrong > a"]);
    world.env.remove("HTTP_PROXY");
    let _provider = local_provider(&world, "other", 1, &["echo right >> a"]);
    let options = ["--model", "other/m", "--prompt", "try again", "--verify", "grep right a"];
    world.runpen(&[&["fork", "--from", "2"][..], &options].concat()).ok();

    let trajectory = trajectory(&world);
    let prompts = pick(&steps_from(&trajectory, "user").into(), &["message", "is_copied_context"]);
    assert_eq!(prompts, json!([["go", true], ["try again", null]]));
    let answers = pick(&steps_from(&trajectory, "agent").into(), &["is_copied_context"]);
    assert_eq!(answers, json!([[true], [null], [null]]));
    assert!(trajectory["notes"].as_str().unwrap().contains("no total cost"));

    assert!(export_task(&world, &[]).contains("in the middle of a conversation"));
    assert_eq!(world.read("~/task/instruction.md"), "go\n\ntry again\n");
    assert_eq!(world.read("~/task/environment/project/a"), "1\n");
    assert_eq!(rewards(&world), "0 1");
}

#[test]
fn neither_format_has_a_secret_or_an_ignored_file() {
    const PASSWORD: &str = "made-up-Password-42";
    const ONLY_IN_CHECK: &str = "Zx81madeUp77value";
    const TOKEN: &str = "ghp_madeUp0123456789madeUp0123456789abcd";
    let mut world = world();
    world.set("ANTHROPIC_API_KEY", KEY);
    world.sh(&format!(
        "git init -q; echo notes > .gitignore; echo IGNORED-NOTE > notes; echo {PASSWORD} {ONLY_IN_CHECK} > untouched
        printf 'DB_PASSWORD={PASSWORD}\\nPORT=1\\n' > .env"
    ));
    record(
        &mut world,
        &[format!("head -1 .env | tee copy; echo {TOKEN} | tee token; echo >> notes")],
    );

    let trajectory = trajectory(&world).to_string();
    let check = format!("API_TOKEN={ONLY_IN_CHECK} test {PASSWORD} = {KEY}");
    let report = export_task(&world, &["--verify", &check]);
    assert!(report.contains("a secret was removed from the check"), "{report}");
    assert!(report.contains("withheld, as ignored files: `.env`, `notes`"), "{report}");
    let task = world.sh("find ~/task -type f -exec cat {} +");
    for text in [trajectory, task] {
        assert!(text.contains("DB_PASSWORD=REDACTED"), "{text}");
        for secret in [PASSWORD, ONLY_IN_CHECK, &TOKEN[4..], KEY, "IGNORED-NOTE"] {
            assert!(!text.contains(secret), "{secret}");
        }
    }
}

#[test]
fn spans_have_todays_attributes_beside_the_older_ones() {
    let mut world = world();
    let _provider = world.provider(vec![Turn::shell("true"), Turn::say("Done.")]);
    world.runpen(&headless("claude", "go")).ok();
    world.runpen(&["export", "-o", "../spans.json"]).ok();
    let trace: Value = serde_json::from_str(&world.read("~/spans.json")).unwrap();
    let spans = trace["resourceSpans"][0]["scopeSpans"][0]["spans"].as_array().unwrap();
    for (operation, key, kind) in [
        ("invoke_agent", "gen_ai.agent.name", "stringValue"),
        ("chat", "gen_ai.usage.cache_creation.input_tokens", "intValue"),
        ("chat", "gen_ai.usage.cache_write.input_tokens", "intValue"),
        ("chat", "gen_ai.request.stream", "boolValue"),
        ("chat", "gen_ai.response.id", "stringValue"),
        ("chat", "gen_ai.response.model", "stringValue"),
        ("chat", "gen_ai.response.time_to_first_chunk", "doubleValue"),
        ("chat", "server.port", "intValue"),
        ("execute_tool", "gen_ai.agent.name", "stringValue"),
        ("execute_tool", "gen_ai.tool.type", "stringValue"),
    ] {
        let span = spans.iter().rfind(|span| span["name"].as_str().unwrap().starts_with(operation));
        let mut attributes = span.unwrap()["attributes"].as_array().unwrap().iter();
        assert!(
            attributes.any(|found| found["key"] == key && !found["value"][kind].is_null()),
            "{key}"
        );
    }
}
