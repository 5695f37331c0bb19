//! What Linux tells of the TCP sockets in this process's network. Elsewhere, nothing is found.

use std::net::IpAddr;

use parking_lot::Mutex;

use crate::protocol::{Freshness, Sockets};

/// How `/proc/net/tcp` writes the state of a listening socket.
const LISTENING: &str = "0A";

/// The port of each of the helper's own listeners.
static OWN_PORTS: Mutex<Vec<u16>> = Mutex::new(Vec::new());

pub(crate) fn note_own(port: u16) {
    OWN_PORTS.lock().push(port);
}

/// The ports at which something answers on loopback, in order.
pub fn listening_ports() -> Vec<u16> {
    ports_in(&[read("tcp"), read("tcp6")].concat())
}

/// The box's sockets. Listing them walks a table of the whole machine, which takes milliseconds. So
/// that is skipped if the helper has them all, and a recent list may do while their number stays the same.
pub(crate) fn sockets(freshness: Freshness) -> Sockets {
    static LAST: Mutex<(usize, Vec<u16>)> = Mutex::new((0, Vec::new()));
    let counts = [read("sockstat"), read("sockstat6")].concat();
    let of_tcp = counts.lines().filter(|line| line.starts_with("TCP"));
    let in_use = of_tcp.filter_map(|line| line.split(' ').nth(2)?.parse::<usize>().ok()).sum();
    let own_ports = OWN_PORTS.lock().clone();
    let mut last = LAST.lock();
    if in_use == own_ports.len() {
        *last = (in_use, own_ports);
    } else if freshness == Freshness::Exact || last.0 != in_use {
        *last = (in_use, listening_ports());
    }
    let failed_connections = failed_connections_in(&read("snmp")).unwrap_or(0);
    Sockets { listening: last.1.clone(), failed_connections }
}

fn read(table: &str) -> String {
    std::fs::read_to_string(format!("/proc/net/{table}")).unwrap_or_default()
}

fn ports_in(table: &str) -> Vec<u16> {
    let port_of = |line: &str| {
        let fields: Vec<_> = line.split_whitespace().take(4).collect();
        let [_, local, _, LISTENING] = fields[..] else { return None };
        let (address, port) = local.split_once(':')?;
        let address = parse_address(address)?.to_canonical();
        let is_on_loopback = address.is_loopback() || address.is_unspecified();
        u16::from_str_radix(port, 16).ok().filter(|_| is_on_loopback)
    };
    let mut ports: Vec<_> = table.lines().filter_map(port_of).collect();
    ports.sort_unstable();
    ports.dedup();
    ports
}

/// The kernel writes an address as words of 32 bits, each in the machine's own byte order.
fn parse_address(hex: &str) -> Option<IpAddr> {
    let mut bytes = Vec::new();
    for start in (0..hex.len()).step_by(8) {
        bytes.extend(u32::from_str_radix(hex.get(start..start + 8)?, 16).ok()?.to_ne_bytes());
    }
    match <[u8; 4]>::try_from(bytes) {
        Ok(v4) => Some(v4.into()),
        Err(bytes) => Some(<[u8; 16]>::try_from(bytes).ok()?.into()),
    }
}

/// The table has a line of names for TCP, and then a line of their values.
fn failed_connections_in(table: &str) -> Option<u64> {
    let mut lines = table.lines().filter(|line| line.starts_with("Tcp:"));
    let column = lines.next()?.split(' ').position(|name| name == "AttemptFails")?;
    lines.next()?.split(' ').nth(column)?.parse().ok()
}

#[cfg(all(test, target_endian = "little"))]
mod tests {
    use super::*;

    #[test]
    fn only_a_listener_that_loopback_reaches_counts() {
        let table = "  sl  local_address rem_address   st
           0: 0100007F:1538 00000000:0000 0A
           1: 00000000:0BB8 00000000:0000 0A
           2: 0501A8C0:0050 00000000:0000 0A
           3: 0100007F:9C40 0100007F:1538 01
           0: 00000000000000000000000001000000:1F90 00000000000000000000000000000000:0000 0A
           1: 0000000000000000FFFF00000100007F:0BB8 00000000000000000000000000000000:0000 0A";
        assert_eq!(ports_in(table), [3000, 5432, 8080]);
    }

    #[test]
    fn the_count_is_found_by_its_name() {
        let table = "Ip: A\nIp: 1\nTcp: ActiveOpens AttemptFails CurrEstab\nTcp: 9 4 1\n";
        assert_eq!(failed_connections_in(table), Some(4));
        assert_eq!(failed_connections_in(""), None);
    }
}
