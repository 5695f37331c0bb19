//! The user's own proxy and certificates, which every outgoing connection respects.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use http::Uri;
use hyper_util::client::proxy::matcher::Matcher;
use runpen_ca::Certificate;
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
    pub local_authorities: LocalAuthorities,
}

/// Certificates that only some of the user's tools trust. They vouch for those tools' hosts alone,
/// and so for no provider.
#[derive(Clone, Debug, Default)]
pub struct LocalAuthorities {
    pub certificates: Vec<Certificate>,
    pub origins: Vec<Origin>,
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

    /// The certificates in the [`Self::trusted_files`] and in the user's folders.
    pub fn trusted_certificates(&self) -> Vec<Certificate> {
        let files = self.trusted_files().map(|file| load_certs_from_paths(Some(file), None));
        let folders = self.certificate_folders.iter();
        let folders = folders.map(|folder| load_certs_from_paths(None, Some(folder)));
        files.chain(folders).flat_map(|loaded| loaded.certs).collect()
    }

    /// TLS settings that trust what the host trusts, and `more`.
    pub(crate) fn tls_config(
        &self,
        more: &[Certificate],
    ) -> Result<Arc<ClientConfig>, rustls::Error> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(self.trusted_certificates());
        roots.add_parsable_certificates(more.iter().cloned());
        let mut config = ClientConfig::builder_with_provider(runpen_ca::crypto())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Ok(Arc::new(config))
    }
}
