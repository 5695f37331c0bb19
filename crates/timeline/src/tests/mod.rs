//! Unit tests, each of which reads a run that [`fixture`] has written.

mod attribution;
mod causes;
mod changes;
mod coverage;
mod fixture;
mod pairing;
mod runs;
