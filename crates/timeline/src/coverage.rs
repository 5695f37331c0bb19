//! What the record lacks, and the likely cause.

use std::collections::HashSet;

use runpen_agents::{ATTACHED, EXEC, SHELL};
use runpen_store::{Ending, Gap, Status, Visit};

use crate::{Exchange, Timeline};

/// Words in the names of model providers' hosts.
const PROVIDER_SIGNS: [&str; 6] =
    ["anthropic", "openai", "openrouter", "opencode.ai", "generativelanguage", "chatgpt"];

impl Timeline {
    /// Empty if the record is complete.
    pub fn gaps(&self) -> Vec<Gap> {
        let mut gaps = Vec::new();
        if self.run.status == Status::Interrupted {
            gaps.push(Gap::new("interrupted", "the recording was cut off, so its end is missing"));
        }
        if self.agent.name() == SHELL.name() {
            // Nobody expects a model there.
        } else if self.exchanges.is_empty() && self.run.status != Status::Running {
            gaps.push(self.no_exchange());
        } else if !self.exchanges.iter().any(Exchange::succeeded) {
            gaps.extend(self.only_errors());
        }
        let switches = self.launch.switches;
        if switches.no_shell {
            gaps.push(Gap::new("switched_off", "commands were not recorded, as `--no-shell` asks"));
        } else {
            gaps.extend(self.unseen_commands());
        }
        if switches.no_fs {
            gaps.push(Gap::new(
                "switched_off",
                "file changes were not recorded, as `--no-fs` asks",
            ));
        }
        if self.noted_gaps.iter().all(|gap| gap.kind != "mcp") {
            gaps.extend(self.unseen_servers());
        }
        gaps.extend(self.noted_gaps.iter().cloned());
        gaps
    }

    fn no_exchange(&self) -> Gap {
        let gap = |cause: &str| {
            Gap::new("no_exchange", format!("no model exchange was recorded: {cause}"))
        };
        let is_provider =
            |visit: &&Visit| PROVIDER_SIGNS.iter().any(|sign| visit.host.contains(sign));
        let agent = &self.launch.agent;
        if let Some(visit) = self.visits.iter().filter(is_provider).find(|visit| visit.by_command) {
            gap(&format!("a command reached {}, and commands' traffic is not opened", visit.host))
                .hint("start the agent itself, not a shell or `npm run` that starts it")
        } else if let Some(visit) = self.visits.iter().find(|visit| visit.refused) {
            gap(&format!("{}:{} was refused", visit.host, visit.port)).hint(format!(
                "if that is the provider, add `--allow-host {}:{}`",
                visit.host, visit.port
            ))
        } else if *agent == ATTACHED.name() {
            gap("no agent called a model through the proxy")
                .hint("start it with the variables that `runpen attach` prints")
        } else if *agent == EXEC.name() {
            gap("the program called no model, or not through `HTTPS_PROXY`")
                .hint("if it takes only a base URL, give it `$RUNPEN_URL/forward/<percent-encoded base URL>`")
        } else if self.launch.has_credentials && self.exit.is_some_and(|exit| exit.code() != 0) {
            gap("the agent ended first, and its own message should say why")
                .hint("if it misses a file of yours, put `--add-dir FOLDER:ro` before its name")
        } else if self.exit.is_some_and(|exit| exit.code() != 0) {
            gap("the agent failed first, probably for want of a key or a login")
                .hint(format!("set its key, or log in with plain `{agent}`"))
        } else {
            gap(
                "the agent was given no prompt, or its provider speaks a format that runpen does not know",
            )
        }
    }

    fn only_errors(&self) -> Option<Gap> {
        let replied = || self.exchanges.iter().rev().filter(|exchange| exchange.status().is_some());
        let Some(last) =
            replied().find(|exchange| exchange.request.step.is_some()).or(replied().next())
        else {
            return (self.run.status != Status::Running)
                .then(|| Gap::new("only_errors", "no model request was answered"));
        };
        let response = last.response.as_ref()?;
        let said = last.answer.error.as_deref().unwrap_or("no message");
        let origin = last.request.url.split('/').take(3).collect::<Vec<_>>().join("/");
        let gap =
            |cause: String| Gap::new("only_errors", format!("every model request failed: {cause}"));
        Some(match (&response.ending, response.status?) {
            (Ending::Unreachable(why), _) if why.contains("--allow-host") => {
                gap(why.clone()).hint(format!("add `--allow-host {}`", why.split(' ').next()?))
            }
            (Ending::Unreachable(why), _) if why.contains("certificate") => {
                gap(why.clone()).hint("name the CA that signs it: `export SSL_CERT_FILE=/path/to/ca.pem`")
            }
            (Ending::Unreachable(why), _) => {
                gap(why.clone()).hint(format!("check the network and `HTTPS_PROXY` on the host: `curl -I {origin}`"))
            }
            (_, status @ (401 | 403)) => gap(format!("{origin} answered {status}: {said}"))
                .hint("check the key or login; a key is sent only to the origin that your own settings give it"),
            (_, status) => gap(format!("{} answered {status}: {said}", last.request.url)),
        })
    }

    /// Shell calls whose results went to the model, though no shim saw them run.
    pub(crate) fn unseen_commands(&self) -> Option<Gap> {
        let paired: HashSet<_> = self.commands.iter().filter_map(|command| command.call).collect();
        let mut unseen = Vec::new();
        for exchange in &self.exchanges {
            for (index, call) in exchange.answer.calls.iter().enumerate() {
                let is_paired = paired.contains(&(exchange.request.exchange, index));
                let command =
                    self.agent.shell_command(call).or(self.agent.code_with_commands(call));
                let Some(command) = command.filter(|_| !is_paired) else { continue };
                let result = self.result_of(exchange, &call.id);
                if result.is_some_and(|result| !self.agent.was_refused(&result)) {
                    unseen.push((exchange.during_step, command));
                }
            }
        }
        let (step, first) = unseen.first()?;
        let message = format!(
            "{} of the model's shell calls ran unseen, the first at step {step} (`{}`)",
            unseen.len(),
            first.lines().next().unwrap_or_default().chars().take(60).collect::<String>(),
        );
        Some(Gap::new("unseen_commands", message).hint(if self.launch.agent == ATTACHED.name() {
            "a proxy sees no shell; to record commands, let runpen start the agent"
        } else if self.launch.agent == EXEC.name() {
            "the program probably starts `/bin/sh` by its path; have it use `$SHELL`, or `bash` from PATH"
        } else {
            "the agent found a shell in a way that runpen does not know; `runpen doctor` tells whether its version or a setting is the cause"
        }))
    }

    /// Calls to MCP tools that were answered, though neither a stand-in nor the proxy saw them.
    fn unseen_servers(&self) -> Option<Gap> {
        let calls =
            self.exchanges.iter().flat_map(|it| it.answer.calls.iter().map(move |call| (it, call)));
        let mut to_servers = calls
            .filter_map(|(exchange, call)| {
                let in_code = call.input.as_str().and_then(|code| code.split_once("tools.mcp__"));
                let in_code = in_code.and_then(|(_, rest)| rest.split('(').next());
                Some((exchange, call, in_code.or(call.name.strip_prefix("mcp_"))?))
            })
            .peekable();
        to_servers.peek()?;
        // Agents make a tool's name fit for the model.
        let plain = |name: &str| name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let over_http = self.visits.iter().filter_map(|visit| visit.rpc.as_ref()?.1.as_deref());
        let on_stdio = self.rpc_calls();
        let seen: HashSet<_> =
            on_stdio.iter().filter_map(|it| it.tool()).chain(over_http).map(plain).collect();
        let (_, _, name) = to_servers.find(|(exchange, call, name)| {
            !seen.iter().any(|tool| plain(name).ends_with(tool))
                && self
                    .result_of(exchange, &call.id)
                    .is_some_and(|it| !it.is_error && !it.text.starts_with("Script failed"))
        })?;
        let message = format!(
            "the MCP tool `{}` ran unseen, so a replay would start its server",
            name.trim_start_matches('_')
        );
        Some(
            Gap::new("mcp", message)
                .hint("have the server in the agent's own settings when the run starts"),
        )
    }
}
