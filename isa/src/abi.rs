//! Calling conventions: the roles of registers, and where arguments and results go.

use crate::mir::Clobbers;
use crate::{PhysReg, RegSet};
use cranelift_codegen::ir::{AbiParam, ArgumentPurpose};
use cranelift_codegen::isa::CallConv;

/// What an architecture's conventions have in common.
pub struct Abi {
    /// The stack pointer, as a base register.
    pub stack_pointer: PhysReg,
    /// Registers that are never allocated. The second can be a base.
    pub scratch: [PhysReg; 2],
    /// Where an indirect call finds its target.
    pub callee: PhysReg,
    /// The register of `get_pinned_reg`.
    pub pinned: PhysReg,
    /// Where a handler finds an exception's payloads.
    pub payloads: [PhysReg; 2],
    /// The bytes at the stack pointer that belong to callees.
    pub frame_header: u32,
    pub(crate) allocatable: RegSet,
    pub(crate) invariant: RegSet,
    pub(crate) call_clobbers: Clobbers,
    pub(crate) preferred: [RegSet; 3],
    pub(crate) place: fn(&mut Layout<'_>, &[AbiParam]),
}

impl Abi {
    /// What a callee of `convention` overwrites on its way to a normal return.
    #[inline]
    pub fn clobbers(&self, convention: CallConv) -> Clobbers {
        match convention {
            CallConv::PreserveAll => Clobbers::default(),
            _ => self.call_clobbers,
        }
    }

    /// The same for a callee that may throw. Only C's unwinders restore registers.
    pub fn clobbers_on_throw(&self, convention: CallConv) -> Clobbers {
        match convention {
            CallConv::Tail | CallConv::PreserveAll => Clobbers {
                whole: self.allocatable,
                upper_half: RegSet::EMPTY,
            },
            _ => self.call_clobbers,
        }
    }

    /// Adds the parts of `values` to `layout`.
    pub fn lay_out(&self, layout: &mut Layout<'_>, values: &[AbiParam]) {
        (self.place)(layout, values);
        layout.stack_size = layout.stack_size.next_multiple_of(16);
    }
}

/// The arguments or the results of a signature, while they are given places.
pub struct Layout<'a> {
    /// The signature's convention.
    pub convention: CallConv,
    /// Whether these are results. Those on the stack are in the return area.
    pub is_results: bool,
    /// Whether a hidden argument points to the return area.
    pub has_return_area: bool,
    /// Whether the callee may be C, and so variadic.
    pub is_foreign: bool,
    /// Receives the parts.
    pub parts: &'a mut Vec<Part>,
    /// The bytes of stack that they need, with the frame header if there are any.
    pub stack_size: u64,
}

/// A piece of an argument or result, and its place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Part {
    /// Which argument or result it belongs to.
    pub value: u32,
    /// Which piece it is.
    pub passing: Passing,
    /// Where it goes.
    pub location: Location,
}

/// What of a value goes in one place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Passing {
    /// All of it. An integer is extended as its parameter says.
    Whole,
    /// All of it, in no more bytes than its type has.
    Packed,
    /// The bits of a float or a small vector, as an integer.
    Bits,
    /// The low (0) or high (1) 64 bits.
    Half(u8),
    /// The eight bytes of a struct at this offset.
    StructWord(u32),
    /// The bytes of a struct from this offset on. There is room for the others before them.
    StructRest(u32),
    /// The address of a copy of a struct.
    StructCopy,
    /// The address of the return area.
    ReturnArea,
}

/// The place of a [`Part`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Location {
    /// A register.
    Register(PhysReg),
    /// An offset from the stack pointer at the call, or within the return area.
    Stack(u32),
}

impl Layout<'_> {
    #[inline]
    pub(crate) fn add(&mut self, value: usize, passing: Passing, location: Location) {
        self.parts.push(Part {
            value: value as u32,
            passing,
            location,
        });
    }

    /// The next `size` bytes of stack at that alignment.
    pub(crate) fn stack(&mut self, size: u64, alignment: u64) -> u32 {
        let offset = self.stack_size.next_multiple_of(alignment);
        self.stack_size = offset + size;
        // Whoever lays out a signature refuses one this large.
        offset.min(i32::MAX as u64) as u32
    }
}

pub(crate) fn struct_size(value: &AbiParam) -> Option<u32> {
    match value.purpose {
        ArgumentPurpose::StructArgument(size) => Some(size),
        _ => None,
    }
}
