//! `runpen man`: prints one manual page, with a section for each command.

use std::io;

use clap_mangen::Man;
use runpen_host::Error;
use runpen_store::Exit;

use crate::{args, output};

pub fn man() -> Result<Exit, Error> {
    let mut cli = args::documented_cli().disable_help_subcommand(true);
    cli.build();
    let mut page = Vec::new();
    let top = Man::new(cli.clone());
    top.render_title(&mut page)?;
    top.render_name_section(&mut page)?;
    top.render_synopsis_section(&mut page)?;
    top.render_options_section(&mut page)?;
    for command in cli.get_subcommands().filter(|command| !command.is_hide_set()) {
        page.extend(section(command)?.bytes());
    }
    output::print_bytes(&page)?;
    Ok(Exit::SUCCESS)
}

/// A command's options, under its name and its summary.
fn section(command: &clap::Command) -> io::Result<String> {
    let mut options = Vec::new();
    Man::new(command.clone()).render_options_section(&mut options)?;
    let summary = command.get_about().unwrap_or_default();
    let heading = format!(".SH \"runpen {}\"\n{summary}", command.get_name());
    Ok(String::from_utf8_lossy(&options).replacen(".SH OPTIONS", &heading, 1))
}
