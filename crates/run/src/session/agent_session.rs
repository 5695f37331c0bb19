//! One agent from start to end: starts the helper, and serves its channel until the agent has exited.

use std::io;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;
use std::time::Duration;

use runpen_agent_shell::CommandRules;
use runpen_ca::Authority;
use runpen_guest::protocol::{Program, Relayed};
use runpen_host::Error;
use runpen_proxy::{Proxy, ProxyConfig, ProxyPort};
use runpen_sandbox::{RelayedStdio, SpawnedHelper};
use runpen_shell::CwdContext;
use runpen_store::Exit;
use runpen_terminal::Relays;

use crate::launch::definition::Launch;
use crate::launch::environment;
use crate::network::host_listener::HostListener;
use crate::network::variables::{AGENT_PROXY, COMMANDS_PROXY};
use crate::record::recorder::Recorder;
use crate::record::write_journal::JournalPlan;
use crate::replay::pacer::ReplayPacer;
use crate::session::command_output::RunTerminal;
use crate::session::commands::Commands;
use crate::session::dot_env::ProjectEnv;
use crate::session::grants::Grants;
use crate::session::helper::HelperSpec;
use crate::session::limit_watch::LimitWatch;
use crate::session::listeners::{BoxListener, Listeners};
use crate::session::mcp_servers::McpServers;
use crate::session::obstacles::watch::ObstacleWatch;
use crate::session::open_file_limit::RaisedFileLimit;
use crate::session::services::Services;
use crate::session::shell_source::ShellSource;
use crate::session::stdio::OpenIo;
use crate::session::stdio_relay::StdioRelay;
use crate::session::supervisor::{ProgramKind, Supervisor};
use crate::traffic::handler::Traffic;

/// What the host serves an agent with. A fork's check is served with the same resources.
#[derive(Clone)]
pub struct SessionResources {
    /// Signs the certificates of the hosts whose traffic the proxy opens.
    pub authority: Arc<Authority>,
    pub traffic: Arc<Traffic>,
    /// `None` unless the run is a replay.
    pub pacer: Option<Arc<ReplayPacer>>,
    pub shell: ShellSource,
    pub dot_env: ProjectEnv,
    /// `None` with no box, and in a replay, which repeats the notes of its recording.
    pub obstacles: Option<Arc<ObstacleWatch>>,
}

/// An agent that is ready to be started.
pub struct Session<'a> {
    pub kind: ProgramKind,
    pub launch: &'a Launch,
    pub helper: &'a HelperSpec,
    pub resources: &'a SessionResources,
    pub recorder: Arc<Recorder>,
    /// The proxy's port on the host's network, if the agent is on that network.
    pub host_listener: Option<HostListener>,
    pub grants: Grants,
    pub limits: Arc<LimitWatch>,
    /// `None` if the box is to have no write journal.
    pub journal: Option<JournalPlan>,
}

/// A session whose box is being built. Dropping it ends the box before the agent has started.
pub struct SpawnedSession<'a> {
    spawned: SpawnedHelper,
    session: Session<'a>,
    relays: Relays,
    idle_timeout: Option<Duration>,
    _file_limit: RaisedFileLimit,
}

impl<'a> Session<'a> {
    /// Starts the helper, which builds the box. The agent waits for [`SpawnedSession::run`].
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
            _file_limit: RaisedFileLimit::raise(),
        })
    }

    /// How clients address the proxy.
    fn proxy_config(&self) -> ProxyConfig {
        let gateway = self.launch.gateway_url();
        if let Some(listener) = &self.host_listener {
            return listener.proxy_config(gateway);
        }
        let mut ports = vec![AGENT_PROXY.port(), COMMANDS_PROXY.port()];
        let mut token = None;
        if let Some(port) = self.launch.network.host_proxy_port {
            ports.push(port);
            token = Some(HostListener::recorded_token());
        }
        ProxyConfig { ports, token, gateway }
    }

    /// The listeners that the helper must open for the proxy's clients.
    fn listeners(&self) -> Listeners {
        let network = &self.launch.network;
        if self.host_listener.is_some() {
            return Listeners::new([]);
        }
        // A run that had the host's network is started again with its proxy at the same address.
        if let Some(port) = network.host_proxy_port {
            let address = (Ipv4Addr::LOCALHOST, port).into();
            return Listeners::new([BoxListener::proxy(address, ProxyPort::Agent)]);
        }
        let proxy_ports = [
            BoxListener::proxy(AGENT_PROXY, ProxyPort::Agent),
            BoxListener::proxy(COMMANDS_PROXY, ProxyPort::Commands),
        ];
        let forwarded_ports = network.loopback.iter().map(BoxListener::forwarding);
        Listeners::new(proxy_ports.into_iter().chain(forwarded_ports))
    }

    /// What the helper is told to start.
    fn program(&self, listeners: &Listeners, relayed: Option<Relayed>) -> Program {
        let program = &self.launch.program;
        let mut env = self.launch.env.agent.clone();
        env.extend(self.resources.dot_env.for_program(self.launch.agent));
        Program {
            path: (&program.path).into(),
            args: program.args.clone(),
            env: env.into_iter().collect(),
            cwd: (&program.cwd).into(),
            listeners: listeners.initial().iter().map(|listener| listener.address).collect(),
            folder: self.helper.run_folder().0.into(),
            prelude: if self.helper.is_boxed() { program.prelude.clone() } else { None },
            has_memory_limit: self.helper.limits().memory.is_some(),
            has_write_journal: self.journal.is_some(),
            gets_addresses: !self.own_addresses().is_empty(),
            relayed,
        }
    }

    /// The host's addresses that the box's loopback is to have.
    fn own_addresses(&self) -> Vec<IpAddr> {
        let setup = self.launch.host_setup.iter();
        let has_own_loopback = self.helper.is_boxed() && self.host_listener.is_none();
        setup.filter(|_| has_own_loopback).flat_map(|setup| setup.own_addresses.clone()).collect()
    }

    fn command_rules(&self) -> CommandRules {
        let launch = self.launch;
        let context = CwdContext {
            parameter: launch.agent.profile().directory_parameter,
            project: launch.folders.project().into(),
            start: launch.program.command_cwd.as_ref().map(|cwd| cwd.path().into()),
            home: launch.folders.home.clone(),
        };
        CommandRules { agent: launch.agent, cwd_context: context, folder: self.helper.run_folder() }
    }

    /// Everything that the host does for the box. `stdio` is `None` unless the box is a container.
    fn services(&mut self, relays: &Relays, stdio: Option<StdioRelay>) -> Services {
        let SessionResources { authority, traffic, pacer, shell, dot_env, obstacles } =
            self.resources;
        let mut swaps = environment::command_swaps(self.launch, self.helper.is_boxed());
        swaps.extend(dot_env.swaps(self.launch));
        let recording = pacer.as_ref().map(|pacer| pacer.recorded.clone());
        let is_relayed = stdio.is_some();
        // A command can see its mark, so a replay has the marks of its recording.
        let marks_commands = self.journal.is_some()
            || recording.as_ref().is_some_and(|recorded| recorded.has_write_journal());
        Services {
            proxy: Proxy::new(authority.clone(), self.proxy_config(), traffic.clone()),
            traffic: traffic.clone(),
            listeners: self.listeners(),
            own_addresses: self.own_addresses(),
            mcp_servers: McpServers::new(
                self.recorder.clone(),
                self.launch,
                swaps.clone(),
                recording,
            ),
            commands: Commands {
                recorder: self.recorder.clone(),
                switches: self.launch.switches,
                swaps,
                terminal: relays.pty.as_ref().map(|pty| RunTerminal::new(pty, is_relayed)),
                pacer: pacer.clone(),
                shell: shell.clone(),
                rules: self.command_rules(),
                cwd_memory: Default::default(),
                limits: self.limits.clone(),
                marks_commands,
                traffic: traffic.clone(),
                // What a fork's check runs is no part of the record.
                obstacles: obstacles.clone().filter(|_| self.recorder.is_on()),
                tells_model: self.launch.tells_model(),
                covers_shells: self.launch.shims.covers_shells,
            },
            journal: self.journal.clone(),
            stdio: stdio.unwrap_or_default(),
            ssh_agent: self.grants.ssh_agent.take(),
            login_pages: std::mem::take(&mut self.grants.login_pages),
        }
    }
}

impl SpawnedSession<'_> {
    /// Starts the agent, and serves it until it has exited. An error means that the agent never
    /// started, or that an unattended one was interrupted. On return nothing in a box is alive, and
    /// the terminal is as it was.
    pub fn run(self) -> Result<Exit, Error> {
        // Locals are dropped last to first, so after an error or a panic the process is waited for
        // last.
        let process = self.spawned.process;
        let sockets = self.spawned.sockets;
        let mut session = self.session;
        let (stdio, relayed, relayed_terminal) = match self.spawned.relayed_stdio {
            Some(RelayedStdio { for_helper, files, terminal }) => {
                (Some(StdioRelay::new(files, &for_helper)), Some(for_helper), terminal)
            }
            None => (None, None, None),
        };
        let services = session.services(&self.relays, stdio);
        let program = session.program(&services.listeners, relayed);
        let supervisor = Supervisor {
            kind: session.kind,
            relays: self.relays,
            recorder: &session.recorder,
            pacer: session.resources.pacer.as_deref(),
            helper: session.helper,
            spawned_pid: process.0.id(),
            limits: &session.limits,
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
        // This drops the requests and commands that are still under way, which records them. A name
        // lookup is not waited for.
        runtime.shutdown_background();
        let stderr = process.wait()?;
        outcome?.ok_or_else(|| session.helper.explain_early_exit(&stderr))
    }
}
