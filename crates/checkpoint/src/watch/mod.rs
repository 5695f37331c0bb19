//! Learns from the system which paths were touched. Without a watcher, every checkpoint walks the
//! whole root.

#[cfg(target_os = "linux")]
mod inotify;
mod touched;
#[cfg(not(target_os = "linux"))]
mod unsupported;

#[cfg(target_os = "linux")]
pub use self::inotify::Watcher;
pub use self::touched::Touched;
#[cfg(not(target_os = "linux"))]
pub use self::unsupported::Watcher;
