//! File access that is safe in folders which the box can write, and names that need not be UTF-8.
//!
//! It knows nothing of runs, agents or the store.

mod attributes;
mod dir;
mod dotenv;
mod encoding;
mod folders;
#[cfg_attr(target_os = "linux", path = "held_overlay/linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "held_overlay/unsupported.rs")]
pub mod held_overlay;
mod os_text;
mod paths;
pub mod platform;
mod replace;
mod unlock;

pub use attributes::{Attributes, HardLinks, Owner, SparseWriter};
pub use dir::{Dir, Kind, Meta};
pub use dotenv::{DotEnv, parse_dotenv};
pub use encoding::decode_text;
pub use folders::{copy_tree, create_private_dir, lock_folder, move_entry, remove_tree};
pub use os_text::OsText;
pub use paths::{
    absolute_path, canonical, find_program, find_programs, is_program, normalise, passes_through,
    paths_overlap, real_path,
};
pub use replace::replace_file;
pub use unlock::Unlocked;
