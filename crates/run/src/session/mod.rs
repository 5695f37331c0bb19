//! The running agent: the helper, its channel, and all that the host serves over that.

pub mod agent_session;
pub mod attached;
pub mod commands;
pub mod control_socket;
pub mod dot_env;
pub mod grants;
pub mod helper;
pub mod login_page;
pub mod mcp_servers;
pub mod open_files;
pub mod passed_listeners;
pub mod services;
pub mod shell_source;
pub mod signals;
pub mod stdio;
pub mod supervisor;
