//! The worker: it runs in a pod beside the box, and has the box's files.

use std::io::{self, BufWriter, Read, Write};
use std::net::{Ipv4Addr, Ipv6Addr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::time::Duration;

use runpen_checkpoint::{KeyFilter, Patterns, Rules, Scanner, TodaysFiles, restore};
use runpen_files::{Dir, remove_tree};
use runpen_guest::RunFolder;
use runpen_guest::protocol::{receive_blocking, send_blocking};
use runpen_store::{Hash, Objects, RootKind, Store};

use crate::bundle::{self, Receiver};
use crate::protocol::{FILES_VOLUME, MOUNTS, PodRoots, READY, Request};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

struct Worker<'a> {
    objects: &'a Objects,
    /// The project comes first.
    roots: Vec<WatchedRoot>,
}

struct WatchedRoot {
    folder: PathBuf,
    scanner: Scanner,
    /// The checkpoint that the host has.
    sent: Hash,
}

/// Serves the host on standard input and output, until that closes.
pub fn run_worker() -> io::Result<()> {
    let mut from_host = io::stdin().lock();
    let mut to_host = BufWriter::with_capacity(256 << 10, io::stdout().lock());
    send_blocking(&mut to_host, &Hash::of(&fs_err::read(RunFolder::in_box().helper())?))?;
    let store = Store::open(&Path::new(FILES_VOLUME).join("store")).map_err(io::Error::other)?;
    let writer = store.create_run()?;
    let mut worker = Worker { objects: writer.objects(), roots: Vec::new() };
    loop {
        to_host.flush()?;
        match receive_blocking(&mut from_host) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(()),
            request => worker.answer(request?, &mut from_host, &mut to_host)?,
        }
    }
}

fn mount_folder(number: usize) -> PathBuf {
    Path::new(FILES_VOLUME).join(MOUNTS).join(number.to_string())
}

impl Worker<'_> {
    fn answer(
        &mut self,
        request: Request,
        from_host: &mut impl Read,
        to_host: &mut impl Write,
    ) -> io::Result<()> {
        match request {
            Request::Unpack { roots, numbers } => {
                self.unpack(MOUNTS, from_host)?;
                self.watch(&roots, &numbers)?;
                fs_err::write(Path::new(FILES_VOLUME).join(READY), "")?;
                send_blocking(to_host, &())
            }
            Request::Checkpoint => self.roots.iter_mut().try_for_each(|root| {
                let tree = root.scanner.checkpoint(self.objects)?;
                bundle::send(
                    self.objects,
                    Some(std::mem::replace(&mut root.sent, tree)),
                    tree,
                    to_host,
                )
            }),
            Request::Replace { paths } => {
                let files = TodaysFiles { source: self.unpack("replacements", from_host)?, paths };
                let failure = self
                    .roots
                    .first()
                    .and_then(|project| files.put_into(&project.folder, &Default::default()).err());
                send_blocking(to_host, &failure.map(|error| error.to_string()))
            }
            Request::Clear { number, kept } => {
                let folder = mount_folder(number);
                for name in Dir::open(&folder)?.names()? {
                    if !kept.iter().any(|kept| kept.0 == name) {
                        remove_tree(&folder.join(name))?;
                    }
                }
                send_blocking(to_host, &())
            }
            Request::Listen => {
                let listener = TcpListener::bind((Ipv6Addr::UNSPECIFIED, 0))
                    .or_else(|_| TcpListener::bind((Ipv4Addr::UNSPECIFIED, 0)))?;
                send_blocking(to_host, &listener.local_addr()?.port())?;
                std::thread::spawn(move || listener.incoming().for_each(drop));
                Ok(())
            }
            Request::Connect(address) => send_blocking(
                to_host,
                &TcpStream::connect_timeout(&address, CONNECT_TIMEOUT).is_ok(),
            ),
        }
    }

    /// Writes the bundle that comes next into a new folder of the volume, and returns that folder.
    fn unpack(&self, name: &str, from_host: &mut impl Read) -> io::Result<PathBuf> {
        let volume = Path::new(FILES_VOLUME);
        let mut receiver =
            Receiver { objects: self.objects, spool: volume, room: &mut { u64::MAX } };
        let tree = receiver.receive(None, from_host)?;
        restore(self.objects, tree, &Dir::open(volume)?.make_dir(name)?)?;
        Ok(volume.join(name))
    }

    fn watch(
        &mut self,
        PodRoots { roots, own_git_folder, include, exclude }: &PodRoots,
        numbers: &[usize],
    ) -> io::Result<()> {
        let patterns = Patterns { include: include.clone(), exclude: exclude.clone() };
        let folders = || roots.iter().zip(numbers.iter().copied().map(mount_folder));
        let git = folders().find(|(root, _)| root.kind == RootKind::Git);
        let index_folder = git.map(|(_, folder)| folder.join(own_git_folder));
        for (root, folder) in folders() {
            let rules = Rules::for_root(root.kind, &patterns, index_folder.as_deref());
            // No key ever comes here.
            let mut scanner = Scanner::new(&folder, rules, KeyFilter::new(Default::default()));
            let sent = scanner.checkpoint(self.objects)?;
            self.roots.push(WatchedRoot { folder, scanner, sent });
        }
        Ok(())
    }
}
