//! The words for an obstacle, which the model and the user both get.

use runpen_host::quoted;
use runpen_proxy::AllowHint;
use runpen_store::Obstacle;

/// The box has no privilege to listen on a lower port, and so cannot be given one of the host's.
const FIRST_FORWARDED_PORT: u16 = 1024;

pub struct Advice {
    problem: String,
    /// The command line that mends it, on the host.
    command: Option<String>,
    /// Whether that command works on a box that is running.
    is_immediate: bool,
}

impl Advice {
    pub fn on(obstacle: &Obstacle) -> Self {
        let for_next_run = |problem: String, option: Option<String>| Self {
            problem,
            command: option.map(|option| format!("runpen allow --save {option}")),
            is_immediate: false,
        };
        match obstacle {
            Obstacle::HostPort { port } => {
                let problem = format!(
                    "port {port} is served outside the box, which has a `localhost` of its own"
                );
                match AllowHint::new("localhost", *port, &[]) {
                    Some(hint) if *port >= FIRST_FORWARDED_PORT => {
                        Self { problem, command: Some(hint.command()), is_immediate: true }
                    }
                    _ => for_next_run(problem, Some("--net host".into())),
                }
            }
            Obstacle::HostPath { path } => for_next_run(
                format!("`{}` exists only outside the box", path.lossy()),
                Some(format!("--add-dir {}:ro", quoted(&path.0))),
            ),
            Obstacle::Device { path } => for_next_run(
                format!("the device `{}` is not in the box", path.lossy()),
                Some(format!("--device {}", quoted(&path.0))),
            ),
            Obstacle::PrivatePath { path } => for_next_run(
                format!("`{}` stays outside the box, since it may hold secrets", path.lossy()),
                None,
            ),
            Obstacle::Socket { path } => for_next_run(
                format!(
                    "the socket `{}` is outside the box, and no socket can enter",
                    path.lossy()
                ),
                None,
            ),
            Obstacle::Server { port } => Self {
                problem: format!(
                    "a server in the box listens on port {port}, which cannot be reached from outside"
                ),
                command: Some(format!("runpen allow -p {port}")),
                is_immediate: true,
            },
        }
    }

    pub(super) fn on_refused(host: &AllowHint) -> Self {
        let problem = "the box's network has refused a host".into();
        Self { problem, command: Some(host.command()), is_immediate: true }
    }

    /// A line for the output of a command.
    pub(super) fn for_model(&self) -> String {
        let Some(command) = &self.command else { return format!("runpen: {}", self.problem) };
        let when = if self.is_immediate { "" } else { ", which holds from the next run on" };
        format!(
            "runpen: {}; if that is needed, ask the user to run `{command}`{when}",
            self.problem
        )
    }

    /// A line for the summary of a run that has ended.
    pub fn for_user(&self) -> String {
        let Some(command) = &self.command else { return self.problem.clone() };
        let when = if self.is_immediate { " during a run, or with `--save` for all" } else { "" };
        format!("{}; to allow it: `{command}`{when}", self.problem)
    }
}
