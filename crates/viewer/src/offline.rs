//! The page as one file that needs no server, with one run inside it.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};

use runpen_timeline::Timeline;
use runpen_undo::Fate;
use serde::Serialize;
use serde_json::Value;

use crate::answers::card::card_of;
use crate::answers::forks::{self, UngroupedFork};
use crate::answers::{changes, run, step};
use crate::api::{Forks, RunCard};
use crate::page;
use crate::run_view::RunView;

pub struct OfflinePage {
    view: RunView,
    verdict: Option<Value>,
    fates: HashMap<String, Fate>,
    forks: Vec<UngroupedFork>,
    unreadable_forks: Vec<String>,
}

impl OfflinePage {
    /// `verdict` is that of the run's newest replay. `fates` are those of the run and its forks.
    pub fn new(
        run: Timeline,
        verdict: Option<Value>,
        fates: HashMap<String, Fate>,
    ) -> io::Result<Self> {
        Ok(Self {
            view: RunView::of_export(run)?,
            verdict,
            fates,
            forks: Vec::new(),
            unreadable_forks: Vec::new(),
        })
    }

    /// Add the oldest first. The page gets a fork's result, but not its steps.
    pub fn add_fork(&mut self, fork: Timeline) -> io::Result<()> {
        let view = RunView::of_export(fork)?;
        self.forks.push(forks::fork(&view, self.card(&view))?);
        Ok(())
    }

    pub fn add_unreadable_fork(&mut self, id: &str) {
        self.unreadable_forks.push(id.into());
    }

    fn card(&self, view: &RunView) -> RunCard {
        card_of(view, &view.run.record.summary, self.fates.get(view.run.id()).copied())
    }

    /// Writes the page, with the answer to each request that it would otherwise send to a server.
    pub fn write_html(self, out: &mut dyn Write) -> io::Result<()> {
        page::write_with_data(out, |data| self.write_data(data))
    }

    /// Writes one row's answers at a time, so that a long run need not fit in memory. `Embedded`, in
    /// `page/source.js`, is the shape.
    fn write_data(self, data: &mut dyn Write) -> io::Result<()> {
        let card = self.card(&self.view);
        let Self { view, verdict, forks, unreadable_forks: unreadable, .. } = self;
        write!(data, r#"{{"id":{}"#, Value::from(view.run.id()))?;
        let run_path = format!("runs/{}", view.run.id());
        write!(data, r#","answers":{{"live":[]"#)?;
        write_member(data, &run_path, run::run(&view, card, verdict, |_| false)?)?;
        write_member(data, &format!("{run_path}/changes"), changes::changes(&view)?)?;
        write_member(
            data,
            &format!("{run_path}/forks"),
            Forks { groups: forks::grouped(forks), unreadable },
        )?;
        let results = step::all_results(&view);
        let mut requests = BTreeMap::new();
        let mut pieces = PieceTable::default();
        for number in view.row_numbers() {
            let row_path = format!("{run_path}/rows/{number}");
            write_member(data, &row_path, step::step(&view, number, Some(&results))?)?;
            write_member(data, &format!("{row_path}/response"), view.response_body(number)?)?;
            requests.insert(format!("{row_path}/request"), pieces.add(&view.request_body(number)?));
        }
        write!(data, "}}")?;
        write_member(data, "requests", requests)?;
        write_member(data, "pieces", pieces.texts)?;
        write!(data, "}}")
    }
}

/// Adds a member to the JSON object that is being written, which must have one already.
fn write_member(data: &mut dyn Write, key: &str, value: impl Serialize) -> io::Result<()> {
    write!(data, ",{}:{}", Value::from(key), serde_json::to_string(&value)?)
}

/// Each request repeats the one before, so requests are cut into numbered pieces, and each piece
/// is kept once.
#[derive(Default)]
struct PieceTable {
    numbers: HashMap<String, usize>,
    texts: Vec<String>,
}

impl PieceTable {
    /// Returns `body` as spans of pieces: the number of each span's first piece, and its length.
    fn add(&mut self, body: &str) -> Vec<[usize; 2]> {
        let mut spans: Vec<[usize; 2]> = Vec::new();
        for piece in body.split_inclusive("},") {
            // Most pieces carry on the current span, which is cheaper to check than to look up.
            if let Some([first, len]) = spans.last_mut()
                && self.texts.get(*first + *len).is_some_and(|next| next == piece)
            {
                *len += 1;
                continue;
            }
            let number = self.number_of(piece);
            match spans.last_mut() {
                Some([first, len]) if *first + *len == number => *len += 1,
                _ => spans.push([number, 1]),
            }
        }
        spans
    }

    fn number_of(&mut self, piece: &str) -> usize {
        *self.numbers.entry(piece.into()).or_insert_with(|| {
            self.texts.push(piece.into());
            self.texts.len() - 1
        })
    }
}

#[test]
fn a_piece_that_requests_share_is_kept_once() {
    let mut pieces = PieceTable::default();
    assert_eq!(pieces.add("{a},{b},{c}"), [[0, 3]]);
    assert_eq!(pieces.add("{a},{b},{c},{d}"), [[0, 2], [3, 2]]);
    assert_eq!(pieces.texts, ["{a},", "{b},", "{c}", "{c},", "{d}"]);
}
