//! The steps that an undo, a redo and an apply share: setting up, deciding whether to write, and
//! keeping the journal.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::io;

use runpen_checkpoint::Tree;
use runpen_files::platform::writers_of;
use runpen_host::{Error, Scratch, counted};
use runpen_store::StoredBranch;
use runpen_timeline::Timeline;

use crate::context::Context;
use crate::git;
use crate::guard::hold_back_box_made;
use crate::install_commands::install_advice;
use crate::journal::{Entry, Journal, JournalStack};
use crate::keys::{Keys, masked_content};
use crate::moved::todays_path;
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
    /// In a dry run, the folder that takes the working copy's new content.
    _scratch: Option<Scratch>,
}

impl<'a> Operation<'a> {
    /// Sets up to work on the files of `run`, whose API keys are `keys`. An undo or an apply first
    /// finishes any journal that a kill has left half done. A redo takes such a journal back.
    pub fn begin(
        context: &'a Context<'a>,
        action: Action,
        run: &'a Timeline,
        journals: JournalStack,
        keys: Keys,
    ) -> Result<Self, Error> {
        let (objects, _scratch) = context.new_pack(run)?;
        let facts = context.open_store()?.local_facts(run.id()).unwrap_or_default();
        let mut attributes = HashMap::new();
        for (path, recorded) in facts.attributes {
            attributes.insert(todays_path(run, path.path()), recorded);
        }
        let mut masked = masked_content(run, &keys);
        if let (Some(masked), Action::Redo) = (&mut masked, action) {
            masked
                .extend(journals.newest()?.and_then(|journal| journal.masked).unwrap_or_default());
        }
        let working_copy = WorkingCopy {
            objects,
            keys,
            masked: masked.map(RefCell::new),
            attributes,
            writes_markers: context.writes_markers,
            run: run.id().into(),
            state: context.machine.state.clone(),
        };
        let operation = Self { context, action, run, journals, working_copy, _scratch };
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
            for problem in &outcome.problems {
                self.context.reporter.warn(&format!(
                    "{}: {}",
                    problem.path.display(),
                    problem.reason
                ));
            }
        }
        Ok(())
    }

    pub fn is_forced(&self) -> bool {
        self.context.is_forced
    }

    /// The project's journals, oldest first.
    pub fn journals(&self) -> io::Result<Vec<Journal>> {
        self.journals.all()
    }

    /// Goes on with the newest journal, which was interrupted, and does nothing else.
    pub fn resume(self, journal: Journal) -> Result<Report, Error> {
        let outcome = self.execute(self.journals.newest_number()?, journal)?;
        self.report(Disposition::CarriedOut, Plan::default(), outcome)
    }

    /// Writes what the plan says, less what a box made for the host to obey, unless conflicts or a dry run
    /// forbid that.
    pub fn carry_out(self, mut plan: Plan) -> Result<Report, Error> {
        hold_back_box_made(&mut plan, self.context, self.action, self.run, &self.working_copy)?;
        self.put_back(plan)
    }

    /// Like [`Operation::carry_out`], for a plan that only puts back what an apply replaced.
    pub fn put_back(self, mut plan: Plan) -> Result<Report, Error> {
        self.check_roots(&plan)?;
        let paths: Vec<_> = plan.entries.iter().map(Entry::full_path).collect();
        // Such a program goes on with the file that was replaced, and may damage the new one.
        for (path, program) in writers_of(&paths) {
            let detail = format!("{program} has it open for writing; stop that first");
            if self.context.is_forced && !self.context.is_dry_run {
                let warning =
                    format!("{program} has `{}` open for writing; restart it", path.display());
                self.context.reporter.warn(&warning);
            }
            plan.add_conflict(path, detail);
        }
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
            Outcome { written: entries, ..Outcome::default() }
        };
        let branch_folder = self.run.launch.branch.as_ref().and_then(StoredBranch::folder);
        if let Some(folder) = branch_folder
            && disposition == Disposition::CarriedOut
            && outcome.written.iter().any(|entry| entry.root.path().starts_with(folder))
        {
            runpen_branch::publish(self.context.machine, folder, self.context.reporter);
        }
        self.report(disposition, plan, outcome)
    }

    fn report(
        &self,
        disposition: Disposition,
        mut plan: Plan,
        outcome: Outcome,
    ) -> Result<Report, Error> {
        for path in &outcome.with_unverified_key {
            self.context.reporter.warn(&format!(
                "`{}` has today's API key; the run is too old to say whether it had the same",
                path.display()
            ));
        }
        plan.advice.extend(install_advice(self.run.project(), &outcome.written));
        let refs =
            git::ref_moves(self.context.machine, self.run, &outcome.written, &self.working_copy);
        Ok(Report { refs, ..Report::new(self.run, self.action, disposition, plan, outcome) })
    }

    /// Fails if the plan would make a root anew that was there after the run, and so may have been moved.
    fn check_roots(&self, plan: &Plan) -> Result<(), Error> {
        let Some(last) = self.run.checkpoints.last() else { return Ok(()) };
        for (root, tree) in self.run.launch.covered_roots().zip(&last.trees) {
            if !self.context.is_forced
                && !root.path.path().exists()
                && plan.entries.iter().any(|entry| entry.root == root.path)
                && !Tree::read(&self.working_copy.objects, *tree)?.0.is_empty()
            {
                let message = format!("`{}` is no longer there", root.path.lossy());
                return Err(Error::not_found(message).hint(
                    "if it was moved, run this in its new place, or move it back; `--force` makes it anew",
                ));
            }
        }
        Ok(())
    }

    /// A redo takes the place of the journal that it takes back. So if it overwrites a later edit,
    /// another redo brings that edit back.
    fn journal_number(&self) -> io::Result<usize> {
        let newest = self.journals.newest_number()?;
        Ok(if self.action == Action::Redo { newest } else { newest + 1 })
    }

    fn new_journal(&self, entries: Vec<Entry>, plan: &Plan) -> Journal {
        let mut journal = Journal::new(self.run.id(), entries);
        let skipped: HashSet<_> = plan.skipped.iter().map(|problem| &problem.path).collect();
        journal.sources.clone_from(&plan.sources);
        journal.sources.retain(|source| !skipped.contains(&source.full_path()));
        journal.branch_tip.clone_from(&plan.branch_tip);
        journal.fast_forward.clone_from(&plan.fast_forward);
        journal.ends_apply = plan.ends_apply;
        journal.is_partial =
            plan.is_partial || plan.skipped.iter().any(|problem| problem.is_failure);
        let masked = self.working_copy.masked.as_ref();
        journal.masked = masked.map(|masked| masked.borrow().iter().copied().collect());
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
        let outcome = write_entries(&journal, &self.working_copy)?;
        // What was not written must be merged again by the next apply.
        let mut unwritten: HashSet<_> = journal.entries.iter().map(Entry::full_path).collect();
        for entry in &outcome.written {
            unwritten.remove(&entry.full_path());
        }
        journal.sources.retain(|source| !unwritten.contains(&source.full_path()));
        journal.is_partial |= !unwritten.is_empty();
        journal.entries = outcome.written.clone();
        journal.is_finished = true;
        if journal.is_removed_when_finished || journal.entries.is_empty() && !journal.ends_apply {
            self.journals.remove(number)?;
        } else {
            self.journals.write(number, &journal)?;
        }
        Ok(outcome)
    }
}
