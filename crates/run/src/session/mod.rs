//! The running agent: the helper, its channel, and all that the host serves over that channel.
//!
//! An [`agent_session`] starts the [`helper`]. The [`supervisor`] then follows the agent, while
//! [`services`] answers each stream that the box opens.

pub mod agent_session;
mod allow_server;
pub mod attached;
mod call_kind;
mod command_output;
mod commands;
pub mod control_socket;
pub mod dot_env;
mod exit;
pub mod grants;
pub mod helper;
pub mod limit_watch;
mod listeners;
mod login_page;
mod mcp_servers;
pub mod obstacles;
mod open_file_limit;
pub mod output_end;
mod overdue;
mod passed_listeners;
mod published_port;
mod services;
pub mod shell_source;
pub mod signals;
pub mod stdio;
mod stdio_relay;
pub mod supervisor;
