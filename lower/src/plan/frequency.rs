//! Guesses how often each block and edge runs, from loops and cold marks alone.

use powerlift_isa::mir::{Function, NONE};

const TRIPS: f32 = 8.0;
/// How likely an edge is beside an ordinary one, if it leaves its loop or goes to a cold block.
const EXIT_ODDS: f32 = 1.0 / (TRIPS - 1.0);
const COLD_ODDS: f32 = 1.0 / 1024.0;
/// Frequencies stay within these, however deep the nest.
const RANGE: (f32, f32) = (1e-6, 1e12);

/// Also counts each block's predecessors, and marks as cold the blocks that only cold ones reach.
pub(super) fn estimate(function: &mut Function, exits: &mut Vec<u32>) {
    let Function {
        blocks,
        edges,
        loops,
        ..
    } = function;
    exits.clear();
    exits.resize(loops.len(), 0);
    let leaves = |from: u32, to: u32| {
        from != NONE && !(loops[from as usize].blocks.range().contains(&(to as usize)))
    };
    if !loops.is_empty() {
        for block in blocks.iter().filter(|block| block.in_loop != NONE) {
            let is_exit = |to: u32| leaves(block.in_loop, to) && !blocks[to as usize].is_cold;
            exits[block.in_loop as usize] += edges[block.edges]
                .iter()
                .filter(|edge| is_exit(edge.to))
                .count() as u32;
        }
    }

    // Until its turn, a block's frequency is that of its warm predecessors.
    blocks[0].frequency = 1.0;
    for index in 0..blocks.len() {
        let around = loops.get(blocks[index].in_loop as usize);
        let header = around.map_or(0, |around| around.blocks.start as usize);
        let mut frequency = blocks[index].frequency;
        blocks[index].is_cold |= frequency == 0.0;
        frequency = match around {
            Some(_) if header == index => frequency * TRIPS,
            _ => frequency.min(blocks[header].frequency),
        };
        frequency = frequency.clamp(RANGE.0, RANGE.1);
        blocks[index].frequency = frequency;

        let block = blocks[index];
        let mut total = 0.0;
        for edge in &mut edges[block.edges] {
            edge.frequency = match (
                blocks[edge.to as usize].is_cold,
                leaves(block.in_loop, edge.to),
            ) {
                (true, _) => COLD_ODDS,
                (false, true) => EXIT_ODDS,
                (false, false) => 1.0,
            };
            total += edge.frequency;
        }
        let scale = frequency / total;
        for edge in &mut edges[block.edges] {
            let is_exit = edge.frequency == EXIT_ODDS;
            edge.frequency *= scale;
            // Whatever enters a loop leaves it, however unlikely each exit looks.
            let arriving = match is_exit {
                true => blocks[header].frequency / TRIPS / exits[block.in_loop as usize] as f32,
                false => edge.frequency,
            };
            let target = &mut blocks[edge.to as usize];
            target.predecessors += 1;
            if edge.to as usize > index && !(block.is_cold && index != 0) {
                target.frequency += arriving;
            }
        }
    }
}
