//! A fast code generator for Cranelift IR, for POWER and AArch64.

mod compiler;

pub use compiler::{CompileError, Compiler, Options, Scope};
pub use powerlift_asm::{
    CallSite, CompiledFunction, EntryPoint, Handler, Listing, Relocation, RelocationKind,
    SourcePosition, StackMapEntry, TrapSite,
};
pub use powerlift_isa::{Arch, BareIntegers, Binding, Cpu, Features, Placement, Routine, Symbol};
