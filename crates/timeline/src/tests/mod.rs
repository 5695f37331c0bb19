//! Unit tests, each of which reads a run that [`fixture`] has written.

mod attribution;
mod bisect;
mod causes;
mod changes;
mod coverage;
mod fixture;
mod line_origin;
mod pairing;
mod renames;
mod runs;
