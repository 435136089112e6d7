//! Symbols as an assembler reads them.

use super::{Symbols, function_symbol};
use crate::{Arch, Listing, Symbol};
use cranelift_module::FuncId;
use std::fmt;

impl Symbols {
    /// The symbol's name, in quotes unless it can only be read as a name.
    pub(crate) fn spell(&self, symbol: Symbol) -> String {
        let name = self.name(symbol);
        let is_word = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
            && (name.chars()).all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '.'));
        if is_word && !(self.target.arch == Arch::Aarch64 && is_aarch64_register(&name)) {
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
            symbol => match self.spell(symbol) {
                // For POWER, LLVM takes no operand that starts with a quote.
                name if name.starts_with('"') && self.target.arch == Arch::Ppc64 => {
                    format!("({name})")
                }
                name => name,
            },
        })
    }
}

/// AArch64's registers have no sigil.
fn is_aarch64_register(name: &str) -> bool {
    let name = name.split('.').next().unwrap_or(name).to_ascii_lowercase();
    let letters = name.trim_end_matches(|c: char| c.is_ascii_digit());
    let known = match letters.len() < name.len() {
        true => "b h s d q v w x z p pn ip za zt",
        false => "sp wsp fp lr wzr xzr za ffr nzcv fpcr fpsr vg",
    };
    known.split(' ').any(|register| register == letters)
}
