//! The places in which an agent can run, each with the variables that lead it to the proxy.

use runpen_agents::Placement;
use runpen_guest::RunFolder;

use crate::network::host_listener::HostListener;
use crate::network::variables::{
    AGENT_PROXY, BASE_URL, NO_HOST, NO_PROXY_VARIABLES, PROXY_VARIABLES, certificate_variables,
};

/// Whether the agent asks before it acts.
#[derive(Clone, Copy, PartialEq)]
pub enum PermissionPrompts {
    Skipped,
    Kept,
}

/// A box with a loopback of its own.
pub fn in_box(prompts: PermissionPrompts) -> Placement {
    let folder = RunFolder::in_box();
    let url = format!("http://{AGENT_PROXY}");
    Placement {
        is_boxed: true,
        skips_prompts: prompts == PermissionPrompts::Skipped,
        network: proxy_variables(&url, &url, &folder),
        folder,
    }
}

/// A box that has the host's network, and so reaches the proxy there.
pub fn in_box_on_host_network(listener: &HostListener) -> Placement {
    Placement { is_boxed: true, skips_prompts: true, ..on_host(listener, RunFolder::in_box()) }
}

/// The host itself, with the shims in `folder`.
pub fn on_host(listener: &HostListener, folder: RunFolder) -> Placement {
    let mut network = proxy_variables(&listener.proxy_url(), &listener.base_url(), &folder);
    // A provider on loopback must be reached through the proxy too.
    network.extend(NO_PROXY_VARIABLES.map(|name| (name, NO_HOST.to_owned())));
    network.push(("NODE_USE_ENV_PROXY", "1".into()));
    Placement { is_boxed: false, skips_prompts: false, network, folder }
}

fn proxy_variables(
    proxy_url: &str,
    base_url: &str,
    folder: &RunFolder,
) -> Vec<(&'static str, String)> {
    let certificates = folder.certificates().to_string_lossy().into_owned();
    let proxies = PROXY_VARIABLES.map(|name| (name, proxy_url.to_owned()));
    let trusted = certificate_variables().map(|name| (name, certificates.clone()));
    proxies.into_iter().chain(trusted).chain([(BASE_URL, base_url.to_owned())]).collect()
}
