//! The life of a run, live or replayed: it wires the crates below together.
//!
//! It reads no arguments and no settings of runpen's, and prints nothing.

mod aftermath;
mod attach;
mod caches;
mod commands;
mod credentials;
mod cut_off;
mod dot_env;
mod effects;
mod enclosure;
mod environment;
mod error;
mod explain;
mod fork;
mod frozen;
mod grants;
mod guide;
mod handed_over;
mod home;
mod host_network;
mod imported;
mod interrupts;
mod key_command;
mod keys;
mod launch;
mod layout;
mod lending;
mod live;
mod login;
mod node_fetch;
mod open_door;
mod open_files;
mod outfit;
mod plan;
mod post;
mod preview;
mod private_copy;
mod recorder;
mod recording;
mod relayed;
mod rerun;
mod scratch;
mod servers;
mod services;
mod session;
pub mod setup;
mod shell;
mod signals;
mod spare;
mod stage;
mod supervisor;
mod traffic;
mod typist;
mod wall;
mod words;
mod worktrees;

pub use aftermath::{sweep, watch_host_run_files};
pub use attach::{Attach, attach, attach_replay};
pub use cut_off::end_with_today;
pub use environment::is_reserved_variable;
pub use error::Error;
pub use fork::{ForkWish, Limits, catalogue, check_fork, fork};
pub use grants::{Port, widen};
pub use host_network::check_network;
pub use interrupts::Interrupts;
pub use keys::keys_today;
pub use live::{Recorded, record};
pub use plan::{Machine, Net, Output, Plan};
pub use post::post_json;
pub use preview::{Preview, preview};
pub use rerun::{ReplayWish, Replayed, replay};
pub use scratch::Scratch;
pub use shell::{boxed_shell_source, shell_source};
pub use spare::remove_spare_copies;
pub use wall::{Container, ImageWish, WallWish, choose_container};
pub use words::first_few;

/// Takes a line for the user. It is called only while the agent does not have the terminal.
pub type Notify<'a> = &'a (dyn Fn(&str) + Sync);

/// Like [`Notify`], for what the user should act on.
pub struct Voice<'a> {
    pub note: Notify<'a>,
    pub warn: Notify<'a>,
}

/// A panic elsewhere must not stop the rest of a run from being recorded.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// A path as one word for a shell.
pub fn quoted(path: impl AsRef<std::ffi::OsStr>) -> String {
    let text = path.as_ref().to_string_lossy();
    shlex::try_quote(&text).map_or_else(|_| text.to_string(), |word| word.into_owned())
}
