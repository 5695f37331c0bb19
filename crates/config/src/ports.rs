//! Merges the ports from the settings with those from `-p`.

use runpen_run::{Net, Port};

/// The ports to offer on the host. A flag wins over a setting for the same port of the host.
pub fn merge_ports(from_settings: &[Port], from_flags: &[Port], net: Net) -> Vec<Port> {
    let is_overridden =
        |port: &Port| from_flags.iter().any(|flag| flag.on_host == port.on_host && flag != port);
    let mut ports = [from_settings, from_flags].concat();
    ports.retain(|port| !is_overridden(port));
    ports.sort_by_key(|port| port.on_host);
    ports.dedup();
    if net == Net::Host {
        // A server in the box is at its own port already.
        ports.retain(|port| port.on_host.port() != port.in_box);
    }
    ports
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(from_settings: &[&str], from_flags: &[&str], net: Net, expected: &[&str]) {
        let parse = |ports: &[&str]| -> Vec<Port> {
            ports.iter().map(|port| port.parse().unwrap()).collect()
        };
        assert_eq!(merge_ports(&parse(from_settings), &parse(from_flags), net), parse(expected));
    }

    #[test]
    fn a_flag_wins_over_a_setting_for_the_same_port_of_the_host() {
        check(&["9000"], &["3000"], Net::Public, &["3000", "9000"]);
        check(&["3000"], &["3000"], Net::Public, &["3000"]);
        check(&["8080:80"], &["8080:81"], Net::Public, &["8080:81"]);
        check(&["8080:80"], &["8081:80"], Net::Model, &["8080:80", "8081:80"]);
    }

    #[test]
    fn on_the_hosts_network_only_a_port_with_another_number_is_offered() {
        check(&["3000"], &["8080:80", "5000"], Net::Host, &["8080:80"]);
    }
}
