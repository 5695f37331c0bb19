//! The values with which a listed setting is harmless.

use std::net::IpAddr;
use std::path::Path;

use crate::folders::is_dot_git;
use crate::place::{Place, resolve_without_links};

/// Git runs any other strategy as the program `git-merge-NAME`.
const BUILT_IN_STRATEGIES: &[&str] = &["octopus", "ort", "ours", "recursive", "resolve", "subtree"];
const MERGE_OPTIONS: &[&str] = &[
    "--commit",
    "--ff",
    "--ff-only",
    "--log",
    "--no-commit",
    "--no-edit",
    "--no-ff",
    "--no-squash",
    "--squash",
];
/// Git runs any other scheme as the program `git-remote-SCHEME`, or takes it for a folder.
const NETWORK_SCHEMES: &[&str] = &["git", "git+ssh", "http", "https", "ssh", "ssh+git"];

#[derive(Clone, Copy)]
pub enum ValueRule {
    /// Switches, numbers, sizes, colours and the names of modes.
    Words,
    /// Text that git only stores or shows.
    Text,
    /// The name of a ref, or a pattern of such names.
    RefName,
    /// The name of a remote, or a [`ValueRule::NetworkUrl`].
    Remote,
    /// The address of a repository on another machine.
    NetworkUrl,
    /// A refspec that writes, and so prunes, only remote-tracking refs.
    FetchRefspec,
    /// A refspec that neither forces nor deletes.
    PushRefspec,
    MergeStrategy,
    MergeOptions,
    OneOf(&'static [&'static str]),
    /// What git itself writes for a submodule: the way from its git folder to its folder in the project.
    SubmoduleWorkTree,
}

impl ValueRule {
    pub fn accepts(self, value: &str, place: Place<'_>) -> bool {
        match self {
            Self::Words => has_only(value, " #+,-.:=_") && !value.contains("::"),
            Self::Text => !value.contains(|c: char| c.is_control() && !matches!(c, '\n' | '\t')),
            Self::RefName => is_ref_name(value),
            Self::Remote => value == "." || is_remote(value),
            Self::NetworkUrl => is_network_url(value),
            Self::FetchRefspec => {
                is_refspec(value.strip_prefix(['+', '^']).unwrap_or(value))
                    && value.split_once(':').is_none_or(|(_, to)| to.starts_with("refs/remotes/"))
            }
            Self::PushRefspec => is_refspec(value),
            Self::MergeStrategy => is_built_in_strategy(value),
            Self::MergeOptions => value.split(' ').all(|option| MERGE_OPTIONS.contains(&option)),
            Self::OneOf(values) => values.contains(&value),
            Self::SubmoduleWorkTree => is_submodule_work_tree(value.as_ref(), place),
        }
    }
}

/// Whether `text` has only ASCII letters, digits and the characters in `others`.
pub fn has_only(text: &str, others: &str) -> bool {
    text.chars().all(|c| c.is_ascii_alphanumeric() || others.contains(c))
}

pub fn is_built_in_strategy(name: &str) -> bool {
    BUILT_IN_STRATEGIES.contains(&name)
}

/// Whether this is a remote's plain name, or the address of another machine.
pub fn is_remote(text: &str) -> bool {
    let is_name = text.starts_with(char::is_alphanumeric)
        && text.chars().all(|c| c.is_alphanumeric() || "-./_".contains(c))
        && !text.contains("..");
    is_name || is_network_url(text)
}

fn is_ref_name(name: &str) -> bool {
    let is_forbidden = |c: char| c.is_control() || " :?[\\^~".contains(c);
    name == "."
        || !name.is_empty()
            && !name.starts_with(['+', '-', '.', '/'])
            && !name.contains("..")
            && !name.contains(is_forbidden)
}

fn is_refspec(refspec: &str) -> bool {
    refspec.splitn(2, ':').all(is_ref_name)
}

/// Whether git reaches this address through the network, with no helper of the address's choosing.
pub fn is_network_url(url: &str) -> bool {
    let (authority, path) = match url.split_once("://") {
        Some((scheme, _)) if !NETWORK_SCHEMES.contains(&scheme) => return false,
        Some((_, rest)) => rest.split_once('/').unwrap_or((rest, "")),
        // Without a scheme, only `host:path` is not a folder. `helper::place` names a program.
        None => match url.split_once(':') {
            Some((authority, path)) if !path.starts_with(':') => (authority, path),
            _ => return false,
        },
    };
    let (login, host_and_port) = authority.rsplit_once('@').unwrap_or(("", authority));
    let (host, port) = match host_and_port.strip_prefix('[') {
        Some(bracketed) => bracketed.split_once(']').unwrap_or_default(),
        None => host_and_port.split_once(':').unwrap_or((host_and_port, "")),
    };
    // Ssh may put the login and the host into a shell command, such as the user's `ProxyCommand`.
    has_only(login, "%+-.:=_")
        && has_only(port, ":")
        && is_other_machine(host)
        && ![login, path].iter().any(|part| part.starts_with('-'))
        && !path.contains(char::is_control)
}

/// An address of this machine leads to its folders as surely as a path does.
fn is_other_machine(host: &str) -> bool {
    if let Ok(address) = host.parse::<IpAddr>().map(|address| address.to_canonical()) {
        return !address.is_loopback() && !address.is_unspecified();
    }
    let last_label = host.trim_end_matches('.').rsplit('.').next().unwrap_or_default();
    // A name whose last label starts with a digit may be an address in another notation, as `127.1` is.
    host.starts_with(|c: char| c.is_ascii_alphanumeric())
        && has_only(host, "-._")
        && last_label.starts_with(|c: char| c.is_ascii_alphabetic())
        && !last_label.eq_ignore_ascii_case("localhost")
}

fn is_submodule_work_tree(value: &Path, place: Place<'_>) -> bool {
    let is_submodule = place.git_folder.iter().any(|name| name == "modules");
    let Some(target) = resolve_without_links(place.git_folder, value) else { return false };
    let mut below_a_root =
        place.work_trees.iter().filter_map(|root| target.strip_prefix(root).ok());
    is_submodule
        && !place.git_folder.starts_with(&target)
        && below_a_root.any(|path| path != Path::new("") && !path.iter().any(is_dot_git))
}
