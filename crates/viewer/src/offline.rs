//! The page as one file that needs no server, with one run inside it.

use std::collections::HashMap;
use std::io::{self, Write};

use runpen_timeline::Timeline;
use serde_json::{Value, json};

use crate::page;
use crate::run_view::RunView;

pub struct OfflinePage {
    outline: Value,
    view: RunView,
}

impl OfflinePage {
    pub fn new(run: Timeline) -> io::Result<Self> {
        let outline = runpen_report::json::outline(&run)?;
        let history = run.history()?;
        Ok(Self { outline, view: RunView::new(run, history) })
    }

    /// Writes the page, with the answer to each request that it would otherwise send to a server.
    pub fn write_html(self, out: &mut dyn Write) -> io::Result<()> {
        page::write_with_data(out, |data| self.write_data(data))
    }

    /// Writes one row's answers at a time, so that a long run need not fit in memory.
    fn write_data(self, data: &mut dyn Write) -> io::Result<()> {
        let Self { outline, view } = self;
        write!(data, r#"{{"answers":{{"runs":[{outline}]"#)?;
        let run_path = format!("runs/{}", view.run.id());
        write_member(data, &run_path, view.overview(outline))?;
        write_member(data, &format!("{run_path}/patches"), view.patches()?)?;
        let mut requests = json!({});
        let mut pieces = PieceTable::default();
        for number in view.row_numbers() {
            let row_path = format!("{run_path}/{number}");
            write_member(data, &row_path, view.detail(number)?)?;
            requests[format!("{row_path}/request")] =
                json!(pieces.add(&view.request_body(number)?));
            write_member(
                data,
                &format!("{row_path}/response"),
                view.response_body(number)?.into(),
            )?;
        }
        write!(data, "}}")?;
        write_member(data, "bodies", requests)?;
        write_member(data, "pieces", pieces.texts.into())?;
        write!(data, "}}")
    }
}

/// Adds a member to the JSON object that is being written, which must have one already.
fn write_member(data: &mut dyn Write, key: &str, value: Value) -> io::Result<()> {
    write!(data, ",{}:{value}", Value::from(key))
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
