//! The names and addresses that mean "this machine" on the host.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use runpen_proxy::AllowHint;

/// A list that blocks advertisers may point thousands of names at this machine.
const MAX_LINES: usize = 200;
const MAX_ADDRESSES: usize = 64;

/// The addresses of the host's interfaces, apart from loopback and link-local ones. Only Linux tells.
pub fn own_addresses() -> Vec<IpAddr> {
    addresses_in(&read("/proc/net/fib_trie"), &read("/proc/net/if_inet6"))
}

/// The lines of `/etc/hosts` that name the host, each with the address that it has in a box.
pub fn own_names(own_addresses: &[IpAddr]) -> Vec<(IpAddr, Vec<String>)> {
    let hostname = rustix::system::uname().nodename().to_string_lossy().into_owned();
    names_in(&read("/etc/hosts"), &hostname, own_addresses)
}

fn read(file: &str) -> String {
    String::from_utf8_lossy(&std::fs::read(file).unwrap_or_default()).into_owned()
}

/// In the table of IPv4 routes, the line after one of the host's own addresses says so.
fn addresses_in(routes: &str, ipv6_addresses: &str) -> Vec<IpAddr> {
    let pairs = routes.lines().zip(routes.lines().skip(1));
    let local = pairs.filter(|(_, kind)| kind.contains("/32 host LOCAL"));
    let v4 = local.filter_map(|(line, _)| line.rsplit(' ').next()?.parse().ok());
    let v6 = ipv6_addresses.lines().filter_map(|line| {
        Some(IpAddr::from(Ipv6Addr::from(u128::from_str_radix(line.split(' ').next()?, 16).ok()?)))
    });
    let mut addresses: Vec<IpAddr> = v4.chain(v6).collect();
    // No hint is given for a link-local address.
    addresses.retain(|address| !address.is_loopback() && is_plain(&address.to_string()));
    addresses.sort();
    addresses.dedup();
    addresses.truncate(MAX_ADDRESSES);
    addresses
}

fn is_plain(host: &str) -> bool {
    AllowHint::new(host, 80, &[]).is_some()
}

fn names_in(hosts: &str, hostname: &str, own_addresses: &[IpAddr]) -> Vec<(IpAddr, Vec<String>)> {
    let mut lines = Vec::new();
    for line in hosts.trim_start_matches('\u{feff}').lines() {
        let mut words = line.split('#').next().unwrap_or_default().split_whitespace();
        let Some(Ok(address)) = words.next().map(str::parse::<IpAddr>) else { continue };
        if !address.is_loopback() && !own_addresses.contains(&address) {
            continue;
        }
        let names: Vec<_> = words
            .filter(|name| *name != "localhost" && is_plain(name))
            .map(str::to_owned)
            .collect();
        // A server that listens at the machine's name must be where `-p` looks for it.
        let keeps_address = address.is_loopback() && !names.iter().any(|name| name == hostname);
        if !names.is_empty() {
            lines.push((if keeps_address { address } else { Ipv4Addr::LOCALHOST.into() }, names));
        }
    }
    lines.truncate(MAX_LINES);
    let is_listed = lines.iter().flat_map(|(_, names)| names).any(|name| name == hostname);
    if !is_listed && hostname != "localhost" && is_plain(hostname) {
        lines.push((Ipv4Addr::LOCALHOST.into(), vec![hostname.to_owned()]));
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_hosts_own_addresses_are_taken() {
        let routes = "Local:\n  +-- 0.0.0.0/0 3 0 5\n |-- 127.0.0.1\n /32 host LOCAL\n |-- 192.168.1.0\n /24 link UNICAST
            |-- 192.168.1.5\n /32 host LOCAL\n |-- 169.254.3.4\n /32 host LOCAL\n |-- 192.168.1.5\n /32 host LOCAL";
        let ipv6 = "00000000000000000000000000000001 01 80 10 80 lo
fe800000000000000000000000000007 02 40 20 80 eth0\nfd000000000000000000000000000005 02 40 00 80 eth0";
        let found: Vec<_> = addresses_in(routes, ipv6).iter().map(IpAddr::to_string).collect();
        assert_eq!(found, ["192.168.1.5", "fd00::5"]);
    }

    #[test]
    fn only_the_names_of_this_machine_are_taken() {
        let check = |hosts: &str, expected: &[&str]| {
            let lines = names_in(hosts, "desk", &["192.168.1.5".parse().unwrap()]);
            let lines =
                lines.iter().map(|(address, names)| format!("{address} {}", names.join(" ")));
            assert_eq!(Vec::from_iter(lines), expected);
        };
        check(
            "127.0.0.1 localhost\n10.0.0.1 db\n0.0.0.0 ads.example\nnonsense",
            &["127.0.0.1 desk"],
        );
        check(
            "\u{feff}127.0.1.1\tdesk.corp desk\r\n127.0.0.2 shop.test # api\n::1 localhost six\n192.168.1.5 lan a,b",
            &["127.0.0.1 desk.corp desk", "127.0.0.2 shop.test", "::1 six", "127.0.0.1 lan"],
        );
    }
}
