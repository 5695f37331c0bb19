//! runpen's settings: the user's file, then the project's, which can only tighten.

mod file;
mod gateway;
mod image;
mod location;
mod merged;
mod project_file;
mod providers;
mod run;
mod saving;
mod secrets;
mod shell;
mod store;
mod user_file;

pub use image::ImageSettings;
pub(crate) use image::is_image_reference;
pub use location::user_file_path;
pub use merged::Settings;
pub use project_file::load;
pub(crate) use saving::{NewSetting, save_for_project};
pub use user_file::load_user_file;
