//! The command line: arguments, settings and the plan, and one file for each command.
//!
//! This is the only crate that prints on the host. It knows nothing of how a box, a proxy or the
//! store works.

mod args;
mod boxing;
mod commands;
mod folders;
mod machine;
mod output;
mod plan;
mod program;
mod rehearsal;
mod report;
mod runs;
mod settings;
mod variables;

use std::path::Path;

use runpen_inbox::protocol::Exit;

/// runpen's own failures. A replay that diverged is 1, and a run has its agent's status.
const FAILURE: i32 = 2;

fn main() {
    // First of all, since the shim is on the path of every command.
    let argv0 = std::env::args_os().next().unwrap_or_default();
    runpen_inbox::run_role(&argv0, commands::setup::adviser);
    if argv0 == runpen_terminal::KEEPER_ROLE {
        let _ = runpen_terminal::be_the_keeper();
        return;
    }

    #[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
    use_built_in_name_services();
    let outcome = if Path::new(&argv0).ends_with(runpen_scripted::AGENT_ROLE) {
        commands::demo::be_the_agent()
    } else {
        args::parse(std::env::args_os().collect()).and_then(commands::dispatch)
    };
    runpen_inbox::exit_as(match outcome {
        Ok(runpen_store::Exit::Code(code)) => Exit::Code(code),
        Ok(runpen_store::Exit::Signal(signal)) => Exit::Signal(signal),
        Err(error) => {
            output::error(&error);
            Exit::Code(FAILURE)
        }
    })
}

/// A static glibc crashes in the system's modules, which it would load for a user or a host that the
/// plain files lack.
#[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
#[allow(unsafe_code)]
fn use_built_in_name_services() {
    unsafe extern "C" {
        fn __nss_configure_lookup(
            database: *const std::ffi::c_char,
            services: *const std::ffi::c_char,
        ) -> std::ffi::c_int;
    }
    for (database, services) in [(c"passwd", c"files"), (c"hosts", c"files dns")] {
        // SAFETY: both are C strings, and there is no other thread yet.
        unsafe { __nss_configure_lookup(database.as_ptr(), services.as_ptr()) };
    }
}
