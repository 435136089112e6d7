//! AArch64's registers and conventions, after AAPCS64, Apple's variant, and Cranelift's `tail`.

use crate::abi::struct_size;
use crate::mir::Clobbers;
use crate::types::{I128, byte_count, fixed, is_machine_integer};
use crate::{Abi, Layout, Location, Passing, PhysReg, RegSet};
use cranelift_codegen::ir::{AbiParam, ArgumentExtension, ArgumentPurpose};
use cranelift_codegen::isa::CallConv;

/// AArch64's registers and conventions.
pub static ABI: Abi = Abi {
    stack_pointer: PhysReg::BASE_SP,
    scratch: [PhysReg::gpr(17), PhysReg::gpr(16)],
    callee: PhysReg::gpr(9),
    pinned: PhysReg::gpr(21),
    payloads: [PhysReg::gpr(0), PhysReg::gpr(1)],
    frame_header: 0,
    allocatable: (RegSet::gprs(0, 15).union(RegSet::gprs(19, 28))).union(RegSet::vectors(0, 31)),
    invariant: RegSet::of(PhysReg::gpr(31)).with(PhysReg::BASE_SP),
    call_clobbers: Clobbers {
        whole: (RegSet::gprs(0, 15).union(RegSet::vectors(0, 7))).union(RegSet::vectors(16, 31)),
        upper_half: RegSet::vectors(8, 15),
    },
    preferred: [RegSet::ALL; 3],
    place,
};

const ARGUMENT_REGISTERS: u8 = 8;
const RESULT_POINTER: Location = Location::Register(PhysReg::gpr(8));

/// Counts the registers that values have taken.
struct Placer<'a, 'b> {
    layout: &'a mut Layout<'b>,
    gprs: u8,
    vectors: u8,
}

fn place(layout: &mut Layout<'_>, values: &[AbiParam]) {
    let mut placer = Placer {
        gprs: 2 * u8::from(layout.convention == CallConv::Tail),
        vectors: 0,
        layout,
    };
    let mut result_pointer = (!placer.layout.is_results).then_some(RESULT_POINTER);
    for (index, value) in values.iter().enumerate() {
        match result_pointer.take_if(|_| value.purpose == ArgumentPurpose::StructReturn) {
            Some(location) => placer.layout.add(index, Passing::Whole, location),
            None => placer.value(index, value),
        }
    }
    if placer.layout.has_return_area {
        let location = result_pointer.unwrap_or_else(|| placer.word());
        layout.add(0, Passing::ReturnArea, location);
    }
}

impl Placer<'_, '_> {
    fn value(&mut self, index: usize, value: &AbiParam) {
        let ty = fixed(value.value_type);
        if let Some(size) = struct_size(value) {
            return self.structure(index, size);
        } else if ty == I128 {
            return self.pair(index);
        }
        let (taken, register): (_, fn(u8) -> PhysReg) = match is_machine_integer(ty) {
            true => (&mut self.gprs, PhysReg::gpr),
            false => (&mut self.vectors, PhysReg::vector),
        };
        if *taken < ARGUMENT_REGISTERS {
            let location = Location::Register(register(*taken));
            *taken += 1;
            return self.layout.add(index, Passing::Whole, location);
        }
        let is_packed = self.layout.convention == CallConv::AppleAarch64
            && (!self.layout.is_results || value.extension == ArgumentExtension::None);
        let (passing, size) = match is_packed {
            true => (Passing::Packed, byte_count(ty) as u64),
            false => (Passing::Whole, byte_count(ty).max(8) as u64),
        };
        let location = Location::Stack(self.layout.stack(size, size));
        self.layout.add(index, passing, location);
    }

    fn pair(&mut self, index: usize) {
        let convention = self.layout.convention;
        let halves = if self.gprs + 2 <= ARGUMENT_REGISTERS {
            if convention != CallConv::AppleAarch64 {
                self.gprs = self.gprs.next_multiple_of(2);
            }
            [self.word(), self.word()]
        } else {
            // Cranelift leaves x7 to a later value. AAPCS64 does not, but has no say in these two.
            if convention != CallConv::Tail && !self.layout.is_results {
                self.gprs = ARGUMENT_REGISTERS;
            }
            let offset = self.layout.stack(16, 16);
            [offset, offset + 8].map(Location::Stack)
        };
        self.layout.add(index, Passing::Half(0), halves[0]);
        self.layout.add(index, Passing::Half(1), halves[1]);
    }

    fn structure(&mut self, index: usize, size: u32) {
        let words = size.div_ceil(8);
        // A copy in the caller's frame would not outlive a tail call.
        if words > 2 && self.layout.convention != CallConv::Tail {
            let location = self.word();
            self.layout.add(index, Passing::StructCopy, location);
        } else if words <= u32::from(ARGUMENT_REGISTERS - self.gprs).min(2) {
            for word in 0..words {
                let location = self.word();
                self.layout
                    .add(index, Passing::StructWord(8 * word), location);
            }
        } else {
            self.gprs = ARGUMENT_REGISTERS;
            let location = Location::Stack(self.layout.stack(8 * u64::from(words), 8));
            self.layout.add(index, Passing::StructRest(0), location);
        }
    }

    fn word(&mut self) -> Location {
        if self.gprs == ARGUMENT_REGISTERS {
            return Location::Stack(self.layout.stack(8, 8));
        }
        self.gprs += 1;
        Location::Register(PhysReg::gpr(self.gprs - 1))
    }
}
