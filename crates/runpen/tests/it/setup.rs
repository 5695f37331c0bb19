//! `runpen setup`: the user's shell for an agent that is run without runpen.

use runpen_scripted::Turn;
use runpen_testkit::{Running, World};
use serde_json::json;

use crate::directory::{assert_notes, shell_in};
use crate::user_shell::{configure, with_rc};
use crate::{RUNPEN, approving, for_each_agent, headless, last_request, unboxed};

for_each_agent!(a_plain_agent_gets_the_shell_and_the_wrapper_adds_no_second_index);

const BEGIN: &str = "<!-- shell-rc-aliases-begin -->";
const END: &str = "<!-- shell-rc-aliases-end -->";
const RC: &str = "alias hi='echo hello' rm='rm -i'\nfn() { echo \"fn $1\"; }\n";

/// Every name, link and byte of the home, apart from runpen's own files.
fn home_fingerprint(world: &World) -> String {
    world.sh(
        "cd ~; find . -name .local -prune -o -printf '%p %y %l\\n' -type f -exec cksum {} + | sort",
    )
}

fn a_plain_agent_gets_the_shell_and_the_wrapper_adds_no_second_index(agent: &'static str) {
    let mut world = with_rc("zsh", RC);
    configure(&world, "shell.blocked.grep = 'rg'");
    world.write("~/.claude/CLAUDE.md", "The user's words.\n");
    world.sh("mkdir web; git init -q");
    let mut turns = Vec::from(
        ["hi; fn 1; touch a; rm a; ls a 2>/dev/null | wc -l", "grep a b", "cd web"]
            .map(Turn::shell),
    );
    let mut expected_notes =
        vec!["", "`grep` is blocked", if agent == "claude" { "" } else { "`cd` does not last" }];
    if !matches!(agent, "claude" | "codex") {
        turns.push(shell_in("gone", "pwd"));
        expected_notes.push("`");
    }
    turns.push(Turn::say("Done."));
    let provider = world.provider_for(agent, turns);
    world.set("NODE_EXTRA_CA_CERTS", world.env["SSL_CERT_FILE"].clone());
    world.set("GEMINI_CLI_TRUST_WORKSPACE", "true");

    // After `setup`, the agent has the same shell without runpen, in a box, and with no box.
    world.runpen(&["setup", agent]).ok();
    let mut plain = approving(agent, "go");
    if agent == "opencode2" {
        plain.push("--standalone");
    }
    if agent == "codex" {
        // Most users of Codex have this sandbox mode.
        *plain.last_mut().unwrap() = "workspace-write";
    }
    let wrapped = |args: &[&'static str]| [&[RUNPEN], args].concat();
    let runs = [plain, wrapped(&headless(agent, "go")), wrapped(&unboxed(&approving(agent, "go")))];
    for (number, args) in runs.iter().enumerate() {
        world.write("~/.zshrc", RC.replace("fn $1", &format!("fn $1 of {number}")));
        let run = Running::new(&mut world.command(args[0], &args[1..])).wait().ok();
        let request = last_request(&provider);
        assert!(
            request.replace("\\\\n", "\\n").contains(&format!("hello\\nfn 1 of {number}\\n0")),
            "{number}: {run:?}"
        );
        assert_notes(&world, &provider, &expected_notes);
        assert_eq!(request.matches("hi='echo hello'").count(), 1, "{number}");
        assert_eq!(
            request.matches("A `cd` lasts only").count(),
            usize::from(agent != "claude"),
            "{number}"
        );
        assert_eq!(
            request.contains("The user's words."),
            matches!(agent, "claude" | "opencode"),
            "{number}"
        );
        if number > 0 {
            assert_eq!(world.show()["coverage"]["gaps"], json!([]), "{number}");
            assert!(
                !run.stderr.contains("held back") && !run.stderr.contains("--add-dir"),
                "{run:?}"
            );
        }
    }
}

#[test]
fn remove_restores_every_byte() {
    let settings = [
        (
            "~/dotfiles/opencode.jsonc",
            "\u{feff}{\r\n\t// mine\r\n\t\"shell\": \"/bin/bash\", /* why */\r\n\t\"plugin\": [\"@a/opencode-shell-rc\",],\r\n}",
        ),
        ("~/.claude/settings.json", "{\"env\":{\"API_TOKEN\":\"s3cret-0123456789\"}}"),
        (
            "~/.codex/config.toml",
            "# mine\r\nmodel = 'x' # why\r\n[shell_environment_policy]\r\nset = { A = \"1\" }\r\n",
        ),
        ("~/.codex/AGENTS.override.md", "No end of line"),
        ("~/.gemini/settings.json", "{}"),
        ("~/.env", "GEMINI_MODEL=x"),
        ("~/dotfiles/AGENTS.md", "Mine \u{e4}\r\n"),
    ];
    for is_empty in [true, false] {
        let world = with_rc("zsh", RC);
        if !is_empty {
            for (file, text) in settings {
                world.write(file, text);
            }
            world.sh("mkdir -p ~/.config/opencode; ln -s ~/dotfiles/* ~/.config/opencode");
        }
        let before = home_fingerprint(&world);

        // A second `setup` changes nothing, and the first keeps the style of the user's files.
        for agent in ["opencode", "claude", "codex", "gemini"] {
            let stderr = world.runpen(&["setup", agent]).ok().stderr;
            assert_eq!(
                stderr.contains("opencode-shell-rc is still installed"),
                !is_empty && agent == "opencode"
            );
            assert_eq!(world.runpen(&["setup", agent, "--json"]).ok().json()["changed"], json!([]));
        }
        if !is_empty {
            let config = world.read("~/dotfiles/opencode.jsonc");
            assert!(
                config.contains("\t// mine\r\n")
                    && config.contains("/setup/opencode/bin/bash\", /* why */\r\n"),
                "{config}"
            );
            assert!(
                world.read("~/.codex/config.toml").starts_with("# mine\r\nmodel = 'x' # why\r\n")
            );
            assert!(
                world
                    .read("~/dotfiles/AGENTS.md")
                    .starts_with(&format!("Mine \u{e4}\r\n\r\n{BEGIN}\r\n"))
            );
            assert!(world.read("~/.codex/AGENTS.override.md").contains("hi='echo hello'"));
            assert!(
                world.path("~/.config/opencode/AGENTS.md").is_symlink()
                    && !world.path("~/.gemini/.env").exists()
            );
            world.assert_not_stored("s3cret");
        }

        // Removal brings back the home as it was.
        for agent in ["gemini", "codex", "claude", "opencode"] {
            world.runpen(&["setup", agent, "--remove"]).ok();
        }
        assert_eq!(home_fingerprint(&world), before);
        assert!(
            world.runpen(&["setup", "claude", "--remove"]).ok().stderr.contains("was not set up")
        );
    }
}

#[test]
fn remove_keeps_what_the_user_has_changed_since() {
    let world = with_rc("bash", RC);
    world.write("~/.config/opencode/opencode.json", "{\n  \"shell\": \"/bin/zsh\"\n}\n");
    world.write("~/.codex/config.toml", "model = 'a'\n");
    for agent in ["opencode", "codex", "claude"] {
        world.runpen(&["setup", agent]).ok();
    }
    world.sh(r#"sed -i '1a\  // new' ~/.config/opencode/opencode.json; sed -i s/\'a\'/\'b\'/ ~/.codex/config.toml
        sed -i '1a\  "model": "c",' ~/.claude/settings.json; echo Added. >> ~/.codex/AGENTS.md"#);
    for agent in ["opencode", "codex", "claude"] {
        world.runpen(&["setup", agent, "--remove"]).ok();
    }
    assert_eq!(
        [
            "~/.config/opencode/opencode.json",
            "~/.codex/config.toml",
            "~/.claude/settings.json",
            "~/.codex/AGENTS.md"
        ]
        .map(|file| world.read(file)),
        [
            "{\n  // new\n  \"shell\": \"/bin/zsh\"\n}\n",
            "model = 'b'\n",
            "{\n  \"model\": \"c\"\n}\n",
            "Added.\n"
        ]
    );
}

#[test]
fn the_index_is_replaced_in_place_and_only_when_it_differs() {
    let world = with_rc("bash", &format!("{RC}alias odd='echo \"{END}\" ```\nline'\n"));
    let file = "~/.claude/CLAUDE.md";
    world.write(file, format!("Above\n{BEGIN}\nold\n{END}\nBelow"));
    world.runpen(&["setup", "claude"]).ok();
    let text = world.read(file);
    assert!(
        text.starts_with(&format!("Above\n{BEGIN}\nThe user's"))
            && text.ends_with(&format!("````\n{END}\nBelow")),
        "{text}"
    );
    assert!(
        text.matches(END).count() == 1 && text.contains("```\\nline'\n") && !text.contains("old"),
        "{text}"
    );

    // A command rewrites the file only after an edit to the rc that changes the index.
    let command = "~/.local/share/runpen/setup/claude/bin/bash -c \"true && eval 'hi' && pwd -P >| /dev/null\"; stat -c %i ~/.claude/CLAUDE.md";
    let first_output = world.sh(command);
    world.sh("echo '# a comment' >> ~/.bashrc");
    assert_eq!(world.sh(command), first_output);
    world.write("~/.bashrc", "alias hi='echo anew'");
    assert!(world.sh(command).starts_with("anew\n") && world.read(file).contains("hi='echo anew'"));
}

#[test]
fn broken_markers_or_settings_get_an_error_and_no_write() {
    for (file, text) in [
        ("~/.claude/CLAUDE.md", format!("{BEGIN}\nMine")),
        ("~/.claude/CLAUDE.md", format!("{END}\n{BEGIN}")),
        ("~/.claude/settings.json", "{ broken".into()),
        ("~/.claude/settings.json", "{\"env\": 3}".into()),
    ] {
        let world = with_rc("bash", RC);
        world.write(file, text);
        let before = home_fingerprint(&world);
        let run = world.runpen(&["setup", "claude"]);
        assert!(
            run.status.code() == Some(2)
                && run.stderr.contains(&file[1..])
                && run.stderr.contains("nothing was written"),
            "{run:?}"
        );
        assert_eq!(home_fingerprint(&world), before);
    }
}

#[test]
fn remove_keeps_comments_empty_tables_and_files_that_became_links() {
    for start in [
        "model = 'x'\n\n# policy\n[shell_environment_policy]\n# inherit = 'core'\n\n[projects.a]\n",
        "[projects.a]\n# trust_level = 'trusted'\n",
    ] {
        let world = with_rc("bash", RC);
        world.write("~/.codex/config.toml", start);
        world.write("~/.gemini/settings.json", "{\n  \"hooks\": {}\n}\n");
        for agent in ["codex", "claude", "gemini"] {
            world.runpen(&["setup", agent]).ok();
        }

        // A comment stays in the table that it is about.
        let set_up = world.read("~/.codex/config.toml");
        let header_above = |text: &str| {
            let above = text.rsplit_once("\n# ").unwrap().0;
            above.lines().rfind(|line| line.starts_with('[')).unwrap().to_owned()
        };
        assert_eq!(header_above(&set_up), header_above(start));

        // The user edits the files and turns some into links, before the removal.
        world.sh(r#"echo '[projects.b]' >> ~/.codex/config.toml; echo >> ~/.gemini/settings.json
            mkdir ~/dot; mv ~/.claude/* ~/dot; ln -s ~/dot/* ~/.claude"#);
        for agent in ["codex", "claude", "gemini"] {
            world.runpen(&["setup", agent, "--remove"]).ok();
        }
        assert_eq!(world.read("~/.codex/config.toml"), format!("{start}[projects.b]\n"));
        assert_eq!(world.sh("tr -d ' \n' < ~/.gemini/settings.json"), r#"{"hooks":{}}"#);
        assert_eq!(world.sh("cat ~/.claude/*"), "{}\n");
    }
}

#[test]
fn a_dry_run_leaves_the_users_instructions_alone() {
    let mut world = crate::world();
    world.set("SHELL", "/bin/bash");
    world.write("~/.bashrc", "alias first='echo 1'\n");
    world.runpen(&["setup", "claude"]).ok();
    let instructions = world.read("~/.claude/CLAUDE.md");
    assert!(instructions.contains("first"), "{instructions}");

    world.write("~/.bashrc", "alias second='echo 2'\n");
    world.runpen(&["--dry-run", "claude"]).ok();
    assert_eq!(world.read("~/.claude/CLAUDE.md"), instructions);
}
