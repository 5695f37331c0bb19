//! The one way in which every run is executed: [`prepare`], [`execute`], [`finish`].

pub mod check;
pub mod execute;
pub mod finish;
pub mod prepare;
pub mod run;
pub mod spec;

pub use self::run::run;

#[cfg(test)]
mod tests;
