//! What the command line and the viewer both report: the list of runs, a run as JSON, the hosts
//! that a run used, a fork's outcome, and a receipt in Markdown.
//!
//! It only reads the store. It reads no settings, and knows nothing of terminals or pages.

pub mod evaluation;
pub mod json;
mod network;
mod outcome;
pub mod receipt;
mod run_facts;
mod run_list;

pub use network::{HostTraffic, mcp_servers, model_hosts, traffic_by_host};
pub use outcome::{Outcome, limit_reached, lost_in_translation, splice_failure};
pub use run_facts::{RunFacts, facts_of_runs};
pub use run_list::{RunList, list_runs};
