//! Copies a run, and all that it refers to, through a redactor. Export, import and `scrub` use it.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};

use runpen_checkpoint::{Entry, MAX_DEPTH, Node, Tree};
use runpen_dialect::{change_streamed_texts, event_stream};
use runpen_files::OsText;
use runpen_secrets::Redactor;
use runpen_store::{Body, ContentRef, Event, Hash, Objects, Record, RunReader, RunWriter, Summary};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::limits::{Limits, spend};
use crate::streams::{CHUNKS_PART, pieces_by_stream, stream_piece};

/// JSON keys whose values are words of the stored format. Redacting one would spoil the record.
const FORMAT_KEYS: [&str; 7] =
    ["dialect", "sent_as", "kind", "stream", "stdin", "moment", "imported"];

/// What a tree of files is a copy of.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Area {
    /// The covered root with this number.
    Root(usize),
    /// The agent's home.
    Home,
}

/// What becomes of one entry of a folder.
pub enum Choice {
    Copy,
    Drop,
    /// This node takes the entry's place. What the node refers to must be in the target already.
    Replace(Node),
    /// The entry is copied, and these entries join it in its folder. What they refer to must be in
    /// the target already.
    CopyAndAdd(Vec<Entry>),
}

/// Decides what becomes of each entry, given its area and its path there.
pub type Chooser<'a> = &'a mut dyn FnMut(&mut Redactor, Area, &Path, &Node) -> io::Result<Choice>;

/// A piece of content in the target.
#[derive(Clone, Copy)]
pub struct CopiedContent {
    pub hash: Hash,
    /// The length of a file. It is 0 for a tree.
    size: u64,
}

pub struct Copier {
    pub redactor: Redactor,
    /// Whether the newest copy differs from its run.
    pub has_changed: bool,
    /// What is left of the limits.
    budget: Limits,
    /// The files and trees copied so far, by area, path and original hash.
    copies: HashMap<(Area, PathBuf, Hash), CopiedContent>,
}

/// Where trees are copied from and to, and what decides on their entries.
struct Transfer<'a> {
    from: &'a Objects,
    to: &'a Objects,
    choose: Chooser<'a>,
}

impl Copier {
    pub fn new(redactor: Redactor, limits: Limits) -> Self {
        Self { redactor, has_changed: false, budget: limits, copies: HashMap::new() }
    }

    /// Copies every record of `from`, with its bodies and files. The summary is left to the caller.
    pub fn copy_run(
        &mut self,
        from: &RunReader,
        to: &RunWriter,
        choose: Chooser<'_>,
    ) -> io::Result<()> {
        self.has_changed = false;
        let mut unread_streams = pieces_by_stream(&from.records);
        let mut redacted_pieces = HashMap::new();
        let mut transfer = Transfer { from: &from.objects, to: to.objects(), choose };
        for (index, Record { at_us, event }) in from.records.iter().enumerate() {
            if let Some((stream, _)) = stream_piece(event)
                && let Some(pieces) = unread_streams.remove(&stream)
            {
                redacted_pieces.extend(self.redact_stream(from, &pieces)?);
            }
            let mut copy = event.clone();
            for (part_index, part) in copy.content_refs().into_iter().enumerate() {
                match part {
                    ContentRef::Body(body) => {
                        let bytes = match redacted_pieces.remove(&index) {
                            Some(bytes) => bytes,
                            None => self.redact_body(from, event, part_index, *body)?,
                        };
                        *body = write_body(to, event, &bytes)?;
                    }
                    ContentRef::Content(hash) => {
                        *hash = self.copy_content(transfer.from, transfer.to, *hash)?.hash;
                    }
                    ContentRef::Root(root, tree) => {
                        *tree =
                            self.copy_tree(&mut transfer, Area::Root(root), Path::new(""), *tree)?;
                    }
                    ContentRef::Home(tree) => {
                        *tree = self.copy_tree(&mut transfer, Area::Home, Path::new(""), *tree)?;
                    }
                }
            }
            to.record(&Record { at_us: *at_us, event: self.redact_event(copy)? })?;
        }
        Ok(())
    }

    /// Redacts the texts of an event, but not the hashes that it refers to.
    fn redact_event(&mut self, mut event: Event) -> io::Result<Event> {
        let mut redacted = self.redact_texts(&event)?;
        // A secret that is all digits may occur in a hash by chance, so the hashes are put back.
        for parts in redacted.content_refs().into_iter().zip(event.content_refs()) {
            if let (
                ContentRef::Content(hash) | ContentRef::Root(_, hash) | ContentRef::Home(hash),
                ContentRef::Content(original)
                | ContentRef::Root(_, original)
                | ContentRef::Home(original),
            ) = parts
            {
                *hash = *original;
            }
        }
        Ok(redacted)
    }

    /// Redacts in place, and returns whether there was a secret.
    fn redact(&mut self, bytes: &mut [u8]) -> bool {
        let has_secret = self.redactor.redact(bytes).is_some();
        self.has_changed |= has_secret;
        has_secret
    }

    /// Reads and redacts the body that is at `part_index` among the event's parts.
    fn redact_body(
        &mut self,
        from: &RunReader,
        event: &Event,
        part_index: usize,
        body: Body,
    ) -> io::Result<Vec<u8>> {
        let mut bytes = from.body(body)?;
        match event {
            Event::Response(_) if part_index == CHUNKS_PART => return Ok(bytes),
            // A body that is still encoded cannot be searched for secrets, so it is dropped.
            Event::Response(response) if !response.decoded => {
                self.has_changed |= !bytes.is_empty();
                bytes = Vec::new();
            }
            Event::Response(_) => {
                bytes = event_stream::change_text(&bytes, |answer| self.redact_answer(answer));
            }
            _ => {
                self.redact(&mut bytes);
            }
        }
        Ok(bytes)
    }

    /// A streamed answer may split a secret among its events.
    fn redact_answer(&mut self, answer: &[u8]) -> Vec<u8> {
        let changed = change_streamed_texts(answer, &mut |text| self.redact(text));
        let mut redacted = changed.unwrap_or_else(|| answer.into());
        self.redact(&mut redacted);
        redacted
    }

    /// Redacts a stream's pieces as one text, since a secret may be split among them. Returns the
    /// bytes of each piece, with the index of its record.
    fn redact_stream(
        &mut self,
        from: &RunReader,
        pieces: &[(usize, Body)],
    ) -> io::Result<Vec<(usize, Vec<u8>)>> {
        let mut whole = Vec::new();
        let mut spans = Vec::new();
        let mut stream_budget = self.budget.piece_bytes;
        for (index, body) in pieces {
            let piece = from.body(*body)?;
            spend(&mut stream_budget, piece.len())?;
            spans.push((*index, whole.len()..whole.len() + piece.len()));
            whole.extend(piece);
        }
        self.redact(&mut whole);
        Ok(spans.into_iter().map(|(index, span)| (index, whole[span].to_vec())).collect())
    }

    /// Copies one piece of content that is no tree.
    pub fn copy_content(
        &mut self,
        from: &Objects,
        to: &Objects,
        hash: Hash,
    ) -> io::Result<CopiedContent> {
        let mut bytes = match self.budget.piece_bytes {
            u64::MAX => from.get(hash)?,
            limit => from.get_if_within(hash, limit)?,
        };
        spend(&mut self.budget.file_bytes, bytes.len())?;
        self.redact(&mut bytes);
        Ok(CopiedContent { hash: to.put(&bytes)?, size: bytes.len() as u64 })
    }

    fn copy_tree(
        &mut self,
        transfer: &mut Transfer<'_>,
        area: Area,
        path: &Path,
        tree: Hash,
    ) -> io::Result<Hash> {
        let key = (area, path.to_owned(), tree);
        let copy = match self.copies.get(&key) {
            Some(copy) => copy.hash,
            None if path.iter().count() > MAX_DEPTH + 1 => {
                return Err(io::Error::other("a folder is nested too deeply"));
            }
            None => {
                let mut entries = Vec::new();
                for entry in Tree::read(transfer.from, tree)?.0 {
                    entries.extend(self.copy_entry(transfer, area, path, entry)?);
                }
                // Redacting names can change their order, and make two of them equal.
                entries.sort_by(|left, right| left.name.cmp(&right.name));
                entries.dedup_by(|left, right| left.name == right.name);
                Tree(entries).write(transfer.to)?
            }
        };
        self.copies.insert(key, CopiedContent { hash: copy, size: 0 });
        self.has_changed |= copy != tree;
        Ok(copy)
    }

    /// Returns the entries that take this entry's place in `folder`.
    fn copy_entry(
        &mut self,
        transfer: &mut Transfer<'_>,
        area: Area,
        folder: &Path,
        Entry { name, node }: Entry,
    ) -> io::Result<Vec<Entry>> {
        spend(&mut self.budget.entries, 1)?;
        if name.path().file_name() != Some(&name.0) || name.bytes().contains(&0) {
            return Err(io::Error::other(format!("`{}` is not a file's name", name.lossy())));
        }
        let path = folder.join(&name.0);
        let mut entries = Vec::new();
        let node = match (transfer.choose)(&mut self.redactor, area, &path, &node)? {
            Choice::Drop => return Ok(entries),
            Choice::Replace(replacement) => replacement,
            Choice::Copy => self.copy_node(transfer, area, path, node)?,
            Choice::CopyAndAdd(added) => {
                entries = added;
                self.copy_node(transfer, area, path, node)?
            }
        };
        entries.push(Entry { name: self.redact_path(&name), node });
        Ok(entries)
    }

    fn copy_node(
        &mut self,
        transfer: &mut Transfer<'_>,
        area: Area,
        path: PathBuf,
        mut node: Node,
    ) -> io::Result<Node> {
        match &mut node {
            Node::File { content, size, .. } => {
                let key = (area, path, *content);
                let copy = match self.copies.get(&key) {
                    Some(copy) => *copy,
                    None => self.copy_content(transfer.from, transfer.to, *content)?,
                };
                self.copies.insert(key, copy);
                *content = copy.hash;
                *size = copy.size;
            }
            Node::Dir { tree, .. } => *tree = self.copy_tree(transfer, area, &path, *tree)?,
            Node::Symlink { target, .. } => *target = self.redact_path(target),
            Node::LeftOut(_) => {}
        }
        Ok(node)
    }

    fn redact_path(&mut self, path: &OsText) -> OsText {
        let mut bytes = path.bytes().to_vec();
        self.redact(&mut bytes);
        OsText::from_bytes(bytes)
    }

    /// The copy that was made of a checkpoint's `tree` of this root, or else `tree` itself.
    pub fn copy_of(&self, root: usize, tree: Hash) -> Hash {
        self.copies.get(&(Area::Root(root), PathBuf::new(), tree)).map_or(tree, |copy| copy.hash)
    }

    /// Redacts a summary, except for the ids in it.
    pub fn redact_summary(&mut self, summary: &Summary) -> io::Result<Summary> {
        let mut title = summary.title.clone().into_bytes();
        if summary.title.chars().count() >= Summary::MAX_TITLE_CHARS {
            self.has_changed |= self.redactor.redact_cut_text(&mut title).is_some();
        }
        let title = String::from_utf8_lossy(&title).into();
        let redacted = self.redact_texts(&Summary { title, ..summary.clone() })?;
        Ok(Summary { id: summary.id.clone(), parent: summary.parent.clone(), ..redacted })
    }

    /// Returns `original` with each text in it redacted.
    pub fn redact_texts<T: Serialize + DeserializeOwned>(&mut self, original: &T) -> io::Result<T> {
        let mut json = serde_json::to_value(original)?;
        self.redact_json(&mut json);
        Ok(serde_json::from_value(json)?)
    }

    fn redact_json(&mut self, json: &mut Value) {
        match json {
            Value::String(text) => self.redact_string(text),
            Value::Array(elements) => match as_bytes(elements) {
                Some(mut bytes) => {
                    self.redact(&mut bytes);
                    *json = bytes.into();
                }
                None => {
                    for element in elements {
                        self.redact_json(element);
                    }
                }
            },
            Value::Object(fields) => {
                for (key, field) in fields {
                    let is_format_word = field.is_string() && FORMAT_KEYS.contains(&key.as_str());
                    if !is_format_word {
                        self.redact_json(field);
                    }
                }
            }
            _ => {}
        }
    }

    fn redact_string(&mut self, text: &mut String) {
        let mut bytes = text.clone().into_bytes();
        // The text may be one of the run's hashes, which must still parse as a hash.
        let is_hash = bytes.len() == 64 && bytes.iter().all(u8::is_ascii_hexdigit);
        if self.redact(&mut bytes) {
            *text = if is_hash { "0".repeat(64) } else { String::from_utf8_lossy(&bytes).into() };
        }
    }
}

/// Stores a body in the way that suits its event.
fn write_body(to: &RunWriter, event: &Event, bytes: &[u8]) -> io::Result<Body> {
    match event {
        Event::Request(_) => to.request_body(bytes),
        Event::Output { .. } => to.output(bytes),
        _ => to.body(bytes),
    }
}

/// The bytes in an array of small numbers, which is how a text that is not UTF-8 is stored.
fn as_bytes(elements: &[Value]) -> Option<Vec<u8>> {
    elements.iter().map(|element| u8::try_from(element.as_u64()?).ok()).collect()
}

#[cfg(test)]
mod tests {
    use runpen_store::UnreachableCause;

    use super::*;

    #[test]
    fn a_refused_address_is_redacted_but_the_kind_of_a_cause_is_not() {
        let mut redactor = Redactor::with_shapes();
        redactor.add("a tenant", "tenant-0123456789");
        redactor.add("a word of the format", "untrusted_certificate");
        let mut copier = Copier::new(redactor, Limits::NONE);

        let refused = UnreachableCause::Refused { address: "tenant-0123456789.test:443".into() };
        let UnreachableCause::Refused { address } = copier.redact_texts(&refused).unwrap() else {
            panic!("the kind has changed");
        };
        assert!(!address.contains("0123456789") && address.ends_with(".test:443"), "{address}");
        let untrusted = UnreachableCause::UntrustedCertificate;
        assert_eq!(copier.redact_texts(&untrusted).unwrap(), untrusted);
    }
}
