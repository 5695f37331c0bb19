//! Models that are served by a company's cloud: Amazon Bedrock, Google's Vertex AI, and Azure.
//!
//! The agent gets stand-in credentials of the cloud's own kind, so that its SDK works as ever and
//! looks no further. The host finds the real ones by a [`CloudAccount`], and the proxy uses them.

mod account;
mod aws_profile;
pub(crate) mod azure;
pub(crate) mod bedrock;
pub(crate) mod claude_variables;
mod credential_source;
mod google_file;
pub(crate) mod program;
#[cfg(test)]
mod tests;
pub(crate) mod vertex;

pub use self::account::{Cloud, CloudAccount, is_cloud_host};
pub use self::credential_source::CredentialSource;
