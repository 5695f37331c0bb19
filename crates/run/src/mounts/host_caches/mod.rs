//! The host's package caches and browsers, which lie read-only under the box's own.
//!
//! With overlays the box sees all of a cache. Without them, it gets links to the cache's packages.

pub mod choice;
pub mod layers;
mod links;
mod pattern;
mod search;
mod table;
