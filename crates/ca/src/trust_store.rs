//! Reads certificates out of the files in which people keep them, and writes them for other clients.

use base64::Engine;
use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use sha1::{Digest, Sha1};

/// A certificate in DER.
pub type Certificate = CertificateDer<'static>;

/// The password that Java's own store has, and that people therefore give for any other.
const JAVA_PASSWORD: &str = "changeit";
/// How a DER sequence starts whose length takes two bytes, as a certificate's does.
const LONG_SEQUENCE: [u8; 2] = [0x30, 0x82];

/// The certificates in a file of PEM or DER, or in a Java key store that is not encrypted. Nothing
/// else in the file is returned, so a private key beside them stays behind.
pub fn certificates_in(file: &[u8]) -> Vec<Certificate> {
    let mut found: Vec<_> = Certificate::pem_slice_iter(file).flatten().collect();
    if found.is_empty() {
        return embedded_certificates(file);
    }
    found.retain(is_well_formed);
    found
}

/// Both of Java's formats hold each certificate as plain DER, between fields that do not matter here.
fn embedded_certificates(mut rest: &[u8]) -> Vec<Certificate> {
    let mut found = Vec::new();
    while let [first, second, high, low, ..] = *rest {
        let len = 4 + usize::from(u16::from_be_bytes([high, low]));
        let candidate = rest.get(..len).filter(|_| [first, second] == LONG_SEQUENCE);
        match candidate.map(CertificateDer::from).filter(is_well_formed) {
            Some(certificate) => {
                found.push(certificate.into_owned());
                rest = &rest[len..];
            }
            None => rest = &rest[1..],
        }
    }
    found
}

fn is_well_formed(certificate: &CertificateDer<'_>) -> bool {
    RootCertStore::empty().add(certificate.as_ref().into()).is_ok()
}

pub fn pem_bundle(certificates: &[Certificate]) -> Vec<u8> {
    let mut bundle = Vec::new();
    for certificate in certificates {
        bundle.extend(b"-----BEGIN CERTIFICATE-----\n");
        let text = base64::engine::general_purpose::STANDARD.encode(certificate);
        for line in text.as_bytes().chunks(64) {
            bundle.extend(line);
            bundle.push(b'\n');
        }
        bundle.extend(b"-----END CERTIFICATE-----\n");
    }
    bundle
}

/// A trust store in the JKS format, which every version of Java reads, also without a password.
pub fn java_trust_store(certificates: &[Certificate]) -> Vec<u8> {
    const MAGIC: u32 = 0xfeed_feed;
    const VERSION: u32 = 2;
    const TRUSTED_CERTIFICATE: u32 = 2;
    const CREATED_MS: u64 = 0;
    /// A text that the format adds to its checksum.
    const SALT: &str = "Mighty Aphrodite";

    let with_len = |text: &str| [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat();
    let mut store = [MAGIC, VERSION, certificates.len() as u32].map(u32::to_be_bytes).concat();
    for (alias, certificate) in certificates.iter().enumerate() {
        store.extend(TRUSTED_CERTIFICATE.to_be_bytes());
        store.extend(with_len(&alias.to_string()));
        store.extend(CREATED_MS.to_be_bytes());
        store.extend(with_len("X.509"));
        store.extend((certificate.len() as u32).to_be_bytes());
        store.extend(certificate.as_ref());
    }
    let password: Vec<_> = JAVA_PASSWORD.encode_utf16().flat_map(u16::to_be_bytes).collect();
    let checksum = Sha1::new().chain_update(password).chain_update(SALT).chain_update(&store);
    store.extend(checksum.finalize());
    store
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Authority;

    #[test]
    fn certificates_are_read_from_each_kind_of_file_and_a_key_is_not() {
        let pems = ["one", "two"].map(|name| Authority::new(name).unwrap().certificate_pem());
        let key = rcgen::KeyPair::generate().unwrap();
        let mixed = [&*pems[0], &key.serialize_pem(), &pems[1]].concat().replace('\n', "\r\n");
        let both = certificates_in(mixed.as_bytes());
        assert_eq!(pem_bundle(&both), pems.concat().as_bytes());
        assert_eq!(certificates_in(&java_trust_store(&both)), both);
        assert_eq!(certificates_in(&both[1]), both[1..]);
        for rubbish in [&key.serialize_der(), &b"\x30\x82\xff\xff"[..], &both[0][..99], b""] {
            assert_eq!(certificates_in(rubbish), []);
        }
    }
}
