//! The agent's home in a box, and the user's dotfiles in it.

pub mod agent_home;
pub mod dotfiles;
pub mod first_start_lock;
pub mod tool_settings;
