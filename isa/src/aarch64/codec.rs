//! AArch64's immediates whose values are no simple range.

use crate::Type;
use crate::field::Codec;
use crate::types::{bit_count, byte_count};

/// Twelve bits, perhaps shifted left by twelve.
pub(super) const ARITH: Codec = Codec {
    encode: |value, _| match value as u64 {
        low @ ..0x1000 => Some(low),
        high if high & !0xff_f000 == 0 => Some(0x1000 | high >> 12),
        _ => None,
    },
    decode: |bits, _| Some((bits as i64 & 0xfff) << (12 * (bits >> 12))),
    show: |value, _| value.to_string(),
};

/// A rotated run of ones that repeats across the register.
pub(super) const LOGICAL: Codec = Codec {
    encode: encode_logical,
    decode: decode_logical,
    show: |value, ty| {
        format!(
            "{:#x}",
            value as u64 & u64::MAX >> (64 - bit_count(ty).max(32))
        )
    },
};

#[inline]
fn encode_logical(value: i64, ty: Type) -> Option<u64> {
    let pattern = match bit_count(ty) {
        64 => value as u64,
        _ => u64::from(value as u32) * 0x1_0000_0001,
    };
    if pattern == 0 || pattern == u64::MAX {
        return None;
    }
    // Turn a run of ones to the bottom, with a run of zeros at the top.
    let rotation = (pattern & pattern.wrapping_add(1)).trailing_zeros() % 64;
    let turned = pattern.rotate_right(rotation);
    let ones = turned.trailing_ones();
    let size = ones + turned.leading_zeros();
    let immr = rotation.wrapping_neg() & (size - 1);
    let imms = (size.wrapping_neg() << 1 | (ones - 1)) & 63;
    (pattern.rotate_right(size) == pattern).then_some(u64::from(size >> 6 << 12 | immr << 6 | imms))
}

fn decode_logical(bits: u64, ty: Type) -> Option<i64> {
    let size = 1 << (bits >> 12 << 6 | !bits & 63).checked_ilog2()?;
    let run = u64::MAX >> (63 - (bits & (size - 1)));
    let pattern = (0..64)
        .step_by(size as usize)
        .fold(0, |all, at| all | run << at);
    let pattern = pattern.rotate_right((bits >> 6 & 63) as u32);
    Some((pattern & u64::MAX >> (64 - bit_count(ty).max(32))) as i64)
}

/// The bits of a float with a three-bit exponent and a four-bit fraction.
pub(super) const FLOAT_IMM: Codec = Codec {
    encode: |value, ty| {
        let (bits, fraction) = (bit_count(ty), fraction_bits(ty));
        let short = (value >> (bits - 1) & 1) << 7 | value >> (fraction - 4) & 0x7f;
        ((expand_float(short, ty) ^ value) << (64 - bits) == 0).then_some(short as u64)
    },
    decode: |bits, ty| Some(expand_float(bits as i64, ty)),
    show: |value, ty| {
        let short = (FLOAT_IMM.encode)(value, ty).unwrap_or_default();
        format!(
            "{:?}",
            f64::from_bits(expand_float(short as i64, crate::types::F64) as u64)
        )
    },
};

fn fraction_bits(ty: Type) -> i64 {
    match bit_count(ty) {
        16 => 10,
        32 => 23,
        _ => 52,
    }
}

fn expand_float(short: i64, ty: Type) -> i64 {
    let (bits, fraction) = (bit_count(ty), fraction_bits(ty));
    let exponent_top = (1 << (bits - 2)) - ((short >> 6 & 1) << (fraction + 2));
    (short >> 7) << (bits - 1) | exponent_top | (short & 0x3f) << (fraction - 4)
}

/// Eight bytes, each all ones or all zeros.
pub(super) const BYTE_MASK: Codec = Codec {
    encode: |value, _| {
        let bit =
            |mask: u64, byte| matches!(byte, 0 | 255).then_some(mask << 1 | u64::from(byte & 1));
        value.to_be_bytes().into_iter().try_fold(0, bit)
    },
    decode: |bits, _| {
        Some((0..8).fold(0, |all, at| {
            all | ((bits as i64 >> at & 1) * 255) << (8 * at)
        }))
    },
    show: |value, _| format!("{value:#x}"),
};

/// How an access treats its index: see [`index_mode`].
pub(super) const MODE: Codec = Codec {
    encode: |value, _| (value & !0b1011 == 0b0100 && value >> 1 != 0b111).then_some(value as u64),
    decode: |bits, _| Some(bits as i64),
    show: |value, ty| {
        let extension = ["uxtw", "lsl", "", "", "sxtw"][(value as usize >> 1) - 2];
        match (extension, value & 1) {
            ("lsl", 0) => String::new(),
            (_, 0) => format!(", {extension}"),
            _ => format!(", {extension} #{}", byte_count(ty).ilog2()),
        }
    },
};

/// The mode of an index that may be a word to extend, and may be scaled by the access's size.
#[inline]
pub const fn index_mode(extension: Option<super::Extend>, is_scaled: bool) -> i64 {
    let option = match extension {
        Some(extension) => extension.get(),
        None => 0b011,
    };
    option << 1 | is_scaled as i64
}
