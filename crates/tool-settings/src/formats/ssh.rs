//! ssh's config. A block whose condition is left out goes whole, or it would hold for the block before.

use super::editor::Editor;

pub fn rewrite(text: &str, editor: &mut dyn Editor) -> String {
    let mut copy = String::new();
    let mut is_in_kept_block = true;
    for line in text.lines().map(str::trim).filter(|line| !line.starts_with('#')) {
        let Some((keyword, value)) = line.split_once([' ', '\t', '=']) else { continue };
        let value = value.trim_start_matches([' ', '\t', '=']);
        let value = value
            .split(" #")
            .next()
            .unwrap_or_default()
            .split("\t#")
            .next()
            .unwrap_or_default()
            .trim_end();
        let is_match = keyword.eq_ignore_ascii_case("match");
        let starts_block = is_match || keyword.eq_ignore_ascii_case("host");
        if !starts_block && !is_in_kept_block {
            continue;
        }
        let runs_program = is_match && value.to_ascii_lowercase().contains("exec");
        let edited = editor.edit(if runs_program { "Match-exec" } else { keyword }, value);
        if starts_block {
            is_in_kept_block = edited.is_some();
        }
        if let Some(value) = edited {
            copy += &format!("{}{keyword} {value}\n", if starts_block { "" } else { "  " });
        }
    }
    copy
}
