//! The hosts that the network policy has refused: for the note on a command, and again in a replay.

use std::collections::HashMap;
use std::sync::OnceLock;

use parking_lot::Mutex;
use runpen_proxy::{AllowHint, Failure, Origin, Refusal};
use runpen_timeline::Timeline;

const MAX_REMEMBERED: usize = 64;

#[derive(Default)]
pub struct Refusals {
    /// How many there have been, and the advice on the newest, each with its number.
    of_commands: Mutex<(u64, Vec<(u64, AllowHint)>)>,
    /// In a replay, the hosts and ports that its recording was refused, each with any advice.
    recorded: OnceLock<HashMap<(String, u16), Option<AllowHint>>>,
}

impl Refusals {
    pub fn note(&self, failure: Option<&Failure>) {
        let Some(Failure::Refused(Refusal { hint: Some(hint), .. })) = failure else { return };
        let (count, newest) = &mut *self.of_commands.lock();
        *count += 1;
        newest.retain(|(_, earlier)| earlier != hint);
        newest.push((*count, hint.clone()));
        if newest.len() > MAX_REMEMBERED {
            newest.remove(0);
        }
    }

    pub fn count(&self) -> u64 {
        self.of_commands.lock().0
    }

    /// The advice on each host that was refused after there had been `count` refusals.
    pub fn since(&self, count: u64) -> Vec<AllowHint> {
        let (_, newest) = &*self.of_commands.lock();
        newest.iter().filter(|(number, _)| *number > count).map(|(_, hint)| hint.clone()).collect()
    }

    /// Has each host that `recorded` was refused be refused in the same words.
    pub fn repeat(&self, recorded: &Timeline) {
        let refused = recorded.network_requests.iter().filter(|request| request.refused);
        let origins = std::collections::HashSet::<_>::from_iter(
            refused.map(|request| (&request.host, request.port)),
        );
        let with_advice =
            |(host, port): (&String, u16)| ((host.clone(), port), recorded.allow_hint(host, port));
        self.recorded.get_or_init(|| origins.into_iter().map(with_advice).collect());
    }

    /// How a request to `origin` fails while there is no network.
    pub fn while_offline(&self, origin: &Origin) -> Failure {
        match self
            .recorded
            .get()
            .and_then(|refused| refused.get(&(origin.host.clone(), origin.port)))
        {
            Some(hint) => {
                Failure::Refused(Refusal { address: origin.host_and_port(), hint: hint.clone() })
            }
            None => Failure::Offline,
        }
    }
}
