//! What `doctor` says of the user's set-up: what a box in this project carries in, and goes without.

use std::path::Path;

use runpen_agents::{Agent, EXEC};
use runpen_config::{AgentChoice, RunFlags};
use runpen_host::{Machine, Notices};
use serde_json::{Value, json};

use crate::installed_agent::InstalledAgent;

#[derive(Default)]
pub struct BoxReport {
    carried: Vec<String>,
    left_out: Vec<String>,
}

impl BoxReport {
    /// Joins the dry runs of the `installed` agents. One that cannot start is for the other checks to name.
    pub fn new(machine: &Machine, project: &Path, installed: &[InstalledAgent]) -> Self {
        let known = installed.iter().filter(|found| found.agent.is_known());
        let mut agents: Vec<(&'static dyn Agent, _)> =
            known.map(|found| (found.agent, found.agent.name())).collect();
        if agents.is_empty() {
            agents.push((EXEC, "true"));
        }
        // The check of the shell has named the aliases and guards already.
        let flags = RunFlags { dry_run: true, no_shell: true, ..RunFlags::default() };
        let mut report = Self::default();
        for (agent, program) in agents {
            let choice = AgentChoice { named: Some((agent, program.into())), args: Vec::new() };
            let warnings = Notices::default();
            let config = runpen_config::resolve_live(
                machine,
                project,
                project.into(),
                &flags,
                choice,
                &warnings,
            );
            let Some(options) = config.ok().map(|config| config.options) else { continue };
            if options.backend.is_some()
                && let Ok(preview) = runpen_run::preview(machine, &options)
            {
                add_new(&mut report.carried, preview.inventory.carried);
                add_new(&mut report.left_out, preview.inventory.left_out);
                add_new(&mut report.left_out, warnings.take());
            }
        }
        report
    }

    /// A line for each entry, apart from those that have been `said` already.
    pub fn remarks(&self, said: &[String]) -> Vec<String> {
        let carried = self.carried.iter().map(|entry| format!("carried in: {entry}"));
        let left_out = self.left_out.iter().filter(|entry| !said.contains(entry));
        carried.chain(left_out.map(|entry| format!("left out: {entry}"))).collect()
    }

    pub fn to_json(&self) -> Value {
        json!({"carried": self.carried, "left_out": self.left_out})
    }
}

fn add_new(list: &mut Vec<String>, entries: Vec<String>) {
    for entry in entries {
        if !list.contains(&entry) {
            list.push(entry);
        }
    }
}
