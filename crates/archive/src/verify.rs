//! Reads all that every run refers to, and checks it against its checksum or its hash.

use std::collections::HashMap;
use std::io;
use std::path::Path;

use runpen_snapshot::{Node, Tree};
use runpen_store::{Event, Hash, Objects, Part, Status, Store};
use runpen_undo::revise_journals;
use serde::Serialize;

/// Of one run.
const MAX_NAMED: usize = 20;

#[derive(Serialize)]
pub struct Damage {
    pub run: String,
    pub place: String,
    pub problem: String,
}

#[derive(Default, Serialize)]
pub struct Verified {
    pub runs: usize,
    pub pieces: usize,
    pub damage: Vec<Damage>,
}

/// Each is a place and its problem.
type Problems = Vec<(String, String)>;

#[derive(Default)]
struct Checker {
    /// For each piece, whether it is a tree, and the problems at or below it.
    checked: HashMap<(Hash, bool), Problems>,
}

impl Checker {
    fn piece(&mut self, objects: &Objects, hash: Hash, is_tree: bool) -> Problems {
        if let Some(known) = self.checked.get(&(hash, is_tree)) {
            return known.clone();
        }
        let read = if is_tree {
            Tree::read(objects, hash)
        } else {
            objects.copy_to(hash, &mut io::sink()).map(|()| Tree::default())
        };
        let mut problems =
            Vec::from_iter(read.as_ref().err().map(|it| (String::new(), it.to_string())));
        for entry in read.unwrap_or_default().0 {
            let below = match entry.node {
                Node::File { content, .. } => self.piece(objects, content, false),
                Node::Dir { tree, .. } => self.piece(objects, tree, true),
                _ => continue,
            };
            let path = |rest: String| {
                Path::new(&entry.name.0).join(rest).to_string_lossy().trim_end_matches('/').into()
            };
            problems.extend(below.into_iter().map(|(rest, problem)| (path(rest), problem)));
        }
        problems.truncate(MAX_NAMED);
        self.checked.insert((hash, is_tree), problems.clone());
        problems
    }

    fn run(&mut self, store: &Store, id: &str) -> io::Result<Problems> {
        let (run, mut problems) = (store.open_run(id)?, Problems::new());
        if run.status != Status::Running && (run.is_damaged || run.records.is_empty()) {
            problems.push((
                "its events".into(),
                format!("only the first {} can be read", run.records.len()),
            ));
        }
        problems.extend(run.summary.is_recovered.then(|| {
            ("its summary".into(), "it cannot be read, so it is worked out from the events".into())
        }));
        for mut event in run.records.iter().map(|it| it.event.clone()) {
            let place = match &event {
                Event::Request(it) => format!("request {}", it.exchange),
                Event::Response(it) => format!("answer {}", it.exchange),
                Event::Output { command, .. } => format!("the output of command {command}"),
                Event::Checkpoint(_) => "a checkpoint".into(),
                _ => "its input or settings".into(),
            };
            for part in event.parts() {
                let found = match part {
                    Part::Body(body) => Vec::from_iter(
                        run.body(*body).err().map(|it| (String::new(), it.to_string())),
                    ),
                    Part::Content(hash) => self.piece(&run.objects, *hash, false),
                    Part::Root(_, hash) | Part::Home(hash) => self.piece(&run.objects, *hash, true),
                };
                for found in found.into_iter().map(|(path, it)| {
                    (if path.is_empty() { place.clone() } else { format!("the file `{path}`") }, it)
                }) {
                    problems.extend(
                        (problems.len() < MAX_NAMED && !problems.contains(&found)).then_some(found),
                    );
                }
            }
        }
        Ok(problems)
    }
}

pub fn verify(store: &Store) -> io::Result<Verified> {
    let (mut checker, mut ids, mut damage) = (Checker::default(), store.run_ids()?, Vec::new());
    let mut tell = |run: &str, problems: Problems| {
        let problem = |it: String| it.trim_start_matches("the store is damaged: ").to_owned();
        damage.extend(problems.into_iter().map(|(place, it)| Damage {
            run: run.into(),
            place,
            problem: problem(it),
        }));
    };
    ids.sort();
    for id in &ids {
        let problems = checker
            .run(store, id)
            .unwrap_or_else(|error| vec![("its folder".into(), error.to_string())]);
        // `gc` may have taken it meanwhile.
        tell(id, if store.has_run(id) { problems } else { Vec::new() });
    }
    revise_journals(store, &mut |journal| {
        let Ok(run) = store.open_run(&journal.run) else { return Ok(true) };
        for entry in &mut journal.entries {
            let place = format!("what an undo saved of `{}`", entry.path.lossy());
            let problems = entry.contents().flat_map(|it| checker.piece(&run.objects, *it, false));
            tell(&journal.run, problems.map(|(_, it)| (place.clone(), it)).collect());
        }
        Ok(true)
    })?;
    Ok(Verified { runs: ids.len(), pieces: checker.checked.len(), damage })
}
