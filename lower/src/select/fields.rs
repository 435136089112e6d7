//! Recognises the insertion and extraction of bit fields.

use crate::graph::terms::number::{ones, run_of_ones};
use crate::graph::{Graph, Kind, Node};
use powerlift_isa::types::bit_count;

/// How many nodes are searched for a value's zero bits: enough for eight bytes put together.
const SEARCH_LIMIT: u32 = 32;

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

    /// The same for the `bor` of a shifted field and a value that has only zeros there.
    pub(crate) fn filled_gap(&self, node: Node) -> Option<(Node, Node, i64, i64)> {
        let (ty, _, x, y, _) = self.parts(node);
        [(x, y), (y, x)].into_iter().find_map(|(rest, filling)| {
            let (shifted, low) = self.by_constant(Kind::Ishl, self.only(filling)?)?;
            let field = match self.parts(shifted) {
                (_, Kind::Uextend, narrow, ..) => narrow,
                _ => shifted,
            };
            let length = bit_count(self.type_of(field)).min(bit_count(ty) - low);
            let taken = self.possible_ones(rest, &mut { SEARCH_LIMIT });
            (taken & ones(length) << low == 0).then_some((rest, field, low, length))
        })
    }

    /// For a shift right under a mask: the value, the lowest bit of it that is kept, how many are,
    /// and where that bit lands.
    pub(crate) fn moved_field(&self, node: Node) -> Option<(Node, i64, i64, i64)> {
        let (shifted, mask) = self.by_constant(Kind::Band, node)?;
        let (value, by) = self.by_constant(Kind::Ushr, shifted)?;
        let (to, length) = run_of_ones(mask & ones(bit_count(self.type_of(node)) - by))?;
        self.only(node).map(|_| (value, by + to, length, to))
    }

    /// The bits of an integer that are not known to be zero.
    fn possible_ones(&self, node: Node, budget: &mut u32) -> i64 {
        let (ty, kind, x, y, _) = self.parts(node);
        *budget = budget.saturating_sub(1);
        let possible = match (kind, self.signed_constant(y)) {
            _ if *budget == 0 => -1,
            (Kind::Uextend, _) => self.possible_ones(x, budget),
            (Kind::Band, Some(mask)) => mask,
            (Kind::Ishl, Some(by)) => self.possible_ones(x, budget) << by,
            (Kind::Bor, _) => self.possible_ones(x, budget) | self.possible_ones(y, budget),
            _ => -1,
        };
        possible & ones(bit_count(ty))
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
