//! How GNU syntax spells AArch64's registers and sizes.

use crate::types::{bit_count, byte_count};
use crate::{PhysReg, Type};

fn gpr(register: PhysReg, is_wide: bool) -> String {
    let prefix = if is_wide { "x" } else { "w" };
    match register.number() {
        31 => format!("{prefix}zr"),
        63 if is_wide => "sp".to_owned(),
        63 => "wsp".to_owned(),
        number => format!("{prefix}{number}"),
    }
}

pub(crate) fn sized(register: PhysReg, ty: Type, _: u64) -> String {
    gpr(register, bit_count(ty) == 64)
}

pub(crate) fn word(register: PhysReg, _: Type, _: u64) -> String {
    gpr(register, false)
}

pub(crate) fn doubleword(register: PhysReg, _: Type, _: u64) -> String {
    gpr(register, true)
}

/// The index of an access, which is a word if it is extended.
pub(crate) fn index(register: PhysReg, _: Type, bits: u64) -> String {
    gpr(register, bits >> 13 & 1 != 0)
}

/// The register of a `tbz`, which is a word if the bit is in one.
pub(crate) fn tested(register: PhysReg, _: Type, bits: u64) -> String {
    gpr(register, bits >> 31 & 1 != 0)
}

/// A vector register, as a scalar of the size of a lane.
pub(crate) fn scalar(register: PhysReg, ty: Type, _: u64) -> String {
    format!("{}{}", element(ty), register.number())
}

macro_rules! prefixed {
    ($($name:ident $prefix:literal)*) => {$(
        pub(crate) fn $name(register: PhysReg, _: Type, _: u64) -> String {
            format!(concat!($prefix, "{}"), register.number())
        }
    )*};
}

prefixed!(half "h" single "s" double "d" vector "v");

pub(crate) fn size_suffix(ty: Type) -> String {
    ["b", "h", "", ""][byte_count(ty).ilog2() as usize].to_owned()
}

pub(crate) fn signed_size_suffix(ty: Type) -> String {
    ["b", "h", "w"][byte_count(ty).ilog2() as usize].to_owned()
}

fn letter(bits: i64) -> &'static str {
    ["b", "h", "s", "d", "q"][(bits / 8).ilog2() as usize]
}

fn lanes(size: i64, bits: i64) -> String {
    format!("{}{}", 8 * size / bits, letter(bits))
}

pub(crate) fn element(ty: Type) -> String {
    letter(bit_count(ty)).to_owned()
}

pub(crate) fn arrangement(ty: Type) -> String {
    lanes(byte_count(ty), bit_count(ty))
}

/// A whole register of lanes twice as wide.
pub(crate) fn widened(ty: Type) -> String {
    lanes(16, 2 * bit_count(ty))
}

/// Half as many lanes, twice as wide.
pub(crate) fn paired(ty: Type) -> String {
    lanes(byte_count(ty), 2 * bit_count(ty))
}

/// The suffix of an instruction that widens the upper half of a whole vector.
pub(crate) fn upper_suffix(ty: Type) -> String {
    if byte_count(ty) == 16 { "2" } else { "" }.to_owned()
}
