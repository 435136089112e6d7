//! Exception tables in the format of Wasmtime's unwinder.

use crate::{Arch, CompiledFunction, Handler};
use cranelift_codegen::{
    ExceptionContextLoc, FinalizedMachCallSite, FinalizedMachExceptionHandler,
};
use wasmtime_unwinder::ExceptionTableBuilder;

pub(super) fn table(arch: Arch, function: &CompiledFunction) -> Box<[u8]> {
    let handlers: Vec<_> = (function.handlers.iter())
        .map(|&handler| match handler {
            Handler::Tag(tag, offset) => FinalizedMachExceptionHandler::Tag(tag, offset),
            Handler::Default(offset) => FinalizedMachExceptionHandler::Default(offset),
            Handler::Context(offset) => {
                FinalizedMachExceptionHandler::Context(ExceptionContextLoc::SPOffset(offset))
            }
        })
        .collect();
    // The distance from the stack pointer up to what `get_frame_pointer` gives.
    let frame_offset = match arch {
        Arch::Aarch64 => function.frame_size.checked_sub(16),
        Arch::Ppc64 => Some(0),
    };
    let call_sites = function
        .call_sites
        .iter()
        .map(|site| FinalizedMachCallSite {
            ret_addr: site.return_offset,
            frame_offset,
            exception_handlers: &handlers[site.handlers.start as usize..site.handlers.end as usize],
        });
    let mut builder = ExceptionTableBuilder::default();
    (builder.add_func(0, call_sites)).expect("only a context in a register is refused");
    builder.to_vec().into()
}
