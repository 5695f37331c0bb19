//! Lets a call through to a real provider only while the run is under its caps, and has it counted.

use std::sync::Arc;

use async_trait::async_trait;
use http::Response;
use runpen_cost::Call;
use runpen_proxy::Body;
use runpen_secrets::Masker;

use crate::launch::definition::Launch;
use crate::launch::options::SpendingRules;
use crate::record::recorder::StepOf;
use crate::traffic::meter::{Meter, refusal_message};
use crate::traffic::model_source::{CallContext, ModelRequest, ModelSource, OtherTraffic};
use crate::traffic::sources::provider::ProviderSource;

pub struct MeteredSource {
    meter: Arc<Meter>,
    provider: ProviderSource,
}

impl MeteredSource {
    /// `launch` must have its fork point, if it is to have one.
    pub fn new(provider: ProviderSource, rules: &SpendingRules, launch: &Launch) -> Self {
        Self { meter: Meter::new(rules, launch), provider }
    }

    /// Starts the time of `--max-time` now, for an agent that runpen does not start.
    pub fn started(self) -> Self {
        self.meter.start_clock();
        self
    }
}

#[async_trait]
impl ModelSource for MeteredSource {
    async fn answer(&self, context: CallContext<'_>, request: ModelRequest) -> Response<Body> {
        let call = describe(&request, &context.recorder.masker);
        match self.meter.admit(context.recorder, call, &request.call).await {
            Ok(ticket) => self.provider.send(context, request, ticket).await,
            // A refused request is no step, so that the run's last step is one that has an answer.
            Err(stop) => context.refuse(request, StepOf::Side, &refusal_message(&stop)).await,
        }
    }

    fn other_traffic(&self) -> OtherTraffic<'_> {
        self.provider.other_traffic()
    }

    fn meter(&self) -> Option<&Meter> {
        Some(&self.meter)
    }
}

/// The call as the record will have it, since its model and its host go into the run's summary.
fn describe(ModelRequest { origin, head, call, .. }: &ModelRequest, masker: &Masker) -> Call {
    let url = masker.mask_text(&format!("{origin}{}", head.uri));
    let model = call.conversation.model.as_ref().map(|model| masker.mask_text(model));
    let mut described = Call::new(&url, model.as_deref(), call.sent_as.unwrap_or(call.dialect));
    described.thread.clone_from(&call.thread);
    // A translated call goes out with none of the agent's own headers.
    for (name, value) in head.headers.iter().filter(|_| call.sent_as.is_none()) {
        described.note_header(name.as_str(), value.as_bytes());
    }
    described
}
