//! The replies that shaped a recorded agent's requests, served again.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use http::{Method, Response, header};
use runpen_proxy::{Body, full};
use runpen_timeline::Timeline;

use crate::lock;

pub struct Catalogues {
    recorded: Arc<Timeline>,
    served: Mutex<HashSet<usize>>,
}

impl Catalogues {
    pub fn new(recorded: Arc<Timeline>) -> Self {
        Self { recorded, served: Mutex::default() }
    }

    /// The recorded replies at one URL come in their order, and the last one repeats.
    pub(super) fn reply(&self, method: &Method, url: &str) -> Option<Response<Body>> {
        let mut all = self
            .recorded
            .catalogues
            .iter()
            .enumerate()
            .filter(|(_, it)| it.method == method.as_str() && it.url == url);
        let mut served = lock(&self.served);
        let (_, catalogue) = all.clone().find(|(at, _)| served.insert(*at)).or(all.next_back())?;
        let mut response = Response::builder().status(catalogue.status);
        if let Some(content_type) = &catalogue.content_type {
            response = response.header(header::CONTENT_TYPE, content_type);
        }
        response.body(full(self.recorded.run.objects.get(catalogue.content).ok()?)).ok()
    }
}
