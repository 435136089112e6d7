//! The fields of an instruction that hold numbers and types.

use crate::Features;
use crate::types::{I64, Type};

/// An immediate operand.
pub struct Field {
    /// Each `(position, width)` in the instruction, from the stored number's low bits up.
    pub(crate) parts: &'static [(u32, u32)],
    pub(crate) width: u32,
    pub(crate) values: Values,
}

pub(crate) enum Values {
    Range {
        /// The least and greatest value, and the power of two between neighbours.
        limits: fn(Type) -> [i64; 3],
        store: Option<fn(i64, Type) -> i64>,
    },
    Names(&'static [&'static str]),
    Codec(Codec),
}

/// An immediate whose values are no simple range.
pub(crate) struct Codec {
    pub(crate) encode: fn(i64, Type) -> Option<u64>,
    pub(crate) decode: fn(u64, Type) -> Option<i64>,
    pub(crate) show: fn(i64, Type) -> String,
}

impl Field {
    /// The bits that `value` sets in an instruction of type `ty`, if it fits.
    #[inline(always)]
    pub fn encode(&self, value: i64, ty: Type) -> Option<u64> {
        let mut stored = match &self.values {
            Values::Range { limits, store } => {
                let [low, high, step] = limits(ty);
                ((low..=high).contains(&value) && value & (step - 1) == 0).then_some(())?;
                store.map_or(value >> step.trailing_zeros(), |store| store(value, ty)) as u64
            }
            Values::Names(names) => (*names.get(value as usize)? != "-").then_some(value as u64)?,
            Values::Codec(codec) => (codec.encode)(value, ty)?,
        };
        let mut bits = 0;
        for &(position, width) in self.parts {
            bits |= (stored & ones(width)) << position;
            stored = stored.unbounded_shr(width);
        }
        Some(bits)
    }

    #[inline(always)]
    #[track_caller]
    pub(crate) fn must_encode(&self, value: i64, ty: Type) -> u64 {
        self.encode(value, ty)
            .expect("the immediate fits its field")
    }

    /// The value that an instruction of type `ty` with these bits has in this field.
    pub fn decode(&self, bits: u64, ty: Type) -> Option<i64> {
        let (mut stored, mut own_bits) = (0_u64, 0);
        for &(position, width) in self.parts.iter().rev() {
            stored = stored.unbounded_shl(width) | bits >> position & ones(width);
            own_bits |= bits & ones(width) << position;
        }
        let is_right = |value: &i64| self.encode(*value, ty) == Some(own_bits);
        match &self.values {
            Values::Range { limits, store } => match (limits(ty), store) {
                ([low, high, _], Some(_)) => (low..=high).find(is_right),
                ([low, _, step], None) => {
                    let unused = if low < 0 { 64 - self.width } else { 0 };
                    Some(((stored as i64) << unused >> unused) * step)
                }
            },
            Values::Names(_) => Some(stored as i64),
            Values::Codec(codec) => (codec.decode)(stored, ty),
        }
        .filter(is_right)
    }

    /// The least and the greatest value, if the values are a range.
    pub fn ends(&self, ty: Type) -> Option<[i64; 2]> {
        match &self.values {
            Values::Range { limits, .. } => limits(ty).first_chunk().copied(),
            _ => None,
        }
    }

    pub(crate) fn show(&self, bits: u64, ty: Type) -> String {
        let value = self.decode(bits, ty).expect("constructors check values");
        match &self.values {
            Values::Range { .. } => value.to_string(),
            Values::Names(names) => names[value as usize].to_owned(),
            Values::Codec(codec) => (codec.show)(value, ty),
        }
    }
}

#[inline(always)]
const fn ones(width: u32) -> u64 {
    u64::MAX >> (64 - width)
}

/// The CLIF types that a row takes.
pub struct Types {
    /// Each of them.
    pub all: &'static [Type],
    /// Those that need more of the CPU than the row does.
    pub(crate) needs: &'static [(Type, Features)],
    pub(crate) select: fn(Type) -> Option<u64>,
}

impl Types {
    /// Those of a row without a type operand.
    pub(crate) const NONE: Self = Self {
        all: &[I64],
        needs: &[],
        select: |_| Some(0),
    };

    /// The bits that select `ty`.
    #[inline(always)]
    #[track_caller]
    pub fn encode(&self, ty: Type) -> u64 {
        (self.select)(ty).expect("the row takes this type")
    }
}
