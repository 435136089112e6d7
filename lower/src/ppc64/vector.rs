//! Vector types and constants, as POWER's instructions take them.

use crate::graph::lanes;
use cranelift_codegen::ir::condcodes::FloatCC;
use powerlift_isa::Type;
use powerlift_isa::ppc64::Si5;
use powerlift_isa::types::{F32, F64, F128, I8, I16, I32, I64, bit_count, lane_count};

#[inline]
pub(super) fn as_integers(ty: Type) -> Option<Type> {
    ty.is_vector().then(|| ty.lane_type().as_int())
}

#[inline]
pub(super) fn as_floats(ty: Type) -> Option<Type> {
    Some(ty.lane_type()).filter(|&lane| lane != ty && matches!(lane, F32 | F64))
}

#[inline]
pub(super) fn fills_vsr(ty: Type) -> Option<Type> {
    (ty.is_vector() || ty == F128).then_some(ty)
}

#[inline]
pub(super) fn in_vsr(ty: Type) -> Option<Type> {
    fills_vsr(ty).or((ty == F64).then_some(ty))
}

pub(super) fn integer_of_size(bytes: i64) -> Type {
    Type::int_with_byte_size(bytes as u16).expect("sizes are powers of two up to 16")
}

pub(super) fn in_register(lane: Type) -> i64 {
    128 / bit_count(lane)
}

pub(super) fn repeated(lane: Type, value: i64) -> u128 {
    lanes::fill(lane, value as u128)
}

pub(super) fn repeating_lane(bits: u128) -> Option<(Type, i64)> {
    let lane = [I8, I16, I32, I64]
        .into_iter()
        .find(|lane| bits.rotate_left(lane.bits()) == bits)?;
    Some((lane, bits as i64 >> (64 - lane.bits())))
}

pub(super) fn twice(value: i64) -> Option<Si5> {
    Si5::new(value / 2).filter(|_| value % 2 == 0)
}

/// The byte that this is the sign extension of.
pub(super) fn signed_byte(value: i64) -> Option<i64> {
    i8::try_from(value).ok().map(|_| value & 0xff)
}

pub(super) fn single(bits: i64) -> Option<i64> {
    let double = f64::from_bits(bits as u64);
    let single = double as f32;
    (single.is_normal() && f64::from(single) == double).then(|| single.to_bits().into())
}

/// The conditions that one instruction tests.
pub(super) fn one_comparison(cc: FloatCC) -> Option<FloatCC> {
    use FloatCC::*;
    matches!(
        cc,
        Equal | LessThan | LessThanOrEqual | GreaterThan | GreaterThanOrEqual
    )
    .then_some(cc)
}

/// The operand with which `vbpermq` gathers each lane's sign. It reads a position of 128 as zero.
pub(super) fn sign_positions(ty: Type) -> u128 {
    let position = |lane: i64| {
        if lane < lane_count(ty) {
            128 - (lane + 1) * bit_count(ty)
        } else {
            128
        }
    };
    u128::from_le_bytes(std::array::from_fn(|lane| position(lane as i64) as u8))
}
