//! The host's own proxies and certificates, as its variables name them.

use runpen_host::{Error, ErrorKind, Machine};
use runpen_proxy::HostNetwork;

use crate::network::variables::{Variables, agents_certificate_variables};

/// Whether runpen can use the host's own proxy settings.
pub fn check_network(machine: &Machine) -> Result<(), Error> {
    host_network(&machine.env).map(drop)
}

pub fn host_network(env: &Variables) -> Result<HostNetwork, Error> {
    let find = |names: &[&str]| {
        let spellings =
            names.iter().flat_map(|name| [name.to_ascii_lowercase(), (*name).to_owned()]);
        spellings
            .filter_map(|name| Some((env.get(&name)?.to_str()?.trim().to_owned(), name)))
            .find(|(value, _)| !value.is_empty())
    };
    let proxy = |names: &[&str]| match find(names) {
        Some((url, name)) if !HostNetwork::is_usable_proxy(&url) => Err(Error::new(
            ErrorKind::Settings,
            format!("`{name}` is not the URL of an HTTP proxy, the only kind that runpen can use"),
        )
        .hint(format!("`export {name}=http://HOST:PORT`, or `unset {name}`"))),
        found => Ok(found.map(|(url, _)| url)),
    };
    let https_proxy = proxy(&["HTTPS_PROXY", "ALL_PROXY"])?;
    // `ALL_PROXY` is often a SOCKS proxy, set beside an HTTP one that does the work.
    let http_proxy = proxy(&["HTTP_PROXY"])?.or(proxy(&["ALL_PROXY"]).unwrap_or_default());
    let paths = |name: &str| {
        env.get(name)
            .map(|list| std::env::split_paths(list).collect::<Vec<_>>())
            .unwrap_or_default()
    };
    Ok(HostNetwork {
        https_proxy,
        http_proxy,
        no_proxy: find(&["NO_PROXY"]).unwrap_or_default().0,
        certificate_files: ["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE"]
            .into_iter()
            .chain(agents_certificate_variables())
            .flat_map(paths)
            .collect(),
        certificate_folders: paths("SSL_CERT_DIR"),
    })
}
