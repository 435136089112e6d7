//! The directives around functions' listings, with which they assemble to the object's code.

use crate::module::{Symbols, Target, function_symbol};
use crate::{Arch, CompiledFunction, Features, Listing, settings};
use cranelift_module::{FuncId, Linkage};
use std::fmt::{self, Write};

pub(super) fn file(target: &Target, functions: &str) -> String {
    let machine = match target.arch {
        Arch::Ppc64 => format!(".machine {}\n\t.abiversion 2", target.cpu()),
        Arch::Aarch64 => {
            let features = settings::features(&*target.isa, target.cpu());
            // GNU as takes these extensions only on top of the version that brought them.
            let is_later = features.intersects(Features::DOTPROD | Features::I8MM);
            let version = if is_later { "armv8.2-a" } else { "armv8-a" };
            let names = features.iter_names().map(|(name, _)| name.to_lowercase());
            names.fold(format!(".arch {version}"), |arch, name| arch + "+" + &name)
        }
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
