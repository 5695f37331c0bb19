//! [`ModelSource`]: where the answers to a run's model calls come from.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use http::request::Parts;
use http::{HeaderValue, Response, StatusCode};
use runpen_agents::Agent;
use runpen_proxy::{Body, Origin, error_response};

use crate::record::recorder::{Recorder, StepOf};
use crate::traffic::aux_responses::AuxResponses;
use crate::traffic::exchange::Exchange;
use crate::traffic::meter::Meter;
use crate::traffic::model_call::ModelCall;
use crate::traffic::network::Network;

/// Answers model calls, and records each exchange. A source may wrap another: see `sources/`.
#[async_trait]
pub trait ModelSource: Send + Sync {
    async fn answer(&self, context: CallContext<'_>, request: ModelRequest) -> Response<Body>;

    /// Where the requests that are no model calls go just now.
    fn other_traffic(&self) -> OtherTraffic<'_>;

    /// What counts and caps the calls. `None` if no call can reach a provider.
    fn meter(&self) -> Option<&Meter> {
        None
    }

    /// Called on the outermost source once the agent has ended.
    fn agent_ended(&self, _recorder: &Recorder) {}
}

/// A model call as it came from the agent.
pub struct ModelRequest {
    pub origin: Origin,
    pub head: Parts,
    /// The body to send on, which may be compressed.
    pub wire_body: Bytes,
    pub call: ModelCall,
}

/// Where a request goes that is no model call.
#[derive(Clone, Copy)]
pub enum OtherTraffic<'a> {
    /// To the network, as far as the policy allows.
    Network(&'a Network),
    /// To the network, but not to the agent's own provider, which a fork has left. That provider's
    /// auxiliary responses come from the parent's record.
    AwayFromProvider { network: &'a Network, recorded: &'a AuxResponses },
    /// Nowhere. Auxiliary responses come from the recording.
    Offline(&'a AuxResponses),
}

/// The run that a call belongs to.
#[derive(Clone, Copy)]
pub struct CallContext<'a> {
    pub recorder: &'a Arc<Recorder>,
    pub agent: &'static dyn Agent,
}

impl CallContext<'_> {
    /// An error that the agent shows and does not retry.
    pub fn final_error(&self, message: &str) -> Response<Body> {
        let status = StatusCode::from_u16(self.agent.profile().stop_status)
            .unwrap_or(StatusCode::BAD_REQUEST);
        let mut response = error_response(status, message);
        response.headers_mut().insert("x-should-retry", HeaderValue::from_static("false"));
        response.headers_mut().insert("retry-after-ms", HeaderValue::from_static("1"));
        response
    }

    /// Records `request` at `step`, and answers it with a [final error](Self::final_error).
    pub async fn refuse(
        &self,
        request: ModelRequest,
        step: StepOf,
        message: &str,
    ) -> Response<Body> {
        let ModelRequest { origin, head, call, .. } = request;
        Exchange::begin(self.recorder, &origin, &head, call, step, None)
            .answer(self.final_error(message))
            .await
    }
}
