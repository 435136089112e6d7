//! Numbers, conditions and types, as AArch64's instructions take them.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use powerlift_isa::Type;
use powerlift_isa::aarch64::{Arith, Cond, Extend, index_mode};
use powerlift_isa::types::{F16, F32, F64, F128, I8, I64, byte_count};

#[inline]
pub(super) fn addend(value: i64) -> Option<Arith> {
    Arith::new(I64, value)
}

/// Only for a number that takes more than one instruction to make.
pub(super) fn two_addends(value: i64) -> Option<(Arith, Arith)> {
    addend(value & !0xfff)
        .zip(addend(value & 0xfff))
        .filter(|_| value > 0xffff)
}

#[inline]
pub(super) fn int_cond(cc: IntCC) -> Cond {
    match cc {
        IntCC::Equal => Cond::EQ,
        IntCC::NotEqual => Cond::NE,
        IntCC::SignedLessThan => Cond::LT,
        IntCC::SignedGreaterThanOrEqual => Cond::GE,
        IntCC::SignedGreaterThan => Cond::GT,
        IntCC::SignedLessThanOrEqual => Cond::LE,
        IntCC::UnsignedLessThan => Cond::LO,
        IntCC::UnsignedGreaterThanOrEqual => Cond::HS,
        IntCC::UnsignedGreaterThan => Cond::HI,
        IntCC::UnsignedLessThanOrEqual => Cond::LS,
    }
}

/// The two conditions that tell "equal" from "unordered" differently need a second comparison first.
pub(super) fn float_cond(cc: FloatCC) -> Cond {
    match cc {
        FloatCC::Ordered => Cond::VC,
        FloatCC::Unordered => Cond::VS,
        FloatCC::Equal | FloatCC::UnorderedOrEqual => Cond::EQ,
        FloatCC::NotEqual | FloatCC::OrderedNotEqual => Cond::NE,
        FloatCC::LessThan => Cond::MI,
        FloatCC::LessThanOrEqual => Cond::LS,
        FloatCC::GreaterThan => Cond::GT,
        FloatCC::GreaterThanOrEqual => Cond::GE,
        FloatCC::UnorderedOrLessThan => Cond::LT,
        FloatCC::UnorderedOrLessThanOrEqual => Cond::LE,
        FloatCC::UnorderedOrGreaterThan => Cond::HI,
        FloatCC::UnorderedOrGreaterThanOrEqual => Cond::PL,
    }
}

/// As the bits N, Z, C and V.
pub(super) fn satisfying(cond: Cond) -> i64 {
    match cond {
        Cond::MI | Cond::LT => 0b1000,
        Cond::EQ | Cond::LE => 0b0100,
        Cond::HS | Cond::HI => 0b0010,
        Cond::VS => 0b0001,
        _ => 0b0000,
    }
}

pub(super) fn needs_zero_flag(cc: IntCC) -> Option<()> {
    matches!(
        cc.unsigned(),
        IntCC::UnsignedGreaterThan | IntCC::UnsignedLessThanOrEqual
    )
    .then_some(())
}

pub(super) fn whole_index(is_scaled: bool) -> i64 {
    index_mode(None, is_scaled)
}

pub(super) fn word_index(extend: Extend, is_scaled: bool) -> i64 {
    index_mode(Some(extend), is_scaled)
}

pub(super) fn scales(ty: Type, shift: i64) -> Option<()> {
    (i64::from(byte_count(ty).ilog2()) == shift).then_some(())
}

pub(super) fn same_size(ty: Type) -> Type {
    [I8, F16, F32, F64, F128][byte_count(ty).ilog2() as usize]
}
