//! Decides where spilled values are stored, gives them slots, and writes out the final moves.

use crate::Allocator;
use crate::moves::{Draft, Spot};
use crate::value::{Point, end_of};
use powerlift_isa::mir::{Function, NONE, Span};
use powerlift_isa::{Move, PhysReg, Place, Reg, Width};
use std::cmp::Reverse;
use std::collections::BinaryHeap;

const SPARE_SLOT_SIZE: u32 = 16;

/// The points between which a value or a web needs its slot.
#[derive(Clone, Copy)]
struct Tenancy {
    start: Point,
    end: Point,
    width: Width,
    offset: u32,
}

#[derive(Clone, Copy, Default)]
struct Slot {
    tenancy: u32,
    is_stored_at_def: bool,
}

#[derive(Default)]
pub(crate) struct Slots {
    tenancies: Vec<Tenancy>,
    /// Their starts and numbers.
    order: Vec<(Point, u32)>,
    /// By virtual register, and valid only for those that have one.
    slots: Vec<Slot>,
    /// For each block, the ends of its first and last predecessors.
    arrivals: Vec<(Point, Point)>,
    /// Slots of 8 and of 16 bytes, by the point after which they are free.
    leases: [BinaryHeap<Reverse<(Point, u32)>>; 2],
    /// Stores that follow definitions, in order.
    stores: Vec<(u32, Draft)>,
    size: u32,
    spare: Option<u32>,
}

impl Allocator {
    pub(crate) fn assign_slots(&mut self, function: &Function) {
        self.find_tenancies(function);
        self.slots.share();

        let (slots, allocation) = (&mut self.slots, &mut self.allocation);
        allocation.moves.clear();
        let mut next_store = 0;
        for &(position, draft) in self.moves.iter().chain([&(NONE, Draft::NOTHING)]) {
            while let Some(&(at, store)) = slots
                .stores
                .get(next_store)
                .filter(|(at, _)| *at <= position)
            {
                allocation.moves.push((at, slots.place(store)));
                next_store += 1;
            }
            if position != NONE && slots.is_needed(draft) {
                allocation.moves.push((position, slots.place(draft)));
            }
        }
        allocation.edges.clear();
        allocation.edge_moves.clear();
        for &span in &self.edge_spans {
            let start = allocation.edge_moves.len();
            for &draft in &self.edge_moves[span] {
                if slots.is_needed(draft) {
                    allocation.edge_moves.push(slots.place(draft));
                }
            }
            allocation
                .edges
                .push(Span::since(start, &allocation.edge_moves));
        }
        allocation.spill_size = slots.size.next_multiple_of(16);
    }

    fn find_tenancies(&mut self, function: &Function) {
        let slots = &mut self.slots;
        slots.tenancies.clear();
        slots.stores.clear();
        slots.arrivals.clear();
        slots.slots.resize(
            slots.slots.len().max(function.widths.len()),
            Slot::default(),
        );
        let mut block = 0;
        let spilled = self
            .values
            .0
            .iter()
            .zip(PhysReg::COUNT as u32..)
            .filter(|(value, _)| value.has_slot);
        for (value, number) in spilled {
            while function.blocks[block].insts.end <= value.def {
                block += 1;
            }
            let reg = Reg(number);
            let (mut start, mut end) = (2 * value.def, value.end);
            if value.is_parameter && value.home.is_none() {
                let (first, last) = slots.arrivals(function)[block];
                (start, end) = (first, end.max(last));
            }
            let owner = self.webs.owner(reg);
            if owner == reg {
                slots.slots[reg.index()].tenancy = slots.tenancies.len() as u32;
                slots.tenancies.push(Tenancy {
                    start,
                    end,
                    offset: 0,
                    width: value.width,
                });
            } else {
                let shared = slots.slots[owner.index()].tenancy;
                slots.slots[reg.index()].tenancy = shared;
                let tenancy = &mut slots.tenancies[shared as usize];
                (tenancy.start, tenancy.end) = (tenancy.start.min(start), tenancy.end.max(end));
            }

            let home = value
                .home
                .filter(|_| value.store_cost >= function.blocks[block].frequency);
            slots.slots[reg.index()].is_stored_at_def = home.is_some();
            if let Some(home) = home {
                let store = Draft::copy(Spot::At(home.reg()), reg, value.width);
                slots
                    .stores
                    .push((value.def + u32::from(!value.is_parameter), store));
            }
        }
    }
}

impl Draft {
    const NOTHING: Self = Self {
        from: Spot::Scratch,
        to: Spot::Scratch,
        width: Width::Integer,
        is_save: false,
    };
}

impl Slots {
    fn arrivals(&mut self, function: &Function) -> &[(Point, Point)] {
        if self.arrivals.is_empty() {
            self.arrivals.resize(function.blocks.len(), (NONE, 0));
            for block in &function.blocks {
                for edge in &function.edges[block.edges] {
                    let (first, last) = &mut self.arrivals[edge.to as usize];
                    (*first, *last) = (end_of(block).min(*first), end_of(block));
                }
            }
        }
        &self.arrivals
    }

    fn share(&mut self) {
        (self.size, self.spare) = (0, None);
        self.leases.iter_mut().for_each(BinaryHeap::clear);
        self.order.clear();
        (self.order).extend(self.tenancies.iter().map(|tenancy| tenancy.start).zip(0..));
        self.order.sort_unstable();
        for &(_, number) in &self.order {
            let tenancy = &mut self.tenancies[number as usize];
            let bytes = tenancy.width.bytes();
            let leases = &mut self.leases[bytes as usize / 16];
            let offset = match leases.peek() {
                Some(&Reverse((free_after, offset))) if free_after < tenancy.start => {
                    leases.pop();
                    offset
                }
                _ => {
                    self.size = self.size.next_multiple_of(bytes) + bytes;
                    self.size - bytes
                }
            };
            leases.push(Reverse((tenancy.end, offset)));
            tenancy.offset = offset;
        }
    }

    #[inline]
    fn is_needed(&self, draft: Draft) -> bool {
        !(draft.is_save
            && matches!(draft.to, Spot::At(reg) if self.slots[reg.index()].is_stored_at_def))
    }

    #[inline]
    fn place(&mut self, draft: Draft) -> Move {
        let mut place = |spot| match spot {
            Spot::At(reg) if reg.is_virtual() => {
                Place::Slot(self.tenancies[self.slots[reg.index()].tenancy as usize].offset)
            }
            Spot::At(reg) => Place::Register(reg.physical()),
            Spot::Recomputed(position) => Place::Recomputed(position),
            Spot::Scratch => Place::Scratch,
            Spot::SpareSlot => Place::Slot(*self.spare.get_or_insert_with(|| {
                self.size = self.size.next_multiple_of(SPARE_SLOT_SIZE) + SPARE_SLOT_SIZE;
                self.size - SPARE_SLOT_SIZE
            })),
        };
        Move {
            from: place(draft.from),
            to: place(draft.to),
            width: draft.width,
        }
    }
}
