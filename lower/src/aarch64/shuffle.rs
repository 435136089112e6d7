//! Chooses NEON's instructions for a shuffle.

use super::Aarch64;
use crate::graph::Node;
use crate::graph::shuffle::{Shuffle, by_lanes, mask};
use crate::select::Selector;
use powerlift_isa::Type;
use powerlift_isa::aarch64::Permute;
use powerlift_isa::types::{I8X16, I16X8, I32X4, I64X2, bit_count};

#[derive(Clone, Copy)]
pub(crate) enum Permutation {
    Copy,
    Splat {
        ty: Type,
        lane: i64,
    },
    Permute {
        ty: Type,
        how: Permute,
    },
    Window {
        start: i64,
    },
    /// The lanes in each group of that many bytes, backwards.
    Reverse {
        ty: Type,
        group: i64,
    },
    /// The first source, with one lane from the second.
    Insert {
        ty: Type,
        to: i64,
        from: i64,
    },
    Blend {
        from_first: u128,
    },
    Table {
        indices: u128,
    },
    Tables {
        first: u128,
        second: u128,
    },
}

type Choice = (Permutation, Node, Node);

const PERMUTES: [Permute; 6] = [
    Permute::ZIP1,
    Permute::ZIP2,
    Permute::UZP1,
    Permute::UZP2,
    Permute::TRN1,
    Permute::TRN2,
];

/// The lane that `how` puts at lane `at` of `count`.
fn permuted(how: Permute, at: i64, count: i64) -> i64 {
    let part = how.get() / 4;
    match how {
        Permute::ZIP1 | Permute::ZIP2 => (at + part * count) / 2 + at % 2 * count,
        Permute::UZP1 | Permute::UZP2 => 2 * at + part,
        _ => (at & !1) + part + at % 2 * count,
    }
}

fn matching(shuffle: &Shuffle, how: Permutation, source_of: impl Fn(i64) -> i64) -> Option<Choice> {
    shuffle.sources(source_of).map(|[x, y]| (how, x, y))
}

fn moving_bytes(shuffle: &Shuffle) -> Option<Choice> {
    let (_, start) = shuffle.origin(0);
    let how = if start == 0 {
        Permutation::Copy
    } else {
        Permutation::Window { start }
    };
    matching(shuffle, how, |byte| start + byte)
}

fn moving_lanes(shuffle: &Shuffle, ty: Type) -> Option<Choice> {
    let size = bit_count(ty) / 8;
    let by = |how, source_of: &dyn Fn(i64, i64) -> i64| {
        matching(shuffle, how, |byte| by_lanes(ty, byte, source_of))
    };
    let lane = shuffle.origin(0).1 / size;
    let permute = |how| {
        by(Permutation::Permute { ty, how }, &|at, count| {
            permuted(how, at, count)
        })
    };
    let reverse = || {
        let group = (lane + 1) * size;
        let is_group = lane != 0 && group.count_ones() == 1;
        by(Permutation::Reverse { ty, group }, &|at, _| at ^ lane).filter(|_| is_group)
    };
    let insert = |kept| {
        let byte = (0..16).find(|&byte| shuffle.origin(byte) != (kept, byte))?;
        let (to, from) = (byte / size, shuffle.origin(byte).1 / size);
        by(Permutation::Insert { ty, to, from }, &|at, count| {
            if at == to { count + from } else { at }
        })
    };
    by(Permutation::Splat { ty, lane }, &|_, _| lane)
        .or_else(|| PERMUTES.into_iter().find_map(permute))
        .or_else(reverse)
        .or_else(|| shuffle.operands.into_iter().find_map(insert))
}

impl Selector<Aarch64> {
    pub(super) fn permutation_of(&self, node: Node) -> Choice {
        let shuffle = self.shuffle_of(node);
        let of_lanes = |ty| moving_lanes(&shuffle, ty);
        moving_bytes(&shuffle)
            .or_else(|| [I64X2, I32X4, I16X8, I8X16].into_iter().find_map(of_lanes))
            .unwrap_or_else(|| self.by_constant(&shuffle))
    }

    /// One of the ways that suit any mask, but need it in a register.
    fn by_constant(&self, shuffle: &Shuffle) -> Choice {
        let [x, y] = shuffle.operands;
        let all = |holds: &dyn Fn(i64, (Node, i64)) -> bool| {
            (0..16).all(|byte| holds(byte, shuffle.origin(byte)))
        };
        let indices = |table| {
            mask(|byte| match shuffle.origin(byte) {
                (operand, index) if operand == table => index,
                _ => -1,
            })
        };
        let is_enough = |&table: &Node| {
            all(&|_, (operand, _)| operand == table || self.vector_constant(operand) == Some(0))
        };
        if let Some(table) = shuffle.operands.into_iter().find(is_enough) {
            (
                Permutation::Table {
                    indices: indices(table),
                },
                table,
                table,
            )
        } else if all(&|byte, (_, index)| index == byte) {
            let from_first = mask(|byte| -i64::from(shuffle.origin(byte).0 == x));
            (Permutation::Blend { from_first }, x, y)
        } else {
            let [first, second] = [x, y].map(indices);
            (Permutation::Tables { first, second }, x, y)
        }
    }
}
