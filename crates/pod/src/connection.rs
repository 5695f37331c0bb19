//! The host's connection to a pod's worker, over `kubectl exec`.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Child;
use std::time::Duration;

use runpen_guest::protocol::{receive_blocking, send_blocking};
use runpen_guest::{BOX_FOLDER, RunFolder};
use runpen_host::{Error, ErrorKind};
use runpen_store::Hash;
use serde::de::DeserializeOwned;

use crate::cluster::Cluster;
use crate::kubectl::last_words;
use crate::manifest::WORKER_CONTAINER;
use crate::protocol::{Request, WORKER_ROLE};

/// A worker that is silent for this long is lost.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(300);

/// Takes pairs of a path and a length, and reads each file once it has asked for it with a line. Its output
/// stays open throughout: otherwise `kubectl exec` may cut the input short, and still report success.
const INSTALL_SCRIPT: &str = r#"set -e; cd "$1"; worker=$2; shift 2; mkdir -p lib
while [ $# != 0 ]; do echo; head -c "$2" >"$1"; [ "$(wc -c <"$1")" -eq "$2" ]; chmod 755 "$1"; shift 2; done
ln -s runpen-helper "$worker"; exec "./$worker""#;

pub struct Connection {
    pub from_worker: BufReader<UnixStream>,
    pub to_worker: BufWriter<UnixStream>,
    kubectl: Child,
    /// What kubectl and the worker have printed.
    stderr: File,
}

impl Connection {
    /// Copies runpen's binary into the pod, and starts it there as the worker.
    pub fn open(cluster: &Cluster, pod: &str) -> Result<Self, Error> {
        let mut command = cluster.kubectl.exec(pod, WORKER_CONTAINER);
        command.args(["sh", "-c", INSTALL_SCRIPT, "sh", BOX_FOLDER, WORKER_ROLE]);
        for (on_host, name) in &cluster.binary_files {
            command.arg(name).arg(fs_err::metadata(on_host)?.len().to_string());
        }
        let (from_worker, output) = UnixStream::pair()?;
        let (to_worker, input) = UnixStream::pair()?;
        from_worker.set_read_timeout(Some(SILENCE_TIMEOUT))?;
        to_worker.set_write_timeout(Some(SILENCE_TIMEOUT))?;
        let stderr = tempfile::tempfile()?;
        command
            .process_group(0)
            .stdin(OwnedFd::from(input))
            .stdout(OwnedFd::from(output))
            .stderr(stderr.try_clone()?);
        let kubectl = command.spawn()?;
        // It holds kubectl's ends of the sockets.
        drop(command);
        let mut connection = Self {
            from_worker: BufReader::new(from_worker),
            to_worker: BufWriter::with_capacity(256 << 10, to_worker),
            kubectl,
            stderr,
        };
        connection.attempt(|connection| connection.install(cluster)).map_err(|error| {
            Error::new(ErrorKind::Sandbox, "cannot start runpen in the pod")
                .cause(error)
                .hint("the image needs `sh` and the usual small tools, and the processor that this runpen is for")
        })?;
        Ok(connection)
    }

    fn install(&mut self, cluster: &Cluster) -> io::Result<()> {
        let mut sent_hash = None;
        for (on_host, name) in &cluster.binary_files {
            self.from_worker.by_ref().take(1).skip_until(b'\n')?;
            let bytes = fs_err::read(on_host)?;
            self.to_worker.write_all(&bytes)?;
            self.to_worker.flush()?;
            if RunFolder::in_box().helper().ends_with(name) {
                sent_hash = Some(Hash::of(&bytes));
            }
        }
        if Some(self.answer::<Hash>()?) != sent_hash {
            return Err(io::Error::other("the binary has not arrived as it was sent"));
        }
        Ok(())
    }

    /// Sends a request that no bundle follows, and reads its answer.
    pub fn ask<T: DeserializeOwned>(&mut self, request: &Request) -> io::Result<T> {
        self.attempt(|connection| {
            send_blocking(&mut connection.to_worker, request)?;
            connection.answer()
        })
    }

    pub fn answer<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        self.to_worker.flush()?;
        receive_blocking(&mut self.from_worker)
    }

    /// After an error the two ends are out of step, so the connection is closed for good.
    pub fn attempt<T>(
        &mut self,
        exchange: impl FnOnce(&mut Self) -> io::Result<T>,
    ) -> io::Result<T> {
        exchange(self).map_err(|error| {
            self.close();
            if error.kind() == io::ErrorKind::InvalidData {
                return error;
            }
            let mut printed = String::new();
            let _ = self
                .stderr
                .rewind()
                .and_then(|()| (&self.stderr).take(64 << 10).read_to_string(&mut printed));
            let cause =
                if printed.trim().is_empty() { error.to_string() } else { last_words(&printed) };
            io::Error::other(format!("the connection to the pod was lost: {cause}"))
        })
    }

    fn close(&mut self) {
        let _ = self.from_worker.get_ref().shutdown(std::net::Shutdown::Both);
        let _ = self.kubectl.kill();
        let _ = self.kubectl.wait();
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.close();
    }
}
