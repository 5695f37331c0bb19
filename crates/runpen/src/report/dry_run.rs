//! What `--dry-run` prints: the command, and all that its box could read, write and reach.

use std::path::PathBuf;

use runpen_host::{Machine, quoted};
use runpen_run::{LiveOptions, Net, Preview};

use crate::output::{BOLD, safe};

pub fn render(machine: &Machine, options: &LiveOptions, preview: &Preview) -> String {
    let command: Vec<_> = preview.command.iter().map(quoted).collect();
    let runs = section("Runs", &[command.join(" "), isolation(options)]);
    if options.backend.is_none() {
        return runs;
    }
    [
        runs,
        section("Can write", &writable(options, preview)),
        section("Cannot change, since this machine obeys them", &preview.protected),
        section("Has a change held back, for the same reason", &preview.held_back),
        section("You are also warned of a change to these `.gitignore` patterns", &preview.watched),
        section(
            "Is limited to",
            &Vec::from_iter(options.resources.iter().map(|limit| limit.option())),
        ),
        section(
            "Is stopped at",
            &Vec::from_iter(options.spending.caps.iter().map(|cap| cap.to_string())),
        ),
        section("Can read", &readable(preview)),
        section(
            "Gets a copy of, with placeholders for keys and logins",
            &path_lines(&preview.copied),
        ),
        section("Gets these settings of your tools, filtered", &preview.secrets.carried),
        section("Does not get these of them", &preview.secrets.left_out),
        section("Has a placeholder in the place of", &preview.secrets.placeholders),
        section("Carries in", &preview.inventory.carried),
        section("Goes without", &preview.inventory.left_out),
        section("Can reach", &reachable(options.access.net, preview)),
        section("Is reached from", &ports(options)),
        section("Has", &logins(machine, options)),
        section("Variables", &variables(preview)),
    ]
    .concat()
}

/// A title with indented lines, or nothing if there are no lines.
fn section(title: &str, lines: &[String]) -> String {
    if lines.is_empty() {
        return String::new();
    }
    let body: String = lines.iter().map(|line| format!("  {}\n", safe(line))).collect();
    format!("{BOLD}{title}{BOLD:#}\n{body}")
}

fn path_lines<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Vec<String> {
    paths.into_iter().map(|path| path.display().to_string()).collect()
}

fn isolation(options: &LiveOptions) -> String {
    if options.backend.is_none() {
        return "with no box, so it can read, write and reach all that you can".into();
    }
    match options.image() {
        Some(image) => {
            format!("in {}, from the image {}", image.identity.engine, image.identity.name)
        }
        None => "in bubblewrap".into(),
    }
}

fn writable(options: &LiveOptions, preview: &Preview) -> Vec<String> {
    let mut lines = path_lines(preview.writable.iter().chain(&options.host.writable_files));
    lines.push("its own home, /tmp and package caches, none of which are yours".into());
    lines
}

/// The paths in `/etc` are many, so they share one line.
fn readable(preview: &Preview) -> Vec<String> {
    let mut lines = Vec::new();
    let mut in_etc = Vec::new();
    for path in &preview.read_only {
        match path.strip_prefix("/etc") {
            Ok(name) => in_etc.push(name.to_string_lossy()),
            Err(_) => lines.push(path.display().to_string()),
        }
    }
    if !in_etc.is_empty() {
        lines.push(format!("in /etc: {}", in_etc.join(", ")));
    }
    lines
}

fn reachable(net: Net, preview: &Preview) -> Vec<String> {
    let first_line = match net {
        Net::Host => return vec!["all that this machine can, its loopback included".into()],
        Net::Public if preview.named_hosts.is_empty() => "any public address",
        Net::Public => "any public address, and:",
        Net::Model if preview.named_hosts.is_empty() => "nothing",
        Net::Model => "only:",
    };
    let mut lines = vec![first_line.to_owned()];
    lines.extend(preview.named_hosts.iter().cloned());
    lines
}

fn ports(options: &LiveOptions) -> Vec<String> {
    let ports = options.access.ports.iter();
    ports.map(|port| format!("{}, at its port {}", port.on_host, port.in_box)).collect()
}

fn logins(machine: &Machine, options: &LiveOptions) -> Vec<String> {
    let mut lines = Vec::new();
    if options.ssh_agent.is_some() {
        lines.push("your ssh-agent, but no key".into());
    } else if machine.ssh_folder().exists() {
        lines.push("the key from `runpen ssh-init`".into());
    }
    lines
}

fn variables(preview: &Preview) -> Vec<String> {
    let names: Vec<_> = preview.variables.iter().map(String::as_str).collect();
    let mut lines = vec![names.join(" ")];
    if !preview.project_variables.is_empty() {
        lines.push(format!("for commands, from .env: {}", preview.project_variables.join(" ")));
    }
    lines
}
