//! Addresses of every form that stay in bounds, stack slots, and bulk operations.

use super::LOG_BYTES;
use super::function::Body;
use crate::Operation;
use crate::emit::Immediates;
use cranelift_codegen::ir::{
    AbiParam, Endianness, ExtFuncData, ExternalName, InstBuilder, LibCall, MemFlagsData, Signature,
    StackSlot, StackSlotData, StackSlotKind, Type, Value, types::*,
};
use cranelift_codegen::isa::CallConv;

/// The ends of the displacement fields of both targets.
const DISPLACEMENT_LIMITS: [i32; 10] =
    [0, 256, 512, 1024, 4096, 8192, 16384, 32768, 65536, i32::MAX];

/// Initialised bytes that a program may read and write.
#[derive(Clone, Copy)]
pub struct Region {
    base: Base,
    start: u32,
    bytes: u32,
    /// Whether it starts at a multiple of 16.
    aligned: bool,
}

#[derive(Clone, Copy)]
enum Base {
    Pointer(Value),
    Slot(StackSlot),
}

impl Region {
    pub fn at(pointer: Value, start: u32, bytes: u32, aligned: bool) -> Self {
        Self {
            base: Base::Pointer(pointer),
            start,
            bytes,
            aligned,
        }
    }
}

impl Body<'_, '_, '_> {
    /// Adds a slot, perhaps a huge one of which only a window is used.
    pub fn add_stack_slot(&mut self) {
        let bytes = 16 * (1 + self.choices.below(3));
        let padding = self.choices.pick(&[0, 0, 0, 0, 0, 480, 4080, 32736, 70000]);
        let align_shift = self.choices.pick(&[4, 4, 3, 0]);
        let data = StackSlotData::new(StackSlotKind::ExplicitSlot, padding + bytes, align_shift);
        let slot = self.builder.create_sized_stack_slot(data);
        let start = self.choices.pick(&[0, padding]);
        for at in (0..bytes).step_by(8) {
            let word = self.builder.ins().load(
                I64,
                MemFlagsData::trusted(),
                self.memory,
                (LOG_BYTES + at).cast_signed(),
            );
            let address = self
                .builder
                .ins()
                .stack_addr(I64, slot, (start + at).cast_signed());
            self.builder
                .ins()
                .store(MemFlagsData::new().with_notrap(), word, address, 0);
        }
        self.regions.push(Region {
            base: Base::Slot(slot),
            start,
            bytes,
            aligned: align_shift == 4,
        });
    }

    /// Records the stack slots and struct arguments, which the caller cannot see.
    pub fn record_private_memory(&mut self) {
        for region in self.regions.clone().into_iter().skip(1) {
            let address = self.address_in(region, 0);
            for at in (0..region.bytes.cast_signed()).step_by(8).take(6) {
                let word =
                    self.builder
                        .ins()
                        .load(I64, MemFlagsData::new().with_notrap(), address, at);
                self.record(word);
            }
        }
    }

    /// The address of an access, whose flags and offset go in `immediates`.
    pub fn access(&mut self, operation: &Operation, immediates: &mut Immediates) -> Value {
        let bytes = operation.accessed_type().bytes();
        let aligned = self.choices.percent(40) || operation.is_atomic();
        immediates.flags = self.flags(aligned);
        if self.byte_order() == Endianness::Big {
            immediates.flags.set_endianness(Endianness::Big);
        }
        let (address, offset) = self.address(bytes, if aligned { bytes } else { 1 });
        if operation.is_atomic() {
            return self.offset(address, offset.into());
        }
        immediates.offset = offset;
        address
    }

    pub fn plain_load(&mut self, ty: Type) -> Value {
        let at = LOG_BYTES
            + self
                .choices
                .below(self.layout.data_bytes.min(512) / ty.bytes())
                * ty.bytes();
        self.builder
            .ins()
            .load(ty, MemFlagsData::trusted(), self.memory, at.cast_signed())
    }

    fn flags(&mut self, aligned: bool) -> MemFlagsData {
        let trusted = if aligned {
            MemFlagsData::trusted()
        } else {
            MemFlagsData::new().with_notrap()
        };
        self.choices.pick(&[trusted, MemFlagsData::new()])
    }

    /// A pointer and an offset whose sum is a multiple of `align`, with `bytes` of data after it.
    fn address(&mut self, bytes: u32, align: u32) -> (Value, i32) {
        let fits = |region: &&Region| region.bytes >= bytes && (region.aligned || align == 1);
        // The newest region comes first, which in a loop is the pointer that walks.
        let region = self
            .choices
            .pick_any(self.regions.iter().rev().filter(fits));
        let region = *region.expect("the program's memory fits every access");
        let room = region.bytes - bytes;
        let stride = align << self.choices.below(4);
        let indices = if self.choices.percent(40) {
            1 << (room / stride + 1).ilog2()
        } else {
            1
        };
        let at = self
            .choices
            .below((room - (indices - 1) * stride) / align + 1)
            * align;

        let displacement = self.displacement(region.start + at);
        let mut bias = i64::from(at) - i64::from(displacement);
        let mut index = None;
        if indices > 1 {
            let negative = self.choices.percent(25);
            index = Some(self.index(indices, stride, negative));
            bias += if negative {
                i64::from(indices * stride)
            } else {
                0
            };
        }
        let mut pointer = self.address_in(region, bias);
        if let Some(index) = index {
            let (x, y) = self.choices.pick(&[(pointer, index), (index, pointer)]);
            pointer = self.builder.ins().iadd(x, y);
        }
        (pointer, displacement)
    }

    /// The offset field of an access: the natural one, none, or one near the end of a range.
    fn displacement(&mut self, natural: u32) -> i32 {
        match self.choices.below(4) {
            0 | 1 => natural.cast_signed(),
            2 => 0,
            _ => {
                let limit = self.choices.pick(&DISPLACEMENT_LIMITS) * self.choices.pick(&[1, -1]);
                let step = self.choices.pick(&[1, 4, 8, 16]);
                limit.saturating_add(step * (self.choices.below(5).cast_signed() - 2))
            }
        }
    }

    /// One of `count` multiples of `stride`: from zero up, or below zero.
    fn index(&mut self, count: u32, stride: u32, negative: bool) -> Value {
        let ty = self.choices.pick(&[I64, I32, I32, I16]);
        let any = self.value(ty, 0);
        let index = match negative {
            true => self.builder.ins().bor_imm_s(any, -i64::from(count)),
            false => self.builder.ins().band_imm_u(any, i64::from(count - 1)),
        };
        let signed = self.choices.percent(50) || negative;
        let index = self.resize(index, I64, signed);
        match (stride, self.choices.percent(30)) {
            (1, _) => index,
            (_, true) => self.builder.ins().imul_imm_u(index, i64::from(stride)),
            (_, false) => self
                .builder
                .ins()
                .ishl_imm_u(index, i64::from(stride.ilog2())),
        }
    }

    fn address_in(&mut self, region: Region, at: i64) -> Value {
        let at = i64::from(region.start) + at;
        match region.base {
            Base::Pointer(pointer) => self.offset(pointer, at),
            Base::Slot(slot) => {
                let inside = at.clamp(0, (region.start + region.bytes - 1).into());
                let pointer = self.builder.ins().stack_addr(I64, slot, inside as i32);
                self.offset(pointer, at - inside)
            }
        }
    }

    /// A pointer moved by a constant, which is now and then hidden so that it cannot be folded.
    pub fn offset(&mut self, pointer: Value, by: i64) -> Value {
        if by == 0 {
            return pointer;
        }
        let by = self.known(I64, by.cast_unsigned().into());
        self.builder.ins().iadd(pointer, by)
    }

    /// A pointer to this many bytes of data.
    pub fn pointer_to(&mut self, bytes: u32) -> Value {
        let (pointer, offset) = self.address(bytes, 1);
        self.offset(pointer, offset.into())
    }

    /// Loads or stores of neighbours through one pointer, as pairs are made of.
    pub fn adjacent_accesses(&mut self) {
        let ty = self.palette_type();
        let count = 2 + self.choices.below(3);
        let aligned = self.choices.percent(60);
        let (pointer, first) =
            self.address(count * ty.bytes(), if aligned { ty.bytes() } else { 1 });
        let flags = self.flags(aligned);
        let mut offsets: Vec<i32> = (0..count)
            .filter_map(|i| first.checked_add_unsigned(i * ty.bytes()))
            .collect();
        if self.choices.percent(30) {
            offsets.reverse();
        }
        if self.choices.percent(50) {
            let values: Vec<Value> = offsets.iter().map(|_| self.value(ty, 0)).collect();
            for (value, offset) in values.into_iter().zip(offsets) {
                self.builder.ins().store(flags, value, pointer, offset);
            }
        } else {
            let load = |&offset: &i32| self.builder.ins().load(ty, flags, pointer, offset);
            for value in offsets.iter().map(load).collect::<Vec<_>>() {
                self.keep(value);
            }
        }
    }

    /// An access that faults if `faults` is not zero.
    pub fn faulting_access(&mut self, faults: Value, flags: MemFlagsData) {
        let ty = self.palette_type();
        let (valid, null) = (self.pointer_to(32), self.constant(I64, 0));
        let pointer = self.builder.ins().select_spectre_guard(faults, null, valid);
        let offset = self.choices.below(17).cast_signed();
        if self.choices.percent(50) {
            let value = self.value(ty, 0);
            self.builder.ins().store(flags, value, pointer, offset);
        } else {
            let value = self.builder.ins().load(ty, flags, pointer, offset);
            self.recent.push(value);
        }
    }

    pub fn bulk_operation(&mut self) {
        let most = self.layout.data_bytes / 2;
        let bytes = match self.choices.below(4) {
            0 | 1 => self.choices.below(70),
            2 => {
                ((1 << self.choices.below(most.ilog2() + 1)) + self.choices.below(3) - 1).min(most)
            }
            _ => self.choices.below(most + 1),
        };
        let libcall = self
            .choices
            .pick(&[LibCall::Memset, LibCall::Memcpy, LibCall::Memmove]);
        let (destination, source) = match libcall {
            LibCall::Memset => {
                let byte = if self.choices.percent(50) {
                    self.value(I32, 0)
                } else {
                    self.constant(I32, 0)
                };
                (self.pointer_to(bytes), byte)
            }
            _ => {
                let both = self.pointer_to(2 * bytes);
                let overlap = if libcall == LibCall::Memmove {
                    self.choices.below(bytes + 1)
                } else {
                    0
                };
                let other = self.offset(both, (bytes - overlap).into());
                self.choices.pick(&[(both, other), (other, both)])
            }
        };
        let length = match self.choices.percent(10) {
            true => self.hidden(I64, bytes.into()),
            false => self.constant(I64, bytes.into()),
        };

        let mut signature = Signature::new(CallConv::SystemV);
        signature.params = [I64, self.type_of(source), I64].map(AbiParam::new).into();
        signature.returns = vec![AbiParam::new(I64)];
        let signature = self.builder.import_signature(signature);
        let name = ExternalName::LibCall(libcall);
        let callee = self.builder.import_function(ExtFuncData {
            name,
            signature,
            colocated: false,
            patchable: false,
        });
        let call = self
            .builder
            .ins()
            .call(callee, &[destination, source, length]);
        if self.choices.percent(20) {
            let returned = self.builder.inst_results(call)[0];
            let distance = self.builder.ins().isub(returned, destination);
            self.record(distance);
        }
    }
}
