//! The values at which instructions, immediates and conversions change their behaviour.

use crate::bits::{FloatLayout, ones};
use cranelift_codegen::ir::Type;
use itertools::Itertools;
use std::{collections::HashMap, sync::LazyLock};

/// The edge values of a type's lanes. Zero is first.
pub fn of(ty: Type) -> &'static [u128] {
    static EDGES: LazyLock<HashMap<Type, Vec<u128>>> = LazyLock::new(|| {
        let edges = |ty: Type| {
            if ty.is_float() {
                floats(ty)
            } else {
                integers(ty.bits())
            }
        };
        crate::TYPES
            .iter()
            .filter(|ty| ty.is_lane())
            .map(|&ty| (ty, edges(ty)))
            .collect()
    });
    &EDGES[&ty.lane_type()]
}

fn integers(width: u32) -> Vec<u128> {
    // The ends of every integer type, shift count, immediate field and float significand.
    let powers = [
        0, 1, 4, 5, 6, 7, 8, 12, 15, 16, 24, 31, 32, 33, 53, 63, 64, 113, 127,
    ];
    let near_powers = powers
        .into_iter()
        .flat_map(|power| [ones(power), 1 << power, (1 << power) + 1])
        .flat_map(|n| [n, n.wrapping_neg()]);
    // Just above halfway between two f32, by a bit that rounding to f64 first would lose.
    let rounds_twice = [(1 << 62) + (1 << 38) + 1, (1 << 126) + (1 << 102) + 1];
    near_powers
        .chain(rounds_twice)
        .chain([0x8899_aabb_ccdd_eeff_0123_4567_89ab_cdef])
        .map(|n| n & ones(width))
        .unique()
        .collect()
}

fn floats(ty: Type) -> Vec<u128> {
    let layout = FloatLayout::of(ty);
    let (fraction, infinity) = (layout.fraction, layout.infinity());
    let subnormal = [0, 1, ones(fraction), 1 << fraction];
    let not_finite = [
        infinity,
        infinity + 1,
        layout.quiet_nan(),
        layout.sign() - 1,
    ];
    // 1.5 and 2.5, and an integer plus a half where the significand ends.
    let ties = [
        layout.power_of_two(0) | 1 << (fraction - 1),
        layout.power_of_two(1) | 1 << (fraction - 2),
        layout.power_of_two(fraction.cast_signed() - 1) + 1,
    ];
    let integer_ranges = [-1, 0, 7, 8, 15, 16, 31, 32, 63, 64, 127, 128]
        .map(|power| layout.power_of_two(power))
        .into_iter()
        .flat_map(|bits| [bits - 1, bits, bits + 1]);
    itertools::chain!(subnormal, not_finite, ties, integer_ranges, [infinity - 1])
        .flat_map(|bits| [bits, bits | layout.sign()])
        .unique()
        .collect()
}
