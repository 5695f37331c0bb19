//! A scripted model behind real provider hostnames, and a small agent to go with it.
//!
//! It serves `demo`, `doctor` and the tests, and knows nothing of the box or the record.

mod agent;
mod logins;
mod pages;
mod provider;
mod script;
mod strict;
mod tools;

pub use agent::{AGENT_ROLE, run_agent};
pub use logins::web_token;
pub use provider::{Provider, Seen};
pub use script::{Action, Script, Turn};
pub use strict::{refusal, signature};
