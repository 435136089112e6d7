//! Assembly text in GNU syntax.

use powerlift_isa::Symbol;
use std::fmt;

/// A function's instructions, labels and data, which assemble to its bytes.
#[derive(Clone, Debug, Default)]
pub struct Listing {
    text: String,
}

impl Listing {
    /// Writes what goes between the function's label and its `.size` directive.
    ///
    /// Local labels begin with `.L{unique}_`. `name` spells a symbol for the assembler, with any
    /// quotes. It is asked for [`Symbol::Own`] too, and never for [`Symbol::Toc`].
    pub fn write(
        &self,
        out: &mut dyn fmt::Write,
        _unique: u32,
        _name: &dyn Fn(Symbol) -> String,
    ) -> fmt::Result {
        out.write_str(&self.text)
    }
}
