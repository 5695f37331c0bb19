//! A scripted model behind real provider hostnames, and a small agent to go with it.
//!
//! It serves the demo and the tests, and knows nothing of the box or the record.

mod agent;
mod logins;
mod provider;
mod script;

pub use agent::{AGENT_ROLE, run_agent};
pub use provider::{Provider, Seen};
pub use script::{Action, Script, Turn};
