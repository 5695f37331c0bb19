//! Makes `docs/reference-commands.md` from the definitions that also give `--help`.

use clap::{Arg, Command};

use crate::args::cli::documented_cli;

const TOP: &str = "# Reference: commands and options

<!-- Made from crates/runpen/src/args, by `INSTA_UPDATE=always ./dev test reference::`. -->

This page has the text of `runpen help`. [Commands](commands.md) has an overview, the exit statuses and the JSON.

## Options of a run

These go before an agent's name, and after `exec`, `shell` or `resume`. `--project` works with every command.
";

/// How the help writes `argument`, as in `-p, --port <PORT>`.
fn usage_of(argument: &Arg) -> String {
    match argument.get_short().filter(|_| argument.get_long().is_some()) {
        Some(short) => format!("-{short}, {argument}"),
        None => argument.to_string(),
    }
}

fn row_of(argument: &Arg) -> String {
    let mut help = argument.get_help().unwrap_or_default().to_string();
    if argument.get_action().takes_values() {
        let values = argument.get_possible_values();
        let shown = values.iter().filter(|value| !value.is_hide_set());
        let names: Vec<_> = shown.map(|value| format!("`{}`", value.get_name())).collect();
        if !names.is_empty() {
            help += &format!(" [one of: {}]", names.join(", "));
        }
        if let [default] = argument.get_default_values() {
            help += &format!(" [default: {}]", default.display());
        }
    }
    let [usage, help] = [usage_of(argument), help].map(|cell| cell.replace('|', "\\|"));
    format!("| `{usage}` | {help} |\n")
}

fn rows_of(command: &Command) -> Vec<String> {
    let is_shown = |argument: &&Arg| {
        !argument.is_hide_set() && !["help", "version"].contains(&argument.get_id().as_str())
    };
    command.get_arguments().filter(is_shown).map(row_of).collect()
}

fn table(rows: &[String]) -> String {
    if rows.is_empty() {
        String::new()
    } else {
        format!("\n| argument | meaning |\n|---|---|\n{}", rows.concat())
    }
}

fn page() -> String {
    let mut cli = documented_cli().disable_help_subcommand(true);
    cli.build();
    let run_options = rows_of(&cli);
    let mut page = format!("{TOP}{}", table(&run_options));
    let is_agent = |name: &str| {
        runpen_agents::KNOWN
            .iter()
            .chain(runpen_agents::shipped())
            .any(|agent| agent.name() == name)
    };
    for command in cli
        .get_subcommands()
        .filter(|command| !command.is_hide_set() && !is_agent(command.get_name()))
    {
        let about = command.get_about().unwrap_or_default();
        page += &format!("\n## runpen {}\n\n{about}.\n", command.get_name());
        let mut rows = rows_of(command);
        if run_options.iter().all(|row| rows.contains(row)) {
            page += "It takes every [option of a run](#options-of-a-run).\n";
            rows.retain(|row| !run_options.contains(row));
        }
        rows.retain(|row| !row.starts_with("| `--project "));
        page += &table(&rows);
    }
    page
}

#[test]
fn the_page_of_commands_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/reference-commands.md");
    if std::env::var("INSTA_UPDATE").is_ok_and(|mode| mode == "always") {
        std::fs::write(path, page()).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == page(), "{path} is out of date; see its top");
}
