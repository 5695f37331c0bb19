//! Whoever decides for the shim and hears its reports: the host, or a policy in this process.

use crate::framing::{receive_blocking, send_blocking};
use crate::host_link::HostLink;
use crate::protocol::{CommandEnd, FromShim, ShellCall, ToShim};
use crate::run_folder::RunFolder;
use crate::shim_policy::{FindShimPolicy, ShimPolicy};

pub enum Host {
    Linked(HostLink),
    /// The agent is run without runpen.
    Standalone(Box<dyn ShimPolicy>),
    /// The connection has failed, and the command goes on unrecorded.
    Gone,
}

impl Host {
    /// Asks how to run the shell. `None` if the host cannot be reached.
    pub fn ask(
        folder: &RunFolder,
        call: ShellCall,
        find_policy: FindShimPolicy,
    ) -> Option<(Self, ToShim)> {
        if let Some(mut policy) = find_policy(folder) {
            let reply = policy.before(&call);
            return Some((Self::Standalone(policy), reply));
        }
        let (link, reply) = HostLink::ask(folder, &FromShim::Call(call)).ok()?;
        Some((Self::Linked(link), reply))
    }

    pub fn send(&mut self, message: &FromShim) {
        if let Self::Linked(link) = self
            && send_blocking(&mut link.to_host, message).is_err()
        {
            *self = Self::Gone;
        }
    }

    /// Reports the command's end, and waits until the agent may go on. `meanwhile` runs while the
    /// host takes its checkpoint. Returns a line to add to the command's output.
    pub fn finish(&mut self, end: CommandEnd, meanwhile: impl FnOnce()) -> Option<String> {
        if let Self::Standalone(policy) = self {
            meanwhile();
            return policy.after(&end);
        }
        self.send(&FromShim::Exited(end));
        meanwhile();
        let Self::Linked(link) = self else { return None };
        match receive_blocking(&mut link.from_host) {
            Ok(ToShim::Done { note }) => note,
            _ => None,
        }
    }
}
