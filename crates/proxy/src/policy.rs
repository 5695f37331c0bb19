//! Which addresses the box may reach without the user naming them.

use std::net::{IpAddr, Ipv4Addr};

use parking_lot::RwLock;

use crate::metadata::{is_link_local_or_metadata, is_metadata_address, is_metadata_name};
use crate::origin::{HostRule, Origin};

/// The network policy of a run.
pub struct Policy {
    /// The hosts that the user has allowed.
    named: RwLock<Vec<HostRule>>,
    /// The reach of every other host.
    pub(crate) unnamed: Reach,
}

/// Which of a name's addresses may be dialled, from the fewest to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    /// The name is not even looked up, since a lookup can carry data out.
    Nowhere,
    Public,
    /// All addresses but this machine's own and the link-local ones, where metadata services are.
    Remote,
    /// All addresses but those of the known metadata services.
    AllButMetadata,
    Anywhere,
}

impl Reach {
    pub(crate) fn allows(self, address: IpAddr) -> bool {
        let is_local = match address.to_canonical() {
            IpAddr::V4(v4) => v4.is_loopback() || v4.octets()[0] == 0,
            IpAddr::V6(v6) => v6.is_loopback() || v6.is_unspecified(),
        };
        match self {
            Self::Nowhere => false,
            Self::Public => is_public_address(address),
            Self::Remote => !is_local && !is_link_local_or_metadata(address),
            Self::AllButMetadata => !is_metadata_address(address),
            Self::Anywhere => true,
        }
    }
}

impl Policy {
    /// `unnamed` is [`Reach::Anywhere`] where the clients have the host's network anyway. What is
    /// forwarded must then still be public, or named.
    pub fn new(named: Vec<HostRule>, unnamed: Reach) -> Self {
        Self { named: named.into(), unnamed }
    }

    pub(crate) fn allow(&self, rule: HostRule) {
        self.named.write().push(rule);
    }

    /// The widest reach that a rule gives `origin`, and at least `unnamed`. A wildcard gives less than
    /// a whole name, since anybody may be able to point a name under it at this machine. Only a rule
    /// that plainly names a metadata service reaches one, since the owner of any other name could
    /// point it there once it has been allowed.
    pub(crate) fn reach(&self, origin: &Origin, unnamed: Reach) -> Reach {
        let named = self.named.read();
        let reach_of = |rule: &HostRule| {
            if rule.host.starts_with('*') {
                Reach::Remote
            } else if rule.host.parse::<IpAddr>().is_ok() || is_metadata_name(&rule.host) {
                Reach::Anywhere
            } else {
                Reach::AllButMetadata
            }
        };
        named.iter().filter(|rule| rule.matches(origin)).map(reach_of).fold(unnamed, Reach::max)
    }
}

fn is_public_address(address: IpAddr) -> bool {
    if is_link_local_or_metadata(address) {
        return false;
    }
    let v6 = match address {
        IpAddr::V4(v4) => return is_public_v4(v4),
        IpAddr::V6(v6) => v6,
    };
    let embedded =
        |high: u16, low: u16| is_public_v4(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)));
    match v6.segments() {
        // Mapped, NAT64 and 6to4 addresses lead to the IPv4 address inside them.
        [0, 0, 0, 0, 0, 0xffff, high, low]
        | [0x64, 0xff9b, 0, 0, 0, 0, high, low]
        | [0x2002, high, low, ..] => embedded(high, low),
        [first, ..] => first & 0xe000 == 0x2000,
    }
}

fn is_public_v4(address: Ipv4Addr) -> bool {
    // Besides loopback, private and link-local: "this host", carrier-grade NAT (which Tailscale
    // and one cloud's metadata service use), protocol assignments, and multicast and above.
    !(address.is_loopback()
        || address.is_private()
        || address.is_link_local()
        || matches!(
            address.octets(),
            [0, ..] | [100, 64..128, ..] | [192, 0, 0, _] | [224..=255, ..]
        ))
}

/// Judges by its ending a name that only the user's proxy can resolve.
pub fn is_public_name(host: &str) -> bool {
    const PRIVATE_ENDINGS: &[&str] = &[
        "localhost",
        "local",
        "localdomain",
        "internal",
        "intranet",
        "lan",
        "home",
        "corp",
        "private",
        "arpa",
        "svc",
    ];
    host.rsplit_once('.').is_some_and(|(_, ending)| {
        // No real name ends in a number, but `0x7f.1` is an address to many resolvers.
        ending.starts_with(|c: char| c.is_ascii_alphabetic()) && !PRIVATE_ENDINGS.contains(&ending)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses() {
        let private: &[&str] = &[
            "127.0.0.1",
            "127.9.9.9",
            "0.0.0.0",
            "10.1.2.3",
            "172.16.0.1",
            "172.31.255.255",
            "192.168.1.1",
            "169.254.169.254",
            "100.100.100.200",
            "192.0.0.192",
            "168.63.129.16",
            "224.0.0.1",
            "255.255.255.255",
            "::1",
            "::",
            "fe80::1",
            "fd00:ec2::254",
            "ff02::1",
            "::ffff:127.0.0.1",
            "::127.0.0.1",
            "64:ff9b::a00:1",
            "2002:c0a8:101::",
        ];
        let public: &[&str] = &[
            "1.1.1.1",
            "172.32.0.1",
            "100.128.0.1",
            "2606:4700::1",
            "::ffff:8.8.8.8",
            "64:ff9b::808:808",
        ];
        for (addresses, expected) in [(private, false), (public, true)] {
            for address in addresses {
                assert_eq!(is_public_address(address.parse().unwrap()), expected, "{address}");
            }
        }
    }

    #[test]
    fn a_wildcard_reaches_a_private_network_but_never_this_machine() {
        let policy = Policy::new(
            ["*.corp.example", "db.example:5432"].map(|rule| rule.parse().unwrap()).into(),
            Reach::Nowhere,
        );
        let may_dial = |host, port, address: &str| {
            policy
                .reach(&Origin::new(false, host, port), policy.unnamed)
                .allows(address.parse().unwrap())
        };
        assert!(
            may_dial("a.corp.example", 80, "10.0.0.1") && may_dial("db.example", 5432, "127.0.0.1")
        );
        for address in
            ["127.0.0.1", "0.0.0.0", "169.254.169.254", "::1", "::ffff:127.0.0.1", "fe80::1"]
        {
            assert!(!may_dial("a.corp.example", 80, address), "{address}");
        }
        assert!(!may_dial("db.example", 80, "1.1.1.1") && !may_dial("corp.example", 80, "1.1.1.1"));
    }

    #[test]
    fn an_allowed_name_does_not_lead_to_a_metadata_service() {
        for (rule, host, address, is_dialled) in [
            ("db.example", "db.example", "169.254.169.254", false),
            ("db.example", "db.example", "::ffff:169.254.169.254", false),
            ("db.example", "db.example", "fd00:ec2::254", false),
            ("*.example", "db.example", "100.100.100.200", false),
            ("*.example", "db.example", "fd00:ec2::254", false),
            // Podman gives its host a link-local address.
            ("host.containers.internal", "host.containers.internal", "169.254.1.2", true),
            // A user who names the service itself means it.
            ("169.254.169.254", "169.254.169.254", "169.254.169.254", true),
            ("metadata.google.internal", "metadata.google.internal", "169.254.169.254", true),
        ] {
            let policy = Policy::new(vec![rule.parse().unwrap()], Reach::Public);
            let reach = policy.reach(&Origin::new(false, host, 80), policy.unnamed);
            assert_eq!(reach.allows(address.parse().unwrap()), is_dialled, "{rule} at {address}");
        }
    }

    #[test]
    fn names() {
        for name in [
            "localhost",
            "a.localhost",
            "wiki",
            "metadata.google.internal",
            "nas.local",
            "0x7f.1",
            "2130706433",
        ] {
            assert!(!is_public_name(name), "{name}");
        }
        assert!(is_public_name("api.anthropic.com"));
        assert!(is_public_name("localhost.example.com"));
    }
}
