//! One agent from start to end: starts the helper, and serves its channel until the agent has exited.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use runpen_agent_shell::CommandRules;
use runpen_ca::Authority;
use runpen_guest::protocol::{Program, Relayed, TERMINAL};
use runpen_host::Error;
use runpen_proxy::{Listener, Proxy, ProxyConfig, ProxyPort};
use runpen_sandbox::{RelayedStdio, SpawnedHelper};
use runpen_shell::CwdContext;
use runpen_store::Exit;
use runpen_terminal::Relays;

use crate::launch::environment;
use crate::launch::state::Launch;
use crate::network::host_listener::HostListener;
use crate::network::variables::{AGENT_PROXY, COMMANDS_PROXY};
use crate::record::recorder::Recorder;
use crate::replay::pacer::ReplayPacer;
use crate::session::commands::Commands;
use crate::session::dot_env::ProjectEnv;
use crate::session::grants::Grants;
use crate::session::helper::HelperSpec;
use crate::session::mcp_servers::Servers;
use crate::session::open_files::MoreOpenFiles;
use crate::session::services::{Services, entrance_for};
use crate::session::shell_source::ShellSource;
use crate::session::stdio::OpenIo;
use crate::session::supervisor::Supervisor;
use crate::traffic::handler::Traffic;

/// What the host serves an agent with. A fork's check gets the same.
#[derive(Clone)]
pub struct SessionResources {
    /// Signs the certificates of the hosts whose traffic the proxy opens.
    pub authority: Arc<Authority>,
    pub traffic: Arc<Traffic>,
    /// `None` unless the run is a replay.
    pub pacer: Option<Arc<ReplayPacer>>,
    pub shell: ShellSource,
    pub dot_env: ProjectEnv,
}

pub struct Session<'a> {
    pub launch: &'a Launch,
    pub helper: &'a HelperSpec,
    pub resources: &'a SessionResources,
    pub recorder: Arc<Recorder>,
    /// The proxy's port on the host's network, if the agent is on that network.
    pub host_listener: Option<HostListener>,
    pub grants: Grants,
}

/// A session whose box is being built. Dropping it ends the box before the agent has started.
pub struct SpawnedSession<'a> {
    spawned: SpawnedHelper,
    session: Session<'a>,
    relays: Relays,
    idle_timeout: Option<Duration>,
    _more_open_files: MoreOpenFiles,
}

impl<'a> Session<'a> {
    pub fn spawn(
        self,
        OpenIo { relays, for_agent, idle_timeout }: OpenIo,
    ) -> io::Result<SpawnedSession<'a>> {
        tracing::info!("starting the helper");
        let spawned = self.helper.spawn(self.launch, for_agent)?;
        Ok(SpawnedSession {
            spawned,
            session: self,
            relays,
            idle_timeout,
            _more_open_files: MoreOpenFiles::allow(),
        })
    }

    /// How clients address the proxy, and the listeners that the helper must open for them.
    fn proxy_ports(&self) -> (ProxyConfig, Vec<(SocketAddr, Listener)>) {
        let gateway = self.launch.gateway_url();
        if let Some(listener) = &self.host_listener {
            return (listener.reception(gateway), Vec::new());
        }
        let mut ports = vec![AGENT_PROXY.port(), COMMANDS_PROXY.port()];
        // A run that had the host's network is started again with its proxy at the same address.
        if let Some(port) = self.launch.network.host_proxy_port {
            ports.push(port);
            let listeners =
                vec![((Ipv4Addr::LOCALHOST, port).into(), Listener::Proxy(ProxyPort::Agent))];
            return (
                ProxyConfig { ports, token: Some(HostListener::recorded_token()), gateway },
                listeners,
            );
        }
        let mut listeners = vec![
            (AGENT_PROXY, Listener::Proxy(ProxyPort::Agent)),
            (COMMANDS_PROXY, Listener::Proxy(ProxyPort::Commands)),
        ];
        for (address, listener) in self.launch.network.loopback.iter().map(entrance_for) {
            if listeners.iter().all(|(taken, _)| *taken != address) {
                listeners.push((address, listener));
            }
        }
        (ProxyConfig { ports, token: None, gateway }, listeners)
    }

    /// What the helper is told to start.
    fn program(&self, listeners: &[(SocketAddr, Listener)], relayed: Option<Relayed>) -> Program {
        let program = &self.launch.program;
        let mut env = self.launch.env.agent.clone();
        env.extend(self.resources.dot_env.for_program(self.launch.agent));
        Program {
            path: (&program.path).into(),
            args: program.args.clone(),
            env: env.into_iter().collect(),
            cwd: (&program.cwd).into(),
            listeners: listeners.iter().map(|(address, _)| *address).collect(),
            folder: self.helper.run_folder().0.into(),
            prelude: program.prelude.clone().filter(|_| self.helper.is_boxed()),
            relayed,
        }
    }

    fn command_rules(&self) -> CommandRules {
        let launch = self.launch;
        let ground = CwdContext {
            parameter: launch.agent.profile().directory_parameter,
            project: launch.folders.project().into(),
            start: launch.program.command_cwd.as_ref().map(|cwd| cwd.path().into()),
            home: launch.folders.home.clone(),
        };
        CommandRules { agent: launch.agent, ground, folder: self.helper.run_folder() }
    }

    /// Everything that the host does for the box, and the program that goes with it.
    fn services(&mut self, relays: &Relays, stdio: Option<RelayedStdio>) -> (Services, Program) {
        let SessionResources { authority, traffic, pacer, shell, dot_env } = self.resources;
        let (proxy_config, listeners) = self.proxy_ports();
        let (relayed, stdio_files) = stdio.map(|stdio| (stdio.for_helper, stdio.files)).unzip();
        let program = self.program(&listeners, relayed);
        let mut swaps = environment::swaps(self.launch, self.helper.is_boxed());
        swaps.extend(dot_env.swaps(self.launch));
        let recording = pacer.as_ref().map(|pacer| pacer.recorded.clone());
        let services = Services {
            proxy: Proxy::new(authority.clone(), proxy_config, traffic.clone()),
            traffic: traffic.clone(),
            entrances: listeners.into(),
            servers: Servers::new(
                self.recorder.clone(),
                self.launch.agent,
                self.launch,
                swaps.clone(),
                recording,
            ),
            commands: Commands {
                recorder: self.recorder.clone(),
                switches: self.launch.switches,
                swaps,
                tap: relays.pty.as_ref().map(|pty| Box::new(pty.tapper()) as Box<_>),
                pacer: pacer.clone(),
                is_relayed: program.relayed.is_some(),
                kits: shell.clone(),
                rules: self.command_rules(),
                memory: Default::default(),
            },
            stdio: stdio_files.unwrap_or_default().into(),
            has_keys: program
                .relayed
                .as_ref()
                .is_some_and(|relayed| relayed.streams[0] == Some(TERMINAL)),
            ssh_agent: self.grants.ssh_agent.take(),
            browser: self.grants.browser.take(),
            logins_left: Services::logins_for(self.grants.control.is_some()),
        };
        (services, program)
    }
}

impl SpawnedSession<'_> {
    /// Starts the agent, and serves it until it has exited. An error means that the agent never
    /// started, or that an unattended one was interrupted. On return nothing in a box is alive, and
    /// the terminal is as it was.
    pub fn run(self) -> Result<Exit, Error> {
        // Locals are dropped last to first, so after an error or a panic the process is waited for last.
        let process = self.spawned.process;
        let sockets = self.spawned.sockets;
        let mut session = self.session;
        let mut stdio = self.spawned.relayed_stdio;
        let relayed_terminal = stdio.as_mut().and_then(|stdio| stdio.terminal.take());
        let (services, program) = session.services(&self.relays, stdio);
        let supervisor = Supervisor {
            relays: self.relays,
            recorder: &session.recorder,
            pacer: session.resources.pacer.as_deref(),
            helper: session.helper,
            idle_timeout: self.idle_timeout,
            relayed_terminal,
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let outcome = runtime.block_on(async {
            if let Some(listener) = session.host_listener {
                listener.serve(services.proxy.clone())?;
            }
            supervisor.run(sockets, Arc::new(services), program, session.grants).await
        });
        // This drops what is still under way, which records it. A name lookup is not waited for.
        runtime.shutdown_background();
        let stderr = process.wait()?;
        outcome?.ok_or_else(|| session.helper.explain_early_exit(&stderr))
    }
}
