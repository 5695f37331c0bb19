//! No model and no network, for a check.

use async_trait::async_trait;
use http::Response;
use runpen_proxy::Body;

use crate::traffic::aux_responses::AuxResponses;
use crate::traffic::model_source::{CallContext, ModelRequest, ModelSource, OtherTraffic};

pub struct OfflineSource(pub AuxResponses);

#[async_trait]
impl ModelSource for OfflineSource {
    async fn answer(&self, context: CallContext<'_>, _: ModelRequest) -> Response<Body> {
        context.final_error("a check of a checkpoint can reach no model")
    }

    fn other_traffic(&self) -> OtherTraffic<'_> {
        OtherTraffic::Offline(&self.0)
    }
}
