//! The host's own proxies and certificates, as its variables name them.

use runpen_host::{Error, ErrorKind, Machine};
use runpen_proxy::HostNetwork;

use crate::network::variables::{Variables, agents_certificate_variables};

/// Fails unless runpen can use the host's own proxy settings.
pub fn check_network(machine: &Machine) -> Result<(), Error> {
    host_network(&machine.env).map(drop)
}

/// Reads the proxies and the trusted certificates from the host's variables.
pub fn host_network(env: &Variables) -> Result<HostNetwork, Error> {
    let https_proxy = proxy_url(env, &["HTTPS_PROXY", "ALL_PROXY"])?;
    // `ALL_PROXY` is often a SOCKS proxy, set beside an HTTP one that does the work.
    let http_proxy =
        proxy_url(env, &["HTTP_PROXY"])?.or(proxy_url(env, &["ALL_PROXY"]).unwrap_or_default());
    let paths = |name: &str| {
        env.get(name)
            .map(|list| std::env::split_paths(list).collect::<Vec<_>>())
            .unwrap_or_default()
    };
    Ok(HostNetwork {
        https_proxy,
        http_proxy,
        no_proxy: first_set(env, &["NO_PROXY"]).map(|variable| variable.value).unwrap_or_default(),
        certificate_files: [
            "SSL_CERT_FILE",
            "NODE_EXTRA_CA_CERTS",
            "REQUESTS_CA_BUNDLE",
            "AWS_CA_BUNDLE",
        ]
        .into_iter()
        .chain(agents_certificate_variables())
        .flat_map(paths)
        .collect(),
        certificate_folders: paths("SSL_CERT_DIR"),
        local_authorities: Default::default(),
    })
}

struct Variable {
    name: String,
    value: String,
}

/// The first of these variables that is not empty. Each is tried in lower case, then as given.
fn first_set(env: &Variables, names: &[&str]) -> Option<Variable> {
    let mut spellings =
        names.iter().flat_map(|name| [name.to_ascii_lowercase(), (*name).to_owned()]);
    spellings.find_map(|name| {
        let value = env.get(&name)?.to_str()?.trim();
        (!value.is_empty()).then(|| Variable { name, value: value.to_owned() })
    })
}

/// The proxy that the first of these variables names, which must be an HTTP proxy.
fn proxy_url(env: &Variables, names: &[&str]) -> Result<Option<String>, Error> {
    let Some(Variable { name, value: url }) = first_set(env, names) else { return Ok(None) };
    if !HostNetwork::is_usable_proxy(&url) {
        let message =
            format!("`{name}` is not the URL of an HTTP proxy, the only kind that runpen can use");
        return Err(Error::new(ErrorKind::Settings, message)
            .hint(format!("`export {name}=http://HOST:PORT`, or `unset {name}`")));
    }
    Ok(Some(url))
}
