//! `runpen import`

use std::path::Path;

use runpen_run::{Error, Machine, Scratch};
use runpen_store::{Exit, Store};
use serde_json::json;

use super::SUCCESS;
use crate::args::Import;
use crate::output::{self, listed};
use crate::runs;

pub fn import(machine: &Machine, project: &Path, args: &Import) -> Result<Exit, Error> {
    let scratch = Scratch::new(&machine.state)?;
    let (store, unpacked) = (Store::open(&machine.store)?, Store::open(&scratch.folder("store")?)?);
    let id = runpen_archive::import(&args.path, &store, project, &unpacked).map_err(|error| {
        let why = error.to_string().replace("the store is damaged", "it is not whole");
        Error::new(format!("cannot import `{}`: {why}", args.path.display()))
            .hint("name a file from `runpen export --format bundle`, or a folder such as `.orca/runs/run_9f2c14`")
    })?;
    let run = runs::open(machine, &id)?;
    let lacks = super::export::lacking(&run)?;
    if args.json {
        return output::print_json(&json!({"id": id, "lacks": lacks})).map(|()| SUCCESS);
    }
    output::print(&format!("imported run {id}\n"))?;
    listed(&lacks).iter().for_each(|it| {
        output::note(&format!("it lacks {it}; where a command needs that, replay with `--frozen`"))
    });
    let replay = if run.launch.imported == Some(runpen_store::Import::Bundle) {
        format!(", `runpen replay {id}`")
    } else {
        String::new()
    };
    output::note(&format!("next: `runpen show {id}`{replay}, or `runpen ui {id}`"));
    Ok(SUCCESS)
}
