//! Generated programs, the references that say what they must do, and the comparison of the two.
//!
//! A [`Generator`] makes a [`Program`] of any bytes, and a [`Walk`] makes programs of one
//! [`Operation`]. A [`Harness`] runs them on Powerlift's CPUs and on the references.

mod allocation;
pub mod arguments;
mod assembly;
mod bits;
mod compile;
mod coverage;
mod edges;
mod emit;
pub mod encoding;
mod family;
mod generate;
mod harness;
mod maze;
mod operation;
mod panics;
mod program;
pub mod reference;
mod report;
mod shrink;
pub mod targets;
mod throw;
mod walk;

pub use coverage::Coverage;
pub use emit::function as build_function;
pub use family::{Families, Family};
pub use generate::{Generator, seeded_bytes};
pub use harness::{Fault, Harness, Mismatch, Tally};
pub use operation::{FOREIGN_OPCODES, OPERATIONS, Operation, TYPES, accessed_type};
pub use program::{Outcome, Program, Target};
pub use report::Report;
pub use walk::Walk;

#[cfg(fuzzing)]
#[doc(hidden)]
pub use libfuzzer_sys;

/// Makes a cargo-fuzz target of a `fn(&[u8])`. Outside cargo-fuzz, it replays the files it is given.
#[macro_export]
macro_rules! fuzz_target {
    ($check:path) => {
        #[cfg(fuzzing)]
        $crate::libfuzzer_sys::fuzz_target!(|bytes: &[u8]| $check(bytes));

        #[cfg(not(fuzzing))]
        fn main() -> std::io::Result<()> {
            for path in std::env::args_os().skip(1) {
                $check(&std::fs::read(path)?);
            }
            Ok(())
        }
    };
}
