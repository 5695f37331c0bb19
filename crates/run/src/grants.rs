//! What a live box is given besides its doors: ports, the user's ssh-agent, a browser for a login,
//! and a socket on the host by which `runpen allow` adds more. A replay gets none of them.

use std::fmt;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::str::FromStr;

use runpen_proxy::{HostRule, Origin};
use runpen_store::Launch;
use serde::{Deserialize, Serialize};

use crate::aftermath::Aftermath;
use crate::scratch::Scratch;
use crate::{Error, Machine, Plan, layout};

/// A port of the box's loopback, as the host offers it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Port {
    pub on_host: SocketAddr,
    pub in_box: u16,
}

impl FromStr for Port {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || {
            let mut parts = text.trim().rsplitn(3, ':');
            let number = |it: &str| it.parse().ok().filter(|port| *port != 0);
            let in_box = number(parts.next()?)?;
            let on_host = parts.next().map_or(Some(in_box), number)?;
            let address = parts
                .next()
                .filter(|it| *it != "localhost")
                .map_or(Some(IpAddr::V4(Ipv4Addr::LOCALHOST)), |it| {
                    it.trim_matches(['[', ']']).parse().ok()
                })?;
            Some(Self { on_host: SocketAddr::new(address, on_host), in_box })
        };
        parse().ok_or("expected PORT, HOST_PORT:BOX_PORT or ADDRESS:HOST_PORT:BOX_PORT, such as `3000` or `8080:80`")
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.on_host, self.in_box)
    }
}

impl Port {
    pub(crate) fn listen(self) -> Result<(TcpListener, u16), Error> {
        let listener = TcpListener::bind(self.on_host).map_err(|error| {
            Error::new(format!("cannot listen on {}: {error}", self.on_host))
                .hint(format!("give the host another port: `-p OTHER:{}`", self.in_box))
        })?;
        listener.set_nonblocking(true)?;
        Ok((listener, self.in_box))
    }
}

#[derive(Default)]
pub struct Grants {
    pub ports: Vec<(TcpListener, u16)>,
    pub ssh_agent: Option<PathBuf>,
    pub control: Option<UnixListener>,
    /// The program that shows a page, with the host's variables.
    pub browser: Option<(PathBuf, Machine)>,
}

impl Grants {
    pub fn new(
        machine: &Machine,
        plan: &Plan,
        launch: &Launch,
        scratch: &Scratch,
    ) -> Result<Self, Error> {
        let named =
            machine.env.get("BROWSER").and_then(|it| it.to_str()).filter(|it| !it.is_empty());
        let browser = named
            .into_iter()
            .chain(["xdg-open"])
            .find_map(|it| machine.find_trusted(it, &layout::writable_roots(launch)));
        Ok(Self {
            ports: plan.ports.iter().map(|it| it.listen()).collect::<Result<_, _>>()?,
            ssh_agent: plan.ssh_agent.clone(),
            control: Some(at_control(scratch.path(), UnixListener::bind)?),
            browser: browser.map(|it| (it, machine.clone())),
        })
    }
}

/// One line of JSON on the control socket. The answer is a line with the error, or null.
#[derive(Serialize, Deserialize)]
pub struct Widening {
    pub ports: Vec<Port>,
    pub hosts: Vec<String>,
}

pub fn at_control<T>(scratch: &Path, act: impl FnOnce(PathBuf) -> io::Result<T>) -> io::Result<T> {
    runpen_files::platform::at_socket(scratch, "control.socket", act)
}

/// Widens the project's newest live box, or the one named. Gives its name, unless there is none.
pub fn widen(
    machine: &Machine,
    project: &Path,
    run: Option<&str>,
    ports: &[Port],
    hosts: &[HostRule],
) -> Result<Option<String>, Error> {
    let mut folders: Vec<_> = std::fs::read_dir(machine.state.join("scratch"))
        .into_iter()
        .flatten()
        .flatten()
        .map(|it| it.path())
        .collect();
    folders.sort_by_key(|it| it.join("lock").metadata().and_then(|it| it.modified()).ok());
    let live = folders.iter().rev().find_map(|folder| {
        let aftermath = Aftermath::read(folder).filter(|it| {
            run.map_or(it.project.path() == project, |run| it.name.starts_with(run))
        })?;
        Some((aftermath.name, at_control(folder, UnixStream::connect).ok()?))
    });
    let Some((name, mut socket)) = live else { return Ok(None) };
    let widening =
        Widening { ports: ports.into(), hosts: hosts.iter().map(HostRule::to_string).collect() };
    writeln!(socket, "{}", serde_json::to_string(&widening).map_err(Error::new)?)?;
    let mut answer = String::new();
    BufReader::new(socket).read_line(&mut answer)?;
    match serde_json::from_str(&answer)
        .map_err(|_| Error::new(format!("run {name} has just ended")))?
    {
        Some((message, hint)) => Err(Error { message, hint }),
        None => Ok(Some(name)),
    }
}

/// If `url` is an agent's login page, the port on loopback that it will send the browser back to.
/// Any other page would let the box send anything anywhere, with the user's cookies.
pub fn login_callback(url: &str) -> Option<Option<u16>> {
    Origin::of_url(url).filter(|it| {
        it.tls
            && runpen_agents::NAMED.iter().any(|agent| agent.login_hosts().contains(&&*it.host))
            && url.starts_with(&format!("https://{}/", it.host))
    })?;
    let (path, query) = url.split_once('?')?;
    let (_, back) = form_urlencoded::parse(query.as_bytes())
        .find(|(name, _)| name == "redirect_uri")
        .filter(|_| path.contains("auth"))?;
    Some(
        Origin::of_url(&back)
            .filter(|it| HostRule::from(it).is_loopback() && it.port >= 1024)
            .map(|it| it.port),
    )
}

pub fn show_page((program, machine): &(PathBuf, Machine), url: &str) -> bool {
    let mut command = Command::new(program);
    command
        .arg(url)
        .env_clear()
        .envs(&machine.env)
        .current_dir("/")
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    command.spawn().map(|mut child| std::thread::spawn(move || child.wait())).is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_login_page_is_shown() {
        let back = "redirect_uri=http%3A%2F%2Flocalhost%3A1455%2Fauth%2Fcallback";
        assert_eq!(
            login_callback(&format!("https://auth.openai.com/oauth/authorize?a=b&{back}")),
            Some(Some(1455))
        );
        assert_eq!(
            login_callback("https://claude.ai/oauth/authorize?redirect_uri=https://claude.ai/code"),
            Some(None)
        );
        for page in [
            "https://example.com/oauth",
            "https://claude.ai.example.com/oauth",
            "https://claude.ai/new",
            "https://a@claude.ai/oauth",
            "file:///oauth",
        ] {
            assert_eq!(login_callback(&format!("{page}?{back}")), None, "{page}");
        }
    }
}
