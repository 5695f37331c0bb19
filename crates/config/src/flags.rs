//! The flags of a run, and the agent that it names, as they were typed.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, ValueEnum};
use runpen_agents::Agent;
use runpen_proxy::HostRule;
use runpen_run::{Net, Port, SecretRule};

use crate::caps::CapFlags;
use crate::limits::Bounds;

/// The agent that the command line names, and the arguments that go to it.
pub struct AgentChoice {
    /// The agent and the name of its program. `None` if the default agent is meant.
    pub named: Option<(&'static dyn Agent, OsString)>,
    pub args: Vec<OsString>,
}

// Doc comments here are the text of `--help`.
#[derive(Args, Clone, Default, PartialEq)]
pub struct RunFlags {
    /// The agent to start when none is named [default: $RUNPEN_TOOL, else the settings, else the first installed]
    #[arg(long, value_name = "AGENT")]
    pub tool: Option<String>,
    /// Work on a lasting private copy of the project, on a git branch of this name; the same name goes on there
    #[arg(long, value_name = "NAME")]
    pub branch: Option<String>,
    /// On a branch, start a new conversation
    #[arg(long)]
    pub new_session: bool,
    /// What holds the agent; with `none`, it is recorded with its permission prompts on
    #[arg(long = "box", value_name = "KIND")]
    pub box_kind: Option<BoxKind>,
    #[command(flatten)]
    pub caps: CapFlags,
    /// Put another folder, or a file, in the box; with `:ro`, read-only
    #[arg(long, value_name = "PATH[:ro]")]
    pub add_dir: Vec<OsString>,
    /// Let the box use this device, or those in this folder, such as `/dev/dri`
    #[arg(long, value_name = "PATH")]
    pub device: Vec<PathBuf>,
    /// Give the box a variable: yours, or this value
    #[arg(short = 'e', long = "env", value_name = "NAME[=VALUE]")]
    pub env: Vec<OsString>,
    /// Give the box a placeholder for your variable NAME, which becomes its value on the way to HOST
    #[arg(long, value_name = "NAME=HOST")]
    pub secret: Vec<SecretRule>,
    /// Do not give commands the project's `.env`
    #[arg(long)]
    pub ignore_dot_env: bool,
    /// What the box can reach: `public` addresses (the default), only the `model`, or all that the `host` can
    #[arg(long, value_name = "KIND")]
    pub net: Option<Net>,
    /// Let the box reach this host too; `*.example.com` works, and so does `localhost:5432`
    #[arg(long, value_name = "HOST[:PORT]")]
    pub allow_host: Vec<HostRule>,
    /// Let this machine reach a server in the box
    #[arg(short, long, value_name = "[[ADDRESS:]HOST_PORT:]PORT")]
    pub port: Vec<Port>,
    /// Let the box use your ssh-agent, for git and for signing
    #[arg(long)]
    pub ssh_agent: bool,
    /// Let `gh` and git over https use your GitHub login, which stays outside
    #[arg(long)]
    pub gh: bool,
    #[command(flatten)]
    pub bounds: Bounds,
    /// Run in a container of this image, as it is
    #[arg(long, value_name = "REF", conflicts_with = "rebuild")]
    pub image: Option<String>,
    /// Build the built-in image again first
    #[arg(long)]
    pub rebuild: bool,
    /// Print what the box could read, write and reach, and start nothing
    #[arg(long)]
    pub dry_run: bool,
    // Only `runpen shell` has `--admin`.
    #[arg(skip)]
    pub is_admin: bool,
    // `resume` and `attach` work where they are told to, whatever branch the settings name.
    #[arg(skip)]
    pub has_own_place: bool,
    /// Keep no record
    #[arg(long)]
    pub no_record: bool,
    /// Record no commands, and give them nothing of your shell
    #[arg(long)]
    pub no_shell: bool,
    /// Record no file changes
    #[arg(long)]
    pub no_fs: bool,
    /// Do not watch the box's writes; undo then infers whose a change is, and saves no dependencies
    #[arg(long)]
    pub no_journal: bool,
    /// Write a redacted log of the run, to attach to a bug report
    #[arg(long)]
    pub verbose: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BoxKind {
    Auto,
    Bwrap,
    Docker,
    Podman,
    None,
}

impl RunFlags {
    /// Adds flags that were given later on the command line, and so win.
    pub fn extend(&mut self, later: Self) {
        self.add_dir.extend(later.add_dir);
        self.device.extend(later.device);
        self.env.extend(later.env);
        self.secret.extend(later.secret);
        self.allow_host.extend(later.allow_host);
        self.tool = later.tool.or(self.tool.take());
        self.branch = later.branch.or(self.branch.take());
        self.new_session |= later.new_session;
        self.box_kind = later.box_kind.or(self.box_kind);
        self.caps = later.caps.or(self.caps);
        self.port.extend(later.port);
        self.net = later.net.or(self.net);
        self.bounds = later.bounds.or(self.bounds);
        self.image = later.image.or(self.image.take());
        self.ignore_dot_env |= later.ignore_dot_env;
        self.ssh_agent |= later.ssh_agent;
        self.gh |= later.gh;
        self.rebuild |= later.rebuild;
        self.dry_run |= later.dry_run;
        self.is_admin |= later.is_admin;
        self.no_record |= later.no_record;
        self.no_shell |= later.no_shell;
        self.no_fs |= later.no_fs;
        self.no_journal |= later.no_journal;
        self.verbose |= later.verbose;
    }
}
