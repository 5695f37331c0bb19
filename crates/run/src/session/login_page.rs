//! Shows an agent's login page in the user's browser, and no other page.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use runpen_host::Machine;
use runpen_proxy::{HostRule, Origin};

/// If `url` is an agent's login page, the port on loopback that it will send the browser back to.
/// Any other page would let the box send anything anywhere, with the user's cookies.
pub fn login_callback(url: &str) -> Option<Option<u16>> {
    Origin::of_url(url).filter(|it| {
        it.tls
            && runpen_agents::NAMED
                .iter()
                .any(|agent| agent.profile().login_hosts.contains(&&*it.host))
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
