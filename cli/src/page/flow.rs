//! The graph of blocks and loops.

use super::Subject;
use super::view::{BlockView, LoopView};
use cranelift_codegen::ir;
use powerlift_isa::mir;

/// The CLIF block that a machine block comes from. A preheader has none.
pub fn source_of(subject: &Subject<'_>, block: &mir::Block) -> Option<ir::Block> {
    let insts = subject.explanation.function.insts[block.insts].iter();
    let origin = insts.rev().find_map(|inst| inst.origin.inst())?;
    subject.source.layout.inst_block(origin)
}

pub fn blocks(subject: &Subject<'_>) -> Vec<BlockView> {
    let function = &subject.explanation.function;
    let view = |block: &mir::Block| BlockView {
        source: source_of(subject, block).map_or_else(String::new, |own| own.to_string()),
        size: block.insts.len(),
        frequency: block.frequency,
        cold: block.is_cold,
        successors: (function.edges[block.edges].iter().map(|edge| edge.to)).collect(),
    };
    function.blocks.iter().map(view).collect()
}

pub fn loops(subject: &Subject<'_>) -> Vec<LoopView> {
    let mut views: Vec<LoopView> = Vec::new();
    for cycle in &subject.explanation.function.loops {
        let around = views.get(cycle.parent as usize);
        views.push(LoopView {
            first: cycle.blocks.start,
            last: cycle.blocks.end - 1,
            depth: around.map_or(0, |around| around.depth + 1),
        });
    }
    views
}
