//! The replies that shaped a recorded agent's requests, served again.

use std::collections::HashSet;
use std::sync::Arc;

use http::{Method, Response, header};
use parking_lot::Mutex;
use runpen_proxy::{Body, full};
use runpen_timeline::Timeline;

pub struct AuxResponses {
    recorded: Arc<Timeline>,
    served: Mutex<HashSet<usize>>,
}

impl AuxResponses {
    pub fn new(recorded: Arc<Timeline>) -> Self {
        Self { recorded, served: Mutex::default() }
    }

    /// The recorded replies at one URL come in their order, and the last one repeats.
    pub fn reply(&self, method: &Method, url: &str) -> Option<Response<Body>> {
        let mut all = self
            .recorded
            .aux_responses
            .iter()
            .enumerate()
            .filter(|(_, it)| it.method == method.as_str() && it.url == url);
        let mut served = self.served.lock();
        let (_, catalogue) = all.clone().find(|(at, _)| served.insert(*at)).or(all.next_back())?;
        let mut response = Response::builder().status(catalogue.status);
        if let Some(content_type) = &catalogue.content_type {
            response = response.header(header::CONTENT_TYPE, content_type);
        }
        response.body(full(self.recorded.record.objects.get(catalogue.content).ok()?)).ok()
    }
}
