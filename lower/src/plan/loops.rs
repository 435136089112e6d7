//! Finds the natural loops, and reorders the blocks so that each loop's stand together.

use super::{FoundEdge, Plan, Role};
use powerlift_isa::mir::{self, NONE, Span};

#[derive(Clone, Copy)]
struct Found {
    header: u32,
    parent: u32,
    /// Itself, or some loop around it. Following these leads to the outermost found so far.
    outer: u32,
    /// Its blocks, with the preheaders of the loops inside.
    size: u32,
    height: u32,
    /// The one edge into it, or `NONE` if there are several.
    entry: u32,
    /// Its number in the function, and the next free position in it.
    number: u32,
    cursor: u32,
}

/// Blocks are numbered here by their places in reverse postorder.
#[derive(Default)]
pub(super) struct Forest {
    /// The loop of each block of the machine function.
    pub(super) loop_at: Vec<u32>,
    loops: Vec<Found>,
    innermost: Vec<u32>,
    /// The latest edge into each block. Each edge has its source and the edge before it.
    latest: Vec<u32>,
    links: Vec<(u32, u32)>,
    pending: Vec<u32>,
    reordered: Vec<u32>,
}

impl Forest {
    fn incoming(latest: u32, links: &[(u32, u32)]) -> impl Iterator<Item = (u32, u32)> {
        let link = |edge: u32| Some(edge).filter(|&edge| edge != NONE);
        std::iter::successors(link(latest), move |&edge| link(links[edge as usize].1))
            .map(|edge| (edge, links[edge as usize].0))
    }

    fn outermost(&mut self, mut index: u32) -> u32 {
        while self.loops[index as usize].outer != index {
            let outer = self.loops[index as usize].outer;
            self.loops[index as usize].outer = self.loops[outer as usize].outer;
            index = outer;
        }
        index
    }

    /// Adds the loop of `header`, if it has one. Returns false if a cycle can be entered elsewhere.
    fn add_loop(&mut self, header: u32) -> bool {
        let incoming = || Self::incoming(self.latest[header as usize], &self.links);
        self.pending.clear();
        self.pending.extend(
            incoming()
                .map(|(_, from)| from)
                .filter(|&from| from >= header),
        );
        if self.pending.is_empty() {
            return true;
        }
        let mut entries = incoming().filter(|&(_, from)| from < header);
        let entry = entries
            .next()
            .filter(|_| entries.next().is_none())
            .map_or(NONE, |(edge, _)| edge);
        drop(entries);
        let index = self.loops.len() as u32;
        let (mut size, mut height) = (1, 0);
        self.loops.push(Found {
            header,
            parent: NONE,
            outer: index,
            size,
            height,
            entry,
            number: NONE,
            cursor: 0,
        });
        self.innermost[header as usize] = index;
        while let Some(mut block) = self.pending.pop() {
            if block < header {
                return false;
            } else if self.innermost[block as usize] == NONE {
                self.innermost[block as usize] = index;
                size += 1;
            } else {
                let inner = self.outermost(self.innermost[block as usize]);
                if inner == index {
                    continue;
                }
                let inner = &mut self.loops[inner as usize];
                (inner.parent, inner.outer, block) = (index, index, inner.header);
                size += inner.size + u32::from(inner.entry != NONE);
                height = height.max(inner.height + 1);
            }
            self.pending.extend(
                Self::incoming(self.latest[block as usize], &self.links).map(|(_, from)| from),
            );
        }
        (
            self.loops[index as usize].size,
            self.loops[index as usize].height,
        ) = (size, height);
        true
    }
}

impl Plan {
    pub(super) fn gather_loops(&mut self, function: &mut mir::Function) {
        let (forest, count) = (&mut self.forest, self.order.len());
        forest.loops.clear();
        for table in [&mut forest.latest, &mut forest.innermost] {
            table.clear();
            table.resize(count, NONE);
        }
        forest.links.resize(self.edges.len(), (0, NONE));
        for (&index, position) in self.order.iter().zip(0..) {
            for edge in self.found[index as usize].edges.range() {
                let latest =
                    &mut forest.latest[self.found[self.edges[edge].to as usize].position as usize];
                forest.links[edge] = (position, std::mem::replace(latest, edge as u32));
            }
        }
        function.is_irreducible = !(0..count as u32)
            .rev()
            .all(|header| forest.add_loop(header));
        if !function.is_irreducible {
            self.reorder(function);
        }
    }

    /// Gives each loop a range of positions, and each block the next free one of its loop.
    fn reorder(&mut self, function: &mut mir::Function) {
        let preheaders = self
            .forest
            .loops
            .iter()
            .filter(|found| found.entry != NONE)
            .count();
        for table in [&mut self.forest.reordered, &mut self.forest.loop_at] {
            table.resize(self.order.len() + preheaders, NONE);
        }
        let mut top_cursor = 0;
        let mut place = |forest: &mut Forest, block: u32, around: u32, size: u32| {
            let (cursor, number) = match forest.loops.get_mut(around as usize) {
                Some(found) => (&mut found.cursor, found.number),
                None => (&mut top_cursor, NONE),
            };
            let position = std::mem::replace(cursor, *cursor + size);
            forest.reordered[position as usize] = block;
            forest.loop_at[position as usize] = number;
            (position, number)
        };
        for position in 0..self.order.len() {
            let (block, innermost) = (self.order[position], self.forest.innermost[position]);
            if let Some(&found) = self
                .forest
                .loops
                .get(innermost as usize)
                .filter(|found| found.header as usize == position)
            {
                if found.entry != NONE {
                    let preheader = self.split(found.entry as usize);
                    place(&mut self.forest, preheader, found.parent, 1);
                }
                let (start, parent) = place(&mut self.forest, block, found.parent, found.size);
                let own = &mut self.forest.loops[innermost as usize];
                (own.cursor, own.number) = (start, function.loops.len() as u32);
                let blocks = Span {
                    start,
                    end: start + found.size,
                };
                function.loops.push(mir::Loop {
                    blocks,
                    parent,
                    has_preheader: found.entry != NONE,
                    height: found.height,
                });
            }
            place(&mut self.forest, block, innermost, 1);
        }
        std::mem::swap(&mut self.order, &mut self.forest.reordered);
        self.number();
    }

    /// Puts a preheader on an edge.
    fn split(&mut self, edge: usize) -> u32 {
        let to = self.add(Role::Preheader);
        let onward = std::mem::replace(&mut self.edges[edge], FoundEdge { to, call: None });
        self.edges.push(onward);
        self.found[to as usize].edges = Span::since(self.edges.len() - 1, &self.edges);
        to
    }
}
