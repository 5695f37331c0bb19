//! Reads all that every run refers to, and checks it against its checksum or its hash.

use std::collections::HashMap;
use std::io;

use runpen_checkpoint::{Node, Tree};
use runpen_host::{Error, Machine};
use runpen_store::{ContentRef, Event, Hash, Objects, RunReader, Status, Store};
use runpen_undo::revise_journals;
use serde::Serialize;

use crate::errors::{damage_detail, store_error};

const MAX_PROBLEMS_PER_RUN: usize = 20;

/// One damaged thing. `verify --json` prints these keys.
#[derive(Serialize)]
pub struct Damage {
    /// The run's id.
    pub run: String,
    /// The part of the run that is damaged, such as `request 3`.
    pub place: String,
    pub problem: String,
}

pub struct VerifyReport {
    /// How many runs were checked.
    pub runs: usize,
    /// How many distinct files and trees were checked.
    pub pieces: usize,
    pub damage: Vec<Damage>,
}

/// Checks every run in the user's store, and all that undos have saved.
pub fn verify(machine: &Machine) -> Result<VerifyReport, Error> {
    verify_store(&Store::open(&machine.store)?).map_err(store_error)
}

fn verify_store(store: &Store) -> io::Result<VerifyReport> {
    let mut checker = Checker::default();
    let mut damage = Vec::new();
    let mut ids = store.run_ids()?;
    ids.sort();
    for id in &ids {
        let problems = match store.open_run(id) {
            Ok(run) => checker.check_run(&run),
            Err(error) => vec![Problem::from_error(&error).at("its folder")],
        };
        // `gc` may have removed the run meanwhile, and that is no damage.
        if store.has_run(id) {
            damage.extend(problems.into_iter().map(|problem| problem.in_run(id)));
        }
    }
    revise_journals(store, &mut |journal| {
        let Ok(run) = store.open_run(&journal.run) else { return Ok(true) };
        for entry in &mut journal.entries {
            let place = format!("what an undo saved of `{}`", entry.path.lossy());
            for content in entry.contents() {
                for problem in checker.check_piece(&run.objects, Piece::File(*content)) {
                    damage.push(problem.at(&place).in_run(&journal.run));
                }
            }
        }
        Ok(true)
    })?;
    Ok(VerifyReport { runs: ids.len(), pieces: checker.checked.len(), damage })
}

#[derive(Clone, PartialEq)]
struct Problem {
    /// Where the problem is. Within a piece, this is a relative path, or empty for the piece itself.
    place: String,
    description: String,
}

impl Problem {
    fn new(description: impl Into<String>) -> Self {
        Self { place: String::new(), description: description.into() }
    }

    fn from_error(error: &io::Error) -> Self {
        match damage_detail(error) {
            Some(detail) => Self::new(detail),
            None => Self::new(error.to_string()),
        }
    }

    fn at(self, place: &str) -> Self {
        Self { place: place.into(), ..self }
    }

    fn in_run(self, id: &str) -> Damage {
        Damage { run: id.into(), place: self.place, problem: self.description }
    }
}

/// Stored content, and how to read it. A file may have the very bytes of a tree.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Piece {
    File(Hash),
    Tree(Hash),
}

#[derive(Default)]
struct Checker {
    /// The problems at or below each piece that has been read. Runs share most pieces.
    checked: HashMap<Piece, Vec<Problem>>,
}

impl Checker {
    fn check_run(&mut self, run: &RunReader) -> Vec<Problem> {
        let mut problems = Vec::new();
        if run.status != Status::Running && (run.is_damaged || run.records.is_empty()) {
            let description = format!("only the first {} can be read", run.records.len());
            problems.push(Problem::new(description).at("its events"));
        }
        if run.summary.is_recovered {
            let description = "it cannot be read, so it is worked out from the events";
            problems.push(Problem::new(description).at("its summary"));
        }
        for record in &run.records {
            for problem in self.check_event(run, &record.event) {
                if problems.len() < MAX_PROBLEMS_PER_RUN && !problems.contains(&problem) {
                    problems.push(problem);
                }
            }
        }
        problems
    }

    fn check_event(&mut self, run: &RunReader, event: &Event) -> Vec<Problem> {
        let mut problems = Vec::new();
        for part in event.clone().content_refs() {
            problems.extend(match part {
                ContentRef::Body(body) => match run.body(*body) {
                    Ok(_) => Vec::new(),
                    Err(error) => vec![Problem::from_error(&error)],
                },
                ContentRef::Content(hash) => self.check_piece(&run.objects, Piece::File(*hash)),
                ContentRef::Root(_, hash) | ContentRef::Home(hash) => {
                    self.check_piece(&run.objects, Piece::Tree(*hash))
                }
            });
        }
        for problem in &mut problems {
            problem.place = match problem.place.as_str() {
                "" => describe(event),
                path => format!("the file `{path}`"),
            };
        }
        problems
    }

    fn check_piece(&mut self, objects: &Objects, piece: Piece) -> Vec<Problem> {
        if let Some(known) = self.checked.get(&piece) {
            return known.clone();
        }
        let checked = match piece {
            Piece::File(hash) => objects.copy_to(hash, &mut io::sink()).map(|()| Vec::new()),
            Piece::Tree(hash) => {
                Tree::read(objects, hash).map(|tree| self.check_entries(objects, tree))
            }
        };
        let problems = checked.unwrap_or_else(|error| vec![Problem::from_error(&error)]);
        self.checked.insert(piece, problems.clone());
        problems
    }

    fn check_entries(&mut self, objects: &Objects, tree: Tree) -> Vec<Problem> {
        let mut problems = Vec::new();
        for entry in tree.0 {
            let piece = match entry.node {
                Node::File { content, .. } => Piece::File(content),
                Node::Dir { tree, .. } => Piece::Tree(tree),
                _ => continue,
            };
            for problem in self.check_piece(objects, piece) {
                let path = entry.name.path().join(&problem.place);
                problems.push(problem.at(path.to_string_lossy().trim_end_matches('/')));
            }
        }
        problems.truncate(MAX_PROBLEMS_PER_RUN);
        problems
    }
}

/// An event, as the place of a problem.
fn describe(event: &Event) -> String {
    match event {
        Event::Request(request) => format!("request {}", request.exchange),
        Event::Response(response) => format!("answer {}", response.exchange),
        Event::Output { command, .. } => format!("the output of command {command}"),
        Event::Checkpoint(_) => "a checkpoint".into(),
        _ => "its input or settings".into(),
    }
}
