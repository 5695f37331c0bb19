//! Copies a run, and all that it refers to, through a redactor. Export, import and `scrub` all do.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};

use runpen_dialect::change_pieces;
use runpen_files::OsText;
use runpen_secrets::Redactor;
use runpen_snapshot::{Entry, MAX_DEPTH, Node, Tree};
use runpen_store::{Body, Event, Hash, Objects, Part, Record, RunReader, RunWriter, Summary};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// Their values are the format's own words.
const FORMAT_KEYS: [&str; 7] =
    ["dialect", "sent_as", "kind", "stream", "stdin", "moment", "imported"];

pub enum Choice {
    Copy,
    Drop,
    /// What it refers to is in the target already.
    Put(Node),
    /// The same goes for these, which join the copy in its folder.
    CopyWith(Vec<Entry>),
}

/// Decides on each entry of a tree, given its root's number (`None` in the agent's home) and its path.
pub type Chooser<'a> =
    &'a mut dyn FnMut(&mut Redactor, Option<usize>, &Path, &Node) -> io::Result<Choice>;

/// What a run from a stranger may expand to.
#[derive(Clone, Copy)]
pub struct Limits {
    pub piece: u64,
    pub files: u64,
    pub entries: u64,
    pub bodies: u64,
}

pub struct Transcriber {
    pub redactor: Redactor,
    /// Whether the newest copy differs from its run.
    pub has_changed: bool,
    left: Limits,
    done: HashMap<(Option<usize>, PathBuf, Hash), (Hash, u64)>,
}

struct Ends<'a> {
    from: &'a Objects,
    to: &'a Objects,
    choose: Chooser<'a>,
}

pub fn past_the_limits() -> io::Error {
    io::Error::other("it expands past the limits for a bundle")
}

pub fn spend(left: &mut u64, amount: usize) -> io::Result<()> {
    *left = left.checked_sub(amount as u64).ok_or_else(past_the_limits)?;
    Ok(())
}

/// The stream of bytes that an event has a piece of.
fn stream_of(event: &Event) -> Option<((u8, u32), Body)> {
    match *event {
        Event::Output { command, stream, body } => Some(((stream as u8, command), body)),
        Event::Stdin { body } => Some(((2, 0), body)),
        Event::Keys { body } => Some(((3, 0), body)),
        _ => None,
    }
}

impl Transcriber {
    pub fn new(redactor: Redactor, limits: Option<Limits>) -> Self {
        let none = Limits { piece: u64::MAX, files: u64::MAX, entries: u64::MAX, bodies: u64::MAX };
        Self { redactor, has_changed: false, left: limits.unwrap_or(none), done: HashMap::new() }
    }

    pub fn copy(
        &mut self,
        from: &RunReader,
        to: &RunWriter,
        choose: Chooser<'_>,
    ) -> io::Result<()> {
        self.has_changed = false;
        let (mut streams, mut pieces) = (HashMap::<_, Vec<_>>::new(), HashMap::new());
        for (at, (stream, body)) in
            from.records.iter().enumerate().filter_map(|(at, it)| Some((at, stream_of(&it.event)?)))
        {
            streams.entry(stream).or_default().push((at, body));
        }
        let mut ends = Ends { from: &from.objects, to: to.objects(), choose };
        for (at, Record { at_us, event }) in from.records.iter().enumerate() {
            if let Some(all) = stream_of(event).and_then(|(stream, _)| streams.remove(&stream)) {
                pieces.extend(self.stream(from, &all)?);
            }
            let mut copied = event.clone();
            for (number, part) in copied.parts().into_iter().enumerate() {
                match part {
                    Part::Body(body) => {
                        let bytes = pieces
                            .remove(&at)
                            .map_or_else(|| self.body(from, event, number, *body), Ok)?;
                        *body = match event {
                            Event::Request(_) => to.request_body(&bytes),
                            Event::Output { .. } => to.output(&bytes),
                            _ => to.body(&bytes),
                        }?;
                    }
                    Part::Content(hash) => *hash = self.content(ends.from, ends.to, *hash)?.0,
                    Part::Root(root, hash) => {
                        *hash = self.tree(&mut ends, Some(root), Path::new(""), *hash)?
                    }
                    Part::Home(hash) => *hash = self.tree(&mut ends, None, Path::new(""), *hash)?,
                }
            }
            let mut event = self.texts(&copied)?;
            // A secret that is all digits may occur in a hash.
            for pair in event.parts().into_iter().zip(copied.parts()) {
                if let (
                    Part::Content(a) | Part::Root(_, a) | Part::Home(a),
                    Part::Content(b) | Part::Root(_, b) | Part::Home(b),
                ) = pair
                {
                    *a = *b;
                }
            }
            to.record(&Record { at_us: *at_us, event })?;
        }
        Ok(())
    }

    fn redact(&mut self, bytes: &mut [u8]) -> bool {
        let has_found = self.redactor.redact(bytes).is_some();
        self.has_changed |= has_found;
        has_found
    }

    /// `number` is the body's place among the event's parts.
    fn body(
        &mut self,
        from: &RunReader,
        event: &Event,
        number: usize,
        body: Body,
    ) -> io::Result<Vec<u8>> {
        let mut bytes = from.body(body)?;
        spend(&mut self.left.bodies, bytes.len())?;
        match event {
            // Its chunks' times and lengths.
            Event::Response(_) if number == 1 => return Ok(bytes),
            // Nobody can tell what it holds.
            Event::Response(it) if !it.decoded => {
                (self.has_changed, bytes) = (self.has_changed || !bytes.is_empty(), Vec::new())
            }
            Event::Response(_) => {
                bytes = change_pieces(&bytes, &mut |text| self.redact(text)).unwrap_or(bytes)
            }
            _ => {}
        }
        self.redact(&mut bytes);
        Ok(bytes)
    }

    /// A secret may be split among a stream's pieces, so they are redacted as one.
    fn stream(
        &mut self,
        from: &RunReader,
        all: &[(usize, Body)],
    ) -> io::Result<Vec<(usize, Vec<u8>)>> {
        let (mut whole, mut spans, mut left) = (Vec::new(), Vec::new(), self.left.piece);
        for (at, body) in all {
            let piece = from.body(*body)?;
            [&mut left, &mut self.left.bodies]
                .into_iter()
                .try_for_each(|it| spend(it, piece.len()))?;
            spans.push((*at, whole.len()..whole.len() + piece.len()));
            whole.extend(piece);
        }
        self.redact(&mut whole);
        Ok(spans.into_iter().map(|(at, span)| (at, whole[span].to_vec())).collect())
    }

    /// Gives the copy's name and length.
    pub fn content(&mut self, from: &Objects, to: &Objects, hash: Hash) -> io::Result<(Hash, u64)> {
        let mut bytes = from.get_at_most(hash, self.left.piece)?;
        spend(&mut self.left.files, bytes.len())?;
        self.redact(&mut bytes);
        Ok((to.put(&bytes)?, bytes.len() as u64))
    }

    fn tree(
        &mut self,
        ends: &mut Ends<'_>,
        root: Option<usize>,
        path: &Path,
        hash: Hash,
    ) -> io::Result<Hash> {
        let key = (root, path.to_owned(), hash);
        let copy = match self.done.get(&key) {
            Some((copy, _)) => *copy,
            None if path.iter().count() > MAX_DEPTH + 1 => {
                return Err(io::Error::other("a folder is nested too deeply"));
            }
            None => {
                let mut entries = Vec::new();
                for entry in Tree::read(ends.from, hash)?.0 {
                    entries.extend(self.entry(ends, root, path, entry)?);
                }
                entries.sort_by(|a, b| a.name.cmp(&b.name));
                entries.dedup_by(|a, b| a.name == b.name);
                Tree(entries).write(ends.to)?
            }
        };
        self.done.insert(key, (copy, 0));
        self.has_changed |= copy != hash;
        Ok(copy)
    }

    fn entry(
        &mut self,
        ends: &mut Ends<'_>,
        root: Option<usize>,
        folder: &Path,
        Entry { name, mut node }: Entry,
    ) -> io::Result<Vec<Entry>> {
        spend(&mut self.left.entries, 1)?;
        if name.path().file_name() != Some(&name.0) || name.bytes().contains(&0) {
            return Err(io::Error::other(format!("`{}` is not a file's name", name.lossy())));
        }
        let path = folder.join(&name.0);
        let (choice, mut entries) = match (ends.choose)(&mut self.redactor, root, &path, &node)? {
            Choice::CopyWith(others) => (Choice::Copy, others),
            choice => (choice, Vec::new()),
        };
        match (choice, &mut node) {
            (Choice::Drop, _) => return Ok(entries),
            (Choice::Put(other), _) => node = other,
            (_, Node::File { content, size, .. }) => {
                let key = (root, path, *content);
                (*content, *size) = self
                    .done
                    .get(&key)
                    .copied()
                    .map_or_else(|| self.content(ends.from, ends.to, *content), Ok)?;
                self.done.insert(key, (*content, *size));
            }
            (_, Node::Dir { tree, .. }) => *tree = self.tree(ends, root, &path, *tree)?,
            (_, Node::Symlink { target, .. }) => *target = self.name(target),
            (_, Node::LeftOut(_)) => {}
        }
        entries.push(Entry { name: self.name(&name), node });
        Ok(entries)
    }

    fn name(&mut self, name: &OsText) -> OsText {
        let mut bytes = name.bytes().to_vec();
        self.redact(&mut bytes);
        OsText::from_bytes(bytes)
    }

    /// What a checkpoint of this root has become.
    pub fn copy_of(&self, root: usize, tree: Hash) -> Hash {
        self.done.get(&(Some(root), PathBuf::new(), tree)).map_or(tree, |(copy, _)| *copy)
    }

    pub fn summary(&mut self, of: &Summary) -> io::Result<Summary> {
        Ok(Summary { id: of.id.clone(), parent: of.parent.clone(), ..self.texts(of)? })
    }

    /// With each of its texts redacted.
    pub fn texts<T: Serialize + DeserializeOwned>(&mut self, of: &T) -> io::Result<T> {
        let mut value = serde_json::to_value(of)?;
        self.within(&mut value);
        Ok(serde_json::from_value(value)?)
    }

    fn within(&mut self, value: &mut Value) {
        let byte = |it: &Value| u8::try_from(it.as_u64()?).ok();
        match value {
            Value::String(text) => {
                let mut bytes = text.clone().into_bytes();
                // It may be one of the run's hashes, which must still parse.
                let is_hash = bytes.len() == 64 && bytes.iter().all(u8::is_ascii_hexdigit);
                if self.redact(&mut bytes) {
                    *text = if is_hash {
                        "0".repeat(64)
                    } else {
                        String::from_utf8_lossy(&bytes).into()
                    };
                }
            }
            // A text that is not UTF-8.
            Value::Array(items) => match items.iter().map(byte).collect::<Option<Vec<_>>>() {
                Some(mut bytes) => {
                    self.redact(&mut bytes);
                    *value = bytes.into();
                }
                None => items.iter_mut().for_each(|it| self.within(it)),
            },
            Value::Object(fields) => {
                let is_format =
                    |key: &str, it: &Value| it.is_string() && FORMAT_KEYS.contains(&key);
                fields
                    .iter_mut()
                    .filter(|(key, it)| !is_format(key, it))
                    .for_each(|(_, it)| self.within(it));
            }
            _ => {}
        }
    }
}
