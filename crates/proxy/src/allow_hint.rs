//! The one source of advice to allow a host.
//!
//! The box chooses which hosts it asks for, and so what the user is advised to allow. Advice is
//! therefore given only for a plain name or address that is not known to lead to a link-local
//! address or a metadata service. Anything that cannot be read as such gets none.

use std::net::{IpAddr, Ipv4Addr};

use crate::metadata::{is_link_local_or_metadata, is_metadata_name};
use crate::origin::{HostRule, Origin};

const MAX_NAME_LEN: usize = 253;

/// A host and port that the user may be advised to allow.
#[derive(Clone, Debug, PartialEq)]
pub struct AllowHint {
    /// `HOST:PORT`, as one word for a shell.
    word: String,
}

impl AllowHint {
    /// `resolved` are the addresses that `host` was seen to have, if it was looked up.
    pub fn new(host: &str, port: u16, resolved: &[IpAddr]) -> Option<Self> {
        let origin = Origin::new(false, host, port);
        let is_harmless = match origin.host.parse() {
            Ok(address) => !is_link_local_or_metadata(address),
            Err(_) => {
                is_plain_name(&origin.host)
                    && !is_metadata_name(&origin.host)
                    && !spells_link_local_address(&origin.host)
            }
        };
        if !is_harmless || resolved.iter().copied().any(is_link_local_or_metadata) {
            return None;
        }
        let address = origin.host_and_port();
        Some(Self { word: if address.starts_with('[') { format!("'{address}'") } else { address } })
    }

    /// Like [`AllowHint::new`], for a `HOST:PORT` from a record.
    pub fn of_address(address: &str) -> Option<Self> {
        let HostRule { host, port } = address.parse().ok()?;
        Self::new(&host, port?, &[])
    }

    /// The option that allows the host in a new run.
    pub fn option(&self) -> String {
        format!("--allow-host {}", self.word)
    }

    /// The command that allows the host in a run that is under way.
    pub fn command(&self) -> String {
        format!("runpen allow {}", self.word)
    }
}

/// Whether `host` is a DNS name and nothing else. To many resolvers, one that ends in a number is
/// an address, as `0xa9.254.43518` is.
fn is_plain_name(host: &str) -> bool {
    let is_label = |label: &str| {
        !label.is_empty()
            && !label.starts_with('-')
            && label.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
    };
    let is_number =
        |label: &str| label.starts_with("0x") || label.chars().all(|c| c.is_ascii_digit());
    host.len() <= MAX_NAME_LEN
        && host.split('.').all(is_label)
        && !host.rsplit('.').next().is_some_and(is_number)
}

/// Whether a name has such an address in it. Services like nip.io resolve a name to that address.
fn spells_link_local_address(host: &str) -> bool {
    let words: Vec<_> = host.split(['.', '-']).collect();
    let in_decimal = words.windows(4).filter_map(|four| four.join(".").parse().ok());
    let in_hex = words
        .iter()
        .filter(|word| word.len() == 8)
        .filter_map(|word| u32::from_str_radix(word, 16).ok())
        .map(|bits| Ipv4Addr::from(bits).into());
    let as_ipv6 = host.split('.').filter_map(|label| label.replace('-', ":").parse().ok());
    in_decimal.chain(in_hex).chain(as_ipv6).any(is_link_local_or_metadata)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_link_local_or_metadata_host_is_advised_in_any_spelling() {
        let addresses = [
            "169.254.169.254",
            "169.254.0.1",
            "169.254.169.254.",
            "100.100.100.200",
            "192.0.0.192",
            "168.63.129.16",
            "fe80::1",
            "[FEBF::1]",
            "fe80::1%eth0",
            "[fe80::1%25eth0]",
            "fd00:ec2::254",
            "fd00:0ec2:0:0:0:0:0:23",
            "fd20:ce::254",
        ];
        let embedded = [
            "::ffff:169.254.169.254",
            "[::ffff:a9fe:a9fe]",
            "::169.254.169.254",
            "::ffff:0:169.254.169.254",
            "::ffff:100.100.100.200",
            "64:ff9b::a9fe:a9fe",
            "64:ff9b:1::a9fe:a9fe",
            "2002:a9fe:a9fe::1",
            "2001:0:808:808::5601:5601",
            "2001:db8::5efe:a9fe:a9fe",
        ];
        let odd_spellings = [
            "2852039166",
            "0xa9fea9fe",
            "0XA9FEA9FE",
            "0251.0376.0251.0376",
            "0xa9.0xfe.0xa9.0xfe",
            "169.254.43518",
            "169.16689662",
            "169.254.169.0254",
            "169%2e254%2e169%2e254",
            "１６９.２５４.１６９.２５４",
            "a@169.254.169.254",
            " 169.254.169.254",
            "a.example --allow-host 169.254.169.254",
            "*.internal",
            "",
        ];
        let names = [
            "metadata",
            "metadata.google.internal",
            "Metadata.Google.Internal.",
            "metadata.goog",
            "metadata.tencentyun.com",
            "instance-data",
            "instance-data.ec2.internal",
            "api.metadata.cloud.ibm.com",
            "169.254.169.254.nip.io",
            "app-169-254-169-254.sslip.io",
            "a9fea9fe.nip.io",
            "fd00-ec2--254.sslip.io",
        ];
        for host in [&addresses[..], &embedded, &odd_spellings, &names].concat() {
            assert_eq!(AllowHint::new(host, 80, &[]), None, "{host}");
            assert_eq!(AllowHint::of_address(&format!("{host}:80")), None, "{host}");
        }
    }

    #[test]
    fn a_name_is_not_advised_if_any_of_its_addresses_is_link_local() {
        let hint = |addresses: &[&str]| {
            let addresses: Vec<_> = addresses.iter().map(|text| text.parse().unwrap()).collect();
            AllowHint::new("db.example", 80, &addresses)
        };
        assert!(hint(&["10.0.0.1", "::1"]).is_some());
        for address in ["169.254.169.254", "::ffff:169.254.1.1", "fe80::1", "100.100.100.200"] {
            assert_eq!(hint(&["10.0.0.1", address]), None, "{address}");
        }
    }

    #[test]
    fn any_other_host_is_advised() {
        for (host, word) in [
            ("DB.internal.", "db.internal:80"),
            ("localhost", "localhost:80"),
            ("my_db1", "my_db1:80"),
            ("3f2a9c", "3f2a9c:80"),
            ("docs.metadata.example", "docs.metadata.example:80"),
            ("10-0-0-1.nip.io", "10-0-0-1.nip.io:80"),
            ("127.0.0.1", "127.0.0.1:80"),
            ("100.100.100.100", "100.100.100.100:80"),
            ("::1", "'[::1]:80'"),
            ("[fd12::1]", "'[fd12::1]:80'"),
        ] {
            let hint = AllowHint::new(host, 80, &[]).unwrap();
            assert_eq!(hint.option(), format!("--allow-host {word}"));
            assert_eq!(hint.command(), format!("runpen allow {word}"));
            assert_eq!(AllowHint::of_address(word.trim_matches('\'')), Some(hint));
        }
    }
}
