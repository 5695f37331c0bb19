//! The user's own proxy and certificates, which every outgoing connection respects.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use http::Uri;
use hyper_util::client::proxy::matcher::Matcher;
use rustls::{ClientConfig, RootCertStore};
use rustls_native_certs::load_certs_from_paths;

use crate::origin::Origin;

/// The first of these files that exists has the system's certificates.
const SYSTEM_BUNDLES: [&str; 3] =
    ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem"];

/// How the host itself reaches the network.
#[derive(Clone, Debug, Default)]
pub struct HostNetwork {
    pub https_proxy: Option<String>,
    pub http_proxy: Option<String>,
    pub no_proxy: String,
    /// Certificates that are trusted besides the system's own.
    pub certificate_files: Vec<PathBuf>,
    pub certificate_folders: Vec<PathBuf>,
}

impl HostNetwork {
    /// The system's file of certificates, and then the user's.
    pub fn trusted_files(&self) -> impl Iterator<Item = &Path> {
        let system = SYSTEM_BUNDLES.iter().map(Path::new).find(|bundle| bundle.exists());
        system.into_iter().chain(self.certificate_files.iter().map(PathBuf::as_path))
    }

    /// Whether a proxy variable's value is of a kind that can be dialled.
    pub fn is_usable_proxy(url: &str) -> bool {
        let proxy = Matcher::builder()
            .all(url.to_owned())
            .build()
            .intercept(&Uri::from_static("https://a/"));
        proxy.is_some_and(|proxy| Origin::of_uri(proxy.uri()).is_some())
    }

    /// TLS settings that trust what the host trusts.
    pub(crate) fn tls_config(&self) -> Result<Arc<ClientConfig>, rustls::Error> {
        let mut roots = RootCertStore::empty();
        for file in self.trusted_files() {
            roots.add_parsable_certificates(load_certs_from_paths(Some(file), None).certs);
        }
        for folder in &self.certificate_folders {
            roots.add_parsable_certificates(load_certs_from_paths(None, Some(folder)).certs);
        }
        let mut config = ClientConfig::builder_with_provider(runpen_ca::crypto())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Ok(Arc::new(config))
    }
}
