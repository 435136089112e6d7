//! Folds a tree of logic operations on three values into one `xxeval`.

use super::Ppc64;
use crate::graph::{Kind, Node};
use crate::select::Selector;
use powerlift_isa::Features;

/// The truth table of each operand alone.
const COLUMNS: [u8; 3] = [0x0f, 0x33, 0x55];
const DEPTH_LIMIT: u32 = 3;

#[derive(Clone, Copy, Default)]
struct Tree {
    leaves: [Option<Node>; 3],
    /// The operations other than `bnot`, which the two-operand instructions can fold too.
    operations: u32,
}

impl Selector<Ppc64> {
    /// The operands and the truth table, if they save an instruction.
    pub(super) fn ternary_logic(&self, root: Node) -> Option<(Node, Node, Node, i64)> {
        self.has(Features::POWER10)?;
        (2..=DEPTH_LIMIT).rev().find_map(|depth| {
            let mut tree = Tree::default();
            let table = self.truth_table(root, depth, &mut tree)?;
            let [x, y, z] = tree.leaves.map(|leaf| leaf.or(tree.leaves[0]));
            (tree.operations > 1).then_some((x?, y?, z?, table.into()))
        })
    }

    fn truth_table(&self, node: Node, depth: u32, tree: &mut Tree) -> Option<u8> {
        let (_, kind, x, y, _) = self.parts(node);
        if depth == 0 || !matches!(kind, Kind::Band | Kind::Bor | Kind::Bxor | Kind::Bnot) {
            let column = tree
                .leaves
                .iter_mut()
                .position(|leaf| *leaf.get_or_insert(node) == node)?;
            return Some(COLUMNS[column]);
        }
        let mut operand =
            |node| self.truth_table(node, self.only(node).map_or(0, |_| depth - 1), tree);
        let table = match kind {
            Kind::Band => operand(x)? & operand(y)?,
            Kind::Bor => operand(x)? | operand(y)?,
            Kind::Bxor => operand(x)? ^ operand(y)?,
            _ => return Some(!operand(x)?),
        };
        tree.operations += 1;
        Some(table)
    }
}
