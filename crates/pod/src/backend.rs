//! [`Pod`]: the back end whose box is one pod. The set-up, the agent and the check all run in it.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use runpen_checkpoint::TodaysFiles;
use runpen_guest::protocol::send_blocking;
use runpen_guest::{BOX_FOLDER, RunFolder};
use runpen_host::{Error, ErrorKind, Machine, Scratch};
use runpen_sandbox::{
    Backend, BoxPlan, Image, Mount, MountSource, Privilege, SpawnedHelper, SystemShell,
    TEMPORARY_FOLDERS, User, image_shells_in, make_mount_points, relay_stdio, spawn_relayed,
};
use runpen_secrets::Masker;
use runpen_store::{Hash, Objects, RunWriter, Stdin, Store};
use runpen_terminal::GuestStdio;
use serde::de::DeserializeOwned;

use crate::bundle::{self, Receiver};
use crate::cluster::{Cluster, ENGINE};
use crate::connection::Connection;
use crate::job::Job;
use crate::kubectl::last_words;
use crate::manifest::{BOX_CONTAINER, Network, WORKER_CONTAINER};
use crate::protocol::{PodRoots, Request};
use crate::volumes::{Volumes, store_folder};

/// The most that all checkpoints of one pod may add up to.
const MAX_RETURNED_LEN: u64 = 4 << 30;

pub struct Pod {
    cluster: Cluster,
    image: Image,
    /// Masks the provider keys in every file that is sent.
    keys: Arc<Masker>,
    started: Mutex<Option<StartedPod>>,
}

struct StartedPod {
    name: String,
    connection: Connection,
    volumes: Volumes,
    /// A throwaway store of what is sent.
    outgoing: RunWriter,
    /// A scratch folder on the host.
    folder: PathBuf,
    /// How many more bytes the pod may return.
    room: u64,
    has_run_a_helper: bool,
    _job: Job,
}

impl Pod {
    pub fn new(cluster: Cluster, keys: Arc<Masker>) -> Self {
        Self { image: cluster.image(), cluster, keys, started: Mutex::default() }
    }

    /// Starts the pod, and gives it a copy of all that `plan` mounts. `stored` has much of that already.
    pub fn start(
        &self,
        scratch: &Scratch,
        plan: &BoxPlan,
        roots: &PodRoots,
        stored: Option<&Arc<Objects>>,
    ) -> Result<(), Error> {
        make_mount_points(&plan.mounts)?;
        let volumes = Volumes::of(&plan.mounts, &self.cluster.binary_files)?;
        let job = Job::create(&self.cluster, Network::Closed, &volumes.volume_mounts)?;

        let folder = scratch.folder("pod")?;
        let store = match stored {
            Some(objects) => Store::on_top_of(objects.clone(), &folder.join("store")),
            None => Store::open(&folder.join("store"))?,
        };
        let outgoing = store.create_run()?;
        let all_mounts = volumes.store(outgoing.objects(), &self.keys)?;
        let numbers = roots.roots.iter().map(|root| volumes.number_of(root.path.path()));
        let numbers = numbers
            .collect::<Option<_>>()
            .ok_or_else(|| io::Error::other("a root is not mounted"))?;

        let name = job.wait_for(WORKER_CONTAINER)?.name;
        let mut connection = Connection::open(&self.cluster, &name)?;
        let request = Request::Unpack { roots: roots.clone(), numbers };
        ask_with_bundle::<()>(&mut connection, &request, outgoing.objects(), all_mounts)?;
        job.wait_for(BOX_CONTAINER)?;
        let room = MAX_RETURNED_LEN;
        *self.started.lock() = Some(StartedPod {
            name,
            connection,
            volumes,
            outgoing,
            folder,
            room,
            has_run_a_helper: false,
            _job: job,
        });
        Ok(())
    }

    fn with_started<T>(
        &self,
        work: impl FnOnce(&mut StartedPod) -> io::Result<T>,
    ) -> io::Result<T> {
        work(
            self.started
                .lock()
                .as_mut()
                .ok_or_else(|| io::Error::other("the pod has not started"))?,
        )
    }

    /// Returns the `previous` tree of each root, with what has changed in the pod since.
    pub fn checkpoint(&self, objects: &Objects, previous: &[Hash]) -> io::Result<Vec<Hash>> {
        self.with_started(|StartedPod { connection, folder, room, .. }| {
            connection.attempt(|connection| {
                send_blocking(&mut connection.to_worker, &Request::Checkpoint)?;
                connection.to_worker.flush()?;
                let mut receiver = Receiver { objects, spool: folder, room };
                previous
                    .iter()
                    .map(|tree| receiver.receive(Some(*tree), &mut connection.from_worker))
                    .collect()
            })
        })
    }

    /// Puts `files` into the pod's project. The inner error is one that the project's own state has caused.
    pub fn put_files(&self, files: &TodaysFiles) -> io::Result<io::Result<()>> {
        self.with_started(|StartedPod { connection, outgoing, folder, .. }| {
            let gathered = folder.join("replacements");
            fs_err::create_dir(&gathered)?;
            files.put_into(&gathered, &self.keys)?;
            let tree = store_folder(outgoing.objects(), &self.keys, &gathered)?;
            let request = Request::Replace { paths: files.paths.clone() };
            let failure: Option<String> =
                ask_with_bundle(connection, &request, outgoing.objects(), tree)?;
            Ok(failure.map_or(Ok(()), |failure| Err(io::Error::other(failure))))
        })
    }
}

fn ask_with_bundle<T: DeserializeOwned>(
    connection: &mut Connection,
    request: &Request,
    objects: &Objects,
    tree: Hash,
) -> io::Result<T> {
    connection.attempt(|connection| {
        send_blocking(&mut connection.to_worker, request)?;
        bundle::send(objects, None, tree, &mut connection.to_worker)?;
        connection.answer()
    })
}

fn temporary_folders() -> impl Iterator<Item = &'static Path> {
    TEMPORARY_FOLDERS.into_iter().chain([BOX_FOLDER]).map(Path::new)
}

impl Backend for Pod {
    fn name(&self) -> &'static str {
        ENGINE
    }

    fn image(&self) -> Option<&Image> {
        Some(&self.image)
    }

    fn user(&self, machine: &Machine, _: Privilege) -> User {
        User::current(machine)
    }

    fn base_mounts(&self, _: &Machine) -> io::Result<Vec<Mount>> {
        let binary = self.cluster.binary_files.iter().map(|(on_host, name)| {
            Mount::new(Path::new(BOX_FOLDER).join(name), MountSource::ReadOnly(on_host.clone()))
        });
        Ok(temporary_folders()
            .map(|at| Mount::new(at, MountSource::Scratch))
            .chain(binary)
            .collect())
    }

    fn system_shells(&self, _: &Machine) -> Vec<SystemShell> {
        // The survey has made the copies.
        image_shells_in(&self.cluster.shells, || Err(io::ErrorKind::NotFound.into()))
            .unwrap_or_default()
    }

    fn resolver_files(&self, _: &BoxPlan) -> Vec<(PathBuf, Vec<u8>)> {
        Vec::new()
    }

    fn can_overlay(&self, _: &Machine, _: &Mount) -> bool {
        false
    }

    fn bounds_scratch_mounts(&self) -> bool {
        false
    }

    fn spawn(&self, plan: &BoxPlan, stdio: GuestStdio, stdin: Stdin) -> io::Result<SpawnedHelper> {
        self.with_started(|pod| {
            // On the user's machine too, each helper has temporary folders of its own.
            if std::mem::replace(&mut pod.has_run_a_helper, true) {
                for (at, number) in
                    temporary_folders().filter_map(|at| Some((at, pod.volumes.number_of(at)?)))
                {
                    pod.connection.ask::<()>(&Request::Clear {
                        number,
                        kept: pod.volumes.mount_points_in(at),
                    })?;
                }
            }
            let mut command = self.cluster.kubectl.exec(&pod.name, BOX_CONTAINER);
            spawn_relayed(
                command.arg(RunFolder::in_box().helper()),
                relay_stdio(plan, stdio, stdin)?,
            )
        })
    }

    fn explain_failed_box(&self, stderr: &str) -> Error {
        Error::new(ErrorKind::Sandbox, "cannot enter the pod").cause(last_words(stderr))
    }

    fn explain_failed_program(&self, program: &Path, cause: &str) -> Error {
        let message = format!(
            "cannot start `{}` in the image `{}`",
            program.display(),
            self.image.identity.name
        );
        Error::not_found(message).cause(cause).hint("a pod has only its image's programs")
    }
}
