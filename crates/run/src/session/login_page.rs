//! Shows an agent's login page in the user's browser, and no other page.

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};

use runpen_agents::KNOWN;
use runpen_guest::channel::Channel;
use runpen_host::Machine;
use runpen_proxy::{HostRule, Origin};

use crate::network::box_probe::BoxProbe;
use crate::network::port::Port;
use crate::session::published_port::PublishedPort;

/// More than anybody tries to log in during one run.
const MAX_LOGINS: usize = 5;
const FIRST_UNPRIVILEGED_PORT: u16 = 1024;

/// A box's way to the user's browser. The default shows no page.
#[derive(Default)]
pub struct LoginPages {
    browser: Option<Browser>,
    logins_left: AtomicUsize,
}

impl LoginPages {
    /// A browser is never taken from the `writable` folders, where the box could have put it.
    pub fn new(machine: &Machine, writable: &[&Path]) -> Self {
        Self { browser: Browser::find(machine, writable), logins_left: MAX_LOGINS.into() }
    }

    /// If `url` is a login page, publishes its callback port and opens it in the browser. Returns
    /// whether the page is being shown.
    pub fn show(&self, url: &str, channel: &Channel, probe: &BoxProbe) -> bool {
        let Some(page) = LoginPage::parse(url) else { return false };
        if !self.take_login() {
            return false;
        }
        if let Some(port) = page.callback_port {
            let callback = Port { on_host: (Ipv4Addr::LOCALHOST, port).into(), in_box: port };
            if let Ok(callback) = PublishedPort::bind(callback) {
                let _ = callback.serve(channel.clone(), probe);
            }
        }
        self.browser.as_ref().is_some_and(|browser| browser.open(url))
    }

    /// Counts one login, unless none is left.
    fn take_login(&self) -> bool {
        self.logins_left
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(1))
            .is_ok()
    }
}

#[derive(Debug, PartialEq)]
struct LoginPage {
    /// The port on loopback to which the page will send the browser back, if it does so.
    callback_port: Option<u16>,
}

impl LoginPage {
    /// `None` unless `url` is a known agent's login page. Any other page would let the box send
    /// anything anywhere, with the user's cookies.
    fn parse(url: &str) -> Option<Self> {
        let origin = Origin::of_url(url)?;
        let is_on_login_host = origin.tls
            && KNOWN.iter().any(|agent| agent.profile().login_hosts.contains(&&*origin.host))
            && url.starts_with(&format!("https://{}/", origin.host));
        let (path, query) = url.split_once('?')?;
        if !is_on_login_host || !path.contains("auth") {
            return None;
        }
        let (_, redirect) =
            form_urlencoded::parse(query.as_bytes()).find(|(name, _)| name == "redirect_uri")?;
        let callback = Origin::of_url(&redirect).filter(|callback| {
            HostRule::from(callback).is_loopback() && callback.port >= FIRST_UNPRIVILEGED_PORT
        });
        Some(Self { callback_port: callback.map(|callback| callback.port) })
    }
}

struct Browser {
    program: PathBuf,
    /// The browser gets this machine's variables.
    machine: Machine,
}

impl Browser {
    fn find(machine: &Machine, writable: &[&Path]) -> Option<Self> {
        let preferred = machine.env.get("BROWSER").and_then(|name| name.to_str());
        let program = [preferred, Some("xdg-open")]
            .into_iter()
            .flatten()
            .filter(|name| !name.is_empty())
            .find_map(|name| machine.find_trusted(name, writable))?;
        Some(Self { program, machine: machine.clone() })
    }

    /// Returns whether the browser was started.
    fn open(&self, url: &str) -> bool {
        let spawned = Command::new(&self.program)
            .arg(url)
            .env_clear()
            .envs(&self.machine.env)
            .current_dir("/")
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
        let Ok(mut child) = spawned else { return false };
        std::thread::spawn(move || child.wait());
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_login_page_is_shown() {
        let redirect = "redirect_uri=http%3A%2F%2Flocalhost%3A1455%2Fauth%2Fcallback";
        assert_eq!(
            LoginPage::parse(&format!("https://auth.openai.com/oauth/authorize?a=b&{redirect}")),
            Some(LoginPage { callback_port: Some(1455) })
        );
        assert_eq!(
            LoginPage::parse(
                "https://claude.ai/oauth/authorize?redirect_uri=https://claude.ai/code"
            ),
            Some(LoginPage { callback_port: None })
        );
        for page in [
            "https://example.com/oauth",
            "https://claude.ai.example.com/oauth",
            "https://claude.ai/new",
            "https://a@claude.ai/oauth",
            "file:///oauth",
        ] {
            assert_eq!(LoginPage::parse(&format!("{page}?{redirect}")), None, "{page}");
        }
    }
}
