//! All that passes through the proxy: sorting it, answering it and recording it.

pub mod answer_copy;
pub mod aux_responses;
pub mod bedrock_frames;
pub mod body;
pub mod exchange;
pub mod fitting;
pub mod handler;
pub mod meter;
pub mod model_call;
pub mod model_catalogue;
pub mod model_source;
pub mod network;
pub mod own_addresses;
pub mod refusals;
pub mod sources;
pub mod translation;
