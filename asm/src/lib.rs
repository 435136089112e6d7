//! Powerlift's assembler.

mod compiled;
mod listing;
mod relocation;
mod unwind;

pub use compiled::{
    CallSite, CompiledFunction, EntryPoint, Handler, SourcePosition, StackMapEntry, TrapSite,
};
pub use listing::Listing;
pub use relocation::{Relocation, RelocationKind};
pub use unwind::common_information_entry;
