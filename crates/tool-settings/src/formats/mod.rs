//! Each format of settings is read into keys and values, and written anew from those. So nothing
//! reaches the copy that was not judged, and no comment does: people keep old tokens in comments.

mod editor;
mod gradle_script;
mod lines;
mod netrc;
mod ssh;
mod trees;
mod xml;

pub use editor::Editor;

use crate::tool::Format;

/// The text of the copy. An error says why there can be none, and quotes nothing of the file.
pub fn rewrite(format: Format, text: &str, editor: &mut dyn Editor) -> Result<String, String> {
    match format {
        Format::Npmrc => Ok(lines::npmrc(text, editor)),
        Format::Yarnrc => Ok(lines::yarnrc(text, editor)),
        Format::Ini => lines::ini(text, editor),
        Format::GoEnv => Ok(lines::go_env(text, editor)),
        Format::Properties => Ok(lines::properties(text, editor)),
        Format::Toml => trees::toml(text, editor),
        Format::Yaml => trees::yaml(text, editor),
        Format::Xml => xml::rewrite(text, editor),
        Format::Netrc => Ok(netrc::rewrite(text, editor)),
        Format::Ssh => Ok(ssh::rewrite(text, editor)),
        Format::GradleScript => gradle_script::rewrite(text, editor),
        Format::ShellScript => Err("it is a script; export its variables in your shell".into()),
    }
}
