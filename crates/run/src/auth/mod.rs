//! Keys and logins: which stay on the host, where each may be sent, and how a login is renewed.

pub mod credentials;
pub mod current_access;
pub mod folder_lock;
pub mod key_command;
pub mod key_maskers;
pub mod key_process;
pub mod login;
pub mod oauth;
pub mod provider_keys;
pub mod recorded_arguments;
