//! `attach`: a proxy held open for an agent that runpen cannot start. It records, or serves a recording.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use runpen_agents::ATTACHED;
use runpen_host::{Error, ErrorKind, Machine, Reporter, Scratch};
use runpen_proxy::{HostNetwork, Reach};
use runpen_store::{Status, Store};
use runpen_timeline::Timeline;

use crate::auth::credentials::{Credentials, KeyHolder};
use crate::context::RunContext;
use crate::home::agent_home::HomeSource;
use crate::launch::definition::Launch;
use crate::launch::instructions::UserFiles;
use crate::launch::options::LiveOptions;
use crate::launch::placement;
use crate::launch::placement::PermissionPrompts;
use crate::launch::resolve::{Resolved, resolve};
use crate::network::host_listener::HostListener;
use crate::pipeline;
use crate::pipeline::run::Finished;
use crate::pipeline::spec::{Isolation, RunSpec};
use crate::record::recording::{ReadBack, RecordTarget};
use crate::replay::pacer::{AtParting, ReplayPacer};
use crate::replay::recorded_edits::Effects;
use crate::replay::verdict::{Replayed, judge, throwaway_record};
use crate::session::attached::{Announce, AttachedProxy};
use crate::session::shell_source::ShellSource;
use crate::traffic::sources::metered::MeteredSource;
use crate::traffic::sources::provider::ProviderSource;
use crate::traffic::sources::recorded::RecordedSource;
use crate::traffic::sources::spliced::splice_if_forked;
use crate::workspace::source::Workspace;

/// How the proxy is offered to an agent that runpen does not start.
pub struct AttachOptions<'a> {
    /// Where the proxy listens.
    pub address: SocketAddr,
    /// `None` to go on until a signal comes.
    pub duration: Option<Duration>,
    pub announce: Announce<'a>,
}

impl<'a> AttachOptions<'a> {
    fn isolation(&self, listener: HostListener) -> Isolation<'a> {
        Isolation::Attached(AttachedProxy {
            listener,
            duration: self.duration,
            announce: self.announce,
        })
    }
}

/// Records whatever connects. `live` says which project is checkpointed, and what may be reached.
pub fn attach(
    machine: &Machine,
    live: &LiveOptions,
    options: &AttachOptions<'_>,
    reporter: &dyn Reporter,
) -> Result<Finished, Error> {
    let listener = HostListener::bind(options.address)?;
    let placement = placement::in_box(PermissionPrompts::Kept);
    let Resolved { mut launch, setup, host_network, .. } =
        resolve(machine, live, &placement, UserFiles::ReadOnly)?;
    let credentials = Credentials::gather(
        machine,
        &live.access,
        &setup,
        &mut launch,
        KeyHolder::Agent,
        Some(&listener),
        reporter,
    )?;
    // A client on another machine must not get this one's private network with the token.
    let reach =
        if options.address.ip().is_loopback() { Reach::Anywhere } else { live.access.reach() };
    let isolation = options.isolation(listener.trusting(&host_network));
    let network = credentials.network(host_network, live.agent, &live.access, &setup, reach);
    let metered = MeteredSource::new(ProviderSource::new(network), &live.spending, &launch);
    let spec = RunSpec {
        launch,
        workspace: Workspace::InPlace,
        home: HomeSource::None,
        isolation,
        models: Box::new(metered.started()),
        credentials,
        shell: ShellSource::Off,
        pacer: None,
        record: Some(RecordTarget {
            read_back: ReadBack::Whole,
            store: Store::open(&machine.store)?,
            parent: None,
            make_room: None,
        }),
        known_gaps: Vec::new(),
        own_commands: Default::default(),
    };
    let scratch = Scratch::new(&machine.state)?;
    Ok(pipeline::run(RunContext { machine, scratch: &scratch, reporter }, spec)?.into())
}

/// Serves a recording to whatever connects. The verdict is on the requests alone.
pub fn attach_replay(
    machine: &Machine,
    recorded: Arc<Timeline>,
    ignored: &[runpen_matching::IgnorePattern],
    options: &AttachOptions<'_>,
    reporter: &dyn Reporter,
) -> Result<Replayed, Error> {
    if recorded.record.status == Status::Running {
        return Err(Error::new(ErrorKind::Busy, format!("run {} is still going", recorded.id()))
            .hint("stop it first"));
    }
    let listener = HostListener::bind(options.address)?.trusting(&HostNetwork::default());
    let scratch = Scratch::new(&machine.state)?;
    let launch = Launch { agent: ATTACHED, ..Launch::from_stored(&recorded)? };
    let pacer = ReplayPacer::new(&recorded, Effects::new(&recorded, false)?, None, AtParting::Stop);
    let spec = RunSpec {
        models: splice_if_forked(&launch, Box::new(RecordedSource::new(pacer.clone())?))?,
        launch,
        workspace: Workspace::None,
        home: HomeSource::None,
        isolation: options.isolation(listener),
        credentials: Credentials::default(),
        shell: ShellSource::Off,
        pacer: Some(pacer),
        record: Some(throwaway_record(&recorded, &scratch)?),
        known_gaps: Vec::new(),
        own_commands: Default::default(),
    };
    let ended = pipeline::run(RunContext { machine, scratch: &scratch, reporter }, spec)?;
    let (_, judgement) = judge(&recorded, ended.record.as_ref(), ignored, &scratch)?;
    let note = "only requests were compared, since runpen did not start the agent";
    Ok(Replayed { judgement, live_run: None, notes: vec![note.into()] })
}
