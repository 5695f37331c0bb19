//! The page with one run inside it.

use std::collections::HashMap;
use std::io;

use serde_json::{Value, json};

use crate::View;

/// Each request repeats the one before, so bodies are kept as runs of numbered pieces.
#[derive(Default)]
struct Pieces {
    numbers: HashMap<String, usize>,
    all: Vec<String>,
}

impl Pieces {
    /// Gives each run's first piece and length.
    fn add(&mut self, body: &str) -> Vec<[usize; 2]> {
        let mut runs: Vec<[usize; 2]> = Vec::new();
        for piece in body.split_inclusive("},") {
            let goes_on = runs
                .last_mut()
                .filter(|[first, len]| self.all.get(first + len).is_some_and(|it| it == piece));
            if let Some([_, len]) = goes_on {
                *len += 1;
                continue;
            }
            let number = *self.numbers.entry(piece.into()).or_insert(self.all.len());
            self.all.extend((number == self.all.len()).then(|| piece.into()));
            match runs.last_mut() {
                Some([first, len]) if *first + *len == number => *len += 1,
                _ => runs.push([number, 1]),
            }
        }
        runs
    }
}

/// `known` is as for [`View::overview`].
pub fn html(view: &View, known: Value) -> io::Result<String> {
    let (home, mut pieces) = (format!("runs/{}", view.run.run.summary.id), Pieces::default());
    let mut answers = json!({"runs": [known], &home: view.overview(known.clone()), format!("{home}/patches"): view.patches()?});
    let mut bodies = json!({});
    for number in view.numbers() {
        answers[format!("{home}/{number}")] = view.detail(number)?;
        bodies[format!("{home}/{number}/request")] = json!(pieces.add(&view.body(number, true)?));
        answers[format!("{home}/{number}/response")] = view.body(number, false)?.into();
    }
    Ok(crate::page::page(Some(
        &json!({"answers": answers, "bodies": bodies, "pieces": pieces.all}),
    )))
}
