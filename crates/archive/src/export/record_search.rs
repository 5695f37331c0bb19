//! Reads all that an export will hold, before any of it is copied, so that a secret which a label
//! gives away in one place is removed from every other place too.

use std::collections::{BTreeSet, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use runpen_checkpoint::{MAX_DEPTH, Node, Tree};
use runpen_dialect::{change_streamed_texts, event_stream};
use runpen_secrets::{Redactor, has_labelled_secret};
use runpen_store::{ContentRef, Event, Hash, RunReader};
use sha2::Digest;

use super::shown_files::ShownFiles;
use crate::copier::Area;
use crate::streams::{CHUNKS_PART, pieces_by_stream, stream_piece};

/// A file with a NUL among this many first bytes is no text, as for git.
const BINARY_PROBE_LEN: usize = 8000;
/// What stands between two messages of a request.
const MESSAGE_BOUNDARY: &[u8] = b"},{\"";

pub struct RecordSearch<'a> {
    pub run: &'a RunReader,
    pub redactor: &'a mut Redactor,
    /// Whether the export will hold the file or folder at this path.
    pub is_exported: &'a dyn Fn(Area, &Path) -> bool,
    /// The ids of the files that the export holds as git's objects too, where nothing can be removed.
    pub git_blobs: &'a HashSet<String>,
    pub shown: &'a mut ShownFiles,
}

/// The files and trees that were read so far.
#[derive(Default)]
struct Progress {
    trees: HashSet<(Area, PathBuf, Hash)>,
    files: HashSet<Hash>,
    labelled_in_git: BTreeSet<PathBuf>,
}

impl RecordSearch<'_> {
    /// Teaches the redactor. Returns the files of git's that have a labelled value. Those values
    /// are not learnt from there, or any test's made-up password would stop a bundle.
    pub fn learn(mut self) -> io::Result<BTreeSet<PathBuf>> {
        let run = self.run;
        let mut progress = Progress::default();
        let mut unread_streams = pieces_by_stream(&run.records);
        let mut last_request = Vec::new();
        for record in &run.records {
            let mut event = record.event.clone();
            if let Some((stream, _)) = stream_piece(&event) {
                let mut whole = Vec::new();
                for (_, piece) in unread_streams.remove(&stream).unwrap_or_default() {
                    whole.extend(run.body(piece)?);
                }
                self.learn_said(&whole);
                continue;
            }
            for (part_index, part) in event.content_refs().into_iter().enumerate() {
                let top = Path::new("");
                match (part, &record.event) {
                    (ContentRef::Body(body), Event::Request(_)) => {
                        let request = run.body(*body)?;
                        self.learn_said(new_part(&request, &last_request));
                        last_request = request;
                    }
                    (ContentRef::Body(body), Event::Response(response)) => {
                        if response.decoded && part_index != CHUNKS_PART {
                            self.learn_response(&event_stream::to_text(&run.body(*body)?));
                        }
                    }
                    (ContentRef::Body(body), _) => self.learn_said(&run.body(*body)?),
                    (ContentRef::Content(hash), _) => self.learn_file(&mut progress, top, *hash)?,
                    (ContentRef::Root(root, tree), _) => {
                        self.learn_tree(&mut progress, Area::Root(root), top, *tree)?;
                    }
                    (ContentRef::Home(tree), _) => {
                        self.learn_tree(&mut progress, Area::Home, top, *tree)?;
                    }
                }
            }
            self.learn_event(&event)?;
        }
        self.redactor.learn(run.summary.title.as_bytes());
        Ok(progress.labelled_in_git)
    }

    fn learn_said(&mut self, text: &[u8]) {
        self.redactor.learn(text);
        self.shown.watch(text);
    }

    fn learn_event(&mut self, event: &Event) -> io::Result<()> {
        // In JSON, a variable or a header stands beside its name, and an argument after its flag.
        self.redactor.learn(&serde_json::to_vec(event)?);
        // A command that is not UTF-8 is a list of numbers there.
        if let Event::Command(command) = event {
            self.redactor.learn(command.text.bytes());
        }
        Ok(())
    }

    fn learn_response(&mut self, body: &[u8]) {
        // A text with a secret is blanked once it has been read whole, so that none of its pieces is
        // taken for a value of its own.
        let rest = change_streamed_texts(body, &mut |text| {
            let has_secret = self.redactor.learn(text);
            if has_secret {
                text.fill(b' ');
            }
            has_secret
        });
        self.redactor.learn(rest.as_deref().unwrap_or(body));
    }

    fn learn_tree(
        &mut self,
        progress: &mut Progress,
        area: Area,
        folder: &Path,
        tree: Hash,
    ) -> io::Result<()> {
        // The copy refuses a folder that is nested this deeply.
        if folder.iter().count() > MAX_DEPTH + 1
            || !progress.trees.insert((area, folder.into(), tree))
        {
            return Ok(());
        }
        for entry in Tree::read(&self.run.objects, tree)?.0 {
            if matches!(&entry.node, Node::File { content, .. } if progress.files.contains(content))
            {
                continue;
            }
            let path = folder.join(&entry.name.0);
            match entry.node {
                _ if !(self.is_exported)(area, &path) => {}
                Node::Dir { tree, .. } => self.learn_tree(progress, area, &path, tree)?,
                Node::File { content, .. } => self.learn_file(progress, &path, content)?,
                Node::Symlink { .. } | Node::LeftOut(_) => {}
            }
        }
        Ok(())
    }

    fn learn_file(
        &mut self,
        progress: &mut Progress,
        path: &Path,
        content: Hash,
    ) -> io::Result<()> {
        if !progress.files.insert(content) {
            return Ok(());
        }
        let bytes = self.run.objects.get(content)?;
        if bytes[..bytes.len().min(BINARY_PROBE_LEN)].contains(&0) {
            return Ok(());
        }
        if !self.is_in_git(&bytes) {
            self.redactor.learn(&bytes);
        } else if has_labelled_secret(&bytes) {
            progress.labelled_in_git.insert(path.into());
        }
        Ok(())
    }

    fn is_in_git(&self, bytes: &[u8]) -> bool {
        let Some(any_id) = self.git_blobs.iter().next() else { return false };
        let header = format!("blob {}\0", bytes.len());
        let id = if any_id.len() == 64 {
            hex::encode(sha2::Sha256::new().chain_update(header).chain_update(bytes).finalize())
        } else {
            hex::encode(sha1::Sha1::new().chain_update(header).chain_update(bytes).finalize())
        };
        self.git_blobs.contains(&id)
    }
}

/// A request without the messages at its start that the request before it had too.
fn new_part<'a>(request: &'a [u8], earlier: &[u8]) -> &'a [u8] {
    const BLOCK_LEN: usize = 1024;
    let blocks = request.chunks_exact(BLOCK_LEN).zip(earlier.chunks_exact(BLOCK_LEN));
    let shared_len = blocks.take_while(|(new, old)| new == old).count() * BLOCK_LEN;
    &request[memchr::memmem::rfind(&request[..shared_len], MESSAGE_BOUNDARY).unwrap_or(0)..]
}

#[test]
fn only_whole_messages_of_a_request_are_skipped() {
    let filler = "a".repeat(3000);
    let request =
        |end: &str| format!(r#"[{{"text":"{filler}"}},{{"text":"token={filler}{end}"}}]"#);
    let new = request("new");
    let expected = format!(r#"}},{{"text":"token={filler}new"}}]"#);
    assert_eq!(new_part(new.as_bytes(), request("old").as_bytes()), expected.as_bytes());
    assert_eq!(new_part(new.as_bytes(), b""), new.as_bytes());
}
