//! Reads one CLIF instruction.

use super::Reader;
use crate::graph::{Area, Kind, Node, Operation};
use crate::{Result, refuse};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self, Endianness, InstructionData as Data, MemFlags, Opcode, Value};
use powerlift_isa::types::{
    F16, F32, F64, I8, I8X8, I8X16, I16, I16X4, I32, I32X2, I64, byte_count, lane_count,
};
use powerlift_isa::{Origin, Type};

impl Reader<'_> {
    #[inline(never)]
    pub(super) fn read_instructions(&mut self, block: ir::Block) -> Result<()> {
        let (layout, dfg) = (&self.source.layout, self.dfg);
        let fetch = |inst: ir::Inst| (inst, &dfg.insts[inst]);
        // Fetching one ahead lets a mispredicted dispatch resolve at once.
        let mut next = layout.first_inst(block).map(fetch);
        while let Some((inst, data)) = next {
            next = layout.next_inst(inst).map(fetch);
            self.graph.origin = Origin::of(inst);
            self.read_instruction(inst, data)?;
        }
        Ok(())
    }

    #[inline(always)]
    fn read_instruction(&mut self, inst: ir::Inst, data: &Data) -> Result<()> {
        match *data {
            Data::UnaryImm { imm, .. } => self.read_value(inst, |this, ty| {
                Ok(this.graph.number_inline(ty, imm.bits()))
            }),
            Data::Load {
                opcode,
                arg,
                flags,
                offset,
            } => self.read_value(inst, |this, ty| {
                Ok(this.read_load(opcode, ty, arg, flags, offset.into()))
            }),
            Data::Binary {
                opcode,
                args: [x, y],
            } => self.read_value(inst, |this, ty| {
                let operands = [this.node(x), this.node(y)];
                Ok(this
                    .graph
                    .make_inline(Operation::new(this.kind(opcode)?, ty, &operands)))
            }),
            Data::Unary { opcode, arg } if opcode != Opcode::SetPinnedReg => {
                self.read_value(inst, |this, ty| {
                    let operand = this.node(arg);
                    Ok(this
                        .graph
                        .make_inline(Operation::new(this.kind(opcode)?, ty, &[operand])))
                })
            }
            Data::IntCompare {
                args: [x, y], cond, ..
            } => self.read_value(inst, |this, ty| {
                let comparison = Operation::new(Kind::Icmp, ty, &[this.node(x), this.node(y)]);
                Ok(this.graph.make_inline(comparison.with_cc(cond)))
            }),
            Data::Store {
                opcode,
                args: [value, address],
                flags,
                offset,
            } => {
                self.read_store(opcode, value, address, flags, offset.into());
                Ok(())
            }
            Data::Brif { arg, .. } if self.graph.function.blocks[self.block].edges.len() > 1 => {
                let condition = self.node(arg);
                let condition = self.graph.truth(condition);
                self.graph[condition].uses += 1;
                self.graph
                    .push(Operation::new(Kind::Brif, I64, &[condition]));
                Ok(())
            }
            Data::Jump { .. } | Data::Brif { .. } => {
                self.graph.push(Operation::new(Kind::Jump, I64, &[]));
                Ok(())
            }
            Data::Call { .. }
            | Data::CallIndirect { .. }
            | Data::TryCall { .. }
            | Data::TryCallIndirect { .. } => self.read_call(inst, data),
            _ if self.dfg.has_results(inst) => {
                self.read_value(inst, |this, ty| this.read_rarer(ty, data))
            }
            _ => self.read_effect(data),
        }
    }

    /// Defines the results of `inst` by the node that `read` makes for the type of the first.
    #[inline(always)]
    fn read_value(
        &mut self,
        inst: ir::Inst,
        read: impl FnOnce(&mut Self, Type) -> Result<Node>,
    ) -> Result<()> {
        let results = self.dfg.inst_results(inst);
        let node = read(self, self.type_of(results[0])?)?;
        if let [first, second] = *results {
            let (_, _, value, flag, _) = self.graph.parts(node);
            self.define(first, value);
            self.define(second, flag);
        } else {
            self.define(results[0], node);
        }
        Ok(())
    }

    #[inline]
    fn kind(&self, opcode: Opcode) -> Result<Kind> {
        Kind::of(opcode).map_or_else(|| self.refuse_foreign(opcode), Ok)
    }

    fn apply(&mut self, opcode: Opcode, ty: Type, operands: &[Node], lane: u8) -> Result<Node> {
        let operation = Operation::new(self.kind(opcode)?, ty, operands);
        Ok(self.graph.make(operation.with_lane(lane.into())))
    }

    fn refuse_foreign<T>(&self, opcode: Opcode) -> Result<T> {
        refuse(
            self.graph.origin,
            format!(
                "`{opcode}` belongs to another machine than {}",
                self.graph.target.arch
            ),
        )
    }

    #[inline(never)]
    fn read_rarer(&mut self, ty: Type, data: &Data) -> Result<Node> {
        let opcode = data.opcode();
        let mut operands = [Node::NONE; 3];
        for (operand, &value) in operands
            .iter_mut()
            .zip(data.arguments(&self.dfg.value_lists))
        {
            *operand = self.node(value);
        }
        let [x, y, z] = operands;
        Ok(match *data {
            Data::Ternary { .. }
                if matches!(opcode, Opcode::Select | Opcode::SelectSpectreGuard) =>
            {
                let test = self.graph.truth(x);
                self.apply(opcode, ty, &[test, y, z], 0)?
            }
            Data::FloatCompare { cond, .. } => self.graph.fcmp(ty, cond, x, y),
            Data::BinaryImm8 { .. } if opcode == Opcode::ExtractVector => x,
            Data::BinaryImm8 { imm, .. } | Data::TernaryImm8 { imm, .. } => {
                self.apply(opcode, ty, &operands, imm)?
            }
            Data::UnaryIeee16 { imm, .. } => self.graph.fconst(F16, imm.bits().into()),
            Data::UnaryIeee32 { imm, .. } => self.graph.fconst(F32, imm.bits().into()),
            Data::UnaryIeee64 { imm, .. } => self.graph.fconst(F64, imm.bits() as i64),
            Data::UnaryConst {
                constant_handle, ..
            } => self
                .graph
                .const128(ty, bits_of(self.dfg.constants.get(constant_handle))),
            Data::Shuffle { imm, .. } => {
                let mask = self
                    .graph
                    .const128(I8X16, bits_of(&self.dfg.immediates[imm]));
                self.graph.shuffle(ty, x, y, mask)
            }
            Data::IntAddTrap { code, .. } => {
                let sum = self.graph.iadd(ty, x, y);
                let carry = self.graph.icmp(I8, IntCC::UnsignedLessThan, sum, y);
                self.graph.trap_if(carry, code);
                sum
            }
            Data::LoadNoOffset { flags, .. } if opcode == Opcode::Bitcast => {
                self.read_bitcast(ty, x, flags)
            }
            Data::LoadNoOffset { flags, .. }
            | Data::AtomicRmw { flags, .. }
            | Data::AtomicCas { flags, .. } => self.read_atomic(ty, data, operands, flags),
            Data::NullAry { .. } => {
                self.check_register_access(opcode)?;
                let value = self.apply(opcode, I64, &[], 0)?;
                self.graph.ireduce(ty, value)
            }
            Data::Ternary { .. } => self.apply(opcode, ty, &operands, 0)?,
            _ => {
                let address = self.read_address(data)?;
                self.graph.ireduce(ty, address)
            }
        })
    }

    fn read_address(&mut self, data: &Data) -> Result<Node> {
        Ok(match *data {
            Data::StackAddr {
                stack_slot, offset, ..
            } => self.slot_address(stack_slot, offset.into()),
            Data::DynamicStackAddr {
                dynamic_stack_slot, ..
            } => {
                let index =
                    self.source.sized_stack_slots.len() + dynamic_stack_slot.as_u32() as usize;
                let offset = self.slot_offset(index);
                self.graph.stack_addr(I64, Area::SLOTS, offset)
            }
            Data::FuncAddr { func_ref, .. } => {
                let used = self.symbol(&self.dfg.ext_funcs[func_ref].name)?;
                self.graph.address_of(used)
            }
            Data::UnaryGlobalValue {
                opcode,
                global_value,
            } => self.read_symbol(opcode, global_value)?,
            Data::ExceptionHandlerAddress { block, imm, .. } => {
                self.handler_address(block, imm.bits())?
            }
            _ => return self.refuse_foreign(data.opcode()),
        })
    }

    fn check_register_access(&mut self, opcode: Opcode) -> Result<()> {
        if !matches!(opcode, Opcode::GetPinnedReg | Opcode::SetPinnedReg) {
            self.graph.function.frame.is_inspected = true;
        } else if !self.graph.target.settings.has_pinned_register {
            return refuse(
                self.graph.origin,
                format!("`{opcode}` needs the setting `enable_pinned_reg`"),
            );
        }
        Ok(())
    }

    #[inline(never)]
    fn read_effect(&mut self, data: &Data) -> Result<()> {
        let (kind, operand, code) = match *data {
            Data::BranchTable { arg, .. } => (Kind::BrTable, self.node(arg), None),
            Data::Trap { code, .. } => (Kind::Trap, Node::NONE, Some(code)),
            Data::CondTrap { opcode, arg, code } => {
                let condition = self.node(arg);
                let mut condition = self.graph.truth(condition);
                if opcode == Opcode::Trapz {
                    let zero = self.graph.number(self.graph.type_of(condition), 0);
                    condition = self.graph.icmp(I8, IntCC::Equal, condition, zero);
                }
                (Kind::Trapnz, condition, Some(code))
            }
            Data::MultiAry { ref args, .. } => {
                return self.read_return(args.as_slice(&self.dfg.value_lists));
            }
            Data::StoreNoOffset { args, flags, .. } => {
                let [value, address] = args.map(|value| self.node(value));
                self.read_atomic(
                    self.graph.type_of(value),
                    data,
                    [address, value, Node::NONE],
                    flags,
                );
                return Ok(());
            }
            Data::Unary {
                opcode: opcode @ Opcode::SetPinnedReg,
                arg,
            } => {
                self.check_register_access(opcode)?;
                (Kind::SetPinnedReg, self.node(arg), None)
            }
            Data::NullAry {
                opcode: Opcode::SequencePoint,
            } => return Ok(()),
            Data::NullAry { opcode } => return self.apply(opcode, I64, &[], 0).map(drop),
            _ => return self.refuse_foreign(data.opcode()),
        };
        self.graph.trapping(code, |graph| {
            graph.make(Operation::new(kind, I64, &[operand]))
        });
        Ok(())
    }

    #[inline]
    fn address(&mut self, node: Node) -> Node {
        if self.graph.type_of(node) == I64 {
            node
        } else {
            self.graph.uextend(I64, node)
        }
    }

    fn is_big_endian(&self, flags: MemFlags) -> bool {
        self.dfg.mem_flags[flags].explicit_endianness() == Some(Endianness::Big)
    }

    /// Reverses the bytes of each lane, if the access is big-endian.
    #[inline]
    fn in_order(&mut self, flags: MemFlags, value: Node) -> Node {
        if self.is_big_endian(flags) {
            self.reversed(value)
        } else {
            value
        }
    }

    #[cold]
    fn reversed(&mut self, value: Node) -> Node {
        let ty = self.graph.type_of(value);
        if ty.lane_type() == I8 {
            return value;
        }
        let bits = self.graph.bitcast(ty.as_int(), value);
        let reversed = self.graph.bswap(ty.as_int(), bits);
        self.graph.bitcast(ty, reversed)
    }

    #[inline]
    fn read_load(
        &mut self,
        opcode: Opcode,
        ty: Type,
        address: Value,
        flags: MemFlags,
        offset: i64,
    ) -> Node {
        let (loaded, widening) = match opcode {
            Opcode::Uload8 => (I8, Kind::Uextend),
            Opcode::Sload8 => (I8, Kind::Sextend),
            Opcode::Uload16 => (I16, Kind::Uextend),
            Opcode::Sload16 => (I16, Kind::Sextend),
            Opcode::Uload32 => (I32, Kind::Uextend),
            Opcode::Sload32 => (I32, Kind::Sextend),
            Opcode::Uload8x8 => (I8X8, Kind::UwidenLow),
            Opcode::Sload8x8 => (I8X8, Kind::SwidenLow),
            Opcode::Uload16x4 => (I16X4, Kind::UwidenLow),
            Opcode::Sload16x4 => (I16X4, Kind::SwidenLow),
            Opcode::Uload32x2 => (I32X2, Kind::UwidenLow),
            Opcode::Sload32x2 => (I32X2, Kind::SwidenLow),
            _ => (ty, Kind::Nop),
        };
        let address = self.node(address);
        let (address, details) = (self.address(address), self.dfg.mem_flags[flags]);
        let load = Operation::new(Kind::Load, loaded, &[address])
            .with_offset(offset)
            .with_lane(details.readonly().into());
        let mut value = self
            .graph
            .trapping(details.trap_code(), |graph| graph.make_inline(load));
        if details.explicit_endianness() == Some(Endianness::Big) {
            value = self.reversed(value);
        }
        if widening == Kind::Nop {
            return value;
        } else if lane_count(ty) > 1 {
            value = self
                .graph
                .widen(loaded.by(2).expect("it is half a vector"), value);
        }
        self.graph.make(Operation::new(widening, ty, &[value]))
    }

    #[inline]
    fn read_store(
        &mut self,
        opcode: Opcode,
        value: Value,
        address: Value,
        flags: MemFlags,
        offset: i64,
    ) {
        let (mut value, address) = (self.node(value), self.node(address));
        let ty = match opcode {
            Opcode::Istore8 => I8,
            Opcode::Istore16 => I16,
            Opcode::Istore32 => I32,
            _ => self.graph.type_of(value),
        };
        if self.is_big_endian(flags)
            || opcode != Opcode::Store && byte_count(self.graph.type_of(value)) > 8
        {
            if opcode != Opcode::Store {
                value = self.graph.ireduce(ty, value);
            }
            value = self.in_order(flags, value);
        }
        let address = self.address(address);
        self.graph
            .trapping(self.dfg.mem_flags[flags].trap_code(), |graph| {
                graph.make_inline(
                    Operation::new(Kind::Store, ty, &[value, address]).with_offset(offset),
                )
            });
    }

    /// The byte order matters only if the lanes change size.
    fn read_bitcast(&mut self, ty: Type, value: Node, flags: MemFlags) -> Node {
        if lane_count(ty) == lane_count(self.graph.type_of(value)) {
            return self.graph.bitcast(ty, value);
        }
        let stored = self.in_order(flags, value);
        let loaded = self.graph.bitcast(ty, stored);
        self.in_order(flags, loaded)
    }

    fn read_atomic(
        &mut self,
        ty: Type,
        data: &Data,
        [address, x, y]: [Node; 3],
        flags: MemFlags,
    ) -> Node {
        let address = self.address(address);
        let is_reversed = self.is_big_endian(flags) && ty != I8;
        let mut stored = |value: Node| {
            if value == Node::NONE {
                value
            } else {
                self.in_order(flags, value)
            }
        };
        let operation = match *data {
            Data::AtomicRmw { op, .. } => Operation::new(Kind::AtomicRmw, ty, &[address, x])
                .with_rmw(op)
                .with_bits(is_reversed.into()),
            Data::AtomicCas { .. } => {
                Operation::new(Kind::AtomicCas, ty, &[address, stored(x), stored(y)])
            }
            Data::StoreNoOffset { .. } => {
                Operation::new(Kind::AtomicStore, ty, &[stored(x), address])
            }
            _ => Operation::new(Kind::AtomicLoad, ty, &[address]),
        };
        let old = self
            .graph
            .trapping(self.dfg.mem_flags[flags].trap_code(), |graph| {
                graph.make(operation)
            });
        if operation.kind == Kind::AtomicStore {
            old
        } else {
            self.in_order(flags, old)
        }
    }
}

fn bits_of(constant: &ir::ConstantData) -> u128 {
    constant
        .iter()
        .rev()
        .fold(0, |bits, &byte| bits << 8 | u128::from(byte))
}
