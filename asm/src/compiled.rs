//! The assembler's result: a function's code and the facts about it.

use crate::{Listing, Relocation};
use cranelift_codegen::ir::{ExceptionTag, SourceLoc, TrapCode, Type};
use gimli::write::CallFrameInstruction;
use std::ops::Range;

/// A function's code and the facts about it. Offsets count from its first byte, and ascend.
#[derive(Clone, Debug, Default)]
pub struct CompiledFunction {
    /// The instructions, followed by jump tables and constants.
    pub code: Vec<u8>,
    /// What the first byte's address must be a multiple of.
    pub alignment: u32,
    /// How the function is entered.
    pub entry_point: EntryPoint,
    /// The places in `code` that refer to symbols.
    pub relocations: Vec<Relocation>,
    /// The instructions that may trap.
    pub traps: Vec<TrapSite>,
    /// The calls that return here.
    pub call_sites: Vec<CallSite>,
    /// What [`CallSite::handlers`] indexes.
    pub handlers: Vec<Handler>,
    /// What [`CallSite::stack_map`] indexes.
    pub stack_maps: Vec<StackMapEntry>,
    /// Where the code of each source position starts.
    pub source_positions: Vec<SourcePosition>,
    /// The program that follows [`crate::common_information_entry`], if `unwind_info` is set.
    pub unwind: Vec<(u32, CallFrameInstruction)>,
    /// Bytes from the stack pointer at a call up to where it was on entry.
    pub frame_size: u32,
    /// The assembly text, if it was asked for.
    pub listing: Option<Listing>,
}

/// What a function expects of POWER's TOC pointer, r2: the ELF V2 `st_other` of its symbol.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum EntryPoint {
    /// One entry point, which neither needs nor changes r2. All AArch64 functions are such.
    #[default]
    Single,
    /// One entry point, which does not need r2 and may change it.
    ClobbersToc,
    /// The first byte makes r2 from r12. Callers that share the TOC enter 8 bytes further on.
    GlobalAndLocal,
}

/// An instruction that may raise `SIGILL`, `SIGTRAP`, `SIGSEGV` or `SIGBUS`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TrapSite {
    /// Where the instruction is.
    pub offset: u32,
    /// What the trap means.
    pub code: TrapCode,
}

/// A call, as a stack walker finds it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CallSite {
    /// Where the call returns to.
    pub return_offset: u32,
    /// The bytes to replace with no-ops to take out a patchable call.
    pub patchable: Option<Range<u32>>,
    /// Its entries of [`CompiledFunction::handlers`], in the order to try them.
    pub handlers: Range<u32>,
    /// Its entries of [`CompiledFunction::stack_maps`].
    pub stack_map: Range<u32>,
}

/// An entry of a `try_call`'s exception table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Handler {
    /// Resume at this offset if the exception has this tag.
    Tag(ExceptionTag, u32),
    /// Resume at this offset.
    Default(u32),
    /// The tags that follow belong to the context that is stored this far above the stack pointer.
    Context(u32),
}

/// A reference that the collector may read and rewrite during a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StackMapEntry {
    /// The reference's type.
    pub ty: Type,
    /// How far above the stack pointer it is.
    pub sp_offset: u32,
}

/// The start of the code for a source position, which runs up to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SourcePosition {
    /// Where the code starts.
    pub offset: u32,
    /// The position, which is the default where the code has none.
    pub location: SourceLoc,
}

impl CompiledFunction {
    pub(crate) fn clear(&mut self) {
        self.code.clear();
        self.alignment = 4;
        self.entry_point = EntryPoint::Single;
        self.relocations.clear();
        self.traps.clear();
        self.call_sites.clear();
        self.handlers.clear();
        self.stack_maps.clear();
        self.source_positions.clear();
        self.unwind.clear();
    }
}
