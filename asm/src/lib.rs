//! Powerlift's assembler: turns allocated machine IR into bytes, and the tables that describe them.

mod aarch64;
mod buffer;
mod compiled;
mod control;
mod emitter;
mod frame;
mod layout;
mod listing;
mod machine;
mod ppc64;
mod relocation;
mod unwind;

pub use compiled::{
    CallSite, CompiledFunction, EntryPoint, Handler, SourcePosition, StackMapEntry, TrapSite,
};
pub use listing::{Listing, ListingLine, Step};
pub use relocation::{Relocation, RelocationKind};
pub use unwind::common_information_entry;

use cranelift_codegen::ir;
use powerlift_isa::mir::Function;
use powerlift_isa::{Allocation, Arch, Target};

/// The most bytes of code in a function, which is as far as POWER's `b` reaches.
pub const MAX_CODE_SIZE: usize = (1 << 25) - 4;

/// A function whose code is larger than [`MAX_CODE_SIZE`].
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("its code would pass the limit of 32 MiB")]
pub struct TooLarge;

/// What to assemble.
#[derive(Clone, Copy)]
pub struct Input<'a> {
    /// What it is for.
    pub target: &'a Target,
    /// The instructions.
    pub function: &'a Function,
    /// Their registers.
    pub allocation: &'a Allocation,
    /// What they came from, for its source locations.
    pub source: &'a ir::Function,
    /// Whether to make a [`Listing`].
    pub wants_listing: bool,
}

/// Assembles one function at a time, and keeps its memory for the next.
#[derive(Default)]
pub struct Assembler {
    buffer: buffer::Buffer,
    layout: layout::Layout,
    deferred: control::Deferred,
}

impl Assembler {
    /// The code of a function, and the facts about it.
    pub fn assemble(&mut self, input: Input<'_>) -> Result<&CompiledFunction, TooLarge> {
        match input.target.arch {
            Arch::Ppc64 => emitter::run::<ppc64::Ppc64>(self, input)?,
            Arch::Aarch64 => emitter::run::<aarch64::Aarch64>(self, input)?,
        }
        Ok(&self.buffer.output)
    }
}
