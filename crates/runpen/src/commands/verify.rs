//! `runpen verify`: checks the whole store, and names what is damaged.

use runpen_archive::{Damage, VerifyReport};
use runpen_host::{Error, Machine, counted};
use runpen_store::Exit;
use serde_json::json;

use crate::output;
use crate::output::{GREEN, RED, one_line};

pub fn verify(machine: &Machine, is_json: bool) -> Result<Exit, Error> {
    let VerifyReport { runs, pieces, damage } = runpen_archive::verify(machine)?;
    let is_whole = damage.is_empty();
    if is_json {
        output::print_json(
            &json!({"ok": is_whole, "runs": runs, "pieces": pieces, "damage": damage}),
        )?;
    } else if is_whole {
        output::print(&format!(
            "{GREEN}whole{GREEN:#}: {}, with {} of content\n",
            counted(runs, "run"),
            counted(pieces, "piece")
        ))?;
    } else {
        output::print(&damage.iter().map(damage_line).collect::<String>())?;
        output::note(&format!(
            "all else in the {} is whole; what is named cannot be shown, undone or replayed",
            counted(runs, "run")
        ));
    }
    Ok(if is_whole { Exit::SUCCESS } else { Exit::Code(1) })
}

fn damage_line(damage: &Damage) -> String {
    format!(
        "{RED}damaged{RED:#}: run {}, {}: {}\n",
        one_line(&damage.run, 40),
        one_line(&damage.place, 200),
        one_line(&damage.problem, 200)
    )
}
