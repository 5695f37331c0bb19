//! `runpen verify`

use runpen_run::{Error, Machine};
use runpen_store::{Exit, Store};
use serde_json::json;

use crate::output::{self, GREEN, RED, counted, one_line};

pub fn verify(machine: &Machine, is_json: bool) -> Result<Exit, Error> {
    let verified = runpen_archive::verify(&Store::open(&machine.store)?)?;
    let (damage, runs) = (&verified.damage, counted(verified.runs, "run"));
    if is_json {
        output::print_json(
            &json!({"ok": damage.is_empty(), "runs": verified.runs, "pieces": verified.pieces, "damage": damage}),
        )?;
    } else if damage.is_empty() {
        output::print(&format!(
            "{GREEN}whole{GREEN:#}: {runs}, with {} of content\n",
            counted(verified.pieces, "piece")
        ))?;
    } else {
        let line = |it: &runpen_archive::Damage| {
            format!(
                "{RED}damaged{RED:#}: run {}, {}: {}\n",
                one_line(&it.run, 40),
                one_line(&it.place, 200),
                one_line(&it.problem, 200)
            )
        };
        output::print(&damage.iter().map(line).collect::<String>())?;
        output::note(&format!(
            "all else in the {runs} is whole; what is named cannot be shown, undone or replayed"
        ));
    }
    Ok(Exit::Code((!damage.is_empty()).into()))
}
