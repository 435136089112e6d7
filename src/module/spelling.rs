//! Symbols as an assembler reads them.

use super::Symbols;
use crate::{CompiledFunction, Listing, Symbol};
use cranelift_module::FuncId;
use std::fmt::{self, Write};

impl Symbols {
    /// The symbol's name, in quotes unless it can only be read as a name.
    pub(crate) fn spell(&self, symbol: Symbol) -> String {
        let name = self.name(symbol);
        let is_word = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
            && (name.chars()).all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '.'));
        if is_word {
            return name.into_owned();
        }
        let escaped = name.replace('\\', "\\\\").replace('"', "\\\"");
        format!("\"{}\"", escaped.replace('\n', "\\n"))
    }

    /// Writes a function's instructions, under a local label if they refer to their own start.
    pub(crate) fn write_listing(
        &self,
        out: &mut String,
        id: FuncId,
        function: &CompiledFunction,
        listing: &Listing,
    ) -> fmt::Result {
        let own = format!(".Lfunction{}", id.as_u32());
        if (function.relocations.iter()).any(|r| matches!(r.symbol, Symbol::Own | Symbol::Toc)) {
            writeln!(out, "{own}:")?;
        }
        listing.write(out, id.as_u32(), &|symbol| match symbol {
            Symbol::Own => own.clone(),
            symbol => self.spell(symbol),
        })
    }
}
