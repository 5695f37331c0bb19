//! Tells the addresses and names at which clouds serve a machine's own credentials.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

const IPV4_SERVICES: [Ipv4Addr; 8] = [
    // Nearly every cloud.
    Ipv4Addr::new(169, 254, 169, 254),
    // The roles of an ECS task and of an EKS pod.
    Ipv4Addr::new(169, 254, 170, 2),
    Ipv4Addr::new(169, 254, 170, 23),
    // Tencent, Scaleway, Alibaba, Oracle, and Azure's wire server.
    Ipv4Addr::new(169, 254, 0, 23),
    Ipv4Addr::new(169, 254, 42, 42),
    Ipv4Addr::new(100, 100, 100, 200),
    Ipv4Addr::new(192, 0, 0, 192),
    Ipv4Addr::new(168, 63, 129, 16),
];

/// Whether a cloud is known to have its metadata service at `address`.
pub(crate) fn is_metadata_address(address: IpAddr) -> bool {
    let is_ipv6_service = |v6: Ipv6Addr| {
        matches!(
            v6.segments(),
            // AWS, Google, Scaleway and Oracle.
            [0xfd00, 0xec2, ..]
                | [0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254]
                | [0xfd00, 0x42, 0, 0, 0, 0, 0, 0x42]
                | [0xfd00, 0xc1, 0, 0, 0, 0, 0xa9fe, 0xa9fe]
                // OpenStack and Akamai.
                | [0xfe80, 0, 0, 0, 0, 0, 0xa9fe, 0xa9fe]
                | [0xfd00, 0xa9fe, 0xa9fe, ..]
        )
    };
    matches!(address, IpAddr::V6(v6) if is_ipv6_service(v6))
        || ipv4_in(address).iter().any(|v4| IPV4_SERVICES.contains(v4))
}

/// Whether `address` is link-local, where any cloud may have such a service, or is a known one's.
pub(crate) fn is_link_local_or_metadata(address: IpAddr) -> bool {
    matches!(address, IpAddr::V6(v6) if v6.is_unicast_link_local())
        || ipv4_in(address).iter().any(Ipv4Addr::is_link_local)
        || is_metadata_address(address)
}

/// Whether `host`, in lower case, is a name that clouds give their metadata service.
pub(crate) fn is_metadata_name(host: &str) -> bool {
    const FIRST_LABELS: [&str; 2] = ["metadata", "instance-data"];
    const NAMES: [&str; 2] = ["api.metadata.cloud.ibm.com", "data-server"];
    NAMES.contains(&host)
        || host.split('.').next().is_some_and(|first| FIRST_LABELS.contains(&first))
}

/// The IPv4 addresses that `address` is, or stands for.
fn ipv4_in(address: IpAddr) -> Vec<Ipv4Addr> {
    let v6 = match address {
        IpAddr::V4(v4) => return vec![v4],
        IpAddr::V6(v6) => v6,
    };
    let v4 = |high: u16, low: u16| Ipv4Addr::from(u32::from(high) << 16 | u32::from(low));
    match v6.segments() {
        // 6to4.
        [0x2002, high, low, ..] => vec![v4(high, low)],
        // Teredo has a server's address, and a client's with its bits flipped.
        [0x2001, 0, server_high, server_low, _, _, high, low] => {
            vec![v4(server_high, server_low), v4(!high, !low)]
        }
        // Compatible, mapped, translated, NAT64 and ISATAP addresses.
        [0, 0, 0, 0, 0 | 0xffff, 0 | 0xffff, high, low]
        | [0x64, 0xff9b, .., high, low]
        | [.., 0 | 0x200, 0x5efe, high, low] => vec![v4(high, low)],
        _ => Vec::new(),
    }
}
