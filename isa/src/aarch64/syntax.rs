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

pub(crate) fn scalar(register: PhysReg, ty: Type, _: u64) -> String {
    let letter = ["b", "h", "s", "d", "q"][byte_count(ty).ilog2() as usize];
    format!("{letter}{}", register.number())
}

macro_rules! prefixed {
    ($($name:ident $prefix:literal)*) => {$(
        pub(crate) fn $name(register: PhysReg, _: Type, _: u64) -> String {
            format!(concat!($prefix, "{}"), register.number())
        }
    )*};
}

prefixed!(byte "b" single "s" double "d" vector "v");

pub(crate) fn size_suffix(ty: Type) -> String {
    ["b", "h", "", ""][byte_count(ty).ilog2() as usize].to_owned()
}

pub(crate) fn signed_size_suffix(ty: Type) -> String {
    ["b", "h", "w"][byte_count(ty).ilog2() as usize].to_owned()
}
