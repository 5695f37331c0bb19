//! Stops an agent that has reached `--max-steps` or `--max-tokens`.

use async_trait::async_trait;
use http::Response;
use runpen_proxy::Body;
use runpen_store::Event;

use crate::record::recorder::{Recorder, StepOf};
use crate::traffic::model_call::ModelCall;
use crate::traffic::model_source::{CallContext, ModelRequest, ModelSource, OtherTraffic};

/// How far a fork may go. `None` is no limit.
#[derive(Clone, Copy, Default)]
pub struct Limits {
    pub steps: Option<u32>,
    pub tokens: Option<u64>,
}

/// Passes calls to `inner` until a limit is reached.
pub struct LimitedSource {
    pub limits: Limits,
    pub inner: Box<dyn ModelSource>,
}

impl Limits {
    /// The option, with its value, that `call` would go beyond.
    fn exceeded_by(&self, call: &ModelCall, recorder: &Recorder) -> Option<String> {
        if let Some(limit) = self.steps
            && recorder.step_for(&call.next_step()).is_some_and(|step| step > limit)
        {
            return Some(format!("--max-steps {limit}"));
        }
        let limit = self.tokens.filter(|limit| recorder.tokens() >= *limit)?;
        Some(format!("--max-tokens {limit}"))
    }
}

#[async_trait]
impl ModelSource for LimitedSource {
    async fn answer(&self, context: CallContext<'_>, mut request: ModelRequest) -> Response<Body> {
        if let Some(option) = self.limits.exceeded_by(&request.call, context.recorder) {
            let message = format!("the fork has reached `{option}`");
            context.recorder.event_once(Event::Limit { option });
            return context.refuse(request, StepOf::Side, &message).await;
        }
        request.counts_tokens |= self.limits.tokens.is_some();
        self.inner.answer(context, request).await
    }

    fn other_traffic(&self) -> OtherTraffic<'_> {
        self.inner.other_traffic()
    }
}
