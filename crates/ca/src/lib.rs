//! A certificate authority whose private key never leaves memory, and files of trusted certificates.
//!
//! This crate knows nothing of HTTP, or of who trusts the authority.

mod trust_store;

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType,
    ExtendedKeyUsagePurpose, IsCa, KeyPair, KeyUsagePurpose,
};
use rustls::ServerConfig;
use rustls::pki_types::PrivateKeyDer;
use time::{Duration, OffsetDateTime};

pub use trust_store::{Certificate, certificates_in, java_trust_store, pem_bundle};

/// A forwarded port is dialled by either of these names, and cannot tell by which.
pub const LOOPBACK_NAMES: [&str; 2] = ["localhost", "127.0.0.1"];
/// Bounds what a client that asks for ever new names can make us hold.
const MAX_CACHED_HOSTS: usize = 1024;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot make a certificate")]
    Certificate(#[from] rcgen::Error),
    #[error("cannot set up TLS")]
    Tls(#[from] rustls::Error),
}

/// Signs a certificate for any host, on demand.
pub struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    /// The settings made so far, by host.
    servers: Mutex<HashMap<String, Arc<ServerConfig>>>,
}

impl Authority {
    /// Makes a new authority, whose certificate has `name` as its common name.
    pub fn new(name: &str) -> Result<Self, Error> {
        let mut params = certificate_params(name, Vec::new())?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let issuer = CertifiedIssuer::self_signed(params, new_key_pair()?)?;
        Ok(Self { issuer, servers: Mutex::default() })
    }

    /// The certificate that a client must trust.
    pub fn certificate_pem(&self) -> String {
        self.issuer.pem()
    }

    /// TLS settings for serving HTTP/1.1 as `host`, a name or an address.
    pub fn server(&self, host: &str) -> Result<Arc<ServerConfig>, Error> {
        let mut servers = self.servers.lock();
        if let Some(server) = servers.get(host) {
            return Ok(server.clone());
        }
        let server = Arc::new(self.new_server(host)?);
        if servers.len() < MAX_CACHED_HOSTS {
            servers.insert(host.to_owned(), server.clone());
        }
        Ok(server)
    }

    fn new_server(&self, host: &str) -> Result<ServerConfig, Error> {
        let names = if LOOPBACK_NAMES.contains(&host) { &LOOPBACK_NAMES[..] } else { &[host] };
        let mut params =
            certificate_params("runpen", names.iter().map(|name| name.to_string()).collect())?;
        // Python verifies strictly, and refuses a certificate without these extensions.
        params.use_authority_key_identifier_extension = true;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let key_pair = new_key_pair()?;
        let certificate = params.signed_by(&key_pair, &self.issuer)?;
        let mut server = ServerConfig::builder_with_provider(crypto())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(
                vec![certificate.der().clone()],
                PrivateKeyDer::Pkcs8(key_pair.serialize_der().into()),
            )?;
        server.alpn_protocols = vec![b"http/1.1".to_vec()];
        Ok(server)
    }
}

/// The cryptography for all of runpen's TLS.
#[expect(
    deprecated,
    reason = "ring has no post-quantum exchange, but builds with a C compiler alone"
)]
pub fn crypto() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

/// P-256 is the one curve that every client takes.
fn new_key_pair() -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
}

fn certificate_params(name: &str, hosts: Vec<String>) -> Result<CertificateParams, rcgen::Error> {
    let mut params = CertificateParams::new(hosts)?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    let now = OffsetDateTime::now_utc();
    params.not_before = now - Duration::days(2);
    params.not_after = now + Duration::days(365);
    Ok(params)
}
