//! Values of any type as the low bits of a `u128`, with lane 0 lowest.

use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::Type;

/// The lowest `count` bits.
pub fn ones(count: u32) -> u128 {
    u128::MAX.checked_shr(128 - count).unwrap_or(0)
}

/// The lowest `width` bits, read as signed.
pub fn signed(bits: u128, width: u32) -> i128 {
    (bits << (128 - width)).cast_signed() >> (128 - width)
}

/// One lane of a value. A scalar has only lane 0.
pub fn lane(ty: Type, bits: u128, index: u32) -> u128 {
    (bits >> (index * ty.lane_bits())) & ones(ty.lane_bits())
}

/// The value with these lanes, each cut to its width.
pub fn from_lanes(ty: Type, mut lane: impl FnMut(u32) -> u128) -> u128 {
    let width = ty.lane_bits();
    (0..ty.lane_count()).fold(0, |bits, i| bits | (lane(i) & ones(width)) << (i * width))
}

/// The value of up to 16 little-endian bytes.
pub fn from_bytes(bytes: &[u8]) -> u128 {
    bytes
        .iter()
        .rev()
        .fold(0, |bits, &byte| bits << 8 | u128::from(byte))
}

/// The bits of a value.
pub fn from_value(value: &DataValue) -> u128 {
    let mut bytes = [0; 16];
    value.write_to_slice_le(&mut bytes);
    u128::from_le_bytes(bytes)
}

/// The layout of an IEEE 754 binary format.
#[derive(Clone, Copy)]
pub struct FloatLayout {
    width: u32,
    /// The number of stored bits of the significand.
    pub fraction: u32,
}

impl FloatLayout {
    /// The layout of a float type's lanes.
    pub fn of(ty: Type) -> Self {
        let width = ty.lane_bits();
        let fraction = match width {
            16 => 10,
            32 => 23,
            64 => 52,
            _ => 112,
        };
        Self { width, fraction }
    }

    /// The sign bit.
    pub fn sign(self) -> u128 {
        1 << (self.width - 1)
    }

    /// Positive infinity, which is also the mask of the exponent.
    pub fn infinity(self) -> u128 {
        ones(self.width - 1) & !ones(self.fraction)
    }

    /// The positive quiet NaN with no payload.
    pub fn quiet_nan(self) -> u128 {
        self.infinity() | 1 << (self.fraction - 1)
    }

    /// Two to this power, or infinity if that is too large. The power is that of a normal number.
    pub fn power_of_two(self, power: i32) -> u128 {
        let bias = ones(self.width - self.fraction - 2);
        (bias.wrapping_add_signed(power.into()) << self.fraction).min(self.infinity())
    }
}
