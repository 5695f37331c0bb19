//! The steps that an undo, a redo and an apply share: setting up, deciding whether to write, and
//! keeping the journal.

use std::io;
use std::sync::Arc;

use runpen_host::{Error, counted};
use runpen_secrets::Masker;
use runpen_timeline::Timeline;

use crate::context::Context;
use crate::guard::hold_back_box_made;
use crate::journal::{Entry, Journal, JournalStack};
use crate::plan::Plan;
use crate::report::{Action, Disposition, Report};
use crate::working_copy::WorkingCopy;
use crate::write::{Outcome, write_entries};

/// One undo, redo or apply. No other can start in the project while it exists.
pub(crate) struct Operation<'a> {
    context: &'a Context<'a>,
    action: Action,
    run: &'a Timeline,
    journals: JournalStack,
    pub working_copy: WorkingCopy,
}

impl<'a> Operation<'a> {
    /// Sets up to work on the files of `run`, whose API keys are `keys`. An undo or an apply first
    /// finishes any journal that a kill has left half done. A redo takes such a journal back.
    pub fn begin(
        context: &'a Context<'a>,
        action: Action,
        run: &'a Timeline,
        journals: JournalStack,
        keys: Arc<Masker>,
    ) -> Result<Self, Error> {
        let objects = context.open_store()?.pack_on_top_of(run.record.objects.clone());
        let operation =
            Self { context, action, run, journals, working_copy: WorkingCopy { objects, keys } };
        if action != Action::Redo {
            operation.finish_interrupted_journal()?;
        }
        Ok(operation)
    }

    fn finish_interrupted_journal(&self) -> io::Result<()> {
        if let Some(journal) = self.journals.newest()?
            && !journal.is_finished
            && !self.context.is_dry_run
        {
            let run = journal.run.clone();
            let outcome = self.execute(self.journals.newest_number()?, journal)?;
            self.context.reporter.note(&format!(
                "finished what was interrupted for run {run}: {}",
                counted(outcome.written.len(), "path")
            ));
        }
        Ok(())
    }

    /// Goes on with the newest journal, which was interrupted, and does nothing else.
    pub fn resume(self, journal: Journal) -> Result<Report, Error> {
        let outcome = self.execute(self.journals.newest_number()?, journal)?;
        Ok(Report::new(self.run, self.action, Disposition::CarriedOut, Plan::default(), outcome))
    }

    /// Writes what the plan says, less what a box made for the host to obey, unless conflicts or a dry run
    /// forbid that.
    pub fn carry_out(self, mut plan: Plan) -> Result<Report, Error> {
        hold_back_box_made(&mut plan, self.context, self.action, self.run, &self.working_copy)?;
        self.put_back(plan)
    }

    /// Like [`Operation::carry_out`], for a plan that only puts back what an apply replaced.
    pub fn put_back(self, mut plan: Plan) -> Result<Report, Error> {
        let disposition = if !plan.conflicts.is_empty() && !self.context.is_forced {
            Disposition::StoppedByConflicts
        } else if self.context.is_dry_run {
            Disposition::DryRun
        } else {
            Disposition::CarriedOut
        };
        let entries = std::mem::take(&mut plan.entries);
        let outcome = if disposition == Disposition::CarriedOut {
            self.execute(self.journal_number()?, self.new_journal(entries, &plan))?
        } else {
            Outcome { written: entries, failed: Vec::new() }
        };
        Ok(Report::new(self.run, self.action, disposition, plan, outcome))
    }

    /// A redo takes the place of the journal that it takes back. So if it overwrites a later edit,
    /// another redo brings that edit back.
    fn journal_number(&self) -> io::Result<usize> {
        let newest = self.journals.newest_number()?;
        Ok(if self.action == Action::Redo { newest } else { newest + 1 })
    }

    fn new_journal(&self, entries: Vec<Entry>, plan: &Plan) -> Journal {
        let mut journal = Journal::new(self.run.id(), entries);
        match self.action {
            Action::Undo => {}
            Action::Redo => {
                journal.is_redo = true;
                journal.is_removed_when_finished = plan.conflicts.is_empty();
            }
            Action::Apply => {
                let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
                journal.applied_us = Some(now.as_micros() as u64);
            }
        }
        journal
    }

    /// Stores the journal and all content that it names, and only then writes its entries.
    fn execute(&self, number: usize, mut journal: Journal) -> io::Result<Outcome> {
        self.working_copy.objects.publish()?;
        self.journals.write(number, &journal)?;
        let outcome = write_entries(&journal.entries, &self.working_copy)?;
        journal.entries = outcome.written.clone();
        journal.is_finished = true;
        if journal.is_removed_when_finished || journal.entries.is_empty() {
            self.journals.remove(number)?;
        } else {
            self.journals.write(number, &journal)?;
        }
        Ok(outcome)
    }
}
