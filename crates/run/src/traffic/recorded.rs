//! Answers from a recording. Nothing here can reach the network.

use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use http::request::Parts;
use http::{HeaderName, HeaderValue, Response, StatusCode, header};
use runpen_agents::AUXILIARY_THREAD;
use runpen_proxy::{Body, Origin, full, then};
use runpen_replay::Matcher;
use runpen_store::{Ending, Moment};

use super::exchange::{Exchange, ModelCall, learn_credentials};
use super::{Catalogues, Traffic};
use crate::guide::Guide;
use crate::lock;
use crate::recorder::StepOf;

/// How much longer than in the recording a client gets to abandon an answer again.
const GRACE: Duration = Duration::from_secs(30);

pub struct Recorded {
    pub(super) guide: Arc<Guide>,
    matcher: Mutex<Matcher>,
    pub(super) catalogues: Catalogues,
}

impl Recorded {
    pub fn new(guide: Arc<Guide>) -> io::Result<Self> {
        let matcher = Mutex::new(Matcher::new(guide.recorded.clone())?);
        Ok(Self { catalogues: Catalogues::new(guide.recorded.clone()), guide, matcher })
    }

    /// Gives the call back if the recording has no answer to it, and the run may go on live.
    pub(super) async fn model_call(
        &self,
        traffic: &Traffic,
        origin: &Origin,
        mut call: ModelCall,
        head: &Parts,
    ) -> Result<Response<Body>, Box<ModelCall>> {
        let (recorder, guide, timeline) = (&traffic.recorder, &self.guide, &self.guide.recorded);
        learn_credentials(&recorder.masker, head);
        let body = lock(&guide.handles)
            .request_as_recorded(&call.body)
            .map_or(call.body.clone(), Into::into);
        let found =
            lock(&self.matcher).take(&call.thread, call.dialect, &recorder.masker.mask(&body));
        let may_go_live = traffic.then.is_some();
        let Some(recorded) = found.map(|at| &timeline.exchanges[at]) else {
            // A title that the recording never asked for changes nothing.
            if call.thread != AUXILIARY_THREAD {
                guide.part();
            }
            if may_go_live && guide.has_parted() {
                return Err(call.into());
            }
            let step = call.next_step();
            let exchange = Exchange::begin(recorder, origin, head, call, step, None);
            return Ok(exchange
                .answer(traffic.final_error("the recording has no answer to this request"))
                .await);
        };
        lock(&guide.handles)
            .learn(&call.conversation, || timeline.conversation(recorded).unwrap_or_default());
        // A run that may go live is kept, and must have what its agent really sent.
        if !may_go_live {
            call.body = body;
        }
        let (number, step) = (recorded.request.exchange, recorded.request.step);
        let mut exchange = Exchange::begin(
            recorder,
            origin,
            head,
            call,
            step.map_or(StepOf::Side, StepOf::Given),
            Some(number),
        );
        guide.asked(number);
        exchange.checkpointed().await;
        if let Some((step, objects)) = step.zip(recorder.objects()) {
            if !may_go_live
                && !timeline.launch.switches.no_fs
                && guide.differs_at(step, &recorder.newest_trees(), objects)
            {
                guide.part();
                return Ok(exchange.answer(traffic.final_error("the replay has diverged")).await);
            }
            guide.effects.after(Moment::Step(step));
        }
        // Nothing that came before its first byte can have needed it.
        let chunks = recorded
            .response
            .as_ref()
            .and_then(|it| timeline.run.body(it.chunks).ok())
            .unwrap_or_default();
        let first = postcard::from_bytes::<Vec<(u64, u64)>>(&chunks)
            .ok()
            .and_then(|it| Some(it.first()?.0));
        if timeline.agent.is_named() {
            guide
                .hold(recorded.started_us.saturating_add(first.unwrap_or(0)), None, recorder)
                .await;
        }
        guide.answered(number);
        Ok(self.answer(traffic, recorded, exchange).await)
    }

    async fn answer(
        &self,
        traffic: &Traffic,
        recorded: &runpen_timeline::Exchange,
        exchange: Exchange,
    ) -> Response<Body> {
        let took = recorded.ended_us.map_or(0, |ended| ended.saturating_sub(recorded.started_us));
        let abandoned = tokio::time::sleep(Duration::from_micros(took) + GRACE);

        let Some((answer, status)) = recorded.response.as_ref().zip(recorded.status()) else {
            abandoned.await;
            return exchange
                .answer(traffic.final_error("the recording ends before this request's answer"))
                .await;
        };
        let bytes = match self.guide.recorded.run.body(answer.body) {
            Ok(bytes) => {
                let calls: String =
                    recorded.answer.calls.iter().map(|it| it.input.to_string()).collect();
                lock(&self.guide.handles).for_agent(bytes, &calls).into()
            }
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
}
