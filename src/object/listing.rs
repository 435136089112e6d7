//! The directives around functions' listings, with which they assemble to the object's code.

use crate::module::{Symbols, Target, function_symbol};
use crate::{Arch, CompiledFunction, Features, Listing};
use cranelift_module::{FuncId, Linkage};
use std::fmt::{self, Write};

const AARCH64_EXTENSIONS: [(Features, &str); 5] = [
    (Features::LSE, "+lse"),
    (Features::FP16, "+fp16"),
    (Features::DOTPROD, "+dotprod"),
    (Features::I8MM, "+i8mm"),
    (Features::PAUTH, "+pauth"),
];

pub(super) fn file(target: &Target, functions: &str) -> String {
    let cpu = target.cpu();
    let machine = match target.arch {
        Arch::Ppc64 => format!(".machine {cpu}\n\t.abiversion 2"),
        Arch::Aarch64 => (AARCH64_EXTENSIONS.iter())
            .filter(|(feature, _)| cpu.features().contains(*feature))
            .fold(".arch armv8-a".to_owned(), |arch, (_, name)| arch + name),
    };
    format!("\t{machine}\n\t.text\n{functions}\n\t.section .note.GNU-stack, \"\", @progbits\n")
}

pub(super) fn write_function(
    out: &mut String,
    symbols: &Symbols,
    id: FuncId,
    function: &CompiledFunction,
    listing: &Listing,
) -> fmt::Result {
    let name = symbols.spell(function_symbol(id));
    writeln!(out)?;
    match symbols.declarations().get_function_decl(id).linkage {
        Linkage::Export => writeln!(out, "\t.globl {name}")?,
        Linkage::Hidden => writeln!(out, "\t.globl {name}\n\t.hidden {name}")?,
        Linkage::Preemptible => writeln!(out, "\t.weak {name}")?,
        Linkage::Local | Linkage::Import => {}
    }
    writeln!(out, "\t.type {name}, @function")?;
    writeln!(out, "\t.balign {}, 0", function.alignment)?;
    writeln!(out, "{name}:")?;
    symbols.write_listing(out, id, listing)?;
    writeln!(out, "\t.size {name}, . - {name}")
}
