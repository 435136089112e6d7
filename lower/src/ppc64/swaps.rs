//! Finds the vectors whose halves can stay swapped, as POWER8 loads and stores them.

use super::Ppc64;
use crate::graph::{Kind, Node};
use crate::select::Selector;
use powerlift_isa::types::byte_count;
use powerlift_isa::{Features, Reg};

/// The bit of a load's detail that says its users want the halves swapped.
const SWAPPED: u8 = 0x80;
/// The most nodes to look at for one store.
const WEB_LIMIT: usize = 32;

impl Selector<Ppc64> {
    /// Arranges for the register of `root` to hold its halves swapped, if that takes no instruction.
    ///
    /// It does if `root` is made lane by lane from loads and from vectors with equal halves, and if
    /// nothing else reads the values in between.
    pub(super) fn leave_swapped(&mut self, root: Node) -> bool {
        if self.target.has(Features::POWER9) {
            return false;
        }
        // Each node, and how many of its uses are from within the web.
        let mut web = [(root, 1); WEB_LIMIT];
        let (mut size, mut next) = (usize::from(!self.has_equal_halves(root)), 0);
        while next < size {
            let operation = self[web[next].0].operation;
            next += 1;
            if byte_count(operation.ty) != 16
                || !(operation.kind == Kind::Load
                    || operation.ty.is_vector() && is_lanewise(operation.kind))
            {
                return false;
            }
            for &operand in &operation.operands[..operation.kind.traits().operands.into()] {
                let is_scalar =
                    !self.type_of(operand).is_vector() && operation.kind != Kind::Bitcast;
                if is_scalar || self.has_equal_halves(operand) {
                    continue;
                }
                match web[..size].iter().position(|&(node, _)| node == operand) {
                    Some(known) => web[known].1 += 1,
                    None if size == WEB_LIMIT => return false,
                    None => (web[size], size) = ((operand, 1), size + 1),
                }
            }
        }
        let is_closed = web[..size]
            .iter()
            .all(|&(node, uses)| self[node].uses == uses && self[node].reg == Reg::UNUSED);
        for &(node, _) in web[..size].iter().filter(|_| is_closed) {
            if self.kind_of(node) == Kind::Load {
                self[node].operation.detail |= SWAPPED;
            }
        }
        is_closed
    }

    pub(super) fn is_left_swapped(&self, load: Node) -> Option<()> {
        (self[load].operation.detail & SWAPPED != 0).then_some(())
    }

    fn has_equal_halves(&self, node: Node) -> bool {
        self.kind_of(node) == Kind::Splat
            || self
                .vector_constant(node)
                .is_some_and(|bits| bits.rotate_left(64) == bits)
    }
}

/// Whether each half of the result depends only on the same half of the vector operands.
fn is_lanewise(kind: Kind) -> bool {
    kind.traits().is_lanewise || matches!(kind, Kind::Bitcast | Kind::Select)
}
