//! [`AgentIo`]: what the agent reads, where it prints, and whether anybody is there.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

use runpen_store::{Event, Stdin};
use runpen_terminal::{Detached, GuestStdio, Input, OnInput, Relays, StdinKind};
use runpen_timeline::Timeline;

use crate::launch::definition::Launch;
use crate::record::recorder::Recorder;

/// A live model, or a command that it asks for, may be silent for this long.
pub const LIVE_IDLE_TIMEOUT: Duration = Duration::from_secs(900);

pub enum AgentIo {
    /// The agent gets runpen's own input and output, and the user's signals.
    Inherited,
    /// Nobody is there, so a signal ends the run.
    Unattended {
        /// The run whose input the agent gets again. With none, the agent gets no input.
        input_of: Option<Arc<Timeline>>,
        output: OwnedFd,
        /// The agent is stopped when nothing has happened for this long.
        idle_timeout: Duration,
    },
}

/// The agent's input and output, opened.
pub struct OpenIo {
    /// The ends that stay on the host.
    pub relays: Relays,
    pub for_agent: GuestStdio,
    /// `None` if the user is there.
    pub idle_timeout: Option<Duration>,
}

impl AgentIo {
    /// Opens the pipes or the pty. Whatever the agent is given through them goes to `recorder`.
    pub fn open(self, launch: &Launch, recorder: &Arc<Recorder>) -> io::Result<OpenIo> {
        match self {
            Self::Inherited => {
                let (relays, for_agent) =
                    runpen_terminal::inherit(&input_recorder(launch, recorder))?;
                Ok(OpenIo { relays, for_agent, idle_timeout: None })
            }
            Self::Unattended { input_of, output, idle_timeout } => {
                let input = match input_of {
                    Some(recorded) => recorded_input(&recorded, launch, recorder)?,
                    None => Detached::default(),
                };
                let (relays, for_agent) = runpen_terminal::detached(input, output)?;
                Ok(OpenIo { relays, for_agent, idle_timeout: Some(idle_timeout) })
            }
        }
    }
}

/// The host cannot see when a container's terminal hides what is typed. So there, keystrokes are
/// recorded only for a known agent, which asks for no password.
fn input_recorder(launch: &Launch, recorder: &Arc<Recorder>) -> OnInput {
    let record_input = recorder.on_input();
    let records_keystrokes = launch.image.is_none() || launch.agent.is_known();
    Arc::new(move |input| {
        if records_keystrokes || !matches!(input, Input::Keystrokes(_)) {
            record_input(input)
        }
    })
}

/// The input of a recorded run, for an agent that is started as `launch` says. The input is recorded
/// again, so that a run which goes on live can be replayed in its turn.
fn recorded_input(
    recorded: &Timeline,
    launch: &Launch,
    recorder: &Recorder,
) -> io::Result<Detached> {
    let size = recorded.record.records.iter().find_map(|record| match record.event {
        Event::Resize { rows, columns } => Some((rows, columns)),
        _ => None,
    });
    // Keystrokes into an agent's screen are typed one by one, each at its time.
    let was_typed = recorded.launch.interactive && recorded.launch.stdin == Stdin::Terminal;
    let input = if was_typed { Vec::new() } else { recorded.input()? };
    if let Some((rows, columns)) = size {
        recorder.event(Event::Resize { rows, columns });
    }
    recorder.event(Event::Stdin { body: recorder.body(&input) });
    Ok(Detached {
        stdin: match launch.terminal.stdin {
            Stdin::Null => StdinKind::Null,
            Stdin::Stream => StdinKind::Stream,
            Stdin::Terminal => StdinKind::Terminal,
        },
        input,
        on_terminal: launch.terminal.outputs_on_terminal,
        size: size.unwrap_or_default(),
    })
}
