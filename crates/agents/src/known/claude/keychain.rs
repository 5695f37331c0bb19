//! Finds Claude Code's login in the macOS keychain, where it looks before it looks in its file.

use runpen_files::find_programs;
use runpen_files::platform::KEYCHAIN_PROGRAM;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::keychain::KeychainItem;
use crate::settings::parse_settings;
use crate::{AgentSetup, SetupContext};

const SERVICE: &str = "Claude Code-credentials";

/// The keychain's item with its content, if there is one. If it cannot be read, `setup` gets a warning.
pub(super) fn find_login(
    context: &SetupContext<'_>,
    setup: &mut AgentSetup,
) -> Option<(KeychainItem, Value)> {
    // The demo and `doctor` have a home of their own, and must not find the user's login.
    if context.home != context.box_home {
        return None;
    }
    // The host runs this program, also where the agent's own programs are an image's.
    let search_path = context.env.get("PATH").map_or("/usr/bin".as_ref(), |path| path.as_os_str());
    let program = find_programs(KEYCHAIN_PROGRAM?.as_ref(), search_path)
        .find(|program| !context.is_writable(program))?;
    let folder = context
        .variable("CLAUDE_SECURESTORAGE_CONFIG_DIR")
        .or_else(|| context.variable("CLAUDE_CONFIG_DIR"));
    let item = KeychainItem {
        program,
        service: service_for(folder.as_deref()),
        account: context.variable("USER")?,
    };
    let problem = match item.read().transpose()?.map(|bytes| parse_settings(&bytes)) {
        Ok(Ok(stored)) => return Some((item, stored)),
        Ok(Err(_)) => "it is damaged; log in again with the plain `claude`".to_owned(),
        Err(error) => error.to_string(),
    };
    setup.warnings.push(format!("cannot read Claude Code's login in the keychain: {problem}"));
    None
}

/// Each config folder that a variable names has an item of its own.
fn service_for(folder: Option<&str>) -> String {
    match folder {
        Some(folder) => format!("{SERVICE}-{}", hex::encode(&Sha256::digest(folder)[..4])),
        None => SERVICE.to_owned(),
    }
}

#[test]
fn another_config_folder_has_another_item() {
    assert_eq!(service_for(None), "Claude Code-credentials");
    assert_eq!(service_for(Some("/Users/me/work")), "Claude Code-credentials-b6542e25");
}
