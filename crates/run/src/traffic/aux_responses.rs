//! Serves a recording's auxiliary responses: those that are no model's, but shape the agent's requests.

use std::collections::HashSet;
use std::sync::Arc;

use http::{Method, Response, header};
use parking_lot::Mutex;
use runpen_proxy::{Body, full};
use runpen_timeline::Timeline;

pub struct AuxResponses {
    recorded: Arc<Timeline>,
    /// The indexes of the recorded responses that have been served.
    served: Mutex<HashSet<usize>>,
}

impl AuxResponses {
    pub fn new(recorded: Arc<Timeline>) -> Self {
        Self { recorded, served: Mutex::default() }
    }

    /// The next recorded response for `url`. The responses come in order, and the last one repeats.
    pub fn next_for(&self, method: &Method, url: &str) -> Option<Response<Body>> {
        let mut candidates = self
            .recorded
            .aux_responses
            .iter()
            .enumerate()
            .filter(|(_, response)| response.method == method.as_str() && response.url == url);
        let mut served = self.served.lock();
        let unserved = candidates.clone().find(|(index, _)| !served.contains(index));
        let (index, stored) = unserved.or(candidates.next_back())?;
        served.insert(index);
        let mut response = Response::builder().status(stored.status);
        if let Some(content_type) = &stored.content_type {
            response = response.header(header::CONTENT_TYPE, content_type);
        }
        response.body(full(self.recorded.record.objects.get(stored.content).ok()?)).ok()
    }
}
