//! A cap on the cost of several runs together, each of which is a process of its own.
//!
//! Each call's cost is added to one file as the call ends. So the cap can be passed by the calls that
//! are under way when it is reached, and by no other.

use std::fs::OpenOptions;
use std::io::{self, Write};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::price::rounded;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SharedBudget {
    /// Has a line with the dollars of each call. It must exist.
    pub file: PathBuf,
    /// `None` if the cost is only counted.
    pub max_dollars: Option<f64>,
}

impl SharedBudget {
    pub fn add(&self, dollars: f64) -> io::Result<()> {
        // One write to a file in append mode is never mixed with another's.
        OpenOptions::new()
            .append(true)
            .open(&self.file)?
            .write_all(format!("{dollars}\n").as_bytes())
    }

    pub fn spent(&self) -> io::Result<f64> {
        let lines = std::fs::read_to_string(&self.file)?;
        Ok(rounded(
            lines
                .lines()
                .filter_map(|line| line.parse::<f64>().ok())
                .fold(0.0, |sum, dollars| sum + dollars),
        ))
    }

    /// The dollars that are left. `None` with no cap.
    pub fn room(&self) -> Option<f64> {
        self.max_dollars.map(|most| self.spent().map_or(0.0, |spent| most - spent))
    }

    /// The cap, if it has been reached. A file that cannot be read counts as that.
    pub fn reached_cap(&self) -> Option<f64> {
        self.max_dollars.filter(|_| self.room() <= Some(0.0))
    }
}

#[test]
fn the_cap_is_reached_by_all_runs_together_or_when_nothing_can_be_counted() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let budget = SharedBudget { file: file.path().into(), max_dollars: Some(0.3) };
    budget.add(0.1).unwrap();
    assert_eq!(budget.reached_cap(), None);
    budget.clone().add(0.2).unwrap();
    assert_eq!(budget.reached_cap(), Some(0.3));
    let lost = SharedBudget { file: file.path().join("gone"), max_dollars: Some(9.0) };
    assert_eq!(lost.reached_cap(), Some(9.0));
}
