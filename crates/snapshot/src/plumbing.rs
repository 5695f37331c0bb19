//! Asks git about stored objects, in a repository of our own making that has them and nothing
//! else: no config, hook or alternate that a box could have written.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use runpen_files::Dir;
use runpen_store::{Hash, Objects};

use crate::{Node, Tree, Whole};

pub struct Plumbing(PathBuf);

impl Plumbing {
    /// `id_len` is the number of digits in an object's id.
    pub fn at(folder: &Path, id_len: usize) -> io::Result<Self> {
        ["refs", "objects"].iter().try_for_each(|it| fs_err::create_dir_all(folder.join(it)))?;
        fs_err::write(folder.join("HEAD"), "ref: refs/heads/main\n")?;
        if id_len == 64 {
            fs_err::write(
                folder.join("config"),
                "[core]\nrepositoryformatversion=1\n[extensions]\nobjectformat=sha256\n",
            )?;
        }
        Ok(Self(folder.into()))
    }

    /// Takes in the files of the folder `name` of a stored `objects`.
    pub fn add(&self, objects: &Objects, name: &Path, folder: Hash) -> io::Result<()> {
        let into = Dir::open(&self.0)?.make_dir(Path::new("objects").join(name))?;
        for entry in Tree::read(objects, folder)?.0.iter().filter(|_| name != Path::new("info")) {
            let path = entry.name.path();
            let is_wanted = path.extension().is_none_or(|it| it == "pack" || it == "idx")
                && path != Path::new("multi-pack-index");
            if let Node::File { content, .. } = entry.node
                && is_wanted
                && into.meta(path).is_err()
            {
                objects.copy_to(content, &mut into.create(path, 0o400)?)?;
            }
        }
        Ok(())
    }

    /// Tells it at which commits the history ends.
    pub fn set_shallow(&self, lines: &[u8]) -> io::Result<()> {
        fs_err::write(self.0.join("shallow"), lines)
    }

    pub fn lines(&self, args: &[&str], input: &str) -> io::Result<Vec<String>> {
        self.ask(args, input, |said| {
            said.split(b'\n').map(|it| Ok(String::from_utf8_lossy(&it?).into())).collect()
        })
    }

    /// Gives `see` the id and the bytes of each of these objects, or of all.
    pub fn each_object(
        &self,
        ids: Option<&str>,
        see: &mut dyn FnMut(&str, &mut [u8]),
    ) -> io::Result<()> {
        let all: &[&str] =
            if ids.is_none() { &["--batch-all-objects", "--unordered"] } else { &[] };
        self.ask(&[&["cat-file", "--batch"], all].concat(), ids.unwrap_or_default(), |said| {
            let (mut head, mut bytes) = (String::new(), Vec::new());
            while said.read_line(&mut head)? > 0 {
                if let [id, _, len] = Vec::from_iter(head.split_whitespace())[..] {
                    said.take(len.parse::<u64>().map_err(io::Error::other)? + 1)
                        .read_to_end(&mut bytes)?;
                    see(id, &mut bytes);
                }
                head.clear();
                bytes.clear();
            }
            Ok(())
        })
    }

    /// Stores a folder with one pack of these objects.
    pub fn pack(&self, ids: &str, objects: &Objects) -> io::Result<Hash> {
        let folder = self.0.join("new");
        fs_err::create_dir(&folder)?;
        self.lines(&["pack-objects", "--quiet", "new/pack"], ids)?;
        Whole { objects, wanted: &|_| true, filter: &<[u8]>::to_vec }.store(&folder)
    }

    fn ask<T>(
        &self,
        args: &[&str],
        input: &str,
        read: impl FnOnce(&mut dyn BufRead) -> io::Result<T>,
    ) -> io::Result<T> {
        let errors = self.0.join("errors");
        let mut command = Command::new("git");
        command
            .env_clear()
            .env("GIT_DIR", ".")
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .current_dir(&self.0)
            .args(args);
        let child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(std::fs::File::create(&errors)?)
            .spawn();
        let mut child =
            child.map_err(|error| io::Error::other(format!("cannot start git: {error}")))?;
        let (mut stdin, stdout) =
            child.stdin.take().zip(child.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
        let answer = std::thread::scope(|scope| {
            scope.spawn(move || stdin.write_all(input.as_bytes()));
            read(&mut BufReader::new(stdout))
        });
        match child.wait()?.success() {
            true => answer,
            false => Err(io::Error::other(format!(
                "git says: {}",
                String::from_utf8_lossy(&fs_err::read(errors)?).trim()
            ))),
        }
    }
}
