//! One run's folder: `events`, `bodies`, `output` and `summary.json`.

mod reader;
mod revision;
mod shown;
mod summary;
mod writer;

pub use reader::RunReader;
pub use revision::Revision;
pub use shown::ShownCache;
pub use summary::{Status, Summary};
pub use writer::RunWriter;
