//! The shortest ways to make an integer on AArch64.

use super::{Logical, ZR, movk, movn, movz, orri};
use crate::types::{I32, I64};
use crate::{Inst, Reg};

/// Calls `emit` with the instructions that put `value` in `to`, and use no other register.
#[inline]
pub fn load_constant(to: Reg, value: i64, emit: &mut impl FnMut(Inst)) {
    if value as u64 <= 0xffff {
        return emit(movz(to, I32, value, 0));
    }
    let (ty, bits) = if value >> 32 == 0 {
        (I32, 32)
    } else {
        (I64, 64)
    };
    let halves = (0..bits)
        .step_by(16)
        .map(|shift| (value >> shift & 0xffff, shift));
    let count = |fill| halves.clone().filter(|&(half, _)| half != fill).count();
    let (fill, length) = [0, 0xffff]
        .map(|fill| (fill, count(fill)))
        .into_iter()
        .min_by_key(|(_, length)| *length)
        .unwrap_or_default();
    if length > 1
        && let Some(pattern) = Logical::new(ty, value)
    {
        return emit(orri(to, ty, ZR, pattern));
    }
    let mut rest = halves.filter(|&(half, _)| half != fill);
    let (first, shift) = rest.next().unwrap_or((fill, 0));
    emit(match fill {
        0 => movz(to, ty, first, shift),
        _ => movn(to, ty, first ^ 0xffff, shift),
    });
    rest.for_each(|(half, shift)| emit(movk(to, ty, to, half, shift)));
}
