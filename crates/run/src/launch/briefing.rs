//! The lines that tell the model of its box.

use crate::launch::options::{LiveOptions, Net};

const FILES: &str = "You run in a sandbox that the user started with `runpen`. It has the project and the user's tools, \
but not their other files, their secrets, sudo or Docker. Do not work around a limit: ask the user to run the command for it on their machine.
- For a file or folder: `runpen allow --save --add-dir PATH:ro`; for a GPU or another device: `runpen allow --save --device PATH`. These hold from the next run on.\n";
const LOOPBACK: &str = "- `localhost` is the sandbox's own. For a server on the user's machine, such as a database: `runpen allow localhost:PORT`. \
For them to reach a server that you start: `runpen allow -p PORT`.\n";

/// `None` if the run has no box, or the user has switched this off.
pub fn briefing(options: &LiveOptions) -> Option<String> {
    options.backend.as_ref().filter(|_| options.host.tells_model)?;
    let reach = match options.access.net {
        Net::Public => "public hosts",
        Net::Model => "the hosts that the user has named",
        Net::Host => return Some(FILES.into()),
    };
    Some(format!(
        "{FILES}- The network is the proxy in `HTTPS_PROXY`, which reaches only {reach}. For another: `runpen allow HOST:PORT`.\n{LOOPBACK}"
    ))
}
