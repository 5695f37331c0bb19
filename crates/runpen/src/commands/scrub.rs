//! `runpen scrub`

use runpen_run::{Error, Machine, Scratch};
use runpen_secrets::Redactor;
use runpen_store::{Exit, Store};
use serde_json::json;

use crate::args::Scrub;
use crate::output::{self, counted, listed};

/// Anything shorter occurs by chance, and a scrub cannot be taken back.
const MIN_LEN: usize = 8;

pub fn scrub(machine: &Machine, args: &Scrub) -> Result<Exit, Error> {
    let text = if args.text == "-" {
        std::io::read_to_string(std::io::stdin())?
    } else {
        args.text.clone()
    };
    let text = text.trim_start_matches('\u{feff}').trim();
    if text.len() < MIN_LEN {
        return Err(Error::new(format!(
            "a text of under {MIN_LEN} characters would also match by chance"
        ))
        .hint("add what stands before or after it"));
    }
    let redactor = || {
        let mut redactor = Redactor::default();
        redactor.add("the secret", text);
        redactor
    };
    let scratch = Scratch::new(&machine.state)?;
    let done =
        runpen_archive::scrub(&Store::open(&machine.store)?, redactor(), &scratch.folder("git")?)?;
    let has_no_copy = runpen_run::remove_spare_copies(&machine.state)
        .inspect_err(|error| {
            output::warning(&format!("a spare copy of a project may still have it: {error}"))
        })
        .is_ok();
    // A live agent has its conversation open.
    let files =
        if done.is_swept { runpen_archive::scrub_state(&machine.state, redactor())? } else { 0 };
    let is_complete = done.is_swept && done.skipped.is_empty() && has_no_copy;
    if args.json {
        output::print_json(
            &json!({"complete": is_complete, "runs": done.runs, "files": files, "git_objects": done.git_objects}),
        )?;
    } else {
        output::print(&format!(
            "removed it from {} and {} of conversations and settings\n",
            counted(done.runs.len(), "run"),
            counted(files, "file")
        ))?;
    }
    listed(&Vec::from_iter(&done.git_objects)).iter().for_each(|it| {
        output::note(&format!(
            "these objects of git's had it, so undo and replay no longer have them: {it}"
        ))
    });
    done.skipped
        .iter()
        .for_each(|(id, why)| output::warning(&format!("run {id} may still have it: {why}")));
    if !done.is_swept {
        output::warning("the store is in use, so the files that runs share may still have it");
        output::tell(&output::hint_line("scrub again when no run or viewer is open"));
    }
    Ok(Exit::Code((!is_complete).into()))
}
