//! Answers from a recording. Nothing here can reach the network.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode, header};
use parking_lot::Mutex;
use runpen_agents::AUXILIARY_THREAD;
use runpen_matching::Matcher;
use runpen_proxy::{Body, full, held_open};
use runpen_store::{Ending, Moment};
use runpen_timeline::Timeline;

use crate::record::recorder::StepOf;
use crate::replay::pacer::ReplayPacer;
use crate::traffic::aux_responses::AuxResponses;
use crate::traffic::exchange::Exchange;
use crate::traffic::model_source::{CallContext, ModelRequest, ModelSource, OtherTraffic};

/// How much longer than in the recording a client gets to abandon an answer again.
const ABANDON_MARGIN: Duration = Duration::from_secs(30);

pub struct RecordedSource {
    pub pacer: Arc<ReplayPacer>,
    matcher: Mutex<Matcher>,
    aux_responses: AuxResponses,
}

/// The recorded exchange that answers a request.
pub struct Match {
    /// The exchange's index in the timeline.
    index: usize,
    /// The request's body, with the recording's handles in place of the replay's.
    body_as_recorded: Bytes,
}

#[async_trait]
impl ModelSource for RecordedSource {
    async fn answer(&self, context: CallContext<'_>, request: ModelRequest) -> Response<Body> {
        let found = self.find(context, &request);
        self.answer_with(context, request, found).await
    }

    fn other_traffic(&self) -> OtherTraffic<'_> {
        OtherTraffic::Offline(&self.aux_responses)
    }
}

impl RecordedSource {
    pub fn new(pacer: Arc<ReplayPacer>) -> io::Result<Self> {
        let matcher = Mutex::new(Matcher::new(pacer.recorded.clone())?);
        Ok(Self { aux_responses: AuxResponses::new(pacer.recorded.clone()), pacer, matcher })
    }

    /// Takes the recorded exchange for `request`. If there is none, the replay has parted from its
    /// recording, unless the call is only for a title or the like.
    pub fn find(&self, context: CallContext<'_>, request: &ModelRequest) -> Option<Match> {
        let ModelRequest { head, call, .. } = request;
        let rewritten = self.pacer.handles.lock().request_as_recorded(&call.body);
        let body_as_recorded = rewritten.map_or(call.body.clone(), Into::into);
        let masked = context.recorder.masker.mask(&body_as_recorded);
        let index = self.matcher.lock().take(&call.thread, call.dialect, head.uri.path(), &masked);
        if index.is_none() && call.thread != AUXILIARY_THREAD {
            self.pacer.mark_parted();
        }
        Some(Match { index: index?, body_as_recorded })
    }

    /// Answers `request` with what [`Self::find`] gave, once all that came before has happened again.
    pub async fn answer_with(
        &self,
        context: CallContext<'_>,
        request: ModelRequest,
        found: Option<Match>,
    ) -> Response<Body> {
        let Some(Match { index, body_as_recorded }) = found else {
            let step = request.call.next_step();
            return context
                .refuse(request, step, "the recording has no answer to this request")
                .await;
        };
        let ModelRequest { origin, head, mut call, .. } = request;
        let pacer = &self.pacer;
        let timeline = &pacer.recorded;
        let recorded = &timeline.exchanges[index];
        pacer
            .handles
            .lock()
            .learn(&call.conversation, || timeline.conversation(recorded).unwrap_or_default());
        // A run that may go live is kept, and must have what its agent really sent.
        if !pacer.may_go_live {
            call.body = body_as_recorded;
        }
        let number = recorded.request.exchange;
        let step = recorded.request.step;
        let step_of = step.map_or(StepOf::Side, StepOf::Given);
        let mut exchange =
            Exchange::begin(context.recorder, &origin, &head, call, step_of, Some(number));
        pacer.mark_requested(number);
        exchange.wait_for_checkpoint().await;
        if let Some(step) = step
            && let Some(objects) = context.recorder.objects()
        {
            let compares_files = !pacer.may_go_live && !timeline.launch.switches.no_fs;
            if compares_files && pacer.differs_at(step, &context.recorder.newest_trees(), objects) {
                pacer.mark_parted();
                return exchange.answer(context.final_error("the replay has diverged")).await;
            }
            pacer.effects.write_after(Moment::Step(step));
        }
        if timeline.agent.is_known() {
            pacer.hold(first_byte_us(timeline, recorded), None, context.recorder).await;
        }
        pacer.mark_answered(number);
        self.stream_answer(context, recorded, exchange).await
    }

    /// Sends the recorded answer, and ends it as it ended in the recording.
    async fn stream_answer(
        &self,
        context: CallContext<'_>,
        recorded: &runpen_timeline::Exchange,
        exchange: Exchange,
    ) -> Response<Body> {
        let duration_us =
            recorded.ended_us.map_or(0, |ended| ended.saturating_sub(recorded.started_us));
        let abandoned = tokio::time::sleep(Duration::from_micros(duration_us) + ABANDON_MARGIN);

        let Some((answer, status)) = recorded.response.as_ref().zip(recorded.status()) else {
            abandoned.await;
            return exchange
                .answer(context.final_error("the recording ends before this request's answer"))
                .await;
        };
        let bytes = match self.pacer.recorded.record.body(answer.body) {
            Ok(bytes) => {
                let calls: String =
                    recorded.answer.calls.iter().map(|call| call.input.to_string()).collect();
                self.pacer.handles.lock().answer_as_replayed(bytes, &calls).into()
            }
            Err(error) => return exchange.answer(context.final_error(&error.to_string())).await,
        };
        let mut response = Response::new(match answer.ending.clone() {
            Ending::Complete | Ending::Unreachable(_) => full(bytes),
            Ending::Broken(reason) => held_open(bytes, async { Err(reason) }),
            Ending::ClientLeft => held_open(bytes, async {
                abandoned.await;
                Ok(())
            }),
        });
        *response.status_mut() = StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_GATEWAY);
        *response.headers_mut() = replayed_headers(answer, recorded);
        exchange.answer(response).await
    }
}

/// The recorded answer's headers, fitted to the body that is sent now.
fn replayed_headers(
    answer: &runpen_store::Response,
    recorded: &runpen_timeline::Exchange,
) -> HeaderMap {
    let mut headers = HeaderMap::new();
    headers.extend(answer.headers.iter().filter_map(|(name, value)| {
        Some((HeaderName::try_from(name).ok()?, HeaderValue::from_bytes(value.bytes()).ok()?))
    }));
    headers.remove(header::CONTENT_LENGTH);
    if answer.decoded {
        headers.remove(header::CONTENT_ENCODING);
    }
    // A replay has no provider to overload, so the agent may retry at once.
    if !recorded.succeeded() {
        headers.insert(header::RETRY_AFTER, HeaderValue::from_static("0"));
        headers.insert("retry-after-ms", HeaderValue::from_static("1"));
    }
    headers
}

/// When an answer's first byte came. Nothing that happened before then can have needed the answer.
fn first_byte_us(timeline: &Timeline, exchange: &runpen_timeline::Exchange) -> u64 {
    let first_delay = || {
        let chunks = timeline.record.body(exchange.response.as_ref()?.chunks).ok()?;
        let (delay_us, _len) = *postcard::from_bytes::<Vec<(u64, u64)>>(&chunks).ok()?.first()?;
        Some(delay_us)
    };
    exchange.started_us.saturating_add(first_delay().unwrap_or(0))
}
