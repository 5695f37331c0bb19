//! Where commands start and end, and what the model is told of a `cd` that is lost.

use std::path::Path;

use runpen_scripted::{Action, Provider, Turn};
use runpen_testkit::World;
use serde_json::{Value, json};

use crate::user_shell::{configure, driver_args, for_each_shell, with_rc};
use crate::{for_each_agent, headless, last_request, main_calls, pick};

for_each_shell!(each_commands_end_is_recorded);
for_each_agent!(
    a_lost_cd_is_told_only_when_it_matters [codex, opencode, opencode2, gemini],
    strict_refuses_before_anything_runs [codex, opencode2],
    a_directory_that_will_not_do_is_named [opencode, opencode2, gemini],
    nothing_is_said_where_it_is_off_or_needless [claude, opencode2],
);

/// The parameter of the agent's shell tool that says where a command starts.
fn directory_parameter(agent: &str) -> &'static str {
    if agent == "gemini" { "dir_path" } else { "workdir" }
}

/// A turn in which the model asks for `command` to be run in `folder`.
pub fn shell_in(folder: impl AsRef<Path>, command: &str) -> Turn {
    Turn::default().and(Action::ShellIn(folder.as_ref().to_str().unwrap().into(), command.into()))
}

/// Checks the start of what runpen added to each call's result, with the home as `~`.
#[track_caller]
pub fn assert_notes(world: &World, provider: &Provider, expected: &[&str]) {
    let conversation = main_calls(provider).pop().unwrap().conversation.unwrap();
    let results: Vec<_> =
        conversation.messages.into_iter().flat_map(|message| message.results).collect();
    assert_eq!(results.len(), expected.len());
    for (result, expected) in results.iter().zip(expected) {
        let text = result.text.replace('\\', "").replace(world.home.to_str().unwrap(), "~");
        let note = text.split_once("runpen: ").unwrap_or_default().1;
        assert!(
            note.starts_with(expected) && note.is_empty() == expected.is_empty(),
            "{expected:?} {result:?}"
        );
    }
}

fn each_commands_end_is_recorded(shell: &str) {
    let world = with_rc(shell, "");
    world.sh("mkdir sub; ln -s sub link; echo 'cd sub' > go");
    let here = json!(world.project);
    let sub = json!(world.path("sub"));
    let table = [
        ("true", &here),
        ("cd sub && true", &sub),
        ("cd sub; exit 3", &sub),
        ("cd sub; trap 'echo mine' EXIT; exec true", &sub),
        ("set -e; pushd link; false", &sub),
        ("cd sub; kill -KILL $$", &sub),
        ("cd sub; cat <<E", &sub),
        (". ./go", &sub),
        ("cd sub; (cd /); cd / | cat; x=$(cd /); cd nowhere", &sub),
        ("cd sub; cd -", &here),
        ("env -C / true; echo 'cd /'", &here),
        (if shell == "zsh" { "cd -q sub" } else { "builtin cd sub" }, &Value::Null),
    ];
    world.runpen(&driver_args(&[], shell, &table.map(|(command, _)| command))).ok();
    let recorded = pick(&world.show()["commands"], &["command", "cwd", "end_cwd"]);
    for (index, (command, end)) in table.into_iter().enumerate() {
        assert_eq!(recorded[index], json!([command, here, end]));
    }
}

fn with_nested_repository() -> World {
    let world = with_rc("bash", "alias gst='git status'\nmine() { true; }");
    world.sh("git init -q; git init -q nested; mkdir web; touch web/page");
    world
}

fn a_lost_cd_is_told_only_when_it_matters(agent: &str) {
    let mut world = with_nested_repository();
    let full_note = format!(
        "`cd` does not last: the next command starts in ~/project. To work in ~/project/web, pass `{}: \"~/project/web\"`.",
        directory_parameter(agent)
    );
    let table = [
        ("cd web && pwd", &*full_note),
        ("cd web && cat page | (cat) && mine", ""),
        (
            "cat page",
            "this ran in ~/project, since the last `cd` did not last, and `page` is in ~/project/web.",
        ),
        ("cd web && cat page; (cd /); echo 'cd /'", ""),
        ("git status; cat missing", ""),
        ("cd nested && git status", ""),
        (
            "gst",
            "this ran in ~/project, since the last `cd` did not last, and ~/project/nested is another repository.",
        ),
        ("cd nowhere 2>/dev/null", ""),
        ("cd /usr && test -d bin", "`cd` does not last"),
        ("cd /etc && test -d .", ""),
        ("cd nested && git status", ""),
    ];
    let mut turns: Vec<_> = table.iter().map(|(command, _)| Turn::shell(*command)).collect();
    turns.extend([shell_in(world.path("web"), "git status"), Turn::say("Done.")]);
    let provider = world.provider_for(agent, turns);
    world.runpen(&headless(agent, "go")).ok();
    assert_notes(&world, &provider, &[&table.map(|(_, note)| note)[..], &[""]].concat());
    let first_request = String::from_utf8(main_calls(&provider)[0].body.to_vec()).unwrap();
    assert!(
        first_request
            .contains(&format!("give its absolute path in `{}`.", directory_parameter(agent)))
    );

    // The record lists each lost `cd`.
    let lost = [(1, "web"), (3, "web"), (7, "nested")]
        .map(|(step, folder)| json!([step, world.path(folder)]));
    assert_eq!(pick(&world.show()["lost_cds"], &["step", "directory"]), json!(lost));
    assert!(
        world
            .runpen(&["show"])
            .stdout
            .contains("Lost `cd`s: web (step 1), web (step 3), nested (step 7)")
    );
    world.go_offline(provider);
    world.assert_replays_identical();
}

fn strict_refuses_before_anything_runs(agent: &str) {
    let mut world = with_nested_repository();
    configure(&world, "shell.cd = 'strict'");
    let table = [
        (
            "touch ran; cd web && cd ../.. && true",
            "`cd` must not leave the project. To work in ~, pass `workdir",
        ),
        ("(cd /usr && true); cd web && cat page", ""),
        ("git status", ""),
        ("cd nested", "`cd` does not last"),
        (
            "touch ran; timeout 60 git commit --allow-empty -m x",
            "git would run in ~/project, since the last `cd` did not last.",
        ),
        ("git status", ""),
        ("cd nested && git status", ""),
        ("git -C nested status", ""),
    ];
    let mut turns: Vec<_> = table.iter().map(|(command, _)| Turn::shell(*command)).collect();
    turns.extend([shell_in("/usr", "cd /etc && test -d ."), Turn::say("Done.")]);
    let provider = world.provider_for(agent, turns);
    world.runpen(&headless(agent, "go")).ok();
    assert_notes(&world, &provider, &[&table.map(|(_, note)| note)[..], &[""]].concat());
    assert!(!world.path("ran").exists());
    assert_eq!(world.show()["commands"][0]["exit_code"], 126);
}

fn a_directory_that_will_not_do_is_named(agent: &str) {
    let mut world = with_nested_repository();
    world.sh("mkdir ~/only-on-the-host");
    let name = directory_parameter(agent);
    let mut table = vec![
        (world.path("gone"), format!("the directory ~/project/gone in `{name}` does not exist.")),
        ("wbe".into(), format!("`{name}: \"wbe\"` means ~/project/wbe, which does not exist.")),
        (
            "~/project/web".into(),
            format!(
                "`{name}` is not expanded by a shell, so \"~/project/web\" does not exist. Pass `{name}: \"~/project/web\"`."
            ),
        ),
        ("web".into(), format!("`{name}: \"web\"` is relative, so this ran in ~/project/web.")),
        ("web".into(), String::new()),
    ];
    // Gemini CLI refuses a folder outside its workspace by itself, before any hook.
    let on_host = "the directory ~/only-on-the-host is on the user's machine but not in this sandbox. \
        The user can start the run again with `runpen --add-dir '~/only-on-the-host'`.";
    if agent != "gemini" {
        table.push((world.path("~/only-on-the-host"), on_host.into()));
    }
    let turns: Vec<_> = table
        .iter()
        .map(|(folder, _)| shell_in(folder, "pwd"))
        .chain([Turn::say("Done.")])
        .collect();
    let provider = world.provider_for(agent, turns);
    world.runpen(&headless(agent, "go")).ok();
    assert_notes(&world, &provider, &Vec::from_iter(table.iter().map(|(_, note)| &**note)));
    assert_eq!(world.show()["coverage"]["gaps"], json!([]));
    assert!(
        provider.requests().iter().all(|seen| !seen.path.contains("opencode-ai")),
        "it waited for npm"
    );
    world.go_offline(provider);
    world.assert_replays_identical();
}

fn nothing_is_said_where_it_is_off_or_needless(agent: &str) {
    let mut world = with_nested_repository();
    configure(&world, if agent == "claude" { "shell.cd = 'strict'" } else { "shell.cd = 'off'" });
    let provider = world.provider_for(
        agent,
        vec![Turn::shell("cd nested"), Turn::shell("git status; cd /"), Turn::say("Done.")],
    );
    world.runpen(&headless(agent, "go")).ok();
    assert_notes(&world, &provider, &["", ""]);
    assert!(!last_request(&provider).contains("A `cd` lasts only"));
    assert_eq!(
        pick(&world.show()["commands"], &["end_cwd"]),
        json!([[world.path("nested")], ["/"]])
    );
}
