//! The agent's `BROWSER`: asks the host to show a login page, and to let the page's callback in.

use crate::exit::fail;
use crate::host_link::HostLink;
use crate::protocol::{Exit, FromShim};
use crate::run_folder::RunFolder;

/// The last argument is the page's URL.
pub fn run(folder: &RunFolder) -> Exit {
    let url = std::env::args_os().next_back().unwrap_or_default().to_string_lossy().into_owned();
    match HostLink::ask(folder, &FromShim::Browse(url)) {
        Ok((_, true)) => Exit::Code(0),
        _ => fail("open that page in your own browser"),
    }
}
