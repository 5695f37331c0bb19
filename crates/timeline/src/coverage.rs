//! What the record lacks, and the likely cause.

use std::collections::HashSet;

use runpen_agents::EXEC;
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
        if self.exchanges.is_empty() && self.run.status != Status::Running {
            gaps.push(self.no_exchange());
        } else if !self.exchanges.iter().any(Exchange::succeeded) {
            gaps.extend(self.only_errors());
        }
        gaps.extend(self.unseen_commands());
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
        } else if *agent == EXEC.name() {
            gap("the program called no model, or not through `HTTPS_PROXY`, the box's only way out")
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
    fn unseen_commands(&self) -> Option<Gap> {
        let paired: HashSet<_> = self.commands.iter().filter_map(|command| command.call).collect();
        let mut unseen = Vec::new();
        for exchange in &self.exchanges {
            for (index, call) in exchange.answer.calls.iter().enumerate() {
                let is_paired = paired.contains(&(exchange.request.exchange, index));
                let Some(command) = self.agent.shell_command(call).filter(|_| !is_paired) else {
                    continue;
                };
                let result = self.following(exchange).find_map(|later| {
                    let messages = self.conversation(later).ok()?.messages.into_iter().rev();
                    messages
                        .flat_map(|message| message.results)
                        .find(|result| result.call_id == call.id)
                });
                if result.is_some_and(|result| !self.agent.was_refused(&result)) {
                    unseen.push((exchange.during_step, command));
                }
            }
        }
        let (step, first) = unseen.first()?;
        let message = format!(
            "{} of the model's shell calls ran unseen, the first at step {step} (`{}`); their file changes are recorded",
            unseen.len(),
            first.lines().next().unwrap_or_default().chars().take(60).collect::<String>(),
        );
        Some(Gap::new("unseen_commands", message).hint(if self.launch.agent == EXEC.name() {
            "the program probably starts `/bin/sh` by its path; have it use `$SHELL`, or `bash` from PATH"
        } else {
            "a setting probably gives the agent a shell of its own (`CLAUDE_CODE_SHELL`, `shell`) or an inner sandbox; remove it"
        }))
    }
}
