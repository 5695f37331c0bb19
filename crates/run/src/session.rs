//! One agent from start to end: starts the helper, and serves its channel until the agent has exited.

use std::io::Read;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use runpen_agents::Agent;
use runpen_ca::Authority;
use runpen_inbox::protocol::{Program, TERMINAL};
use runpen_proxy::{Door, Entrance, Proxy, Reception};
use runpen_shell::Ground;
use runpen_store::{Exit, Launch};
use runpen_terminal::{Ends, Relays};

use crate::Error;
use crate::commands::Commands;
use crate::dot_env::ProjectEnv;
use crate::enclosure::{Enclosure, Spawned};
use crate::environment::{self, AGENT_DOOR, COMMANDS_DOOR};
use crate::grants::Grants;
use crate::open_door::OpenDoor;
use crate::open_files::MoreOpenFiles;
use crate::recorder::Recorder;
use crate::servers::Servers;
use crate::services::{Services, entrance_for};
use crate::shell::{Kits, Rules};
use crate::supervisor::Supervisor;
use crate::traffic::Traffic;

pub struct Session<'a> {
    pub enclosure: Enclosure,
    /// With its secrets, unlike the stored one.
    pub launch: &'a Launch,
    pub agent: &'static dyn Agent,
    pub authority: Arc<Authority>,
    pub recorder: Arc<Recorder>,
    pub traffic: Arc<Traffic>,
    /// On the host's network, where the agent is there too.
    pub door: Option<OpenDoor>,
    pub grants: Grants,
    pub dot_env: ProjectEnv,
    pub kits: Kits,
    pub stdio: (Relays, Ends),
    /// Where nobody is watching, how long nothing may happen before the agent is stopped.
    pub patience: Option<Duration>,
}

impl Session<'_> {
    /// An error means that the agent never started, or that one which nobody watched was
    /// interrupted. On return nothing in a box is alive, and the terminal is as it was.
    pub fn run(self) -> Result<Exit, Error> {
        self.run_when_ready(|_| Ok(()))
    }

    /// The box is built while `get_ready` works, and the agent starts after both.
    pub fn run_when_ready(
        self,
        get_ready: impl FnOnce(&Enclosure) -> Result<(), Error>,
    ) -> Result<Exit, Error> {
        let Self {
            enclosure,
            launch,
            agent,
            authority,
            recorder,
            traffic,
            door,
            mut grants,
            dot_env,
            kits,
            stdio: (relays, ends),
            patience,
        } = self;
        let Spawned { mut child, joined, lines } = enclosure.spawn(launch, ends)?;
        let _more_files = MoreOpenFiles::allow();
        if let Err(error) = get_ready(&enclosure) {
            drop(lines);
            child.wait()?;
            return Err(error);
        }
        let (relayed, files, terminal) =
            joined.map_or_else(Default::default, |it| (Some(it.for_helper), it.files, it.terminal));

        let (folder, is_boxed) = (enclosure.folder(), matches!(enclosure, Enclosure::Box(..)));
        let gateway = launch.gateway.as_ref().and_then(|url| url.parse().ok());
        let (reception, entrances) = match &door {
            Some(door) => (door.reception(gateway), Vec::new()),
            None => {
                let ports = [AGENT_DOOR.port(), COMMANDS_DOOR.port()]
                    .into_iter()
                    .chain(launch.open_door)
                    .collect();
                let token = launch.open_door.map(|_| OpenDoor::recorded_token());
                (Reception { ports, token, gateway }, listeners(launch))
            }
        };
        let mut swaps = environment::swaps(launch, is_boxed);
        swaps.extend(dot_env.swaps(launch));
        let mut env = launch.env.clone();
        env.extend(dot_env.for_program(agent));
        let program = Program {
            path: launch.program.clone(),
            args: launch.full_args.clone(),
            env: env.into_iter().collect(),
            cwd: launch.cwd.clone(),
            listeners: entrances.iter().map(|(address, _)| *address).collect(),
            folder: (&folder.0).into(),
            prelude: launch.prelude.clone().filter(|_| is_boxed),
            relayed,
        };
        let services = Services {
            proxy: Proxy::new(authority, reception, traffic.clone()),
            traffic: traffic.clone(),
            entrances: entrances.into(),
            servers: Servers::new(
                recorder.clone(),
                agent,
                launch,
                swaps.clone(),
                traffic.guide().map(|it| it.recorded.clone()),
            ),
            commands: Commands {
                recorder: recorder.clone(),
                switches: launch.switches,
                swaps,
                tap: relays.pty.as_ref().map(|pty| Box::new(pty.tapper()) as Box<_>),
                guide: traffic.guide().cloned(),
                is_relayed: program.relayed.is_some(),
                kits,
                rules: Rules { agent, ground: ground(agent, launch), folder },
                memory: Default::default(),
            },
            stdio: files.into(),
            has_keys: program.relayed.as_ref().is_some_and(|it| it.streams[0] == Some(TERMINAL)),
            ssh_agent: grants.ssh_agent.take(),
            browser: grants.browser.take(),
            logins_left: Services::logins_for(grants.control.is_some()),
        };
        let supervisor = Supervisor {
            relays,
            recorder: &recorder,
            traffic: &traffic,
            enclosure: &enclosure,
            patience,
            relayed: terminal,
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let outcome = runtime.block_on(async {
            door.map(|door| door.serve(services.proxy.clone())).transpose()?;
            supervisor.run(lines, Arc::new(services), program, grants).await
        });
        // Drops what is still under way, which records it. A name lookup is not waited for.
        runtime.shutdown_background();

        let mut said = String::new();
        child.stderr.take().map(|mut stderr| stderr.read_to_string(&mut said));
        child.wait()?;
        outcome?.ok_or_else(|| enclosure.diagnose(&said))
    }
}

fn ground(agent: &dyn Agent, launch: &Launch) -> Ground {
    Ground {
        parameter: agent.directory_parameter(),
        project: launch.roots.first().map(|root| root.path.path().into()).unwrap_or_default(),
        start: launch.start.as_ref().map(|it| it.path().into()),
        home: launch.home.path().into(),
    }
}

fn listeners(launch: &Launch) -> Vec<(SocketAddr, Entrance)> {
    if let Some(port) = launch.open_door {
        return vec![((Ipv4Addr::LOCALHOST, port).into(), Entrance::Proxy(Door::Agent))];
    }
    let mut all = vec![
        (AGENT_DOOR, Entrance::Proxy(Door::Agent)),
        (COMMANDS_DOOR, Entrance::Proxy(Door::Commands)),
    ];
    for (address, entrance) in launch.loopback.iter().map(entrance_for) {
        if all.iter().all(|(other, _)| *other != address) {
            all.push((address, entrance));
        }
    }
    all
}
