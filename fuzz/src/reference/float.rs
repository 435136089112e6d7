//! What each float opcode does to one lane.

use crate::bits::{FloatLayout, signed};
use cranelift_codegen::ir::condcodes::FloatCC;
use cranelift_codegen::ir::{Opcode, Opcode::*, TrapCode, Type};
use rustc_apfloat::ieee::{Double, Half, Quad, Single};
use rustc_apfloat::{Float, FloatConvert, Round, Status};
use std::cmp::Ordering::{Equal, Greater, Less};

/// Evaluates `$body` with `$float` as the format of the lanes of `$ty`.
macro_rules! in_format {
    ($ty:expr, $float:ident => $body:expr) => {
        match $ty.lane_bits() {
            16 => {
                type $float = Half;
                $body
            }
            32 => {
                type $float = Single;
                $body
            }
            64 => {
                type $float = Double;
                $body
            }
            _ => {
                type $float = Quad;
                $body
            }
        }
    };
}

/// What `fcmp` gives.
pub fn compare(comparison: FloatCC, x: u128, y: u128, ty: Type) -> bool {
    use FloatCC::*;
    let order = in_format!(ty, F => F::from_bits(x).partial_cmp(&F::from_bits(y)));
    match comparison {
        Ordered => order.is_some(),
        Unordered => order.is_none(),
        FloatCC::Equal => order == Some(self::Equal),
        NotEqual => order != Some(self::Equal),
        OrderedNotEqual => matches!(order, Some(Less | Greater)),
        UnorderedOrEqual => !matches!(order, Some(Less | Greater)),
        LessThan => order == Some(Less),
        LessThanOrEqual => order.is_some_and(|order| order.is_le()),
        GreaterThan => order == Some(Greater),
        GreaterThanOrEqual => order.is_some_and(|order| order.is_ge()),
        UnorderedOrLessThan => order.is_none_or(|order| order.is_lt()),
        UnorderedOrLessThanOrEqual => order != Some(Greater),
        UnorderedOrGreaterThan => order.is_none_or(|order| order.is_gt()),
        UnorderedOrGreaterThanOrEqual => order != Some(Less),
    }
}

/// The result of type `to`, from operands of type `from`, or `None` for an integer opcode.
pub fn apply(
    opcode: Opcode,
    operands: [u128; 3],
    from: Type,
    to: Type,
) -> Option<Result<u128, TrapCode>> {
    let [x, y, _] = operands;
    let sign = FloatLayout::of(from).sign();
    Some(Ok(match opcode {
        Fneg => x ^ sign,
        Fabs => x & !sign,
        Fcopysign => x & !sign | y & sign,
        Fpromote | Fdemote | FvpromoteLow | Fvdemote => {
            let wide: Quad = in_format!(from, F => F::from_bits(x).convert(&mut false).value);
            in_format!(to, F => quiet::<F>(wide.convert(&mut false).value))
        }
        FcvtFromUint => in_format!(to, F => F::from_u128(x).value.to_bits()),
        FcvtFromSint => {
            in_format!(to, F => F::from_i128(signed(x, from.lane_bits())).value.to_bits())
        }
        FcvtToUint | FcvtToSint | FcvtToUintSat | FcvtToSintSat => {
            return Some(in_format!(from, F => to_integer(opcode, F::from_bits(x), to)));
        }
        _ => in_format!(from, F => quiet(arithmetic::<F>(opcode, operands)?)),
    }))
}

fn arithmetic<F: Float>(opcode: Opcode, operands: [u128; 3]) -> Option<F> {
    let [x, y, z] = [0, 1, 2].map(|n| move || F::from_bits(operands[n]));
    Some(match opcode {
        Fadd => (x() + y()).value,
        Fsub => (x() - y()).value,
        Fmul => (x() * y()).value,
        Fdiv => (x() / y()).value,
        Fma => x().mul_add(y(), z()).value,
        Fmin => x().minimum(y()),
        Fmax => x().maximum(y()),
        Sqrt => square_root(x()),
        Ceil => x().round_to_integral(Round::TowardPositive).value,
        Floor => x().round_to_integral(Round::TowardNegative).value,
        Trunc => x().round_to_integral(Round::TowardZero).value,
        Nearest => x().round_to_integral(Round::NearestTiesToEven).value,
        _ => return None,
    })
}

fn quiet<F: Float>(x: F) -> u128 {
    if x.is_nan() {
        F::NAN.to_bits()
    } else {
        x.to_bits()
    }
}

/// The rounded root is the least `r` whose product with the next float reaches `x`.
fn square_root<F: Float>(x: F) -> F {
    if x.is_negative() && !x.is_zero() {
        return F::NAN;
    }
    if !x.is_finite_non_zero() {
        return x;
    }
    let (mut low, mut high) = (0, F::largest().to_bits() - 1);
    while low < high {
        let middle = u128::midpoint(low, high);
        let excess = F::from_bits(middle)
            .mul_add(F::from_bits(middle + 1), -x)
            .value;
        if excess.is_negative() {
            low = middle + 1
        } else {
            high = middle
        }
    }
    F::from_bits(low)
}

fn to_integer<F: Float>(opcode: Opcode, x: F, to: Type) -> Result<u128, TrapCode> {
    let width = to.lane_bits() as usize;
    let saturated = match opcode {
        FcvtToUint | FcvtToUintSat => x.to_u128(width),
        _ => x.to_i128(width).map(i128::cast_unsigned),
    };
    match saturated.status.contains(Status::INVALID_OP) && opcode.can_trap() {
        true if x.is_nan() => Err(TrapCode::BAD_CONVERSION_TO_INTEGER),
        true => Err(TrapCode::INTEGER_OVERFLOW),
        false => Ok(saturated.value),
    }
}
