//! File access that is safe in folders which the box can write, and names that need not be UTF-8.
//!
//! It knows nothing of runs, agents or the store.

mod dir;
mod dotenv;
mod os_text;
mod paths;
pub mod platform;
mod text;
mod whole;

pub use dir::{Dir, Kind, Meta};
pub use dotenv::{DotEnv, parse_dotenv};
pub use os_text::OsText;
pub use paths::{find_program, find_programs, is_program, normalise, passes_through};
pub use text::decode_text;
pub use whole::{copy_tree, create_private_dir, remove_tree, replace_file};
