//! Which secrets an export finds, and that its bundle still replays.

use runpen_scripted::Turn;
use runpen_testkit::World;
use serde_json::{Value, json};

use crate::sharing::export_and_import;
use crate::undo::record;
use crate::{headless, pick, world};

/// Each secret has `Leak` in it, and nothing else does.
const DOT_ENV: &str = "\u{feff}DB_PW=Leak-0001a\r
# OLD_PASSWORD=Leak-0002b\r
export API_TOKEN=Leak-0003c
API_TOKEN=Leak-0004d
SECRET_KEY_BASE=/Leak+0005e=
HOOK_TOKEN: Leak-0006f
HASH_SALT='Leak-0007g'
WHATEVER=\"Leak-0008h
Leak\"
DATABASE_URL=postgres://app:Leak-0009i@localhost/shop
PORT=3000
STAGE=development
";

#[track_caller]
fn assert_no_leak(text: &str) {
    let around =
        |at: usize| String::from_utf8_lossy(&text.as_bytes()[at.saturating_sub(60)..at + 4]);
    assert_eq!(text.find("Leak").map(around), None);
}

/// Records `command` as an agent would run it, with no model.
fn run_command(world: &World, options: &[&str], command: &str) {
    let agent = ["exec", "--", "sh", "-c", "$SHELL -c \"$0\"", command];
    world.runpen(&[options, &agent].concat()).ok();
}

fn export_report(world: &World) -> Value {
    world.runpen(&["export", "--json", "-o", "../report.runpen"]).ok().json()
}

/// The other machine has the built-in agent, but nothing of the project.
fn assert_replays_identical(mut importer: World) {
    importer.sh("mkdir ~/bin; ln -s $RUNPEN ~/bin/runpen-demo-agent");
    importer.put_on_path("~/bin");
    importer.assert_replays_identical();
}

#[test]
fn a_run_that_prints_its_env_file_leaks_nothing_and_replays_identical() {
    let mut world = world();
    world.write(".env", DOT_ENV);
    world.sh("git init -q; echo .env > .gitignore; git add .; git commit -qm first");
    record(
        &mut world,
        &["cat .env", "cat -n .env; grep -n . .env", "echo $DB_PW $HASH_SALT | tee copy"],
    );
    let report = export_report(&world);
    assert_eq!((&report["included_redacted"], &report["withheld"]), (&json!([".env"]), &json!([])));

    let (importer, text) = export_and_import(&world);
    assert_no_leak(&text);
    let printed = importer.show()["commands"][0]["stdout"].to_string();
    assert!(printed.contains("@localhost/shop\\nPORT=3000\\nSTAGE=development"), "{printed}");
    drop(world);
    assert_replays_identical(importer);
}

#[test]
fn an_env_file_that_was_only_partly_printed_stays_out_of_a_bundle() {
    let world = world();
    world.write(".env", "# ask Unseen for these\nDB_PW=Leak-0001a\n");
    run_command(&world, &[], "grep --color=always ak-0 .env");
    assert_eq!(export_report(&world)["withheld"], json!([".env"]));
    let (_, text) = export_and_import(&world);
    assert!(!text.contains("Unseen") && !text.contains("001a") && text.contains("DB_PW=RE"));
}

#[test]
fn a_labelled_secret_goes_from_every_place_and_the_bundle_replays_identical() {
    let mut world = world();
    let source = "password = request.form[\"password\"]\ntoken: string\nAPI_TOKEN=$TOKEN\nmax_tokens: 4096\n";
    world.write("app.py", source);
    world.write("config.yml", "password: Leak-0001a\n");
    world.write("unlabelled", "Leak-0001a Leak-0002b\n");
    record(
        &mut world,
        &[
            "cat app.py unlabelled",
            "cat config.yml; echo 'Authorization: Bearer Leak-0002b' | tee header",
            "echo '{\"api_key\": \"Leak-0003c\"}' --password=Leak-0004d https://me:Leak-0005e@a.test",
        ],
    );
    let (importer, text) = export_and_import(&world);
    assert_no_leak(&text);
    let printed = format!("{source}REDACTED1x REDACTED2x\n");
    assert_eq!(importer.show()["commands"][0]["stdout"], printed);

    // Neither a second export nor another secret of the user's changes a number.
    let page = world.read("~/html");
    world.set("ANOTHER_TOKEN", "Unused-0009z");
    world.runpen(&["export", "-o", "../again.html"]).ok();
    assert!(page == world.read("~/again.html"));
    drop(world);
    assert_replays_identical(importer);
}

#[test]
fn a_real_agents_prompt_and_title_lose_their_secrets_and_its_bundle_replays_identical() {
    let mut world = world();
    world.write(".env", DOT_ENV);
    world.sh("git init -q; echo .env > .gitignore; git add .; git commit -qm first");
    let _provider =
        world.provider(vec![Turn::shell("cat -n .env"), Turn::say("It is Leak-0010j.")]);
    // The title ends inside the second mention.
    let prompt = format!("{:<195}Leak-0010j", "log in with ADMIN_PASSWORD=Leak-0010j, and then");
    world.runpen(&headless("claude", &prompt)).ok();
    let (importer, text) = export_and_import(&world);
    assert_no_leak(&text);
    drop(world);
    importer.assert_replays_identical();
}

#[test]
fn secrets_are_learnt_from_todays_folders_where_no_checkpoint_has_them() {
    for (option, settings) in [(Some("--no-fs"), ""), (None, "checkpoint.exclude = ['.env*']")] {
        let world = world();
        world.write("~/.config/runpen/config.toml", settings);
        world.write("api/.env.local", "A=Leak-0001a");
        world.write("~/elsewhere", "B=Leak-0002b");
        world.write("~/library/.env", "C=Leak-0003c");
        world.sh("ln -s ~/elsewhere .env; mkfifo .env.pipe");
        let mut options = vec!["--add-dir", "~/library:ro"];
        options.extend(option);
        run_command(&world, &options, "cat api/.env.local ~/library/.env; echo Leak-0002b");
        assert_no_leak(&export_and_import(&world).1);
        let report = export_report(&world);
        assert_eq!(
            report["learned_from"],
            json!([".env", world.path("~/library/.env"), "api/.env.local"])
        );
        assert_eq!(
            report["unread"],
            json!([{"path": ".env.pipe", "why": "it is not a regular file"}])
        );
    }
}

#[test]
fn a_project_that_is_gone_and_an_imported_run_are_exported_and_said() {
    let mut world = world();
    world.write("config/private", "A=Leak-0001a");
    world.sh("mkdir api; ln -s ../config/private api/.env");
    run_command(&world, &[], "cat api/.env");
    let run = world.show()["id"].as_str().unwrap().to_owned();
    world.sh("mkdir ~/other; rm -r \"$PWD\"");
    world.project = world.path("~/other");
    let exported = world.runpen(&["export", &run, "-o", "../run.runpen"]).ok();
    assert!(
        exported.stdout.contains("it is gone, so only its checkpoints were read"),
        "{exported:?}"
    );

    let importer = crate::world();
    importer.runpen(&["import", world.path("~/run.runpen").to_str().unwrap()]).ok();
    assert_no_leak(&importer.stored_text());
    assert!(pick(&export_report(&importer)["unread"], &["why"]).to_string().contains("imported"));
}

#[test]
fn a_suspected_value_in_git_is_named_and_a_certain_secret_there_stops_a_bundle() {
    let world = world();
    world.write("fixture.py", "password = 'Leak-0001a'\n");
    world.sh("git init -q; git add .; git commit -qm first");
    run_command(&world, &[], "true");
    assert_eq!(export_report(&world)["labelled_in_git"], json!(["fixture.py"]));

    world.runpen(&["export", "--no-git", "-o", "../run.runpen"]).ok();
    let importer = crate::world();
    importer.runpen(&["import", world.path("~/run.runpen").to_str().unwrap()]).ok();
    assert_no_leak(&importer.stored_text());

    run_command(&world, &[], "cat fixture.py; git status --short");
    assert_eq!(export_report(&world)["labelled_in_git"], json!(["fixture.py"]));

    world.write(".env", "DB_PASSWORD=Leak-0001a");
    let refused = world.runpen(&["export", "-o", "../run.runpen"]);
    assert!(
        refused.stderr.contains("(`fixture.py`) holds the value of DB_PASSWORD"),
        "{refused:?}"
    );
}

#[test]
fn scrub_sees_through_colour_codes_and_keeps_the_verdict() {
    let world = world();
    world.write("file", "Leak-0001a-tail\n");
    run_command(&world, &[], "grep --color=always ak-0 file");
    world.assert_replays_identical();
    let run = world.show()["id"].as_str().unwrap().to_owned();
    let verdict =
        || std::fs::read(world.store().join("runs").join(&run).join("verdict.json")).unwrap();
    let before = verdict();
    world.runpen(&["scrub", "--match", "Leak-0001a-tail"]).ok();
    world.assert_not_stored("001a-tail");
    assert_eq!(verdict(), before);
}
