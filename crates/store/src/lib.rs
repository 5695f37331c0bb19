//! Where runs are kept: their logs, and the content that they share.
//!
//! The store keeps what it is given and interprets none of it. It knows no agent, no box and no
//! secret: masking happens before anything arrives here. Start reading at [`Store`].

mod bodies;
mod bundle;
mod chunks;
mod content_lock;
mod content_refs;
mod error;
mod event;
mod gap;
mod hash;
mod host_setup;
mod index;
mod launch;
mod layout;
mod local_facts;
mod log;
mod objects;
mod pack;
mod piece_marks;
mod pins;
mod resource_limit;
mod run;
mod spending;
mod store;
mod sweep;
mod write_journal;

pub use bodies::Body;
pub use content_refs::ContentRef;
pub use error::{Damaged, Error};
pub use event::{
    AuxResponse, Checkpoint, Command, Ending, Event, Exit, Headers, Moment, NetworkRequest, Record,
    Request, Response, Stream, UnreachableCause,
};
pub use gap::{Gap, GapKind};
pub use hash::Hash;
pub use host_setup::{HostSetup, Obstacle};
pub use launch::{
    Destination, Fork, ForkVariant, Import, KnownServer, Loopback, ProtectedPaths, Root, RootKind,
    Stdin, StoredBranch, StoredImage, StoredLaunch, Switches,
};
pub use layout::is_run_id;
pub use local_facts::{LocalFacts, folder_id, key_fingerprint};
pub use objects::Objects;
pub use piece_marks::PieceMarks;
pub use resource_limit::{LimitKind, ResourceLimit};
pub use run::{Revision, RunReader, RunWriter, ShownCache, Status, Summary};
pub use spending::{Expense, Spending};
pub use store::Store;
pub use sweep::{MaintenanceLock, Sweep};
pub use write_journal::{Uncovered, WriteJournal};

#[cfg(test)]
mod content_tests;
#[cfg(test)]
mod tests;
