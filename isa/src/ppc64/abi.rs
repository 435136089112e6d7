//! POWER's registers and conventions, after the 64-bit ELF V2 ABI.

use crate::abi::struct_size;
use crate::mir::Clobbers;
use crate::types::{F32, F64, I128, byte_count, fixed, is_machine_integer};
use crate::{Abi, Layout, Location, Passing, PhysReg, RegSet};
use cranelift_codegen::ir::{AbiParam, ArgumentPurpose};

const FRAME_HEADER: u32 = 32;

/// Where a function saves its return address, from the stack pointer on entry.
pub const LINK_SLOT: i64 = 16;
/// Where a caller's TOC pointer is kept, from its stack pointer.
pub const TOC_SLOT: i64 = 24;

/// POWER's registers and conventions.
pub static ABI: Abi = Abi {
    stack_pointer: PhysReg::gpr(1),
    scratch: [PhysReg::gpr(0), PhysReg::gpr(12)],
    callee: PhysReg::gpr(11),
    pinned: PhysReg::gpr(14),
    payloads: [PhysReg::gpr(3), PhysReg::gpr(4)],
    frame_header: FRAME_HEADER,
    allocatable: (RegSet::gprs(3, 11).union(RegSet::gprs(14, 31))).union(RegSet::vectors(0, 63)),
    invariant: RegSet::of(PhysReg::gpr(1)).with(PhysReg::BASE_ZERO),
    call_clobbers: Clobbers {
        whole: (RegSet::gprs(3, 11).union(RegSet::vectors(0, 13))).union(RegSet::vectors(32, 51)),
        upper_half: RegSet::vectors(14, 31),
    },
    preferred: [RegSet::ALL, RegSet::vectors(0, 31), RegSet::vectors(32, 63)],
    place,
};

/// Counts the registers and the doubleword slots that values have taken.
struct Placer<'a, 'b> {
    layout: &'a mut Layout<'b>,
    slots: u64,
    floats: u8,
    vectors: u8,
    is_in_memory: bool,
}

const SLOTS_IN_GPRS: u64 = 8;

fn place(layout: &mut Layout<'_>, values: &[AbiParam]) {
    let is_return_pointer = |value: &AbiParam| value.purpose == ArgumentPurpose::StructReturn;
    let mut placer = Placer {
        is_in_memory: layout.is_foreign,
        layout,
        slots: 0,
        floats: 0,
        vectors: 0,
    };
    // C has the result's address first, wherever the signature lists it.
    let return_pointer = values.iter().position(is_return_pointer);
    if let Some(index) = return_pointer {
        placer.word(index, Passing::Whole);
    }
    if placer.layout.has_return_area {
        placer.word(0, Passing::ReturnArea);
    }
    for (index, value) in values.iter().enumerate() {
        if return_pointer != Some(index) {
            placer.value(index, value);
        }
    }
    if placer.is_in_memory {
        layout.stack_size = u64::from(FRAME_HEADER) + 8 * placer.slots.max(SLOTS_IN_GPRS);
    }
}

impl Placer<'_, '_> {
    fn value(&mut self, index: usize, value: &AbiParam) {
        let ty = fixed(value.value_type);
        if let Some(size) = struct_size(value) {
            self.structure(index, size);
        } else if is_machine_integer(ty) {
            self.word(index, Passing::Whole);
        } else if ty == I128 {
            self.halves(index);
        } else if ty == F32 || ty == F64 {
            self.float(index, ty == F64);
        } else if byte_count(ty) == 16 {
            self.vector(index);
        } else {
            self.word(index, Passing::Bits);
        }
    }

    fn float(&mut self, index: usize, may_be_variadic: bool) {
        if self.floats == 13 {
            return self.word(index, Passing::Bits);
        }
        self.floats += 1;
        let register = Location::Register(PhysReg::vector(self.floats));
        self.layout.add(index, Passing::Whole, register);
        if self.layout.is_foreign && may_be_variadic {
            self.word(index, Passing::Bits);
        } else if !self.layout.is_results {
            self.slots += 1;
        }
    }

    fn vector(&mut self, index: usize) {
        if self.vectors == 12 {
            // Results have skipped no slots, so they may not have run out of GPRs.
            self.slots = self.slots.max(SLOTS_IN_GPRS).next_multiple_of(2);
            let location = self.memory(2);
            return self.layout.add(index, Passing::Whole, location);
        }
        let register = Location::Register(PhysReg::vector(34 + self.vectors));
        self.vectors += 1;
        self.layout.add(index, Passing::Whole, register);
        if self.layout.is_foreign {
            self.slots = self.slots.next_multiple_of(2);
            self.halves(index);
        } else if !self.layout.is_results {
            self.slots = self.slots.next_multiple_of(2) + 2;
        }
    }

    fn structure(&mut self, index: usize, size: u32) {
        let mut offset = 0;
        while offset < size && self.slots < SLOTS_IN_GPRS {
            self.word(index, Passing::StructWord(offset));
            offset += 8;
        }
        if offset < size {
            let location = self.memory((size - offset).div_ceil(8).into());
            self.layout
                .add(index, Passing::StructRest(offset), location);
        }
    }

    fn halves(&mut self, index: usize) {
        self.word(index, Passing::Half(0));
        self.word(index, Passing::Half(1));
    }

    fn word(&mut self, index: usize, passing: Passing) {
        let location = if self.slots < SLOTS_IN_GPRS {
            self.slots += 1;
            Location::Register(PhysReg::gpr(2 + self.slots as u8))
        } else {
            self.memory(1)
        };
        self.layout.add(index, passing, location);
    }

    fn memory(&mut self, slots: u64) -> Location {
        self.is_in_memory = true;
        self.layout.stack_size = u64::from(FRAME_HEADER) + 8 * self.slots;
        self.slots += slots;
        Location::Stack(self.layout.stack(8 * slots, 8))
    }
}
