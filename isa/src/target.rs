//! Everything that decides what code a function becomes.

/// Where the code will live, which decides how it reaches symbols.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Placement {
    /// In an object file. Symbols are near, or reached through the GOT and the PLT.
    #[default]
    Object,
    /// Straight in memory. An address is a 64-bit word in the function's pool,
    /// and every direct call may be sent through a veneer.
    Memory,
}

/// What POWER's `system_v` does with an i8, i16 or i32 that has neither `sext` nor `uext`.
///
/// C expects each to arrive extended by its own signedness, which CLIF's types do not have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum BareIntegers {
    /// Refuse to hand one to code that may be foreign.
    #[default]
    Refuse,
    /// They are all signed.
    Signed,
    /// They are all unsigned.
    Unsigned,
}
