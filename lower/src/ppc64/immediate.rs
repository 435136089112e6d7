//! Numbers, conditions and types, as POWER's instructions take them.

use cranelift_codegen::ir::condcodes::IntCC;
use powerlift_isa::Type;
use powerlift_isa::ppc64::{CrBit, Sense, Si, TrapIf, Ui};
use powerlift_isa::types::{F16, F32, F64, is_machine_integer};

#[inline]
pub(super) fn in_gpr(ty: Type) -> Option<Type> {
    (is_machine_integer(ty) || ty == F16).then_some(ty)
}

#[inline]
pub(super) fn scalar(ty: Type) -> Option<Type> {
    in_gpr(ty).or(matches!(ty, F32 | F64).then_some(ty))
}

pub(super) fn zero(value: Si) -> Option<()> {
    (value.get() == 0).then_some(())
}

pub(super) fn zero_half(value: Ui) -> Option<()> {
    (value.get() == 0).then_some(())
}

pub(super) fn halves(value: i64) -> Option<(Ui, Ui)> {
    Ui::new(value >> 16).zip(Ui::new(value & 0xffff))
}

#[inline]
pub(super) fn sense_of(cc: IntCC) -> Sense {
    match cc.unsigned() {
        IntCC::Equal | IntCC::UnsignedLessThan | IntCC::UnsignedGreaterThan => Sense::SET,
        _ => Sense::CLEAR,
    }
}

#[inline]
pub(super) fn bit_of(cc: IntCC) -> CrBit {
    match cc.unsigned() {
        IntCC::Equal | IntCC::NotEqual => CrBit::EQ,
        IntCC::UnsignedLessThan | IntCC::UnsignedGreaterThanOrEqual => CrBit::LT,
        _ => CrBit::GT,
    }
}

pub(super) fn trap_condition(cc: IntCC) -> TrapIf {
    match cc {
        IntCC::Equal => TrapIf::EQ,
        IntCC::NotEqual => TrapIf::NE,
        IntCC::SignedLessThan => TrapIf::LT,
        IntCC::SignedGreaterThanOrEqual => TrapIf::GE,
        IntCC::SignedGreaterThan => TrapIf::GT,
        IntCC::SignedLessThanOrEqual => TrapIf::LE,
        IntCC::UnsignedLessThan => TrapIf::LLT,
        IntCC::UnsignedGreaterThanOrEqual => TrapIf::LGE,
        IntCC::UnsignedGreaterThan => TrapIf::LGT,
        IntCC::UnsignedLessThanOrEqual => TrapIf::LLE,
    }
}

pub(super) fn double_format(bits: i64) -> i64 {
    match f32::from_bits(bits as u32) {
        nan if nan.is_nan() => (bits >> 31) << 63 | 0x7ff << 52 | (bits & 0x7f_ffff) << 29,
        number => f64::from(number).to_bits() as i64,
    }
}
