//! The manual's commands, settings and links, checked against the binary and the pages.

use std::path::PathBuf;

use runpen_scripted::Turn;
use runpen_testkit::{KEY, wait_until};

use crate::forks::last_run_id;
use crate::world;

/// The text of the README, then of each page in `docs`.
fn pages() -> Vec<String> {
    let repository = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../..");
    let mut paths: Vec<_> = repository
        .join("docs")
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().unwrap() == "md")
        .collect();
    paths.sort();
    [repository.join("README.md")]
        .iter()
        .chain(&paths)
        .map(|path| std::fs::read_to_string(path).unwrap())
        .collect()
}

/// The content of each fenced code block in `language`.
fn code_blocks<'a>(pages: &'a [String], language: &'a str) -> impl Iterator<Item = &'a str> {
    pages
        .iter()
        .flat_map(|page| page.split("```"))
        .filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

#[test]
fn every_command_in_a_block_runs() {
    let mut world = world();
    let pages = pages();
    world.sh("git init -q; mkdir src; echo 0 > src/parse.rs");
    let _provider = world.provider(Vec::from_iter(
        (1..=17).map(|step| Turn::shell(format!("echo {step} > src/parse.rs"))),
    ));
    for name in ["OPENAI_API_KEY", "GEMINI_API_KEY"] {
        world.set(name, KEY);
    }
    let lines: Vec<_> = code_blocks(&pages, "sh")
        .flat_map(str::lines)
        .filter_map(|line| line.strip_prefix("runpen "))
        .collect();
    assert!(lines.len() > 15);
    let mut run_id = String::new();
    for line in lines {
        match line.split(' ').next().unwrap() {
            // These two commands are slow, and each has a test of its own.
            "doctor" | "demo" => {}
            "ui" => {
                let server = world.start(&["ui"]);
                wait_until(
                    || server.stdout_so_far().starts_with("http"),
                    || "for the address".into(),
                );
            }
            "claude" => {
                world.sh("echo 0 > src/parse.rs");
                world.sh(&format!("echo 'the task' | $RUNPEN {line}"));
                run_id = last_run_id(&world);
            }
            _ => drop(world.sh(&format!(
                "$RUNPEN {}",
                line.replace("RUN_A", &run_id).replace("RUN_B", &last_run_id(&world))
            ))),
        }
        // Put the project back, so that the next example finds the run as it was recorded.
        if line.starts_with("undo") && !line.contains("src/") {
            world.sh("$RUNPEN redo");
        } else if line.starts_with("apply") {
            world.sh("echo 0 > src/parse.rs; echo again | $RUNPEN claude");
        }
    }
}

#[test]
fn every_example_of_settings_loads_and_every_command_is_listed() {
    let mut world = world();
    let pages = pages();
    world.set("CORP_KEY", KEY);
    for settings in code_blocks(&pages, "toml") {
        world.write("~/.config/runpen/config.toml", settings);
        world.runpen(&["gc", "--dry-run"]).ok();
    }
    let commands_page = pages.iter().find(|page| page.starts_with("# Commands")).unwrap();
    for name in crate::support::listed_commands(&world) {
        assert!(
            commands_page.contains(&format!("`runpen {name}"))
                || commands_page.contains(&format!("[OPTIONS] {name}")),
            "{name}"
        );
    }
}

#[test]
fn every_link_leads_to_a_page_and_its_heading() {
    let docs = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../../docs");
    let anchor = |line: &str| {
        line.trim_start_matches(['#', ' '])
            .to_lowercase()
            .replace(' ', "-")
            .replace(['\'', '`', ','], "")
    };
    for page in pages() {
        for link in page.split("](").skip(1).map(|rest| rest.split(')').next().unwrap()) {
            let (file, heading) = link
                .trim_start_matches("docs/")
                .split_once('#')
                .unwrap_or((link.trim_start_matches("docs/"), ""));
            let target = if file.is_empty() {
                page.clone().into()
            } else {
                std::fs::read(docs.join(file)).expect(link)
            };
            let target = String::from_utf8_lossy(&target);
            assert!(
                heading.is_empty()
                    || target.lines().any(|line| line.starts_with('#') && anchor(line) == heading),
                "{link}"
            );
        }
    }
}
