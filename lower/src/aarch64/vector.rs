//! The arrangements and immediates of NEON, and the operands that its instructions fold in.

use super::Aarch64;
use crate::graph::terms::shape;
use crate::graph::{Kind, Node, lanes};
use crate::select::Selector;
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use powerlift_isa::aarch64::{Ints, Ones, ToZero};
use powerlift_isa::types::{F16, F32, F64, I16X8, I32, I32X4, I128};
use powerlift_isa::types::{bit_count, byte_count, is_machine_integer, lane_count};
use powerlift_isa::{Features, Type};

pub(super) fn lower_half(ty: Type) -> Type {
    let lanes = 64 / bit_count(ty) as u32;
    ty.lane_type().by(lanes).expect("it has at most 8 lanes")
}

#[inline]
fn arrangement(ty: Type) -> Option<Type> {
    shape::vector(ty).map(|ty| {
        if byte_count(ty) < 8 {
            lower_half(ty)
        } else {
            ty
        }
    })
}

#[inline]
pub(super) fn int_lanes(ty: Type) -> Option<Type> {
    arrangement(ty).filter(|ty| ty.lane_type().is_int())
}

#[inline]
pub(super) fn word_lanes(ty: Type) -> Option<Type> {
    int_lanes(ty).filter(|&ty| bit_count(ty) <= 32)
}

#[inline]
pub(super) fn whole_of_ints(ty: Type) -> Type {
    lanes::whole(ty).as_int()
}

#[inline]
pub(super) fn in_vector_register(ty: Type) -> Option<()> {
    (!is_machine_integer(ty) && ty != I128).then_some(())
}

pub(super) fn scalar_bits(bits: i64) -> u128 {
    (bits as u64).into()
}

pub(super) fn halves(bits: u128) -> (i64, i64) {
    (bits as i64, (bits >> 64) as i64)
}

pub(super) fn every_lane(ty: Type, bits: u128) -> Option<i64> {
    let size = bit_count(ty);
    (bits.rotate_left(size as u32) == bits).then_some((bits >> (128 - size)) as i64)
}

pub(super) fn shifted_byte(bits: u128) -> Option<(Type, i64, i64)> {
    [I16X8, I32X4].into_iter().find_map(|ty| {
        let lane = every_lane(ty, bits)?;
        let shift = i64::from(lane.checked_ilog2()? & !7);
        (lane >> shift << shift == lane).then_some((ty, lane >> shift, shift))
    })
}

pub(super) fn byte_over_ones(bits: u128) -> Option<(i64, Ones)> {
    match (every_lane(I32, bits)? as u32).to_le_bytes() {
        [255, byte, 0, 0] => Some((byte.into(), Ones::BYTE)),
        [255, 255, byte, 0] => Some((byte.into(), Ones::HALFWORD)),
        _ => None,
    }
}

pub(super) fn lane_weights(ty: Type) -> u128 {
    (0..lane_count(ty))
        .map(|lane| 1 << (lane % 8 + lane * bit_count(ty)))
        .sum()
}

pub(super) fn int_to_zero(cc: IntCC) -> Option<ToZero> {
    match cc {
        IntCC::Equal => Some(ToZero::EQ),
        IntCC::SignedGreaterThan => Some(ToZero::GT),
        IntCC::SignedGreaterThanOrEqual => Some(ToZero::GE),
        IntCC::SignedLessThan => Some(ToZero::LT),
        IntCC::SignedLessThanOrEqual => Some(ToZero::LE),
        _ => None,
    }
}

pub(super) fn float_to_zero(cc: FloatCC) -> Option<ToZero> {
    match cc {
        FloatCC::Equal => Some(ToZero::EQ),
        FloatCC::GreaterThan => Some(ToZero::GT),
        FloatCC::GreaterThanOrEqual => Some(ToZero::GE),
        FloatCC::LessThan => Some(ToZero::LT),
        FloatCC::LessThanOrEqual => Some(ToZero::LE),
        _ => None,
    }
}

impl Selector<Aarch64> {
    #[inline]
    pub(super) fn hard_float(&self, ty: Type) -> Option<Type> {
        (matches!(ty, F32 | F64) || ty == F16 && self.target.has(Features::FP16)).then_some(ty)
    }

    #[inline]
    pub(super) fn float_lanes(&self, ty: Type) -> Option<Type> {
        arrangement(ty).filter(|ty| self.hard_float(ty.lane_type()).is_some())
    }

    pub(super) fn register_bits(&self, node: Node) -> Option<u128> {
        Some(lanes::fill(self.type_of(node), self.vector_constant(node)?))
    }

    /// A constant's register may be one that a whole loop shares.
    pub(super) fn expendable(&self, node: Node) -> Option<Node> {
        self.only(node)
            .filter(|_| !self.kind_of(node).is_constant())
    }

    #[inline]
    pub(super) fn widened(&self, node: Node) -> Option<(Ints, Type, Node)> {
        let (ints, is_upper, source) = self.widening(node)?;
        match self.type_of(source) {
            ty if is_upper => (byte_count(ty) == 16).then_some((ints, ty, source)),
            ty => Some((ints, lower_half(ty), source)),
        }
    }

    /// How a node widens which half of what.
    #[inline]
    fn widening(&self, node: Node) -> Option<(Ints, bool, Node)> {
        let (_, kind, source, ..) = self.parts(node);
        match kind {
            Kind::SwidenLow => Some((Ints::SIGNED, false, source)),
            Kind::SwidenHigh => Some((Ints::SIGNED, true, source)),
            Kind::UwidenLow => Some((Ints::UNSIGNED, false, source)),
            Kind::UwidenHigh => Some((Ints::UNSIGNED, true, source)),
            _ => None,
        }
    }

    #[inline]
    pub(super) fn pair_sums(&self, node: Node) -> Option<(Ints, Type, Node)> {
        let (_, Kind::IaddPairwise, lower, upper, _) = self.parts(node) else {
            return None;
        };
        let (ints, is_upper, source) = self.widening(lower)?;
        let ty = arrangement(self.type_of(source))?;
        (!is_upper && self.widening(upper)? == (ints, true, source)).then_some((ints, ty, source))
    }

    pub(super) fn one_factor(&self, node: Node) -> Option<(Node, i64)> {
        let (_, Kind::Splat, scalar, ..) = self.parts(self.only(node)?) else {
            return None;
        };
        match self.parts(scalar) {
            (F32 | F64, Kind::Extractlane, vector, ..) => Some((vector, self.lane_of(scalar))),
            (F32 | F64, ..) => Some((scalar, 0)),
            _ => None,
        }
    }
}
