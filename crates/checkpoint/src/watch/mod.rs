//! Learns from the system which paths were touched. Without a watcher, every checkpoint walks the
//! whole root.

#[cfg(all(target_os = "linux", not(feature = "portable")))]
mod inotify;
mod touched;
#[cfg(any(not(target_os = "linux"), feature = "portable"))]
mod unsupported;

#[cfg(all(target_os = "linux", not(feature = "portable")))]
pub use self::inotify::Watcher;
pub use self::touched::Touched;
#[cfg(any(not(target_os = "linux"), feature = "portable"))]
pub use self::unsupported::Watcher;
