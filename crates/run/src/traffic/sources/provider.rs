//! Answers from a real provider.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use http::{HeaderValue, Request, Response};
use runpen_proxy::{Body, Failure, error_response, full};
use runpen_translate::Refusals;

use crate::traffic::aux_responses::AuxResponses;
use crate::traffic::exchange::Exchange;
use crate::traffic::fitting::FittedCall;
use crate::traffic::meter::Ticket;
use crate::traffic::model_source::{CallContext, ModelRequest, OtherTraffic};
use crate::traffic::network::Network;
use crate::traffic::translation::Translation;

/// Agents retry an unreachable provider for minutes, in silence. A provider that has never answered
/// in this run gets this many tries; one that has answered may come back, so the agent decides.
const FIRST_CONTACT_TRIES: u32 = 3;

pub struct ProviderSource {
    network: Network,
    other_provider: Option<OtherProvider>,
    /// What a fork has learnt of its provider. `None` in any other run, whose calls pass unchanged.
    refusals: Option<Refusals>,
    has_reached_a_model: AtomicBool,
    /// How many calls have not got through.
    failures: AtomicU32,
}

/// The provider that a fork asks in place of the agent's own.
pub struct OtherProvider {
    pub translation: Translation,
    /// The auxiliary responses of the agent's own provider, from the parent's record.
    pub recorded: AuxResponses,
}

impl ProviderSource {
    /// Sends each call where the agent addressed it.
    pub fn new(network: Network) -> Self {
        Self {
            network,
            other_provider: None,
            refusals: None,
            has_reached_a_model: false.into(),
            failures: 0.into(),
        }
    }

    /// Sends each call of a fork where the agent addressed it, fitted to its model.
    pub fn fitting(network: Network) -> Self {
        Self { refusals: Some(Refusals::default()), ..Self::new(network) }
    }

    /// Sends each call to another provider, translated both ways.
    pub fn translating(network: Network, provider: OtherProvider) -> Self {
        Self { other_provider: Some(provider), ..Self::fitting(network) }
    }

    /// runpen's own answer to a call that did not get through.
    fn failure_response(&self, context: CallContext<'_>, failure: &Failure) -> Response<Body> {
        let tries = self.failures.fetch_add(1, Ordering::Relaxed) + 1;
        let has_reached = self.has_reached_a_model.load(Ordering::Relaxed);
        let is_lasting = matches!(
            failure,
            Failure::Refused(_) | Failure::NoGateway(_) | Failure::NoCredential(_)
        );
        if is_lasting || !has_reached && tries >= FIRST_CONTACT_TRIES {
            return context.final_error(&failure.to_string());
        }
        let mut response = error_response(failure.status(), &failure.to_string());
        if !has_reached {
            response.headers_mut().insert("retry-after-ms", HeaderValue::from_static("500"));
        }
        response
    }

    /// Sends and records a call. The `ticket` is settled however the call ends.
    pub async fn send(
        &self,
        context: CallContext<'_>,
        request: ModelRequest,
        ticket: Ticket,
    ) -> Response<Body> {
        let ModelRequest { origin, head, wire_body, call } = request;
        self.network.add_model_origin(&origin);
        let fitted = self.refusals.as_ref().map(|refusals| {
            let fitted = match &self.other_provider {
                Some(other) => FittedCall::translated(&other.translation, &call, context.agent),
                None => FittedCall::for_own_provider(&origin, &head, &call),
            };
            (fitted, refusals)
        });
        let step = call.next_step();
        let mut exchange = Exchange::begin(context.recorder, &origin, &head, call, step, None);
        exchange.ticket = Some(ticket);
        let upstream = &self.network.upstream;
        let outcome = match fitted {
            Some((call, refusals)) => {
                call.send(upstream, &origin, refusals, context.recorder).await
            }
            None => upstream.send(&origin, Request::from_parts(head, full(wire_body))).await,
        };
        match outcome {
            Ok(response) => {
                self.has_reached_a_model.store(true, Ordering::Relaxed);
                exchange.answer(response).await
            }
            Err(failure) => {
                let response = self.failure_response(context, &failure);
                exchange.unreachable(&failure).answer(response).await
            }
        }
    }

    pub fn other_traffic(&self) -> OtherTraffic<'_> {
        let network = &self.network;
        match &self.other_provider {
            Some(provider) => {
                OtherTraffic::AwayFromProvider { network, recorded: &provider.recorded }
            }
            None => OtherTraffic::Network(network),
        }
    }
}
