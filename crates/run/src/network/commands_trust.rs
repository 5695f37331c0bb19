//! The certificates that a box's commands trust once the proxy opens TLS for them: the run's own, and
//! all that the same tools trust on the host.

use std::path::{Path, PathBuf};

use runpen_agents::AgentKind;
use runpen_ca::{Authority, Certificate, certificates_in, java_trust_store, pem_bundle};
use runpen_files::{OsText, passes_through};
use runpen_guest::RunFolder;
use runpen_host::Machine;
use runpen_proxy::HostNetwork;

use crate::launch::definition::Launch;
use crate::network::variables::{NPM_CERTIFICATES, certificate_variables};

const BUNDLE: &str = "trusted.pem";
/// Node adds these to its own, and starts more slowly for each.
const NODE_BUNDLE: &str = "trusted-by-node.pem";
const JAVA_STORE: &str = "trusted.jks";
const NODE_VARIABLE: &str = "NODE_EXTRA_CA_CERTS";
const JAVA_VARIABLE: &str = "JAVA_TOOL_OPTIONS";

/// A replay has the default, and so trusts only the run's CA.
#[derive(Clone, Default)]
pub struct CommandsTrust {
    /// What runpen itself trusts.
    of_host: Vec<Certificate>,
    /// What only some tools are told to trust, by a setting, a variable or Java's own store.
    pub of_tools: Vec<Certificate>,
    for_node: Vec<Certificate>,
}

impl CommandsTrust {
    /// `named` are the certificates that the tools' settings name.
    pub fn gather(
        machine: &Machine,
        network: &HostNetwork,
        named: &[Certificate],
        writable: &[&Path],
    ) -> Self {
        let read = |path: &Path| {
            let is_usable = path.is_absolute() && path.is_file() && !passes_through(path, writable);
            certificates_in(
                &is_usable.then(|| std::fs::read(path).ok()).flatten().unwrap_or_default(),
            )
        };
        let mut files: Vec<PathBuf> = certificate_variables()
            .filter_map(|name| Some(machine.env.get(name)?.into()))
            .collect();
        files.retain(|file| network.trusted_files().all(|trusted| trusted != file));
        files.extend(java_stores(machine, writable));
        files.sort();
        files.dedup();
        let in_files = files.iter().flat_map(|file| read(file));
        let nodes_own = machine.env.get(NODE_VARIABLE).map(|file| read(file.as_ref()));
        Self {
            of_host: network.trusted_certificates(),
            of_tools: named.iter().cloned().chain(in_files).collect(),
            for_node: [&nodes_own.unwrap_or_default(), named].concat(),
        }
    }

    /// The files that the variables of `launch` name, each with its content.
    pub fn files(&self, launch: &Launch, authority: &Authority) -> Vec<(PathBuf, Vec<u8>)> {
        if !is_set_in(launch) {
            return Vec::new();
        }
        let of_run = certificates_in(authority.certificate_pem().as_bytes());
        let all = distinct([&of_run[..], &self.of_host, &self.of_tools].concat());
        let for_node = distinct([&of_run[..], &self.for_node].concat());
        vec![
            (in_box(BUNDLE), pem_bundle(&all)),
            (in_box(NODE_BUNDLE), pem_bundle(&for_node)),
            (in_box(JAVA_STORE), java_trust_store(&all)),
        ]
    }
}

/// Points the commands of `launch` at the files of [`CommandsTrust`].
pub fn set_variables(launch: &mut Launch) {
    if is_set_in(launch) {
        return;
    }
    for name in certificate_variables().chain([NPM_CERTIFICATES]) {
        let file = if name == NODE_VARIABLE { NODE_BUNDLE } else { BUNDLE };
        set_for_commands(launch, name, in_box(file).into());
    }
    let earlier = launch.env.agent.get(JAVA_VARIABLE).map(OsText::lossy).unwrap_or_default();
    let options = format!("-Djavax.net.ssl.trustStore={} {earlier}", in_box(JAVA_STORE).display());
    launch.env.agent.insert(JAVA_VARIABLE.into(), options.trim().into());
}

/// Gives the commands a variable. The agent keeps its own value, if it has one of its own.
pub fn set_for_commands(launch: &mut Launch, name: &str, value: OsText) {
    let swap = launch.env.commands.get_mut(name);
    if swap.is_none() || launch.agent.kind() == AgentKind::UserShell {
        launch.env.agent.insert(name.into(), value.clone());
    }
    if let Some(swap) = swap {
        *swap = Some(value);
    }
}

fn is_set_in(launch: &Launch) -> bool {
    let name = "SSL_CERT_FILE";
    let for_commands =
        launch.env.commands.get(name).map_or(launch.env.agent.get(name), Option::as_ref);
    for_commands.is_some_and(|file| file.path() == in_box(BUNDLE))
}

fn in_box(name: &str) -> PathBuf {
    RunFolder::in_box().0.join(name)
}

fn distinct(mut certificates: Vec<Certificate>) -> Vec<Certificate> {
    certificates.sort_by(|a, b| a.as_ref().cmp(b.as_ref()));
    certificates.dedup();
    certificates
}

/// Where the user's Java may keep its certificates. A company's is often only there.
fn java_stores(machine: &Machine, writable: &[&Path]) -> Vec<PathBuf> {
    let on_path = machine.find_trusted("java", writable).and_then(|java| java.canonicalize().ok());
    let on_path = on_path.and_then(|java| Some(java.parent()?.parent()?.to_owned()));
    let homes = machine.env.get("JAVA_HOME").map(PathBuf::from).into_iter().chain(on_path);
    homes
        .flat_map(|home| {
            ["lib", "jre/lib"].map(|folder| home.join(folder).join("security/cacerts"))
        })
        .collect()
}
