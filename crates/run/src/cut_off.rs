//! Stands in for the last checkpoint that a killed run never took.

use std::io;
use std::sync::Arc;

use runpen_snapshot::{Scanner, left_out};
use runpen_store::{Checkpoint, Moment, RootKind, Store};
use runpen_timeline::Timeline;

use crate::{Machine, keys_today, layout};

/// Adds the files as they are now to `run`, in memory alone: they may have been changed since.
pub fn end_with_today(machine: &Machine, store: &Store, run: &mut Timeline) -> io::Result<()> {
    let Some(last) = run.checkpoints.last() else { return Ok(()) };
    let (objects, keys) =
        (store.pack_on_top_of(run.run.objects.clone()), Arc::new(keys_today(machine, run)));
    let git = run.launch.roots.iter().find(|it| it.kind == RootKind::Git).map(|it| it.path.path());
    let scan = |(root, tree): (_, &_)| {
        let (rules, keys) = (
            layout::rules(&run.launch, root, git).leaving_out(left_out(&objects, *tree)?),
            keys.clone(),
        );
        Scanner::new(root.path.path(), rules)
            .filtering(Box::new(move |_, bytes| Some(keys.mask_file(bytes).into_owned())))
            .checkpoint(&objects)
    };
    let trees = run.launch.covered_roots().zip(&last.trees).map(scan).collect::<io::Result<_>>()?;
    // An undo may come to refer to any of it.
    objects.publish()?;
    run.run.objects = objects.into();
    run.checkpoints.push(Checkpoint { moment: Moment::End, trees });
    run.checkpoint_times.push(u64::MAX);
    Ok(())
}
