//! Sends the model calls of a fork, or of a resumed conversation, to its [`Target`].

use std::sync::Arc;

use runpen_agents::AgentSetup;
use runpen_host::Error;
use runpen_timeline::Timeline;

use crate::modes::fork::target::Target;
use crate::traffic::aux_responses::AuxResponses;
use crate::traffic::network::Network;
use crate::traffic::sources::provider::{OtherProvider, ProviderSource};
use crate::traffic::translation::{KeyPlaceholder, Translation};

/// With another provider, leaves the run only that one's key. The agent's own keys are still known, and
/// so masked, but may be sent nowhere.
pub fn use_only_targets_key(setup: &mut AgentSetup, target: &Target) {
    let Target::OtherProvider { destination, key } = target else { return };
    for own_key in &mut setup.keys {
        own_key.urls.clear();
    }
    setup.keys.extend(key.clone());
    setup.logins.clear();
    setup.key_commands.clear();
    // A cloud's hosts stay known as the old provider's, which must get nothing more.
    setup.base_urls.extend(setup.clouds.drain(..).flat_map(|account| account.urls));
    setup.base_urls.push(destination.url.clone());
}

/// `parent` is the run that has the conversation.
pub fn provider_source(
    target: &Target,
    network: Network,
    parent: &Arc<Timeline>,
) -> Result<ProviderSource, Error> {
    let Target::OtherProvider { destination, key } = target else {
        return Ok(ProviderSource::fitting(network));
    };
    let key =
        key.clone().map(|key| KeyPlaceholder { placeholder: key.placeholder, header: key.header });
    let other_provider = OtherProvider {
        translation: Translation::new(destination.clone(), key)?,
        recorded: AuxResponses::new(parent.clone()),
    };
    Ok(ProviderSource::translating(network, other_provider))
}
