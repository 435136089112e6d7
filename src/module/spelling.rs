//! Symbols as an assembler reads them.

use super::{Symbols, function_symbol};
use crate::{Listing, Symbol};
use cranelift_module::FuncId;
use std::fmt;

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

    /// Writes a function's instructions.
    pub(crate) fn write_listing(
        &self,
        out: &mut String,
        id: FuncId,
        listing: &Listing,
    ) -> fmt::Result {
        listing.write(out, id.as_u32(), &|symbol| match symbol {
            Symbol::Own => self.spell(function_symbol(id)),
            symbol => self.spell(symbol),
        })
    }
}
