//! The manual, held to what the binary does.

use std::path::PathBuf;

use runpen_scripted::Turn;
use runpen_testkit::{KEY, wait_until};

use crate::forks::id;
use crate::world;

fn pages() -> Vec<String> {
    let top = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../..");
    let mut paths: Vec<_> = top
        .join("docs")
        .read_dir()
        .unwrap()
        .map(|it| it.unwrap().path())
        .filter(|it| it.extension().unwrap() == "md")
        .collect();
    paths.sort();
    [top.join("README.md")]
        .iter()
        .chain(&paths)
        .map(|it| std::fs::read_to_string(it).unwrap())
        .collect()
}

fn blocks<'a>(pages: &'a [String], language: &'a str) -> impl Iterator<Item = &'a str> {
    pages
        .iter()
        .flat_map(|it| it.split("```"))
        .filter_map(move |it| it.strip_prefix(language)?.strip_prefix('\n'))
}

#[test]
fn every_command_in_a_block_runs() {
    let (mut world, pages) = (world(), pages());
    world.sh("git init -q; mkdir src; echo 0 > src/parse.rs");
    let _provider = world.provider(Vec::from_iter(
        (1..=17).map(|it| Turn::shell(format!("echo {it} > src/parse.rs"))),
    ));
    ["OPENAI_API_KEY", "GEMINI_API_KEY"].into_iter().for_each(|it| world.set(it, KEY));
    let lines: Vec<_> = blocks(&pages, "sh")
        .flat_map(str::lines)
        .filter_map(|it| it.strip_prefix("runpen "))
        .collect();
    assert!(lines.len() > 15);
    let mut run = String::new();
    for line in lines {
        match line.split(' ').next().unwrap() {
            // Each has a test of its own, which is slow.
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
                run = id(&world);
            }
            _ => drop(world.sh(&format!(
                "$RUNPEN {}",
                line.replace("RUN_A", &run).replace("RUN_B", &id(&world))
            ))),
        }
        // So that the next example finds the run as it was recorded.
        if line.starts_with("undo") && !line.contains("src/") {
            world.sh("$RUNPEN redo");
        } else if line.starts_with("apply") {
            world.sh("echo 0 > src/parse.rs; echo again | $RUNPEN claude");
        }
    }
}

#[test]
fn every_example_of_settings_loads_and_every_command_is_listed() {
    let (mut world, pages) = (world(), pages());
    world.set("CORP_KEY", KEY);
    for settings in blocks(&pages, "toml") {
        world.write("~/.config/runpen/config.toml", settings);
        world.runpen(&["gc", "--dry-run"]).ok();
    }
    let help = world.runpen(&["--help"]).ok().stdout;
    let listed = help.split("Commands:").nth(1).unwrap().split("Options:").next().unwrap();
    let table = pages.iter().find(|it| it.starts_with("# Commands")).unwrap();
    for name in
        listed.lines().filter_map(|it| it.split_whitespace().next()).filter(|it| *it != "help")
    {
        assert!(
            table.contains(&format!("`runpen {name}"))
                || table.contains(&format!("[OPTIONS] {name}")),
            "{name}"
        );
    }
}

#[test]
fn each_crate_uses_only_those_below_it_in_the_table() {
    let (pages, crates) = (pages(), PathBuf::from(env!("CARGO_MANIFEST_DIR")).join(".."));
    let table = pages.iter().find_map(|it| it.split_once("| crate | owns |")).unwrap().1;
    let names = Vec::from_iter(
        table.split("\n\n").next().unwrap().lines().filter_map(|it| it.split('`').nth(1)),
    );
    assert_eq!(names.len(), crates.read_dir().unwrap().count());
    for (place, name) in names.iter().enumerate().filter(|(_, it)| **it != "testkit") {
        let manifest: toml::Table =
            std::fs::read_to_string(crates.join(name).join("Cargo.toml")).unwrap().parse().unwrap();
        for used in manifest["dependencies"]
            .as_table()
            .unwrap()
            .keys()
            .filter_map(|it| it.strip_prefix("runpen-"))
        {
            assert!(names[place + 1..].contains(&used), "`{name}` uses `{used}`");
        }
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
        for link in page.split("](").skip(1).map(|it| it.split(')').next().unwrap()) {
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
                    || target.lines().any(|it| it.starts_with('#') && anchor(it) == heading),
                "{link}"
            );
        }
    }
}
