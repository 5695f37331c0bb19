//! What `--dry-run` prints.

use std::path::Path;

use runpen_host::{Machine, quoted};
use runpen_run::{LiveOptions, Net, Preview};

use crate::output::{BOLD, safe};

pub fn tell(machine: &Machine, plan: &LiveOptions, preview: &Preview) -> String {
    let mut text = String::new();
    let mut section = |title: &str, lines: Vec<String>| {
        if !lines.is_empty() {
            text += &format!("{BOLD}{title}{BOLD:#}\n");
            text.extend(lines.iter().map(|line| format!("  {}\n", safe(line))));
        }
    };
    let paths = |all: &mut dyn Iterator<Item = &std::path::PathBuf>| {
        all.map(|it| it.display().to_string()).collect::<Vec<_>>()
    };
    let wall = match plan.image() {
        _ if plan.backend.is_none() => {
            "with no box, so it can read, write and reach all that you can".into()
        }
        Some(it) => format!("in {}, from the image {}", it.identity.engine, it.identity.name),
        None => "in bubblewrap".into(),
    };
    section("Runs", vec![preview.command.iter().map(quoted).collect::<Vec<_>>().join(" "), wall]);
    if plan.backend.is_none() {
        return text;
    }
    let own = "its own home, /tmp and package caches, none of which are yours".to_owned();
    section("Can write", [paths(&mut preview.writable.iter()), vec![own]].concat());
    let (system, others): (Vec<_>, Vec<_>) =
        preview.read_only.iter().partition(|it| it.starts_with("/etc"));
    let in_etc: Vec<_> = system
        .iter()
        .filter_map(|it| it.strip_prefix("/etc").ok())
        .map(Path::to_string_lossy)
        .collect();
    let in_etc = (!in_etc.is_empty()).then(|| format!("in /etc: {}", in_etc.join(", ")));
    section("Can read", [paths(&mut others.into_iter()), Vec::from_iter(in_etc)].concat());
    section(
        "Gets a copy of, with placeholders for keys and logins",
        paths(&mut preview.copied.iter()),
    );
    let network = match plan.access.net {
        Net::Public if preview.named_hosts.is_empty() => "any public address",
        Net::Model if preview.named_hosts.is_empty() => "nothing",
        Net::Public => "any public address, and:",
        Net::Model => "only:",
        Net::Host => "all that this machine can, its loopback included",
    };
    section(
        "Can reach",
        [network.to_owned()]
            .into_iter()
            .chain(preview.named_hosts.iter().filter(|_| plan.access.net != Net::Host).cloned())
            .collect(),
    );
    section(
        "Is reached from",
        plan.access
            .ports
            .iter()
            .map(|it| format!("{}, at its port {}", it.on_host, it.in_box))
            .collect(),
    );
    let logins = [
        (plan.ssh_agent.is_some(), "your ssh-agent, but no key"),
        (
            plan.ssh_agent.is_none() && machine.ssh_folder().exists(),
            "the key from `runpen ssh-init`",
        ),
        (plan.has_github_token, "your GitHub token"),
    ];
    section(
        "Has",
        logins.iter().filter(|(is_there, _)| *is_there).map(|(_, it)| (*it).into()).collect(),
    );
    let of_project = (!preview.project_variables.is_empty())
        .then(|| format!("for commands, from .env: {}", preview.project_variables.join(" ")));
    section(
        "Variables",
        [Vec::from_iter(preview.variables.iter().cloned()).join(" ")]
            .into_iter()
            .chain(of_project)
            .collect(),
    );
    text
}
