//! Compares a shuffle with what an instruction does.
//!
//! A mask gives, for each byte of the result, its index in two sources laid end to end.

use super::{Graph, Node};
use powerlift_isa::Type;
use powerlift_isa::types::bit_count;

#[derive(Clone, Copy)]
pub(crate) struct Shuffle {
    pub(crate) mask: [u8; 16],
    pub(crate) operands: [Node; 2],
}

impl Shuffle {
    /// The operand that this byte of the result comes from, and the index there.
    pub(crate) fn origin(&self, byte: i64) -> (Node, i64) {
        let index = self.mask[byte as usize];
        (
            self.operands[usize::from(index / 16 % 2)],
            (index % 16).into(),
        )
    }

    /// The two sources with which the mask `source_of` does the same.
    pub(crate) fn sources(&self, source_of: impl Fn(i64) -> i64) -> Option<[Node; 2]> {
        let mut sources = [None; 2];
        for byte in 0..16 {
            let (taken, (operand, index)) = (source_of(byte), self.origin(byte));
            if taken % 16 != index
                || *sources[taken as usize / 16].get_or_insert(operand) != operand
            {
                return None;
            }
        }
        Some(sources.map(|source| source.unwrap_or(self.operands[0])))
    }
}

/// The source of a byte, given that of each lane from its index and the lanes in a register.
pub(crate) fn by_lanes(ty: Type, byte: i64, source_of: impl Fn(i64, i64) -> i64) -> i64 {
    let size = bit_count(ty) / 8;
    source_of(byte / size, 16 / size) * size + byte % size
}

/// The vector that has this for each byte.
pub(crate) fn mask(source_of: impl Fn(i64) -> i64) -> u128 {
    u128::from_le_bytes(std::array::from_fn(|byte| source_of(byte as i64) as u8))
}

impl Graph {
    pub(crate) fn shuffle_of(&self, node: Node) -> Shuffle {
        let (_, _, x, y, mask) = self.parts(node);
        Shuffle {
            mask: self.vector_constant(mask).unwrap_or_default().to_le_bytes(),
            operands: [x, y],
        }
    }
}
