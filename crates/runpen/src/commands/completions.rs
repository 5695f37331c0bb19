//! `runpen completions`: prints the completion script for a shell.

use runpen_host::Error;
use runpen_store::Exit;

use crate::{args, output};

pub fn completions(shell: clap_complete::Shell) -> Result<Exit, Error> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut args::documented_cli(), "runpen", &mut script);
    output::print_bytes(&script)?;
    Ok(Exit::SUCCESS)
}
