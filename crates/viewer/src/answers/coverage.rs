//! How a run was boxed, what it reached, and what its record cannot tell.

use std::collections::BTreeMap;
use std::io;

use runpen_store::{Ending, RootKind, UnreachableCause};
use runpen_timeline::Timeline;

use crate::api::{Coverage, Host, Unseen};
use crate::run_view::{Audience, RunView};

pub fn coverage(view: &RunView) -> io::Result<Coverage> {
    let run = &view.run;
    let left_out = run.left_out()?.into_iter();
    let mut coverage = Coverage {
        facts: facts(run),
        unseen: unseen(run),
        hosts: hosts(run),
        left_out: left_out
            .map(|(path, reason)| (path.to_string_lossy().into(), reason.describe().into()))
            .collect(),
    };
    if view.audience == Audience::Reader {
        coverage.unseen.iter_mut().for_each(|unseen| unseen.hint = None);
        coverage.hosts.iter_mut().for_each(|host| host.allow_option = None);
    }
    Ok(coverage)
}

fn has_hosts_network(run: &Timeline) -> bool {
    run.launch.switches.no_box || run.launch.host_proxy_port.is_some()
}

fn facts(run: &Timeline) -> Vec<(String, String)> {
    let launch = &run.launch;
    let is_foreign = launch.imported == Some(runpen_store::Import::OrcaReplay);
    let back_end = match &launch.container {
        _ if is_foreign => "not known, since another tool recorded the run".into(),
        _ if launch.switches.no_box => "none: the agent could reach all that its user can".into(),
        Some(image) => format!("{}, with the image {}", image.engine, image.name),
        None => "bubblewrap".into(),
    };
    let network = if is_foreign {
        "not known"
    } else if has_hosts_network(run) {
        "the host's own"
    } else if launch.reaches_only_model {
        "through runpen's proxy, to the model and allowed hosts only"
    } else {
        "through runpen's proxy"
    };
    let workspace = match &launch.branch {
        _ if launch.parent.is_some() => "a private copy of the project".into(),
        Some(branch) => format!("the branch {}", branch.name),
        None => "the project itself".into(),
    };
    let mut facts = vec![("Box", back_end), ("Network", network.into()), ("Worked on", workspace)];
    for root in &launch.roots {
        let access = if root.kind == RootKind::ReadOnly { "Read-only" } else { "Writable" };
        facts.push((access, root.path.lossy().into()));
    }
    facts.extend(run.limits_set.iter().map(|limit| ("Limit", limit.option())));
    facts.extend(run.limits_reached.iter().map(|limit| ("Limit reached", limit.describe_hit())));
    let servers = runpen_report::mcp_servers(run).into_iter();
    facts.extend(
        servers.map(|(name, transport)| ("MCP server", format!("{name}, over {transport}"))),
    );
    if !launch.switches.no_fs {
        let authors = match run.journal_shortfall() {
            Some(shortfall) => format!("inferred: {shortfall}"),
            None if run.has_write_journal() => "observed, by the write journal".into(),
            None => "inferred from what was running".into(),
        };
        facts.push(("Authors of changes", authors));
    }
    facts.push(("Started as", launch.command_line()));
    facts.into_iter().map(|(name, value)| (name.into(), value)).collect()
}

fn unseen(run: &Timeline) -> Vec<Unseen> {
    let gaps = run.gaps().into_iter().map(|gap| Unseen { message: gap.message, hint: gap.hint });
    let mut unseen: Vec<_> = gaps.collect();
    let mut add = |message: &str| unseen.push(Unseen { message: message.into(), hint: None });
    if has_hosts_network(run) {
        add("the run had the host's network, so traffic that went past the proxy is unseen");
    }
    if run.launch.switches.no_box {
        add("the run had no box, so changes outside the project are unseen");
    }
    unseen
}

fn hosts(run: &Timeline) -> Vec<Host> {
    let mut providers = BTreeMap::<String, Host>::new();
    for exchange in run.exchanges.iter().filter(|exchange| exchange.request.answered_by.is_none()) {
        let Some(response) = &exchange.response else { continue };
        let Some(origin) = runpen_proxy::Origin::of_url(&exchange.request.url) else { continue };
        let host = providers.entry(format!("{}:{}", origin.host, origin.port)).or_default();
        host.is_provider = true;
        match (&response.ending, &response.unreachable_cause) {
            (_, Some(UnreachableCause::Refused { .. } | UnreachableCause::LinkLocal)) => {
                host.refused += 1
            }
            (Ending::Unreachable(problem), _) => {
                host.unreachable += 1;
                host.problem = Some(problem.clone());
            }
            _ => host.reached += 1,
        }
    }
    let mut others = BTreeMap::<String, Host>::new();
    for request in &run.network_requests {
        let host = others.entry(format!("{}:{}", request.host, request.port)).or_default();
        host.bytes = host.bytes.saturating_add(request.bytes);
        if request.refused {
            if host.refused == 0 {
                host.allow_option =
                    run.allow_hint(&request.host, request.port).map(|hint| hint.option());
            }
            host.refused += 1;
        } else if request.problem.is_some() {
            host.unreachable += 1;
            host.problem.clone_from(&request.problem);
        } else {
            host.reached += 1;
        }
    }
    providers.into_iter().chain(others).map(|(address, host)| Host { address, ..host }).collect()
}
