//! Hands each stream that the box opens to the part of the host that serves it.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use runpen_guest::channel::{Channel, Stream};
use runpen_guest::protocol::{FromShim, Purpose, receive, send};
use runpen_proxy::{Io, Proxy};
use tokio::io::copy_bidirectional;
use tokio::net::UnixStream;

use crate::record::write_journal::JournalPlan;
use crate::session::commands::Commands;
use crate::session::listeners::Listeners;
use crate::session::login_page::LoginPages;
use crate::session::mcp_servers::McpServers;
use crate::session::stdio_relay::StdioRelay;
use crate::traffic::handler::Traffic;

/// Everything that the host does for a box.
pub struct Services {
    pub proxy: Arc<Proxy<Traffic>>,
    pub traffic: Arc<Traffic>,
    pub listeners: Listeners,
    /// The host's addresses that the box's loopback is to have.
    #[cfg_attr(
        not(target_os = "linux"),
        allow(dead_code, reason = "only bubblewrap can give them")
    )]
    pub own_addresses: Vec<std::net::IpAddr>,
    pub commands: Commands,
    pub journal: Option<JournalPlan>,
    pub mcp_servers: McpServers,
    pub stdio: StdioRelay,
    /// The socket of the user's ssh-agent, if the box may use it.
    pub ssh_agent: Option<PathBuf>,
    pub login_pages: LoginPages,
}

impl Services {
    /// Serves a stream of the channel, according to its first message.
    pub async fn serve(self: Arc<Self>, channel: Channel, mut stream: Stream) -> io::Result<()> {
        match receive(&mut stream).await? {
            Purpose::Shell => self.serve_shim(&channel, stream).await?,
            Purpose::Connection(index) => {
                if let Some(route) = self.listeners.route(index) {
                    // The end of the run does not wait for this task: the far side may never close.
                    tokio::spawn(self.proxy.clone().serve(route, stream));
                }
            }
            Purpose::SshAgent => {
                if let Some(socket) = self.ssh_agent.clone() {
                    tokio::spawn(relay_to_socket(socket, stream));
                }
            }
            Purpose::Stdio(number) => self.stdio.serve(number, stream).await?,
            // The one true control stream is the channel's first, and the supervisor has it.
            Purpose::Control => {}
        }
        Ok(())
    }

    /// Serves a shim, an MCP shim or an agent's hook, according to its first message.
    pub async fn serve_shim(&self, channel: &Channel, mut shim: impl Io) -> io::Result<()> {
        match receive(&mut shim).await? {
            FromShim::Call(call) => self.commands.serve(call, shim).await,
            FromShim::Workdir(call) => self.commands.check_workdir(call, shim).await,
            FromShim::McpShim(call) => self.mcp_servers.serve(call, shim).await,
            FromShim::Browse(url) => {
                send(&mut shim, &self.login_pages.show(&url, channel, &self.traffic.probe)).await
            }
            FromShim::Output { .. } | FromShim::Exited(_) | FromShim::Rpc { .. } => Ok(()),
        }
    }
}

async fn relay_to_socket(socket: PathBuf, mut stream: Stream) -> io::Result<()> {
    copy_bidirectional(&mut UnixStream::connect(socket).await?, &mut stream).await?;
    Ok(())
}
