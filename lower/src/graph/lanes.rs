//! Vector constants, shuffle masks, and the two expansions that suit any operation on vectors.

use super::terms::shape;
use super::{Graph, Kind, Node, Operation, shuffle};
use powerlift_isa::Type;
use powerlift_isa::types::{F128, I8, I8X16, bit_count, byte_count, lane_count};

/// A vector of less than 128 bits.
#[inline]
pub(crate) fn short(ty: Type) -> Option<Type> {
    shape::vector(ty).filter(|&ty| byte_count(ty) < 16)
}

/// A vector of floats.
#[inline]
pub(crate) fn floats(ty: Type) -> Option<Type> {
    shape::vector(ty).filter(|ty| ty.lane_type().is_float())
}

/// The vector of 128 bits with this lane type.
#[inline]
pub(crate) fn whole(ty: Type) -> Type {
    let lanes = 128 / bit_count(ty) as u32;
    ty.lane_type().by(lanes).expect("it has at most 16 lanes")
}

pub(crate) fn doubled(ty: Type) -> Type {
    ty.double_width().expect("its lanes are under 128 bits")
}

/// Whether the first of two vectors has as many lanes as the second, but narrower ones.
pub(crate) fn is_narrower(ty: Type, other: Type) -> Option<()> {
    (lane_count(ty) == lane_count(other) && bit_count(ty) < bit_count(other)).then_some(())
}

/// The low `count` bits, over and over.
pub(crate) fn repeat(bits: u128, count: i64) -> u128 {
    let mask = u128::MAX >> (128 - count);
    (bits & mask) * (u128::MAX / mask)
}

/// A value of that type, over and over.
pub(crate) fn fill(ty: Type, bits: u128) -> u128 {
    repeat(bits, 8 * byte_count(ty))
}

impl Graph {
    /// The lanes' value, zero-extended, of a constant whose lanes are equal.
    pub(crate) fn uniform(&self, node: Node) -> Option<i64> {
        let (bits, ty) = (self.vector_constant(node)?, self.type_of(node));
        let lane = bits as u64 & u64::MAX >> (64 - bit_count(ty).min(64));
        (fill(ty, bits) == repeat(lane.into(), bit_count(ty))).then_some(lane as i64)
    }

    /// A vector with these bits in each lane.
    pub(super) fn in_every_lane(&mut self, ty: Type, lane: i64) -> Node {
        self.const128(ty, repeat(lane as u128, bit_count(ty)))
    }

    /// A float or vector with only the top bit of each lane set.
    pub(super) fn sign_bits(&mut self, ty: Type) -> Node {
        let sign = 1 << (bit_count(ty) - 1);
        match ty.is_vector() || ty == F128 {
            true => self.const128(ty, repeat(sign, bit_count(ty))),
            false => self.fconst(ty, sign as i64),
        }
    }

    /// The mask that takes each group of `size` bytes from the group that `source` names.
    fn shuffle_mask(&mut self, size: i64, source: impl Fn(i64) -> i64) -> Node {
        let bits = shuffle::mask(|byte| source(byte / size) * size + byte % size);
        self.const128(I8X16, bits)
    }

    pub(super) fn interleaving(&mut self, size: i64) -> Node {
        self.shuffle_mask(size, |group| group / 2 + group % 2 * 16 / size)
    }

    pub(super) fn rotating(&mut self, bytes: i64) -> Node {
        self.shuffle_mask(1, |byte| (byte + bytes) % 16)
    }

    pub(super) fn reversing(&mut self, size: i64) -> Node {
        self.shuffle_mask(1, |byte| byte ^ (size - 1))
    }

    /// A node whose lanes each depend on the same lane of its operands.
    pub(super) fn lanewise(&self, node: Node) -> Option<Node> {
        let (ty, kind, operand, ..) = self.parts(node);
        let lanes = lane_count(shape::vector(ty)?);
        (kind.traits().is_lanewise && lanes == lane_count(self.type_of(operand))).then_some(node)
    }

    /// The same operation on whole vectors, of which only the low lanes matter.
    pub(super) fn in_whole_vectors(&mut self, node: Node) -> Node {
        let operation = self[node].operation;
        let operands = operation
            .operands
            .map(|operand| match short(self.type_of(operand)) {
                Some(ty) => self.widen(whole(ty), operand),
                None => operand,
            });
        let result = self.make(Operation {
            ty: whole(operation.ty),
            operands,
            ..operation
        });
        self.widen(operation.ty, result)
    }

    /// The same operation on the scalars of each lane in turn.
    pub(super) fn lane_by_lane(&mut self, node: Node) -> Node {
        let operation = self[node].operation;
        let first = self.one_lane(operation, 0);
        let start = self.splat(operation.ty, first);
        (1..lane_count(operation.ty)).fold(start, |vector, lane| {
            let scalar = self.one_lane(operation, lane);
            self.insertlane(operation.ty, vector, scalar, lane)
        })
    }

    fn one_lane(&mut self, operation: Operation, lane: i64) -> Node {
        let ty = operation.ty.lane_type();
        let operands =
            operation
                .operands
                .map(|operand| match shape::vector(self.type_of(operand)) {
                    Some(vector) => self.extractlane(vector.lane_type(), operand, lane),
                    None => operand,
                });
        if matches!(operation.kind, Kind::Icmp | Kind::Fcmp) {
            let holds = self.make(Operation {
                ty: I8,
                operands,
                ..operation
            });
            return self.bmask(ty, holds);
        }
        self.make(Operation {
            ty,
            operands,
            ..operation
        })
    }
}
