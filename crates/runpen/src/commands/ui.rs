//! `runpen ui`: starts the viewer, and prints its address.

use std::io::IsTerminal;
use std::path::Path;

use runpen_config::CurrentPrices;
use runpen_host::{Error, Machine, Silent};
use runpen_store::{Exit, Summary};
use runpen_viewer::{Viewer, ViewerOptions};
use serde_json::json;

use crate::args::UiArgs;
use crate::output;

pub fn ui(machine: &Machine, project: &Path, args: &UiArgs) -> Result<Exit, Error> {
    let options = ViewerOptions {
        project,
        run: args.run.as_deref(),
        lists_all_projects: args.all,
        port: args.port,
        update_costs,
    };
    let viewer = Viewer::bind(machine, options)?;
    let url = viewer.url();
    if args.json {
        output::print_json(&json!({"url": url}))?;
    } else {
        output::print(&format!("{url}\n"))?;
    }
    output::note("the viewer is at that address until you press Ctrl-C");
    if !args.no_open && std::io::stdout().is_terminal() {
        viewer.open_browser();
    }
    match viewer.serve()? {}
}

fn update_costs(machine: &Machine, summaries: &mut [Summary]) {
    let mut prices = CurrentPrices::new(machine, &Silent);
    for summary in summaries {
        prices.update(summary);
    }
}
