//! The certificate by which the host proves itself to a gateway that asks for one.

use std::sync::Arc;

use rustls::ClientConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};

/// A chain of certificates, with the private key of the first.
#[derive(Clone)]
pub struct ClientCertificate(Arc<CertifiedKey>);

impl ClientCertificate {
    /// Both arguments may be the same text. An error says what is wrong, and quotes nothing.
    pub fn from_pem(chain: &[u8], key: &[u8]) -> Result<Self, &'static str> {
        let chain = CertificateDer::pem_slice_iter(chain).collect::<Result<Vec<_>, _>>();
        let chain =
            chain.ok().filter(|chain| !chain.is_empty()).ok_or("the certificate is not PEM")?;
        let key = PrivateKeyDer::from_pem_slice(key).map_err(|_| "the key is not PEM")?;
        match CertifiedKey::from_der(chain, key, &runpen_ca::crypto()) {
            Ok(certified) => Ok(Self(certified.into())),
            Err(rustls::Error::InconsistentKeys(_)) => Err("the key is not the certificate's"),
            Err(_) => Err("it must be X.509 version 3, with a key of RSA, P-256, P-384 or Ed25519"),
        }
    }

    /// `config`, but with this certificate on offer.
    pub(crate) fn offered_by(&self, config: &ClientConfig) -> Arc<ClientConfig> {
        let mut config = config.clone();
        config.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(self.0.clone()));
        Arc::new(config)
    }
}
