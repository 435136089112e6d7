//! Recognises the insertion of a bit field.

use crate::graph::terms::number::{ones, run_of_ones};
use crate::graph::{Graph, Kind, Node};
use powerlift_isa::types::bit_count;

impl Graph {
    /// For the `bor` of a value with a hole and a field that fills it: the value, the field in the
    /// low bits of another, and the hole's lowest bit and length.
    pub(crate) fn filled_hole(&self, node: Node) -> Option<(Node, Node, i64, i64)> {
        let (ty, _, x, y, _) = self.parts(node);
        [(x, y), (y, x)].into_iter().find_map(|(holed, filling)| {
            let (whole, kept) = self.by_constant(Kind::Band, self.only(holed)?)?;
            let hole = !kept & ones(bit_count(ty));
            let (low, length) = run_of_ones(hole)?;
            let (shifted, outer) = self
                .by_constant(Kind::Band, filling)
                .unwrap_or((filling, -1));
            let (masked, shift) = self
                .by_constant(Kind::Ishl, shifted)
                .unwrap_or((shifted, 0));
            let (field, inner) = self.by_constant(Kind::Band, masked).unwrap_or((masked, -1));
            let filled = outer & inner << shift & ones(bit_count(ty));
            (shift == low && filled == hole).then_some((whole, field, low, length))
        })
    }

    fn by_constant(&self, kind: Kind, node: Node) -> Option<(Node, i64)> {
        let (_, own_kind, value, constant, _) = self.parts(node);
        Some((
            value,
            self.signed_constant(constant)
                .filter(|_| own_kind == kind)?,
        ))
    }
}
