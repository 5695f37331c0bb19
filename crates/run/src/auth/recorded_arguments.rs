//! Keeps the URLs in a run's recorded arguments from taking a key that today's settings send elsewhere.
//!
//! A fork starts its agent with the arguments that the user once gave it, and those may name a
//! provider, as `codex -c openai_base_url=…` does. The key is today's, and may be meant for another.

use std::collections::BTreeSet;
use std::ffi::OsString;

use runpen_agents::AgentSetup;
use runpen_proxy::Origin;

/// Takes from the credentials of `setup` each URL that only `args` name, if `today` ties that
/// credential to a URL of the user's own choice. `today` is the set-up with no arguments.
///
/// Returns the origins that only `args` name, and that still get a credential.
pub fn prefer_todays_urls(
    setup: &mut AgentSetup,
    today: &AgentSetup,
    args: &[OsString],
) -> BTreeSet<String> {
    let args: Vec<_> = args.iter().map(|arg| arg.to_string_lossy().to_lowercase()).collect();
    let mut still_sent_to = BTreeSet::new();
    let mut settle = |urls: &mut Vec<String>, todays_urls: Option<&Vec<String>>| {
        let todays_urls = todays_urls.map_or(&[][..], Vec::as_slice);
        let is_chosen_today = todays_urls.iter().any(|url| today.base_urls.contains(url));
        urls.retain(|url| {
            let Some(origin) = Origin::of_url(url) else { return true };
            let is_todays =
                todays_urls.iter().any(|url| Origin::of_url(url).as_ref() == Some(&origin));
            if is_todays || !args.iter().any(|arg| arg.contains(&origin.host)) {
                return true;
            }
            if !is_chosen_today {
                still_sent_to.insert(origin.to_string());
            }
            !is_chosen_today
        });
        if is_chosen_today && urls.is_empty() {
            urls.extend_from_slice(todays_urls);
        }
    };
    for key in &mut setup.keys {
        let todays = today.keys.iter().find(|todays| todays.real == key.real);
        settle(&mut key.urls, todays.map(|todays| &todays.urls));
    }
    for command in &mut setup.key_commands {
        let todays = today.key_commands.iter().find(|todays| todays.command == command.command);
        settle(&mut command.urls, todays.map(|todays| &todays.urls));
    }
    for account in &mut setup.clouds {
        let todays = today.clouds.iter().find(|todays| todays.cloud == account.cloud);
        settle(&mut account.urls, todays.map(|todays| &todays.urls));
    }
    for login in setup.logins.iter_mut().filter(|login| login.is_stored()) {
        let todays = today.logins.iter().find(|todays| todays.file == login.file);
        settle(&mut login.urls, todays.map(|todays| &todays.urls));
    }
    still_sent_to
}

#[cfg(test)]
mod tests {
    use runpen_agents::ProviderKey;
    use runpen_secrets::Secret;

    use super::*;

    const VENDOR: &str = "https://vendor.test";
    const OLD: &str = "https://old.test";
    const NEW: &str = "https://new.test";

    fn with_key_for(url: &str) -> AgentSetup {
        let key = ProviderKey {
            placeholder: "placeholder".into(),
            real: Secret::new("real"),
            urls: vec![url.into()],
            header: None,
        };
        let base_urls = if url == VENDOR { Vec::new() } else { vec![url.into()] };
        AgentSetup { keys: vec![key], base_urls, ..AgentSetup::default() }
    }

    #[test]
    fn todays_settings_beat_a_url_in_the_recorded_arguments() {
        let names_old = "openai_base_url=https://OLD.test/v1";
        for (arg, todays_url, goes_to, is_said) in [
            (names_old, NEW, NEW, false),
            (names_old, OLD, OLD, false),
            // Today's settings choose nothing, so the user's own arguments still do.
            (names_old, VENDOR, OLD, true),
            // The argument only picks one of today's files.
            ("--profile=work", NEW, OLD, false),
        ] {
            let mut setup = with_key_for(OLD);
            let said = prefer_todays_urls(&mut setup, &with_key_for(todays_url), &[arg.into()]);
            assert_eq!(setup.keys[0].urls, [goes_to], "{arg} with {todays_url}");
            assert_eq!(said.contains(OLD), is_said, "{arg} with {todays_url}");
        }
    }
}
