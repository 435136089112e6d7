//! Recognises the shuffles that one instruction does, and makes the masks for the rest.
//!
//! A mask gives, for each byte of the result, its index in two sources laid end to end.

use super::Ppc64;
use crate::graph::Node;
use crate::select::Selector;
use powerlift_isa::Type;
use powerlift_isa::types::{I8, I16, I32, I64, I128, byte_count};

#[derive(Clone, Copy)]
pub(crate) enum Permutation {
    Copy,
    Splat {
        lane: Type,
        index: i64,
    },
    /// A doubleword of each source.
    Halves {
        first: i64,
        second: i64,
    },
    MergeLow {
        lane: Type,
    },
    MergeHigh {
        lane: Type,
    },
    EvenWords,
    OddWords,
    /// The lower half of each lane.
    Pack {
        wide: Type,
    },
    Window {
        start: i64,
    },
    /// The bytes of each lane, backwards.
    Reverse {
        lane: Type,
    },
    Other {
        mask: u128,
    },
}

impl Permutation {
    /// The index that this byte of the result comes from.
    fn source_of(self, byte: i64) -> i64 {
        match self {
            Self::Copy => byte,
            Self::Splat { lane, index } => by_lanes(lane, byte, |_, _| index),
            Self::Halves { first, second } => {
                by_lanes(I64, byte, |at, _| if at == 0 { first } else { 2 + second })
            }
            Self::MergeLow { lane } => by_lanes(lane, byte, |at, count| at / 2 + at % 2 * count),
            Self::MergeHigh { lane } => Self::MergeLow { lane }.source_of(byte) + 8,
            Self::EvenWords => transposed(I32, 0, byte),
            Self::OddWords => transposed(I32, 1, byte),
            Self::Pack { wide } => byte + (byte & -(byte_count(wide) / 2)),
            Self::Window { start } => start + byte,
            Self::Reverse { lane } => byte ^ (byte_count(lane) - 1),
            Self::Other { mask } => mask.to_le_bytes()[byte as usize].into(),
        }
    }

    /// Those that could match a mask whose halves start with these bytes of some source.
    fn candidates(low: i64, high: i64) -> impl Iterator<Item = Self> {
        let whole = [
            Self::Copy,
            Self::Halves {
                first: low / 8,
                second: high / 8,
            },
            Self::Window { start: low },
            Self::EvenWords,
            Self::OddWords,
            Self::Reverse { lane: I128 },
        ];
        let of_lanes =
            [(I8, I16), (I16, I32), (I32, I64)]
                .into_iter()
                .flat_map(move |(lane, wide)| {
                    let splat = Self::Splat {
                        lane,
                        index: low / byte_count(lane),
                    };
                    [
                        splat,
                        Self::MergeLow { lane },
                        Self::MergeHigh { lane },
                        Self::Pack { wide },
                        Self::Reverse { lane: wide },
                    ]
                });
        whole.into_iter().chain(of_lanes)
    }

    /// The two sources with which this does what `mask` does with `operands`.
    fn sources(self, mask: [u8; 16], operands: [Node; 2]) -> Option<[Node; 2]> {
        let mut sources = [None; 2];
        for (byte, wanted) in (0..).zip(mask.map(usize::from)) {
            let (taken, operand) = (self.source_of(byte) as usize, operands[wanted / 16 % 2]);
            if taken % 16 != wanted % 16 || *sources[taken / 16].get_or_insert(operand) != operand {
                return None;
            }
        }
        Some(sources.map(|source| source.unwrap_or(operands[0])))
    }
}

impl Selector<Ppc64> {
    pub(super) fn permutation_of(&self, shuffle: Node) -> (Permutation, Node, Node) {
        let (_, _, x, y, mask) = self.parts(shuffle);
        let mask = self.vector_constant(mask).unwrap_or_default();
        let bytes = mask.to_le_bytes();
        let mut candidates =
            Permutation::candidates((bytes[0] % 16).into(), (bytes[8] % 16).into());
        let found = candidates.find_map(|how| how.sources(bytes, [x, y]).map(|[x, y]| (how, x, y)));
        found.unwrap_or((Permutation::Other { mask }, x, y))
    }
}

/// The source of a byte, given that of each lane from its index and the lanes in a register.
fn by_lanes(lane: Type, byte: i64, source_of: impl Fn(i64, i64) -> i64) -> i64 {
    let size = byte_count(lane);
    source_of(byte / size, 16 / size) * size + byte % size
}

fn transposed(lane: Type, parity: i64, byte: i64) -> i64 {
    by_lanes(lane, byte, |at, count| (at & !1) + parity + at % 2 * count)
}

fn mask(source_of: impl Fn(i64) -> i64) -> u128 {
    u128::from_le_bytes(std::array::from_fn(|byte| source_of(byte as i64) as u8))
}

/// Takes the even (0) or odd (1) lanes of each source in turn.
pub(super) fn transposition(lane: Type, parity: i64) -> u128 {
    mask(|byte| transposed(lane, parity, byte))
}

pub(super) fn reversal(lane: Type) -> u128 {
    mask(|byte| Permutation::Reverse { lane }.source_of(byte))
}

/// Replaces one lane of the first source by the lane at byte 8 of the second.
pub(super) fn insertion(lane: Type, index: i64) -> u128 {
    mask(|byte| {
        by_lanes(
            lane,
            byte,
            |at, count| if at == index { count + count / 2 } else { at },
        )
    })
}

/// The same mask for `vperm`, which counts from the other end.
pub(super) fn from_the_top(mask: u128) -> u128 {
    !mask & u128::from_le_bytes([31; 16])
}
