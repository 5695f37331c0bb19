//! How the agent is started: the user's options, the [`Launch`](definition::Launch) that they resolve to,
//! and its stored form.

pub mod briefing;
pub mod definition;
pub mod environment;
pub mod in_image;
pub mod instructions;
pub mod loopback;
pub mod node_fetch;
pub mod options;
pub mod placement;
pub mod profiles;
pub mod resolve;
pub mod restart;
pub mod stored;
pub mod vouching;

#[cfg(test)]
mod tests;
