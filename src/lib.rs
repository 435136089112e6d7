//! A fast code generator for Cranelift IR, for POWER and AArch64.
//!
//! | instead of | use |
//! | --- | --- |
//! | `cranelift_jit` | [`jit`] |
//! | `cranelift_object` | [`object`] |
//! | `cranelift_native` | [`native`] |
//! | `cranelift_codegen::isa::lookup` | [`isa::lookup`] |
//!
//! Each of those has an example. To place code yourself, use a [`Compiler`] and [`link`].

mod compiler;
mod diagnostics;
mod interrupt;
pub mod isa;
pub mod jit;
pub mod link;
mod module;
pub mod native;
pub mod object;
mod prepare;
mod records;
mod settings;
mod unwind;

pub use compiler::{CompileError, Compiler, Options};
pub use diagnostics::{FunctionError, catch_panic, location_at};
pub use module::{Backend, is_bare_integer};
pub use powerlift_asm::{
    CallSite, CompiledFunction, EntryPoint, Handler, Listing, ListingLine, Relocation,
    RelocationKind, SourcePosition, StackMapEntry, Step, TrapSite,
};
pub use powerlift_isa::{Arch, BareIntegers, Binding, Cpu, Features, Placement, Routine, Symbol};
pub use powerlift_lower::{Rule, Scope};
pub use records::{Explanation, Records, Statistics};

#[cfg(doctest)]
#[doc = include_str!("../docs/moving-from-cranelift.md")]
struct Manual;
