//! The watcher on a system that has no seccomp, and so never gets a listener.

use std::io;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::Arc;

use crate::write::{Location, Write, Writer};

pub trait Observer: Send + Sync {
    fn before_write(&self, write: &Write) -> io::Result<()>;
    fn missed_writes(&self, reason: &str) -> io::Result<()>;
}

pub struct BoxFiles;

impl BoxFiles {
    pub fn new(_: OwnedFd, _: Vec<PathBuf>) -> Self {
        Self
    }

    pub fn may_be_in_call(&self, _: u32) -> bool {
        false
    }

    pub fn open_for_writing(&self) -> Vec<(Location, Writer)> {
        Vec::new()
    }
}

pub fn watch(_: OwnedFd, _: Arc<BoxFiles>, _: Arc<dyn Observer>) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn is_available() -> bool {
    false
}
