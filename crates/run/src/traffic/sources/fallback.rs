//! Answers from a recording until it has no answer, and from then on live: `replay --loose`.

use async_trait::async_trait;
use http::Response;
use runpen_proxy::Body;

use crate::traffic::meter::Meter;
use crate::traffic::model_source::{CallContext, ModelRequest, ModelSource, OtherTraffic};
use crate::traffic::sources::metered::MeteredSource;
use crate::traffic::sources::recorded::RecordedSource;

pub struct FallbackSource {
    pub recorded: RecordedSource,
    pub live: MeteredSource,
}

#[async_trait]
impl ModelSource for FallbackSource {
    async fn answer(&self, context: CallContext<'_>, request: ModelRequest) -> Response<Body> {
        if !self.recorded.pacer.has_parted() {
            // This may be the request at which the replay parts from its recording.
            let found = self.recorded.find(context, &request);
            if found.is_some() || !self.recorded.pacer.has_parted() {
                return self.recorded.answer_with(context, request, found).await;
            }
        }
        self.live.answer(context, request).await
    }

    fn meter(&self) -> Option<&Meter> {
        self.live.meter()
    }

    fn other_traffic(&self) -> OtherTraffic<'_> {
        if self.recorded.pacer.has_parted() {
            self.live.other_traffic()
        } else {
            self.recorded.other_traffic()
        }
    }
}
