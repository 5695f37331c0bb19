//! Answers from a recording. Nothing here can reach the network.

use std::collections::HashSet;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use http::request::Parts;
use http::{HeaderName, HeaderValue, Method, Response, StatusCode, header};
use runpen_proxy::{Body, Origin, full, then};
use runpen_replay::Matcher;
use runpen_store::Ending;
use runpen_timeline::Timeline;

use super::Traffic;
use super::exchange::{Exchange, ModelCall, learn_credentials};
use crate::lock;
use crate::recorder::StepOf;

/// How much longer than in the recording a client gets to abandon an answer again.
const GRACE: Duration = Duration::from_secs(5);

pub struct Recorded {
    pub(super) timeline: Arc<Timeline>,
    matcher: Mutex<Matcher>,
    served_catalogues: Mutex<HashSet<usize>>,
    has_missed: AtomicBool,
}

impl Recorded {
    pub fn new(timeline: Arc<Timeline>) -> io::Result<Self> {
        let matcher = Mutex::new(Matcher::new(timeline.clone())?);
        Ok(Self {
            timeline,
            matcher,
            served_catalogues: Mutex::default(),
            has_missed: false.into(),
        })
    }

    pub(super) fn has_missed(&self) -> bool {
        self.has_missed.load(Ordering::Relaxed)
    }

    pub(super) async fn model_call(
        &self,
        traffic: &Traffic,
        origin: &Origin,
        call: ModelCall,
        head: &Parts,
    ) -> Response<Body> {
        let recorder = &traffic.recorder;
        learn_credentials(&recorder.masker, head);
        let found =
            lock(&self.matcher).take(&call.thread, call.dialect, &recorder.masker.mask(&call.body));
        let Some(recorded) = found.map(|at| &self.timeline.exchanges[at]) else {
            let step = call.next_step();
            let exchange = Exchange::begin(recorder, origin, head, call, step, None);
            self.has_missed.store(true, Ordering::Relaxed);
            return exchange
                .answer(traffic.final_error("the recording has no answer to this request"))
                .await;
        };
        let step = recorded.request.step.map_or(StepOf::Side, StepOf::Given);
        let exchange =
            Exchange::begin(recorder, origin, head, call, step, Some(recorded.request.exchange));
        let took = recorded.ended_us.map_or(0, |ended| ended.saturating_sub(recorded.started_us));
        let abandoned = tokio::time::sleep(Duration::from_micros(took) + GRACE);

        let Some((answer, status)) = recorded.response.as_ref().zip(recorded.status()) else {
            abandoned.await;
            return exchange
                .answer(traffic.final_error("the recording ends before this request's answer"))
                .await;
        };
        let bytes = match self.timeline.run.body(answer.body) {
            Ok(bytes) => bytes.into(),
            Err(error) => return exchange.answer(traffic.final_error(&error.to_string())).await,
        };
        let mut response = Response::new(match answer.ending.clone() {
            Ending::Complete | Ending::Unreachable(_) => full(bytes),
            Ending::Broken(why) => then(bytes, async { Err(why) }),
            Ending::ClientLeft => then(bytes, async {
                abandoned.await;
                Ok(())
            }),
        });
        *response.status_mut() = StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_GATEWAY);
        let headers = response.headers_mut();
        headers.extend(answer.headers.iter().filter_map(|(name, value)| {
            Some((HeaderName::try_from(name).ok()?, HeaderValue::from_bytes(value.bytes()).ok()?))
        }));
        headers.remove(header::CONTENT_LENGTH);
        if answer.decoded {
            headers.remove(header::CONTENT_ENCODING);
        }
        // There is nobody to be considerate to.
        if !recorded.succeeded() {
            headers.insert(header::RETRY_AFTER, HeaderValue::from_static("0"));
            headers.insert("retry-after-ms", HeaderValue::from_static("1"));
        }
        exchange.answer(response).await
    }

    /// The recorded replies at one URL come in their order, and the last one repeats.
    pub(super) fn catalogue(&self, method: &Method, url: &str) -> Option<Response<Body>> {
        let mut all = self
            .timeline
            .catalogues
            .iter()
            .enumerate()
            .filter(|(_, it)| it.method == method.as_str() && it.url == url);
        let mut served = lock(&self.served_catalogues);
        let (_, catalogue) = all.clone().find(|(at, _)| served.insert(*at)).or(all.next_back())?;
        let mut response = Response::builder().status(catalogue.status);
        if let Some(content_type) = &catalogue.content_type {
            response = response.header(header::CONTENT_TYPE, content_type);
        }
        response.body(full(self.timeline.run.objects.get(catalogue.content).ok()?)).ok()
    }
}
