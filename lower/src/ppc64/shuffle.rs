//! Recognises the shuffles that one instruction does, and makes the masks for the rest.

use super::Ppc64;
use crate::graph::Node;
use crate::graph::lanes::doubled;
use crate::graph::shuffle::{Shuffle, by_lanes, mask};
use crate::select::Selector;
use powerlift_isa::types::{I8, I16, I32, I64, I128, byte_count};
use powerlift_isa::{Features, Type};

const LANES: [Type; 3] = [I8, I16, I32];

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
    /// The first source, with one lane from the second.
    Insert {
        lane: Type,
        to: i64,
        from: i64,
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
            Self::Insert { lane, to, from } if byte / byte_count(lane) == to => {
                16 + byte + (from - to) * byte_count(lane)
            }
            Self::Insert { .. } => byte,
            Self::Other { mask } => mask.to_le_bytes()[byte as usize].into(),
        }
    }

    /// Those that could match a shuffle, best first.
    fn candidates(shuffle: Shuffle) -> impl Iterator<Item = Self> {
        let start = shuffle.origin(0).1;
        let (first, second) = (start / 8, shuffle.origin(8).1 / 8);
        let whole = [
            Self::Copy,
            Self::Halves { first, second },
            Self::Window { start },
            Self::EvenWords,
            Self::OddWords,
            Self::Reverse { lane: I128 },
        ];
        let of_lanes = move |lane: Type| {
            let (index, wide) = (start / byte_count(lane), doubled(lane));
            [
                Self::Splat { lane, index },
                Self::MergeLow { lane },
                Self::MergeHigh { lane },
                Self::Pack { wide },
                Self::Reverse { lane: wide },
            ]
        };
        whole
            .into_iter()
            .chain(LANES.into_iter().flat_map(of_lanes))
    }

    fn insertions(shuffle: Shuffle) -> impl Iterator<Item = Self> {
        LANES.into_iter().flat_map(move |lane| {
            let size = byte_count(lane);
            (0..16 / size).map(move |to| {
                let from = shuffle.origin(to * size).1 / size;
                Self::Insert { lane, to, from }
            })
        })
    }
}

impl Selector<Ppc64> {
    pub(super) fn permutation_of(&self, node: Node) -> (Permutation, Node, Node) {
        let shuffle = self.shuffle_of(node);
        let can_insert = self.target.has(Features::POWER9);
        let insertions = Permutation::insertions(shuffle).take_while(|_| can_insert);
        let mask = u128::from_le_bytes(shuffle.mask);
        let (how, [x, y]) = Permutation::candidates(shuffle)
            .chain(insertions)
            .find_map(|how| Some((how, shuffle.sources(|byte| how.source_of(byte))?)))
            .unwrap_or((Permutation::Other { mask }, shuffle.operands));
        (how, x, y)
    }
}

fn transposed(lane: Type, parity: i64, byte: i64) -> i64 {
    by_lanes(lane, byte, |at, count| (at & !1) + parity + at % 2 * count)
}

/// Takes the even (0) or odd (1) lanes of each source in turn.
pub(super) fn transposition(lane: Type, parity: i64) -> u128 {
    mask(|byte| transposed(lane, parity, byte))
}

pub(super) fn reversal(lane: Type) -> u128 {
    mask(|byte| Permutation::Reverse { lane }.source_of(byte))
}

/// Replaces one lane of the first source by the lane at byte 8 of the second.
pub(super) fn insertion(lane: Type, to: i64) -> u128 {
    let from = 8 / byte_count(lane);
    mask(|byte| Permutation::Insert { lane, to, from }.source_of(byte))
}

/// The same mask for `vperm`, which counts from the other end.
pub(super) fn from_the_top(mask: u128) -> u128 {
    !mask & u128::from_le_bytes([31; 16])
}
