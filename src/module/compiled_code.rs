//! Fills `Context::compiled_code`, for clients that read it after `define_function`.
//!
//! Only Cranelift can set that field, and its one way to take code from outside is its cache.
//! So the code goes into the result of compiling a stub, which is then served as a cache hit.

use super::Symbols;
use crate::{Arch, CompiledFunction};
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::incremental_cache::{CacheKvStore, serialize_compiled};
use cranelift_codegen::ir::{Function, InstBuilder, RelSourceLoc, SourceLoc};
use cranelift_codegen::isa::aarch64::inst::Inst;
use cranelift_codegen::isa::{CallConv, OwnedTargetIsa};
use cranelift_codegen::settings::{self, Flags};
use cranelift_codegen::{Context, MachBuffer, VCodeConstants};
use cranelift_module::FuncId;
use std::borrow::Cow;
use std::cell::RefCell;
use std::sync::LazyLock;

/// Makes a cache entry of a function and its listing.
type Serializer = Box<dyn FnMut(&CompiledFunction, Option<String>) -> Vec<u8>>;

static STUB_ISA: LazyLock<OwnedTargetIsa> = LazyLock::new(|| {
    let isa = crate::isa::for_arch(Arch::Aarch64).finish(Flags::new(settings::builder()));
    isa.expect("the default settings are valid")
});

thread_local! {
    static SERIALIZER: RefCell<Serializer> = RefCell::new(serializer());
}

pub(super) fn fill(ctx: &mut Context, symbols: &Symbols, id: FuncId, function: &CompiledFunction) {
    let listing = function.listing.as_ref().map(|listing| {
        let mut text = String::new();
        (symbols.write_listing(&mut text, id, listing)).expect("a string can grow");
        text
    });
    let mut cache = OneEntry(SERIALIZER.with_borrow_mut(|serialize| serialize(function, listing)));

    // Cranelift hashes the function for its key, which is quickest with an empty one.
    let mut empty = Function::new();
    empty.params.ensure_base_srcloc(SourceLoc::new(0));
    let real = std::mem::replace(&mut ctx.func, empty);
    let outcome = ctx.compile_with_cache(&**STUB_ISA, &mut cache, &mut ControlPlane::default());
    assert!(
        matches!(outcome, Ok((_, true))),
        "Cranelift refused the entry"
    );
    ctx.func = real;
}

/// The stub's result has a type that cannot be named, so it is kept in a closure.
fn serializer() -> Serializer {
    let mut stub = Context::new();
    stub.func.signature.call_conv = CallConv::SystemV;
    let block = stub.func.dfg.make_block();
    stub.func.layout.append_block(block);
    FuncCursor::new(&mut stub.func)
        .at_bottom(block)
        .ins()
        .return_(&[]);
    let mut stencil = (stub.compile_stencil(&**STUB_ISA, &mut ControlPlane::default())).ok();

    Box::new(move |function, listing| {
        let mut entry = stencil.take().expect("the stub compiles");
        let constants = VCodeConstants::default();
        entry.buffer = replay(function).finish(&constants, &mut ControlPlane::default());
        entry.buffer.alignment = function.alignment;
        entry.vcode = listing;
        let (entry, bytes) = serialize_compiled(entry);
        stencil = Some(entry);
        bytes.expect("a vector can grow")
    })
}

/// A buffer takes each fact at its current end, so the code goes in piece by piece.
fn replay(function: &CompiledFunction) -> MachBuffer<Inst> {
    enum Fact {
        Return,
        Source(SourceLoc),
        Trap(cranelift_codegen::ir::TrapCode),
    }
    let returns = (function.call_sites.iter()).map(|call| (call.return_offset, Fact::Return));
    let sources =
        (function.source_positions.iter()).map(|at| (at.offset, Fact::Source(at.location)));
    let traps = (function.traps.iter()).map(|trap| (trap.offset, Fact::Trap(trap.code)));
    let mut facts: Vec<_> = returns.chain(sources).chain(traps).collect();
    facts.sort_by_key(|&(offset, _)| offset);

    let mut buffer = MachBuffer::new();
    buffer.start_srcloc(RelSourceLoc::default());
    for (offset, fact) in facts {
        buffer.put_data(&function.code[buffer.cur_offset() as usize..offset as usize]);
        match fact {
            Fact::Return => buffer.add_call_site(),
            Fact::Trap(code) => buffer.add_trap(code),
            Fact::Source(location) => {
                buffer.end_srcloc();
                buffer.start_srcloc(RelSourceLoc::from_base_offset(SourceLoc::new(0), location));
            }
        }
    }
    buffer.put_data(&function.code[buffer.cur_offset() as usize..]);
    buffer.end_srcloc();
    buffer
}

/// A cache that has the same entry under every key.
struct OneEntry(Vec<u8>);

impl CacheKvStore for OneEntry {
    fn get(&self, _: &[u8]) -> Option<Cow<'_, [u8]>> {
        Some(Cow::Borrowed(&self.0))
    }

    fn insert(&mut self, _: &[u8], _: Vec<u8>) {}
}
