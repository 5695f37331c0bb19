//! Brings into the box all that an agent would read as instructions, wherever it lies.

mod carrier;
mod mentions;
#[cfg(test)]
mod tests;

pub use self::carrier::{
    HIDDEN_IN_EACH_FOLDER, IN_EACH_FOLDER, OUTSIDE_HOME, Voucher, carry_instructions, place_in_home,
};
pub use self::mentions::imports_in;
