//! What a program must do, by two references that share no code with the compiler.
//!
//! Cranelift's x86-64 back end runs each program that it can compile. An interpreter, which takes
//! its floats from `rustc_apfloat`, runs all of them. So the first also checks the second.

mod float;
#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
mod host;
mod integer;
mod interpreter;
mod operations;

#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
pub use host::{disassemble, run_on_host};
pub(crate) use integer::compare;
pub use interpreter::interpret;

/// Only x86-64 Linux has the second reference.
#[cfg(not(all(target_arch = "x86_64", target_os = "linux")))]
pub fn run_on_host(_: &crate::Program) -> Option<Vec<crate::Outcome>> {
    None
}

/// Only x86-64 Linux has the second reference.
#[cfg(not(all(target_arch = "x86_64", target_os = "linux")))]
pub fn disassemble(_: &crate::Program) -> Option<String> {
    None
}
