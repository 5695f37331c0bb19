//! The command line: it parses the arguments, calls the crate that does the work, and prints.
//!
//! This is the only crate that prints on the host. It opens no store, and decides nothing else.

mod args;
mod commands;
mod findings;
mod output;
mod pager;
mod report;
mod verbose_log;

use std::path::Path;

use runpen_guest::protocol::Exit;

/// The C library calls this before `main`, and so before Rust's runtime has changed the process.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
// SAFETY: the section holds pointers to C functions, and this one needs nothing of the runtime's.
#[unsafe(link_section = ".init_array")]
#[used]
static BEFORE_MAIN: extern "C" fn() = {
    extern "C" fn before_main() {
        // Only glibc has given Rust the arguments by now.
        if cfg!(target_env = "gnu") {
            runpen_guest::become_real_shell();
        }
    }
    before_main
};

fn main() {
    // The roles come first of all, since the shim's start-up time is added to every command.
    if cfg!(not(target_env = "gnu")) {
        runpen_guest::become_real_shell();
    }
    let argv0 = std::env::args_os().next().unwrap_or_default();
    runpen_guest::run_role(&argv0, commands::setup::shim_policy);
    if argv0 == runpen_terminal::RESTORER_ROLE {
        let _ = runpen_terminal::run_restorer();
        return;
    }
    if argv0 == runpen_files::held_overlay::HOLDER_ROLE {
        return runpen_files::held_overlay::run_holder();
    }

    #[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
    use_built_in_name_services();
    let outcome = if Path::new(&argv0).ends_with(runpen_scripted::AGENT_ROLE) {
        commands::demo::run_built_in_agent()
    } else if Path::new(&argv0).ends_with(runpen_pod::WORKER_ROLE) {
        runpen_pod::run_worker().map(|()| runpen_store::Exit::SUCCESS).map_err(Into::into)
    } else {
        args::parse(std::env::args_os().collect()).and_then(commands::dispatch)
    };
    runpen_guest::exit_as(match outcome {
        Ok(runpen_store::Exit::Code(code)) => Exit::Code(code),
        Ok(runpen_store::Exit::Signal(signal)) => Exit::Signal(signal),
        Err(error) => {
            output::error(&error);
            runpen_compare::pass_error_to_parent(&error);
            Exit::Code(output::FAILURE)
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
