//! What the record lacks, and the likely cause.

use runpen_agents::AgentKind;
use runpen_dialect::ToolCall;
use runpen_proxy::AllowHint;
use runpen_store::{Ending, Exit, Gap, GapKind, NetworkRequest, Status, UnreachableCause};

use crate::exchange::Exchange;
use crate::timeline::Timeline;
use crate::tool_input::as_identifier;

/// Words in the names of model providers' hosts.
const PROVIDER_HOST_WORDS: [&str; 6] =
    ["anthropic", "openai", "openrouter", "opencode.ai", "generativelanguage", "chatgpt"];

impl Timeline {
    /// What the record lacks. Empty if the record is complete.
    pub fn gaps(&self) -> Vec<Gap> {
        let mut gaps = Vec::new();
        if self.record.status == Status::Interrupted {
            gaps.push(Gap::new(
                GapKind::Interrupted,
                "the recording was cut off, so its end is missing",
            ));
        }
        gaps.extend(self.missing_model_traffic());
        gaps.extend(self.unread_answers());
        if self.launch.switches.no_shell {
            gaps.push(Gap::new(
                GapKind::SwitchedOff,
                "commands were not recorded, as `--no-shell` asks",
            ));
        } else {
            gaps.extend(self.unseen_commands().map(without_advice_to_allow));
        }
        if self.launch.switches.no_fs {
            gaps.push(Gap::new(
                GapKind::SwitchedOff,
                "file changes were not recorded, as `--no-fs` asks",
            ));
        }
        if self.recorded_gaps.iter().all(|gap| gap.kind != GapKind::Mcp) {
            gaps.extend(self.unseen_mcp_calls());
        }
        let others = self.recorded_gaps.iter().filter(|gap| gap.kind != GapKind::UnseenCommands);
        gaps.extend(others.cloned().map(without_advice_to_allow));
        gaps
    }

    /// Whether every call to a model was seen and read, so that all its tool calls are known.
    pub(crate) fn has_read_all_answers(&self) -> bool {
        !self.has_unknown_dialect() && self.unread_answers().is_empty()
    }

    fn has_unknown_dialect(&self) -> bool {
        self.recorded_gaps.iter().any(|gap| gap.kind == GapKind::UnknownDialect)
    }

    /// The advice to allow a host that the run was refused. `None` if the user must not be given any.
    pub fn allow_hint(&self, host: &str, port: u16) -> Option<AllowHint> {
        let mut requests = self.network_requests.iter();
        let is_link_local = requests.any(|request| request.link_local && request.host == host);
        AllowHint::new(host, port, &[]).filter(|_| !is_link_local)
    }

    fn missing_model_traffic(&self) -> Option<Gap> {
        let expects_model = self.agent.kind() != AgentKind::UserShell;
        if !expects_model || self.exchanges.iter().any(Exchange::was_answered) {
            None
        } else if self.exchanges.is_empty() && self.has_unknown_dialect() {
            // That gap has the cause.
            None
        } else if self.exchanges.is_empty() && self.record.status != Status::Running {
            Some(self.no_exchange())
        } else if self.was_capped_from_the_start() {
            None
        } else {
            self.only_errors()
        }
    }

    /// Whether a cap refused the very first request, so that no answer is missing.
    fn was_capped_from_the_start(&self) -> bool {
        let events = self.record.records.iter().map(|record| &record.event);
        let mut before_request =
            events.take_while(|event| !matches!(event, runpen_store::Event::Request(_)));
        before_request.any(|event| matches!(event, runpen_store::Event::Limit { .. }))
    }

    fn no_exchange(&self) -> Gap {
        let gap = |cause: &str| {
            Gap::new(GapKind::NoExchange, format!("no model exchange was recorded: {cause}"))
        };
        let is_from_command_to_provider = |request: &&NetworkRequest| {
            request.by_command && PROVIDER_HOST_WORDS.iter().any(|word| request.host.contains(word))
        };
        let agent = &self.launch.agent;
        let has_failed = self.exit.is_some_and(|exit| exit.code() != 0);
        if let Some(request) = self.network_requests.iter().find(is_from_command_to_provider) {
            gap(&format!("a command reached {}, and commands' traffic is not opened", request.host))
                .hint("start the agent itself, not a shell or `npm run` that starts it")
        } else if let Some(request) = self.network_requests.iter().find(|request| request.refused) {
            let hint = self.allow_hint(&request.host, request.port);
            Gap {
                hint: hint.map(|hint| format!("if that is the provider, add `{}`", hint.option())),
                ..gap(&format!("{}:{} was refused", request.host, request.port))
            }
        } else if self.agent.kind() == AgentKind::Attached {
            gap("no agent called a model through the proxy")
                .hint("start it with the variables that `runpen attach` prints")
        } else if self.agent.kind() == AgentKind::Program {
            gap("the program called no model, or not through `HTTPS_PROXY`")
                .hint("if it takes only a base URL, give it `$RUNPEN_URL/forward/<percent-encoded base URL>`")
        } else if let Some(signal @ (1 | 2 | 15)) = self.exit.and_then(Exit::signal) {
            gap(&format!("the agent was stopped first, by signal {signal}"))
        } else if has_failed && self.launch.has_credentials {
            gap("the agent ended first, and its own message should say why")
                .hint("only if that message names a file of yours that the box lacks: put `--add-dir FOLDER:ro` before the agent's name")
        } else if has_failed {
            gap("the agent failed first, probably for want of a key or a login")
                .hint(format!("set its key, or log in with plain `{agent}`"))
        } else {
            gap(
                "the agent was given no prompt, or its provider speaks a format that runpen does not know",
            )
        }
    }

    /// Explains a run in which no exchange succeeded by its last reply, if possible the main thread's.
    fn only_errors(&self) -> Option<Gap> {
        let replied = || self.exchanges.iter().rev().filter(|exchange| exchange.status().is_some());
        let last = replied().find(|exchange| exchange.is_on_main_thread()).or(replied().next());
        let Some(last) = last else {
            return (self.record.status != Status::Running)
                .then(|| Gap::new(GapKind::OnlyErrors, "no model request was answered"));
        };
        let response = last.response.as_ref()?;
        let message = last.answer.error.as_deref().unwrap_or("no message");
        let origin = last.request.url.split('/').take(3).collect::<Vec<_>>().join("/");
        let gap = |cause: &str| {
            Gap::new(GapKind::OnlyErrors, format!("every model request failed: {cause}"))
        };
        Some(match (&response.ending, response.status?) {
            (Ending::Unreachable(reason), _) => {
                let stored = response.unreachable_cause.clone();
                let cause = stored.unwrap_or_else(|| UnreachableCause::of_first_release(reason));
                match (unreachable_hint(&cause, &origin), &cause) {
                    (Some(hint), _) => gap(reason).hint(hint),
                    // The reason in an older record has advice of its own.
                    (None, UnreachableCause::Refused { address }) => gap(&format!("{address} is not allowed")),
                    (None, _) => gap(reason),
                }
            }
            (_, status @ (401 | 403)) => gap(&format!("{origin} answered {status}: {message}"))
                .hint("check the key or login; a key is sent only to the origin that your own settings give it"),
            (_, status) => gap(&format!("{} answered {status}: {message}", last.request.url)),
        })
    }

    /// The gap for calls to MCP tools that were answered, though neither an MCP shim nor the proxy
    /// saw them.
    fn unseen_mcp_calls(&self) -> Option<Gap> {
        let mut mcp_calls = self
            .exchanges
            .iter()
            .flat_map(|exchange| exchange.answer.calls.iter().map(move |call| (exchange, call)))
            .filter_map(|(exchange, call)| Some((exchange, call, mcp_tool_name(call)?)))
            .peekable();
        // Most runs have no such call, and need not read the servers' messages.
        mcp_calls.peek()?;
        let seen_tools = self.seen_mcp_tools();
        let (_, _, name) = mcp_calls.find(|(exchange, call, name)| {
            let name = as_identifier(name);
            !seen_tools.iter().any(|tool| name.ends_with(tool))
                && self.result_of(exchange, &call.id).is_some_and(|result| {
                    !result.is_error && !result.text.starts_with("Script failed")
                })
        })?;
        let message = format!(
            "the MCP tool `{}` ran unseen, so a replay would start its server",
            name.trim_start_matches('_')
        );
        Some(
            Gap::new(GapKind::Mcp, message)
                .hint("have the server in the agent's own settings when the run starts"),
        )
    }
}

/// runpen stores no advice to open the network, so any in a stored gap is an import's.
fn without_advice_to_allow(mut gap: Gap) -> Gap {
    gap.hint.take_if(|hint| ["allow", "--net"].iter().any(|word| hint.contains(word)));
    gap
}

/// What to do about a provider at `origin` that was not reached.
fn unreachable_hint(cause: &UnreachableCause, origin: &str) -> Option<String> {
    Some(match cause {
        UnreachableCause::Refused { address } => {
            format!("add `{}`", AllowHint::of_address(address)?.option())
        }
        UnreachableCause::LinkLocal | UnreachableCause::NoCredential => return None,
        UnreachableCause::NoGateway => {
            "set a `[gateway]` in runpen's config.toml, or fork with `--model PROVIDER/NAME`".into()
        }
        UnreachableCause::UntrustedCertificate => {
            "name the CA that signs it: `export SSL_CERT_FILE=/path/to/ca.pem`".into()
        }
        UnreachableCause::Network => {
            format!("check the network and `HTTPS_PROXY` on the host: `curl -I {origin}`")
        }
    })
}

/// The MCP tool that a call uses, by itself or from its code. The name starts with the server's.
fn mcp_tool_name(call: &ToolCall) -> Option<&str> {
    match call.input.as_str().and_then(|code| code.split_once("tools.mcp__")) {
        Some((_, rest)) => rest.split('(').next(),
        None => call.name.strip_prefix("mcp_"),
    }
}
