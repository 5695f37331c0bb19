//! Runs git on stored objects, in a repository of runpen's own making that has those objects and
//! nothing else: no config, hook or alternate that a box could have written.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use runpen_files::{Dir, held_overlay};
use runpen_store::{Hash, Objects};

use crate::store_folder::FolderStorer;
use crate::tree::{Node, Tree};

/// The repository from which [`Plumbing::fetch`] fetches, and its link to the objects.
const SOURCE: &str = "source";
const SOURCE_OBJECTS: &str = "source/borrowed";
const SHA256_ID_LEN: usize = 64;
const SHA256_CONFIG: &str =
    "[core]\nrepositoryformatversion=1\n[extensions]\nobjectformat=sha256\n";

/// A bare scratch repository in which git's plumbing commands can safely be run.
pub struct Plumbing {
    git_folder: PathBuf,
    program: PathBuf,
}

impl Plumbing {
    /// Makes the repository in `folder`, or opens the one that an earlier call made there. `id_len`
    /// is the number of hex digits in an object's id.
    pub fn at(folder: &Path, id_len: usize) -> io::Result<Self> {
        fs_err::create_dir_all(folder.join("refs"))?;
        fs_err::create_dir_all(folder.join("objects"))?;
        fs_err::write(folder.join("HEAD"), "ref: refs/heads/main\n")?;
        if id_len == SHA256_ID_LEN {
            fs_err::write(folder.join("config"), SHA256_CONFIG)?;
        }
        Ok(Self { git_folder: folder.into(), program: "git".into() })
    }

    /// Makes a repository in the empty `folder` that reads and writes the objects and the refs of the
    /// git folder `real`. It has an index of its own.
    pub fn sharing(
        program: &Path,
        folder: &Path,
        real: &Path,
        is_sha256: bool,
    ) -> io::Result<Self> {
        for name in ["objects", "refs", "packed-refs", "reftable", "logs", "worktrees", "shallow"] {
            if real.join(name).exists() {
                std::os::unix::fs::symlink(real.join(name), folder.join(name))?;
            }
        }
        fs_err::write(folder.join("HEAD"), "ref: refs/heads/runpen-none\n")?;
        let mut config =
            "[core]\nrepositoryformatversion=1\nlogAllRefUpdates=true\n[extensions]\n".to_owned();
        if is_sha256 {
            config += "objectformat=sha256\n";
        }
        if real.join("reftable").exists() {
            config += "refstorage=reftable\n";
        }
        fs_err::write(folder.join("config"), config)?;
        Ok(Self { git_folder: folder.into(), program: program.into() })
    }

    /// Whether the commit `ancestor` is `commit`, or comes before it. It is not if either is unknown.
    pub fn is_ancestor(&self, ancestor: &str, commit: &str) -> bool {
        self.lines(&["merge-base", "--is-ancestor", "--", ancestor, commit], "").is_ok()
    }

    /// Adds the loose objects or packs in `folder`, which is the stored tree of the subfolder `name`
    /// of a repository's `objects`.
    pub fn add(&self, objects: &Objects, name: &Path, folder: Hash) -> io::Result<()> {
        let into = Dir::open(&self.git_folder)?.make_dir(Path::new("objects").join(name))?;
        let tree = Tree::read(objects, folder)?;
        // `objects/info` holds no object, and may name alternates.
        if name == Path::new("info") {
            return Ok(());
        }
        for entry in &tree.0 {
            let file = entry.name.path();
            if let Node::File { content, .. } = entry.node
                && holds_objects(file)
                && into.meta(file).is_err()
            {
                objects.copy_to(content, &mut into.create(file, 0o400)?)?;
            }
        }
        Ok(())
    }

    /// Lets git read, and never write, the `objects` folder of a repository on this machine.
    pub fn borrow_objects(&self, objects_folder: &Path) -> io::Result<()> {
        std::os::unix::fs::symlink(objects_folder, self.git_folder.join("borrowed"))?;
        Dir::open(&self.git_folder)?.write("objects/info/alternates", b"../borrowed\n", 0o600)
    }

    /// Fetches from an `objects_folder` all that the commit `tip` needs, and has git check each object.
    pub fn fetch(&self, objects_folder: &Path, tip: &str) -> io::Result<()> {
        let source = Self::at(&self.git_folder.join(SOURCE), tip.len())?;
        source.borrow_objects(objects_folder)?;
        if let Ok(shallow) = std::fs::read(self.git_folder.join("shallow")) {
            source.set_shallow(&shallow)?;
        }
        fs_err::write(source.git_folder.join("HEAD"), format!("{tip}\n"))?;
        let settings =
            ["-c", "fetch.fsckObjects=true", "-c", "gc.auto=0", "-c", "maintenance.auto=false"];
        let fetch = ["fetch", "--quiet", "--no-tags", SOURCE, "HEAD"];
        self.lines(&[&settings[..], &fetch].concat(), "").map(drop)
    }

    /// Writes git's `shallow` file, whose lines name the commits at which the history ends.
    pub fn set_shallow(&self, lines: &[u8]) -> io::Result<()> {
        fs_err::write(self.git_folder.join("shallow"), lines)
    }

    /// Runs git with `args` and `input`, and returns the lines that it prints.
    pub fn lines(&self, args: &[&str], input: &str) -> io::Result<Vec<String>> {
        self.run(args, input, |output| {
            output.split(b'\n').map(|line| Ok(String::from_utf8_lossy(&line?).into())).collect()
        })
    }

    /// Calls `visit` with the id and the bytes of each object in `ids`, which has one id to a line.
    /// With no `ids`, it visits every object in the repository.
    pub fn each_object(
        &self,
        ids: Option<&str>,
        visit: &mut dyn FnMut(&str, &mut [u8]),
    ) -> io::Result<()> {
        let mut args = vec!["cat-file", "--batch"];
        if ids.is_none() {
            args.extend(["--batch-all-objects", "--unordered"]);
        }
        self.run(&args, ids.unwrap_or_default(), |output| {
            let mut header = String::new();
            let mut bytes = Vec::new();
            while output.read_line(&mut header)? > 0 {
                if let [id, _type, len] = Vec::from_iter(header.split_whitespace())[..] {
                    let len: u64 = len.parse().map_err(io::Error::other)?;
                    // Git prints a line feed after each object.
                    output.take(len + 1).read_to_end(&mut bytes)?;
                    visit(id, &mut bytes);
                }
                header.clear();
                bytes.clear();
            }
            Ok(())
        })
    }

    /// Makes one pack of the objects in `ids`, and stores a folder that holds the pack and its index.
    pub fn pack(&self, ids: &str, objects: &Objects) -> io::Result<Hash> {
        let folder = self.git_folder.join("new");
        fs_err::create_dir(&folder)?;
        self.lines(&["pack-objects", "--quiet", "new/pack"], ids)?;
        FolderStorer { objects, wanted: &|_| true, filter: &<[u8]>::to_vec }.store(&folder)
    }

    fn run<T>(
        &self,
        args: &[&str],
        input: &str,
        read_output: impl FnOnce(&mut dyn BufRead) -> io::Result<T>,
    ) -> io::Result<T> {
        let errors_file = self.git_folder.join("errors");
        let mut command = Command::new(&self.program);
        command.current_dir(&self.git_folder);
        // This repository, or one in its folder, may link to a branch's objects.
        for link in ["objects", "borrowed", SOURCE_OBJECTS] {
            if let Ok(target) = self.git_folder.join(link).read_link() {
                held_overlay::show_to(&mut command, &target);
            }
        }
        let mut child = command
            .env_clear()
            .env("GIT_DIR", ".")
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .args(args)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(std::fs::File::create(&errors_file)?)
            .spawn()
            .map_err(|error| io::Error::other(format!("cannot start git: {error}")))?;
        let mut stdin = child.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?;
        let stdout = child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?;
        let result = std::thread::scope(|scope| {
            scope.spawn(move || stdin.write_all(input.as_bytes()));
            read_output(&mut BufReader::new(stdout))
        });
        if child.wait()?.success() {
            return result;
        }
        let errors = fs_err::read(errors_file)?;
        Err(io::Error::other(format!("git says: {}", String::from_utf8_lossy(&errors).trim())))
    }
}

/// Whether a file below `objects` is a loose object, a pack or a pack's index.
fn holds_objects(file: &Path) -> bool {
    file.extension().is_none_or(|extension| extension == "pack" || extension == "idx")
        && file != Path::new("multi-pack-index")
}
