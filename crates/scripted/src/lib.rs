//! A scripted model behind real provider hostnames, and a small agent to go with it.
//!
//! It serves `demo`, `doctor` and the tests, and knows nothing of the box or the record.

mod account_endpoints;
mod action;
mod agent_tools;
mod bound_thinking;
mod converse_rules;
mod demo_agent;
mod logins;
mod own_rules;
mod provider;
mod responder;
mod script;
mod server;
mod threads;
mod validation;

pub use action::Action;
pub use demo_agent::{AGENT_ROLE, run_agent};
pub use logins::web_token;
pub use own_rules::own_refusal;
pub use provider::Provider;
pub use responder::ReceivedRequest;
pub use script::{Script, Turn};
pub use validation::{refusal, signature};
