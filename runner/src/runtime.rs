//! The C runtime's routines, which the host performs for the guest.

use crate::glue::SLOT_SIZE;
use crate::guest::Guest;
use cranelift_codegen::ir::types::{F32, F64, F128, I32, I64, I128};
use cranelift_codegen::ir::{AbiParam, LibCall, Signature, Type};
use cranelift_codegen::isa::CallConv;
use num_bigint::BigUint;
use powerlift::{Routine, Symbol};
use rustc_apfloat::ieee::{Double, Quad, Single};
use rustc_apfloat::{Float, FloatConvert, Round};
use std::io;

/// A Rust type that stands for a CLIF type.
trait Slot {
    const TYPE: Type;
    fn unpack(bits: u128) -> Self;
    fn pack(self) -> u128;
}

macro_rules! slots {
    ($($rust:ty: $clif:ident, $unpack:expr, $pack:expr;)*) => {$(
        impl Slot for $rust {
            const TYPE: Type = $clif;
            fn unpack(bits: u128) -> Self {
                ($unpack)(bits as _)
            }
            fn pack(self) -> u128 {
                ($pack)(self) as u128
            }
        }
    )*};
}

slots! {
    i32: I32, u32::cast_signed, i32::cast_unsigned;
    i64: I64, u64::cast_signed, i64::cast_unsigned;
    u64: I64, i64::cast_unsigned, u64::cast_signed;
    i128: I128, u128::cast_signed, i128::cast_unsigned;
    u128: I128, i128::cast_unsigned, u128::cast_signed;
    f32: F32, f32::from_bits, f32::to_bits;
    f64: F64, f64::from_bits, f64::to_bits;
    Single: F32, from_bits::<Single>, Single::to_bits;
    Double: F64, from_bits::<Double>, Double::to_bits;
    Quad: F128, from_bits::<Quad>, Quad::to_bits;
}

/// The rest of a slot holds whatever was on the stack.
fn from_bits<F: Float>(bits: u128) -> F {
    F::from_bits(bits & (u128::MAX >> (128 - F::BITS)))
}

struct Service {
    symbol: Symbol,
    params: &'static [Type],
    result: Type,
    perform: fn(&Guest, &[u128]) -> io::Result<u128>,
}

macro_rules! services {
    ($guest:ident; $($kind:ident::$name:ident($($arg:ident: $ty:ty),*) -> $result:ty = $body:expr;)*) => {
        const SERVICES: &[Service] = &[$(Service {
            symbol: Symbol::$kind($kind::$name),
            params: &[$(<$ty>::TYPE),*],
            result: <$result>::TYPE,
            perform: |#[allow(unused_variables)] $guest, slots| {
                let &[$($arg),*] = slots else { unreachable!("one slot per parameter") };
                $(let $arg = <$ty>::unpack($arg);)*
                Ok(<$result>::pack($body))
            },
        }),*];
    };
}

services! {
    guest;
    LibCall::Memcpy(to: u64, from: u64, length: u64) -> u64 = copy(guest, to, from, length)?;
    LibCall::Memmove(to: u64, from: u64, length: u64) -> u64 = copy(guest, to, from, length)?;
    LibCall::Memset(to: u64, byte: i32, length: u64) -> u64 = fill(guest, to, byte as u8, length)?;
    LibCall::Memcmp(x: u64, y: u64, length: u64) -> i32 =
        guest.read_vec(x, length)?.cmp(&guest.read_vec(y, length)?) as i32;
    LibCall::CeilF32(x: Single) -> Single = round(x, Round::TowardPositive);
    LibCall::CeilF64(x: Double) -> Double = round(x, Round::TowardPositive);
    Routine::CeilF128(x: Quad) -> Quad = round(x, Round::TowardPositive);
    LibCall::FloorF32(x: Single) -> Single = round(x, Round::TowardNegative);
    LibCall::FloorF64(x: Double) -> Double = round(x, Round::TowardNegative);
    Routine::FloorF128(x: Quad) -> Quad = round(x, Round::TowardNegative);
    LibCall::TruncF32(x: Single) -> Single = round(x, Round::TowardZero);
    LibCall::TruncF64(x: Double) -> Double = round(x, Round::TowardZero);
    Routine::TruncF128(x: Quad) -> Quad = round(x, Round::TowardZero);
    LibCall::NearestF32(x: Single) -> Single = round(x, Round::NearestTiesToEven);
    LibCall::NearestF64(x: Double) -> Double = round(x, Round::NearestTiesToEven);
    Routine::NearestF128(x: Quad) -> Quad = round(x, Round::NearestTiesToEven);
    LibCall::FmaF32(x: f32, y: f32, z: f32) -> f32 = x.mul_add(y, z);
    LibCall::FmaF64(x: f64, y: f64, z: f64) -> f64 = x.mul_add(y, z);
    Routine::FmaF128(x: Quad, y: Quad, z: Quad) -> Quad = x.mul_add(y, z).value;
    Routine::SdivI128(x: i128, y: i128) -> i128 = x.checked_div(y).ok_or_else(bad_division)?;
    Routine::UdivI128(x: u128, y: u128) -> u128 = x.checked_div(y).ok_or_else(bad_division)?;
    Routine::SremI128(x: i128, y: i128) -> i128 =
        (y != 0).then(|| x.wrapping_rem(y)).ok_or_else(bad_division)?;
    Routine::UremI128(x: u128, y: u128) -> u128 = x.checked_rem(y).ok_or_else(bad_division)?;
    Routine::I128ToF32(x: i128) -> f32 = x as f32;
    Routine::U128ToF32(x: u128) -> f32 = x as f32;
    Routine::I128ToF64(x: i128) -> f64 = x as f64;
    Routine::U128ToF64(x: u128) -> f64 = x as f64;
    Routine::I128ToF128(x: i128) -> Quad = Quad::from_i128(x).value;
    Routine::U128ToF128(x: u128) -> Quad = Quad::from_u128(x).value;
    Routine::I64ToF128(x: i64) -> Quad = Quad::from_i128(x.into()).value;
    Routine::U64ToF128(x: u64) -> Quad = Quad::from_u128(x.into()).value;
    Routine::F64ToI128(x: f64) -> i128 = x as i128;
    Routine::F64ToU128(x: f64) -> u128 = x as u128;
    Routine::F128ToI128(x: Quad) -> i128 = x.to_i128(128).value;
    Routine::F128ToU128(x: Quad) -> u128 = x.to_u128(128).value;
    Routine::F128ToI64(x: Quad) -> i64 = x.to_i128(64).value as i64;
    Routine::F128ToU64(x: Quad) -> u64 = x.to_u128(64).value as u64;
    Routine::F64ToF128(x: Double) -> Quad = x.convert(&mut false).value;
    Routine::F128ToF64(x: Quad) -> Double = x.convert(&mut false).value;
    Routine::F128ToF32(x: Quad) -> Single = x.convert(&mut false).value;
    Routine::AddF128(x: Quad, y: Quad) -> Quad = (x + y).value;
    Routine::SubF128(x: Quad, y: Quad) -> Quad = (x - y).value;
    Routine::MulF128(x: Quad, y: Quad) -> Quad = (x * y).value;
    Routine::DivF128(x: Quad, y: Quad) -> Quad = (x / y).value;
    Routine::LeF128(x: Quad, y: Quad) -> i32 = x.partial_cmp(&y).map_or(2, |order| order as i32);
    Routine::UnorderedF128(x: Quad, y: Quad) -> i32 = x.partial_cmp(&y).is_none().into();
    Routine::SqrtF128(x: Quad) -> Quad = square_root(x);
}

/// The number and signature of the service for `symbol`.
pub(crate) fn find(symbol: Symbol) -> Option<(usize, Signature)> {
    let number = SERVICES.iter().position(|s| s.symbol == symbol)?;
    let param = |ty| match ty {
        I32 => AbiParam::new(ty).sext(),
        _ => AbiParam::new(ty),
    };
    let signature = Signature {
        params: SERVICES[number].params.iter().copied().map(param).collect(),
        returns: vec![param(SERVICES[number].result)],
        call_conv: CallConv::SystemV,
    };
    Some((number, signature))
}

/// Performs a service on the arguments in the guest's `buffer`, and leaves the result there.
pub(crate) fn perform(guest: &Guest, number: usize, buffer: u64) -> io::Result<()> {
    let service = (SERVICES.get(number)).ok_or_else(|| io::Error::other("an unknown host call"))?;
    let mut slots = vec![[0; SLOT_SIZE]; service.params.len()];
    guest.read(buffer, slots.as_flattened_mut())?;
    let arguments: Vec<_> = slots.into_iter().map(u128::from_le_bytes).collect();
    guest.write(buffer, &(service.perform)(guest, &arguments)?.to_le_bytes())
}

fn copy(guest: &Guest, to: u64, from: u64, length: u64) -> io::Result<u64> {
    guest.write(to, &guest.read_vec(from, length)?)?;
    Ok(to)
}

fn fill(guest: &Guest, to: u64, byte: u8, length: u64) -> io::Result<u64> {
    let mut bytes = guest.read_vec(to, length)?;
    bytes.fill(byte);
    guest.write(to, &bytes)?;
    Ok(to)
}

fn bad_division() -> io::Error {
    io::Error::other("a division routine was called with operands that should have trapped")
}

fn round<F: Float>(x: F, direction: Round) -> F {
    x.round_to_integral(direction).value
}

/// Takes the integer root of the scaled significand, since `rustc_apfloat` has no square root.
fn square_root(x: Quad) -> Quad {
    /// Half the scale. It gives the root a few more bits than a significand has.
    const ROOT_BITS: i32 = 120;
    if x.is_negative() && !x.is_zero() && !x.is_nan() {
        return Quad::NAN;
    }
    if !x.is_finite_non_zero() {
        // Quiets a NaN, and keeps zeros and infinity.
        return (x + x).value;
    }
    let half_exponent = x.ilogb().div_euclid(2);
    let significand = x.scalbn(ROOT_BITS - 2 * half_exponent).to_u128(128).value;
    let square = BigUint::from(significand) << ROOT_BITS;
    let root = square.sqrt();
    let inexact = &root * &root != square;
    let root = u128::try_from(root).expect("the root has 121 bits") | u128::from(inexact);
    Quad::from_u128(root)
        .value
        .scalbn(half_exponent - ROOT_BITS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_routine_has_a_service() {
        for &routine in Routine::ALL {
            assert!(find(Symbol::Routine(routine)).is_some(), "{routine:?}");
        }
    }

    #[test]
    fn square_roots_are_rounded_to_nearest() {
        let root = |text: &str| square_root(text.parse().unwrap()).to_bits();
        assert_eq!(root("2"), 0x3fff_6a09_e667_f3bc_c908_b2fb_1366_ea95);
        assert_eq!(root("0.25"), 0x3ffe << 112);
        assert_eq!(root("0x1p-16494"), (0x3fff - 8247) << 112);
        assert_eq!(root("-0"), 1 << 127);
        assert_eq!(root("-1"), Quad::NAN.to_bits());
    }
}
