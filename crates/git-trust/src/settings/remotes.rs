//! The verdicts that depend on which remotes a config has: on a remote's address, and on a setting
//! that names a remote.

use runpen_sandbox::split_git_key;

use super::keys::{REMOTES, matches};
use super::listing::{Settings, values_of};
use super::values::is_network_url;

/// The remotes of a config that a box has changed, and of its `trusted` versions.
pub struct Remotes<'a> {
    pub trusted: &'a [Settings],
    pub now: &'a Settings,
}

impl Remotes<'_> {
    /// Whether a new value may stay. `None` if the remotes make no difference to that.
    pub fn verdict(&self, key: &str, value: &str) -> Option<bool> {
        let (_, name, _) = split_git_key(key);
        if matches("remote.*.url", key) || matches("remote.*.pushurl", key) {
            // A new address would send the user's next push to a place of the box's choice.
            if self.had(&url_key(name?)) {
                return Some(false);
            }
            // A remote that was renamed keeps its address.
            return self.is_users_url(value).then_some(true);
        }
        if value == "." || !REMOTES.iter().any(|pattern| matches(pattern, key)) {
            return None;
        }
        let urls = values_of(self.now, &url_key(value));
        let has_only_urls = |is_fine: &dyn Fn(&str) -> bool| {
            !urls.is_empty() && urls.iter().all(|url| is_fine(url))
        };
        let is_users = !urls.is_empty() && self.had(&url_key(value))
            || has_only_urls(&|url| self.is_users_url(url));
        let redirects = match name {
            Some(branch) => self.had(&format!("branch.{branch}.remote")),
            None => self.users_urls().next().is_some(),
        };
        // Git takes a name that has no address for a folder.
        let leads_to_network = is_network_url(value) || has_only_urls(&is_network_url);
        (!is_users && (redirects || !leads_to_network)).then_some(false)
    }

    fn had(&self, key: &str) -> bool {
        self.trusted.iter().any(|settings| settings.contains_key(key))
    }

    fn users_urls(&self) -> impl Iterator<Item = &String> {
        let settings = self.trusted.iter().flatten();
        settings.filter(|(key, _)| matches("remote.*.url", key)).flat_map(|(_, urls)| urls)
    }

    fn is_users_url(&self, url: &str) -> bool {
        self.users_urls().any(|known| known == url)
    }
}

fn url_key(remote: &str) -> String {
    format!("remote.{remote}.url")
}
