//! `runpen completions` and `runpen man`

use runpen_host::Error;
use runpen_store::Exit;

use crate::{args, output};

pub fn completions(shell: clap_complete::Shell) -> Result<Exit, Error> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut args::description(), "runpen", &mut script);
    output::print_bytes(&script).map(|()| Exit::SUCCESS)
}

/// One page, with a part for each command.
pub fn man() -> Result<Exit, Error> {
    let (mut description, mut page) =
        (args::description().disable_help_subcommand(true), Vec::new());
    description.build();
    let whole = clap_mangen::Man::new(description.clone());
    whole.render_title(&mut page)?;
    whole.render_name_section(&mut page)?;
    whole.render_synopsis_section(&mut page)?;
    whole.render_options_section(&mut page)?;
    for command in description.get_subcommands().filter(|it| !it.is_hide_set()) {
        let mut options = Vec::new();
        clap_mangen::Man::new(command.clone()).render_options_section(&mut options)?;
        let heading = format!(
            ".SH \"runpen {}\"\n{}",
            command.get_name(),
            command.get_about().unwrap_or_default()
        );
        page.extend(String::from_utf8_lossy(&options).replacen(".SH OPTIONS", &heading, 1).bytes());
    }
    output::print_bytes(&page).map(|()| Exit::SUCCESS)
}
