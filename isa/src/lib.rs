//! Powerlift's description of POWER and AArch64, and its machine IR.

mod cpu;
mod symbol;
mod target;

pub use cpu::{Arch, Cpu, Features};
pub use symbol::{Binding, Routine, Symbol};
pub use target::{BareIntegers, Placement};
