//! Keys and logins: which stay on the host, where each may be sent, and how a login is renewed.

pub mod added_folders;
pub mod client_certificate;
pub mod cloud_fetch;
pub mod cloud_login;
pub mod credentials;
pub mod current_access;
pub mod folder_lock;
pub mod host_programs;
pub mod key_command;
pub mod key_maskers;
pub mod key_process;
pub mod login;
pub mod oauth;
pub mod provider_keys;
pub mod recorded_arguments;
pub mod secret_plan;
pub mod service_account;
