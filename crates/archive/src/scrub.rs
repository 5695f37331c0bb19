//! Removes one secret from every run and every undo.

use std::collections::BTreeSet;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use runpen_files::{Dir, Kind};
use runpen_secrets::Redactor;
use runpen_snapshot::{MAX_DEPTH, Node, Plumbing, Tree, diff_with_git};
use runpen_store::{Event, Gap, Hash, Objects, Record, RunReader, Status, Store};
use runpen_undo::revise_journals;

use crate::transcribe::{Choice, Transcriber};

const MAX_GIT_OBJECT_LEN: u64 = 1 << 30;
const MAX_STATE_FILE_LEN: u64 = 4 << 30;

#[derive(Default)]
pub struct Scrubbed {
    /// Those that had it.
    pub runs: Vec<String>,
    /// Those that may still have it, each with why.
    pub skipped: Vec<(String, String)>,
    /// The git objects that had it, and so are gone from the checkpoints.
    pub git_objects: BTreeSet<String>,
    /// Whether the old content is off the disk.
    pub is_swept: bool,
}

pub fn scrub(store: &Store, redactor: Redactor, scratch: &Path) -> io::Result<Scrubbed> {
    let Some(upkeep) = store.upkeep(true)? else { return Ok(Scrubbed::default()) };
    upkeep.note_sweep_due()?;
    let (mut scrubbed, mut transcriber) = (Scrubbed::default(), Transcriber::new(redactor, None));
    for id in store.run_ids()? {
        match scrub_run(store, &id, &mut transcriber, &mut scrubbed.git_objects, scratch) {
            Ok(has_changed) => scrubbed.runs.extend(has_changed.then_some(id)),
            Err(error) => scrubbed.skipped.push((id, error.to_string())),
        }
    }
    revise_journals(store, &mut |journal| {
        let Ok(run) = store.open_run(&journal.run) else { return Ok(store.has_run(&journal.run)) };
        let objects = store.pack_on_top_of(run.objects);
        for content in journal.entries.iter_mut().flat_map(|it| it.contents()) {
            *content = transcriber.content(&objects, &objects, *content)?.0;
        }
        objects.publish().map(|()| true)
    })?;
    Ok(Scrubbed { is_swept: crate::gc::sweep(store, &upkeep)?, ..scrubbed })
}

fn scrub_run(
    store: &Store,
    id: &str,
    transcriber: &mut Transcriber,
    dropped: &mut BTreeSet<String>,
    scratch: &Path,
) -> io::Result<bool> {
    let run = store.open_run(id)?;
    if run.status == Status::Running {
        return Err(io::Error::other("it is still going"));
    } else if run.is_damaged {
        return Err(io::Error::other("its log is damaged"));
    }
    let draft = store.create_draft()?;
    let (from, to) = (&*run.objects, &**draft.objects());
    let copied = transcriber.copy(&run, &draft, &mut |redactor, _, path, node| match *node {
        Node::Dir { tree, mode, mtime_ns } if path.ends_with("objects/pack") => {
            let packs =
                packs_without(from, to, tree, redactor, dropped, &scratch.join(tree.short()))?;
            Ok(packs.map_or(Choice::Copy, |tree| Choice::Put(Node::Dir { tree, mode, mtime_ns })))
        }
        Node::File { content, .. } if let Some(id) = loose_object_at(path) => {
            let mut plain = Vec::new();
            let _ = flate2::read::ZlibDecoder::new(&from.get(content)?[..])
                .take(MAX_GIT_OBJECT_LEN)
                .read_to_end(&mut plain);
            if plain.len() as u64 == MAX_GIT_OBJECT_LEN {
                return Err(io::Error::other(format!("git's object {id} is too large to search")));
            }
            Ok(redactor.redact(&mut plain).map_or(Choice::Copy, |_| {
                dropped.insert(id);
                Choice::Drop
            }))
        }
        _ => Ok(Choice::Copy),
    });
    // The next runs' copies may refer to it.
    to.publish()?;
    let summary = transcriber.summary(&run.summary)?;
    transcriber.texts(&store.verdict(id))?;
    match copied {
        Ok(()) if transcriber.has_changed => {
            let gap = match has_lost_git_objects(
                &run,
                transcriber,
                &store.pack_on_top_of(run.objects.clone()),
            )? {
                true => Gap::new(
                    Gap::SCRUBBED_GIT,
                    "a secret was scrubbed from it, with git's objects that held it, so `undo` and `apply` leave git alone",
                ),
                false => Gap::new(
                    "scrubbed",
                    "a secret was scrubbed from it, so `undo` and `apply` take a file that held it for edited",
                ),
            };
            draft.record(&Record { at_us: summary.duration_us, event: Event::Gap(gap) })?;
            draft.put_in_place(store, &summary).map(|()| true)
        }
        _ => draft.discard().and(copied).map(|()| false),
    }
}

fn has_lost_git_objects(
    run: &RunReader,
    transcriber: &Transcriber,
    objects: &Objects,
) -> io::Result<bool> {
    for (root, tree) in
        BTreeSet::from_iter(run.trees().flat_map(|it| it.iter().copied().enumerate()))
    {
        let changes = diff_with_git(objects, tree, transcriber.copy_of(root, tree))?;
        if changes.iter().any(|it| {
            loose_object_at(&it.path).is_some()
                || it.path.parent().is_some_and(|it| it.ends_with("objects/pack"))
        }) {
            return Ok(true);
        }
    }
    Ok(false)
}

fn loose_object_at(path: &Path) -> Option<String> {
    let id = format!("{}{}", path.parent()?.file_name()?.to_str()?, path.file_name()?.to_str()?);
    (path.parent()?.parent()?.ends_with("objects") && matches!(id.len(), 40 | 64)).then_some(id)
}

/// `None` if no object in these packs has the secret.
fn packs_without(
    from: &Objects,
    to: &Objects,
    packs: Hash,
    redactor: &mut Redactor,
    dropped: &mut BTreeSet<String>,
    scratch: &Path,
) -> io::Result<Option<Hash>> {
    // Many checkpoints have the same packs.
    let outcome = scratch.with_extension("outcome");
    if let Ok(known) = std::fs::read(&outcome) {
        return Ok(serde_json::from_slice(&known)?);
    }
    let names = Tree::read(from, packs)?.0;
    let Some(id_len) = names
        .iter()
        .find_map(|it| Some(it.name.0.to_str()?.strip_suffix(".pack")?.rsplit('-').next()?.len()))
    else {
        return Ok(None);
    };
    let (git, mut clean, mut has_found) = (Plumbing::at(scratch, id_len)?, String::new(), false);
    git.add(from, "pack".as_ref(), packs)?;
    git.each_object(None, &mut |id, bytes| match redactor.redact(bytes) {
        Some(_) => (has_found, _) = (true, dropped.insert(id.into())),
        None => clean.extend([id, "\n"]),
    })?;
    let rebuilt = has_found.then(|| git.pack(&clean, to)).transpose()?;
    runpen_files::remove_tree(scratch)?;
    fs_err::write(outcome, serde_json::to_vec(&rebuilt)?)?;
    Ok(rebuilt)
}

/// The same for runpen's other files, in place: conversations, the shell's state, and what was held back.
/// Gives how many had it.
pub fn scrub_state(state: &Path, mut redactor: Redactor) -> io::Result<usize> {
    let (top, mut pending, mut count) = (Dir::open(state)?, vec![PathBuf::new()], 0);
    while let Some(folder) = pending.pop() {
        let Ok(dir) = top.dir(&folder) else { continue };
        for name in dir.names()? {
            let path = folder.join(&name);
            let depth = path.iter().count();
            // Neither a box's own login nor a cache of packages is a record of anything.
            let is_spared = path == Path::new("logins")
                || depth == 4 && folder.ends_with("caches") && dir.dir(&name).is_ok()
                || depth == 3 && name == "own";
            match dir.meta(&name) {
                Ok(meta) if meta.kind == Kind::Dir && !is_spared && depth < MAX_DEPTH => {
                    pending.push(path)
                }
                Ok(meta)
                    if let Ok(mut bytes) = dir.read(&name, MAX_STATE_FILE_LEN)
                        && redactor.redact(&mut bytes).is_some() =>
                {
                    dir.write(&name, &bytes, meta.mode)?;
                    dir.set_mtime(&name, meta.mtime_ns)?;
                    count += 1;
                }
                _ => {}
            }
        }
    }
    Ok(count)
}
