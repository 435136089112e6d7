//! The blocks where each value is live, for the values that outlive their own.
//!
//! Values go in groups of 64, in the order of their definitions. A group has one word for each
//! block between its first definition and its last end, so short ranges cost little.

use super::{BlockFacts, Exposed};
use crate::value::{Point, Value, Values, end_of};
use powerlift_isa::Reg;
use powerlift_isa::mir::{Block, Function, NONE, Span};
use std::hint::select_unpredictable;

const GROUP: usize = 64;

/// The words that a function may have for each instruction. The groups beyond have no holes.
const WORDS_PER_INSTRUCTION: usize = 2;

/// The bit of a value whose group has no words.
const WITHOUT_HOLES: u8 = u8::MAX;

/// How a value stands at the start of a block.
#[derive(Clone, Copy)]
pub(crate) struct Presence {
    pub(crate) is_live: bool,
    /// Whether some way on has it live across a call.
    pub(crate) has_call_ahead: bool,
}

/// A bit for each value of a group.
#[derive(Clone, Copy, Default)]
struct Words {
    live_in: u64,
    live_out: u64,
    call_ahead: u64,
}

impl Words {
    const fn filled(word: u64) -> Self {
        Self {
            live_in: word,
            live_out: word,
            call_ahead: word,
        }
    }
}

#[derive(Clone, Copy)]
struct Group {
    first_block: u32,
    /// Its part of the words, which is empty if it has no holes.
    words: Span,
}

/// A value that outlives its block.
#[derive(Clone, Copy)]
pub(super) struct Global {
    pub(super) reg: Reg,
    pub(super) def_block: u32,
}

#[derive(Default)]
pub(super) struct Sets {
    /// The backward walk lists these.
    pub(super) globals: Vec<Global>,
    groups: Vec<Group>,
    words: Vec<Words>,
    /// The last point of each block.
    block_ends: Vec<Point>,
    /// For each block, the last that has an edge back to it, or 0.
    latches: Vec<u32>,
    /// The first and last blocks of the cycles seen so far, merged where they overlap.
    cycles: Vec<(u32, u32)>,
}

/// The first words, which stand in for those of a value outside its range, and of one without holes.
const SENTINELS: [Words; 2] = [Words::filled(0), Words::filled(u64::MAX)];

/// The words of a block for a value, which `is_in_range` if the block is between its definition and end.
#[inline(always)]
fn words_of<'a>(words: &'a [Words], value: &Value, block: u32, is_in_range: bool) -> &'a Words {
    let own = value.words.wrapping_add(block);
    let has_own = is_in_range & (value.bit != WITHOUT_HOLES);
    &words[select_unpredictable(has_own, own, is_in_range.into()) as usize]
}

#[inline(always)]
fn has(word: u64, value: &Value) -> bool {
    word.wrapping_shr(value.bit.into()) & 1 != 0
}

/// The start of a block.
#[derive(Clone, Copy)]
pub(crate) struct Entrance<'a> {
    words: &'a [Words],
    block: u32,
    position: u32,
}

impl Entrance<'_> {
    #[inline(always)]
    pub(crate) fn presence(self, value: &Value) -> Presence {
        let is_in_range = (value.end >= 2 * self.position) & (value.def < self.position);
        let words = words_of(self.words, value, self.block, is_in_range);
        Presence {
            is_live: has(words.live_in, value),
            has_call_ahead: has(words.call_ahead, value) & value.crosses_call,
        }
    }
}

impl Sets {
    #[inline(always)]
    pub(super) fn entrance(&self, index: usize, block: &Block) -> Entrance<'_> {
        Entrance {
            words: &self.words,
            block: index as u32,
            position: block.insts.start,
        }
    }

    #[inline(always)]
    pub(super) fn is_live_out(&self, value: &Value, index: usize, reaches_end: bool) -> bool {
        let words = words_of(&self.words, value, index as u32, reaches_end);
        has(words.live_out, value)
    }

    pub(super) fn compute(
        &mut self,
        function: &Function,
        values: &mut Values,
        facts: &[BlockFacts],
        exposed: &[Exposed],
    ) {
        self.groups.clear();
        self.words.clear();
        self.words.extend(SENTINELS);
        if exposed.is_empty() {
            return;
        }
        self.globals.reverse();
        self.block_ends.clear();
        self.block_ends.extend(function.blocks.iter().map(end_of));
        if function.is_irreducible || !function.loops.is_empty() {
            self.extend_around_cycles(function, values);
        }
        self.form_groups(function, values);
        for (block, facts) in facts.iter().enumerate() {
            for used in &exposed[facts.exposed.range()] {
                let value = &values[used.reg];
                if value.bit != WITHOUT_HOLES {
                    let words = &mut self.words[value.words.wrapping_add(block as u32) as usize];
                    words.live_in |= 1 << (value.bit % 64);
                    words.call_ahead |= u64::from(facts.first_call < used.last) << (value.bit % 64);
                }
            }
        }
        for (group, globals) in self.groups.iter().zip(self.globals.chunks(GROUP)) {
            if group.words.is_empty() {
                for global in globals {
                    let value = &mut values[global.reg];
                    let last = self.block_ends.partition_point(|&end| end < value.end);
                    value.crosses_call |= facts[global.def_block as usize + 1].calling_blocks
                        > facts[last + 1].calling_blocks;
                }
                continue;
            }
            let words = &mut self.words[group.words];
            let crossing = propagate(function, facts, group.first_block as usize, globals, words);
            for (bit, global) in globals.iter().enumerate() {
                values[global.reg].crosses_call |= crossing >> bit & 1 != 0;
            }
        }
    }

    /// Makes a value that is used in a cycle that starts after its definition last to its end.
    fn extend_around_cycles(&mut self, function: &Function, values: &mut Values) {
        self.latches.clear();
        self.latches.resize(function.blocks.len(), 0);
        for (index, block) in function.blocks.iter().enumerate() {
            for edge in function.edges[block.edges]
                .iter()
                .filter(|edge| edge.to as usize <= index)
            {
                self.latches[edge.to as usize] = index as u32;
            }
        }
        self.cycles.clear();
        let mut seen_from = function.blocks.len() as u32;
        for global in self.globals.iter().rev() {
            while seen_from > global.def_block + 1 {
                seen_from -= 1;
                let mut last = self.latches[seen_from as usize];
                if last != 0 {
                    while let Some((_, inner_last)) = self.cycles.pop_if(|cycle| cycle.0 <= last) {
                        last = last.max(inner_last);
                    }
                    self.cycles.push((seen_from, last));
                }
            }
            let value = &mut values[global.reg];
            let starts_later =
                |&(first, _): &(u32, u32)| self.block_ends[first as usize - 1] >= value.end;
            // Most end before the nearest.
            if !self.cycles.last().is_none_or(starts_later) {
                let (_, last) = self.cycles[self.cycles.partition_point(starts_later)];
                value.end = value.end.max(self.block_ends[last as usize]);
            }
        }
    }

    fn form_groups(&mut self, function: &Function, values: &mut Values) {
        // Two passes find liveness only if every cycle is a natural loop.
        let budget = match function.is_irreducible {
            true => 0,
            false => WORDS_PER_INSTRUCTION * function.insts.len() + (1 << 16),
        };
        let mut total = SENTINELS.len();
        for globals in self.globals.chunks(GROUP) {
            let end = globals
                .iter()
                .fold(0, |end, global| values[global.reg].end.max(end));
            let first_block = globals[0].def_block;
            let last_block = self
                .block_ends
                .partition_point(|&block_end| block_end < end) as u32;
            let length = (last_block - first_block) as usize + 1;
            let (start, has_holes) = (total as u32, total + length <= budget);
            if has_holes {
                total += length;
            }
            for (global, bit) in globals.iter().zip(0..) {
                let value = &mut values[global.reg];
                value.words = start.wrapping_sub(first_block);
                value.bit = if has_holes { bit } else { WITHOUT_HOLES };
            }
            let words = Span {
                start,
                end: total as u32,
            };
            self.groups.push(Group { first_block, words });
        }
        self.words.resize(total, Words::default());
    }
}

/// Completes one group's words from its uses, and returns the values that cross a call.
fn propagate(
    function: &Function,
    facts: &[BlockFacts],
    first: usize,
    globals: &[Global],
    words: &mut [Words],
) -> u64 {
    let mut defined = globals.len();
    for at in (0..words.len()).rev() {
        let index = first + at;
        while defined > 0 && globals[defined - 1].def_block as usize >= index {
            defined -= 1;
        }
        let defined_before = u64::MAX.unbounded_shr((GROUP - defined) as u32);
        let (mut live_out, mut call_ahead) = (0, 0);
        for edge in &function.edges[function.blocks[index].edges] {
            if let Some(successor) = words[at + 1..].get((edge.to as usize).wrapping_sub(index + 1))
            {
                live_out |= successor.live_in;
                call_ahead |= successor.call_ahead;
            }
        }
        if facts[index].first_call != NONE {
            call_ahead = live_out;
        }
        words[at].live_out = live_out;
        words[at].live_in |= live_out & defined_before;
        words[at].call_ahead |= call_ahead & defined_before;
    }

    // What is live at a loop's header is live throughout the loop.
    let mut crossing = 0;
    for at in 0..words.len() {
        if let Some(innermost) = function
            .loops
            .get(function.blocks[first + at].in_loop as usize)
        {
            let header_of = |blocks: u32| (blocks as usize).checked_sub(first);
            if innermost.blocks.start as usize == first + at {
                let parent = function.loops.get(innermost.parent as usize);
                if let Some(outer) = parent.and_then(|parent| header_of(parent.blocks.start)) {
                    words[at].live_in |= words[outer].live_in;
                    words[at].call_ahead |= words[outer].call_ahead;
                }
                if facts[first + at].calling_blocks
                    != facts[innermost.blocks.end as usize].calling_blocks
                {
                    words[at].call_ahead = words[at].live_in;
                }
            }
            if let Some(header) = header_of(innermost.blocks.start).map(|header| words[header]) {
                words[at].live_in |= header.live_in;
                words[at].live_out |= header.live_in;
                words[at].call_ahead |= header.call_ahead;
            }
        }
        crossing |= words[at].call_ahead;
    }
    crossing
}
