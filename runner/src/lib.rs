//! Reads CLIF files, and runs their functions on any of Powerlift's CPUs.
//!
//! A [`Source`] is a file, a [`Program`] is functions compiled for one CPU, and a [`Runner`] calls
//! them in another process: natively if the host can, and otherwise under qemu-user.
//!
//! ```
//! use cranelift_codegen::data_value::DataValue::I64;
//! use cranelift_codegen::ir::TrapCode;
//! use powerlift::Cpu;
//! use powerlift_runner::{Failure, Program, Runner, Source};
//!
//! let source = Source::parse(b"
//!     function %divide(i64, i64) -> i64 {
//!     block0(v0: i64, v1: i64):
//!         v2 = udiv v0, v1
//!         return v2
//!     }")?;
//! let program = Program::compile(&source.functions, &source.flags(None), Cpu::Power9)?;
//! let mut runner = Runner::new(Cpu::Power9)?;
//! assert_eq!(runner.call(&program, 0, &[I64(42), I64(6)]), Ok(vec![I64(7)]));
//! assert_eq!(
//!     runner.call(&program, 0, &[I64(42), I64(0)]),
//!     Err(Failure::Trap(TrapCode::INTEGER_DIVISION_BY_ZERO)),
//! );
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod glue;
mod guest;
mod names;
mod passage;
mod program;
mod run_line;
mod runner;
mod runtime;
mod source;
mod testing;

pub use guest::{StartError, qemu_for};
pub use names::{Reference, bind_names, defined_name, mismatched_call, references};
pub use program::{BuildError, Program};
pub use run_line::{RunLine, Verdict};
pub use runner::{Failure, Runner};
pub use source::{Setting, Source, SourceError};
pub use testing::{assert_runs, on_every_target};
