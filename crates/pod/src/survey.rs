//! Finds out, with two short-lived pods, what an image holds and whether the cluster closes a pod's network.

use std::net::SocketAddr;
use std::path::Path;
use std::time::{Duration, Instant};

use runpen_guest::{BOX_FOLDER, ImageContents, RunFolder, SHELLS};
use runpen_host::{Error, ErrorKind, Machine};
use runpen_sandbox::{MountSource, User, helper_mounts, image_shells_in};
use serde_json::Value;

use crate::cluster::{Cluster, PodSettings};
use crate::connection::Connection;
use crate::job::{Job, RunningPod};
use crate::kubectl::{Kubectl, output_of};
use crate::manifest::{NETWORK_LABEL, Network, WORKER_CONTAINER, may_let_pods_out, network_policy};
use crate::protocol::Request;

/// How long a cluster gets to enforce the policy on a pod that has just come under it.
const ENFORCEMENT_WAIT: Duration = Duration::from_secs(5);

/// A pod with only its worker.
struct Probe {
    connection: Connection,
    pod: RunningPod,
    _job: Job,
}

impl Probe {
    fn start(cluster: &Cluster) -> Result<Self, Error> {
        let job = Job::create(cluster, Network::Open, &[])?;
        let pod = job.wait_for(WORKER_CONTAINER)?;
        Ok(Self { connection: Connection::open(cluster, &pod.name)?, pod, _job: job })
    }
}

/// Looks in the image for `programs`. `folder` is the caller's, and must last as long as the result is used.
pub fn survey(
    machine: &Machine,
    project: &Path,
    settings: &PodSettings,
    programs: &[String],
    folder: &Path,
) -> Result<Cluster, Error> {
    let binary_files = helper_mounts(machine)?.into_iter().filter_map(|mount| match mount.source {
        MountSource::ReadOnly(on_host) => {
            Some((on_host, mount.at.strip_prefix(BOX_FOLDER).ok()?.to_owned()))
        }
        _ => None,
    });
    let user = User::current(machine);
    let mut cluster = Cluster {
        kubectl: Kubectl::find(
            machine,
            project,
            settings.context.as_deref(),
            settings.namespace.as_deref(),
        )?,
        settings: settings.clone(),
        ids: (user.uid, user.gid),
        binary_files: binary_files.collect(),
        image_id: String::new(),
        contents: ImageContents::default(),
        shells: folder.join("shells"),
        open_network: None,
    };
    let (listening, connecting) = std::thread::scope(|scope| {
        let listening = scope.spawn(|| Probe::start(&cluster));
        let connecting = Probe::start(&cluster);
        (listening.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), connecting)
    });
    let (mut listening, mut connecting) = (listening?, connecting?);

    let ask_helper = |args: &[&str]| {
        let mut command = cluster.kubectl.exec(&listening.pod.name, WORKER_CONTAINER);
        command.arg(RunFolder::in_box().helper()).args(args);
        output_of(command, b"")
    };
    let question =
        ["--describe"].into_iter().chain(SHELLS).chain(programs.iter().map(String::as_str));
    let contents =
        serde_json::from_str(&ask_helper(&Vec::from_iter(question))?).map_err(|error| {
            Error::new(ErrorKind::Sandbox, "cannot look into the image").cause(error)
        })?;
    image_shells_in(&cluster.shells, || ask_helper(&["--shells"]).map_err(std::io::Error::other))?;
    cluster.contents = contents;
    cluster.image_id.clone_from(&listening.pod.image_id);
    cluster.open_network = show_enforcement(&cluster.kubectl, &mut listening, &mut connecting)
        .err()
        .map(|error| error.to_string());
    Ok(cluster)
}

/// Succeeds only if a connection that works stops working once its pod comes under the policy.
fn show_enforcement(
    kubectl: &Kubectl,
    listening: &mut Probe,
    connecting: &mut Probe,
) -> Result<(), Error> {
    let not_shown = |reason: &str| Error::new(ErrorKind::Network, reason);
    kubectl.submit("apply", &network_policy())?;
    let policies = output_of(kubectl.request(&["get", "networkpolicies", "--output=json"]), b"")?;
    let policies: Value = serde_json::from_str(&policies).map_err(std::io::Error::from)?;
    if let Some(policy) =
        policies["items"].as_array().into_iter().flatten().find(|policy| may_let_pods_out(policy))
    {
        return Err(not_shown(&format!(
            "the NetworkPolicy {} may let it out",
            policy["metadata"]["name"]
        )));
    }
    let address = listening.pod.address.ok_or_else(|| not_shown("a pod has no address"))?;
    let connect =
        Request::Connect(SocketAddr::new(address, listening.connection.ask(&Request::Listen)?));
    if !connecting.connection.ask::<bool>(&connect)? {
        return Err(not_shown(
            "two pods could not reach each other even without the policy, so it could not be tried",
        ));
    }
    let label = format!("{NETWORK_LABEL}={}", Network::Closed.label());
    output_of(
        kubectl.request(&["label", "pod", &connecting.pod.name, &label, "--overwrite"]),
        b"",
    )?;
    let labelled = Instant::now();
    while connecting.connection.ask::<bool>(&connect)? {
        if labelled.elapsed() > ENFORCEMENT_WAIT {
            return Err(not_shown("a pod under the NetworkPolicy still reached another"));
        }
        std::thread::sleep(Duration::from_millis(250));
    }
    // The other pod may merely have gone.
    if !listening.connection.ask::<bool>(&connect)? {
        return Err(not_shown("the pod that was to be reached stopped listening"));
    }
    Ok(())
}
