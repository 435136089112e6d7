//! Runs CLIF one instruction at a time, and refuses to read memory that was never written.

use super::integer;
use super::operations::{evaluate, in_byte_order, widen};
use crate::operation::accessed_type;
use crate::program::external_name;
use crate::throw::is_thrower;
use crate::{Outcome, Program};
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{
    ArgumentPurpose, Block, BlockArg, BlockCall, ExternalName, Function, Inst,
    InstructionData as Data, LibCall, Opcode::*, StackSlot, Value,
};
use powerlift_runner::{Failure, Runner};
use std::ops::Range;

/// Far more than a generated program executes.
const MOST_STEPS: u64 = 50_000_000;

/// The outcome of a program for one input.
pub fn interpret(program: &Program, input: &[u8]) -> Outcome {
    let memory = input.iter().copied().map(Some).collect();
    let mut machine = Machine {
        functions: &program.functions,
        memory,
        steps: 0,
        handler: 0,
    };
    let results = machine.call(program.entry(), vec![Runner::MEMORY_ADDRESS.into(), 0]);
    Outcome {
        result: results.map(|results| results[0] as u64),
        memory: machine
            .memory
            .into_iter()
            .flatten()
            .take(input.len())
            .collect(),
    }
}

struct Machine<'a> {
    /// A function's address is its index.
    functions: &'a [Function],
    /// The program's memory, where a [`Runner`] has it, and then the stack, which grows upwards.
    memory: Vec<Option<u8>>,
    steps: u64,
    /// The handler that the latest call has thrown to, or 0.
    handler: usize,
}

struct Frame<'a> {
    function: &'a Function,
    values: SecondaryMap<Value, u128>,
    slots: SecondaryMap<StackSlot, u128>,
}

impl Frame<'_> {
    fn get(&self, value: Value) -> u128 {
        self.values[self.function.dfg.resolve_aliases(value)]
    }

    fn set(&mut self, values: &[Value], bits: &[u128]) {
        for (&value, &bits) in values.iter().zip(bits) {
            self.values[value] = bits;
        }
    }

    fn edge(&self, target: BlockCall, returned: &[u128]) -> Step {
        let pool = &self.function.dfg.value_lists;
        let arguments = target.args(pool).map(|argument| match argument {
            BlockArg::Value(value) => self.get(value),
            BlockArg::TryCallRet(index) | BlockArg::TryCallExn(index) => returned[index as usize],
        });
        Step::Jump(target.block(pool), arguments.collect())
    }
}

enum Step {
    Next,
    Jump(Block, Vec<u128>),
    Return(Vec<u128>),
}

fn undefined(what: impl ToString) -> Failure {
    Failure::Crash(what.to_string())
}

impl Machine<'_> {
    fn call(&mut self, index: usize, mut arguments: Vec<u128>) -> Result<Vec<u128>, Failure> {
        let function = self
            .functions
            .get(index)
            .ok_or_else(|| undefined("a call of no function"))?;
        if is_thrower(&external_name(function)) {
            self.handler = arguments.remove(0) as usize;
            return Ok(arguments);
        }
        let callers_stack = self.memory.len();
        let mut frame = Frame {
            function,
            values: SecondaryMap::new(),
            slots: SecondaryMap::new(),
        };
        for (slot, data) in &function.sized_stack_slots {
            frame.slots[slot] = self.allocate(data.size);
        }
        for (argument, parameter) in arguments.iter_mut().zip(&function.signature.params) {
            if let ArgumentPurpose::StructArgument(bytes) = parameter.purpose {
                let original = std::mem::replace(argument, self.allocate(bytes));
                self.library_call(LibCall::Memcpy, &[*argument, original, bytes.into()])?;
            }
        }
        let mut block = function
            .layout
            .entry_block()
            .expect("the function is verified");
        loop {
            frame.set(function.dfg.block_params(block), &arguments);
            for inst in function.layout.block_insts(block) {
                match self.step(&mut frame, inst)? {
                    Step::Next => {}
                    Step::Jump(target, passed) => (block, arguments) = (target, passed),
                    Step::Return(results) => {
                        self.memory.truncate(callers_stack);
                        return Ok(results);
                    }
                }
            }
        }
    }

    fn step(&mut self, frame: &mut Frame<'_>, inst: Inst) -> Result<Step, Failure> {
        self.steps += 1;
        if self.steps > MOST_STEPS {
            return Err(undefined("a run without end"));
        }
        let dfg = &frame.function.dfg;
        let (data, arguments) = (dfg.insts[inst], dfg.inst_args(inst));
        let operands = std::array::from_fn(|n| arguments.get(n).map_or(0, |&v| frame.get(v)));
        let all_operands = || arguments.iter().map(|&value| frame.get(value)).collect();
        let results = match data {
            Data::Jump { destination, .. } => return Ok(frame.edge(destination, &[])),
            Data::Brif { blocks, .. } => {
                return Ok(frame.edge(blocks[usize::from(operands[0] == 0)], &[]));
            }
            Data::BranchTable { table, .. } => {
                let table = &dfg.jump_tables[table];
                let entry = table.as_slice().get(operands[0] as usize).copied();
                return Ok(frame.edge(entry.unwrap_or(table.default_block()), &[]));
            }
            Data::MultiAry { .. } => return Ok(Step::Return(all_operands())),
            Data::Trap { code, .. } => return Err(Failure::Trap(code)),
            Data::CondTrap { opcode, code, .. } if (operands[0] == 0) == (opcode == Trapz) => {
                return Err(Failure::Trap(code));
            }
            Data::CondTrap { .. }
            | Data::NullAry {
                opcode: Fence | Nop,
                ..
            } => [0; 2],
            Data::StackAddr {
                stack_slot, offset, ..
            } => [
                frame.slots[stack_slot].wrapping_add_signed(i64::from(offset).into()),
                0,
            ],
            Data::FuncAddr { func_ref, .. } => {
                [self.find(&dfg.ext_funcs[func_ref].name)? as u128, 0]
            }
            // A handler's address is its number, from 1.
            Data::ExceptionHandlerAddress { imm, .. } => [imm.bits() as u128 + 1, 0],
            _ if data.opcode().is_call() => {
                let returned = self.make_call(frame.function, data, all_operands())?;
                let handler = std::mem::take(&mut self.handler).checked_sub(1);
                frame.set(dfg.inst_results(inst), &returned);
                return Ok(match data.exception_table() {
                    Some(table) => {
                        let table = &dfg.exception_tables[table];
                        let thrown = handler.map(|index| &table.all_branches()[index]);
                        frame.edge(*thrown.unwrap_or(table.normal_return()), &returned)
                    }
                    None if data.opcode().is_return() => Step::Return(returned),
                    None => Step::Next,
                });
            }
            _ if data.opcode().can_load() || data.opcode().can_store() => {
                [self.access(frame.function, inst, operands)?, 0]
            }
            Data::NullAry { opcode, .. }
            | Data::UnaryGlobalValue { opcode, .. }
            | Data::DynamicStackAddr { opcode, .. }
            | Data::Unary {
                opcode: opcode @ SetPinnedReg,
                ..
            } => {
                return Err(undefined(format!("{opcode} depends on the machine")));
            }
            _ => evaluate(dfg, inst, operands).map_err(Failure::Trap)?,
        };
        frame.set(dfg.inst_results(inst), &results);
        Ok(Step::Next)
    }

    fn make_call(
        &mut self,
        caller: &Function,
        data: Data,
        mut arguments: Vec<u128>,
    ) -> Result<Vec<u128>, Failure> {
        let callee = match data {
            Data::Call { func_ref, .. } | Data::TryCall { func_ref, .. } => {
                match &caller.dfg.ext_funcs[func_ref].name {
                    &ExternalName::LibCall(routine) => {
                        return self.library_call(routine, &arguments);
                    }
                    name => self.find(name)?,
                }
            }
            _ => arguments.remove(0) as usize,
        };
        self.call(callee, arguments)
    }

    fn find(&self, name: &ExternalName) -> Result<usize, Failure> {
        let index = self
            .functions
            .iter()
            .position(|f| external_name(f) == *name);
        index.ok_or_else(|| undefined(format!("{} is not defined", name.display(None))))
    }

    fn library_call(&mut self, routine: LibCall, arguments: &[u128]) -> Result<Vec<u128>, Failure> {
        let (LibCall::Memset | LibCall::Memcpy | LibCall::Memmove, &[to, from, length]) =
            (routine, arguments)
        else {
            return Err(undefined(format!("{routine} is not defined")));
        };
        let outside = || undefined("a bulk operation outside memory");
        let destination = self.range(to as u64, length as usize).ok_or_else(outside)?;
        if routine == LibCall::Memset {
            self.memory[destination].fill(Some(from as u8));
        } else {
            let source = self
                .range(from as u64, length as usize)
                .ok_or_else(outside)?;
            self.memory.copy_within(source, destination.start);
        }
        Ok(vec![to])
    }

    /// Performs a load, a store or both, and returns what was loaded.
    fn access(
        &mut self,
        function: &Function,
        inst: Inst,
        [x, y, z]: [u128; 3],
    ) -> Result<u128, Failure> {
        let (dfg, data) = (&function.dfg, function.dfg.insts[inst]);
        let (opcode, held) = (data.opcode(), dfg.ctrl_typevar(inst));
        let ty = accessed_type(opcode, held);
        let flags = dfg.mem_flags[data.memflags().expect("an access has flags")];
        let order = flags.explicit_endianness();
        let base = if opcode.can_load() { x } else { y } as u64;
        let address = base.wrapping_add_signed(data.load_store_offset().unwrap_or(0).into());
        let range = (self.range(address, ty.bytes() as usize)).ok_or_else(|| {
            flags
                .trap_code()
                .map_or(undefined("an access outside memory"), Failure::Trap)
        })?;
        let bytes = &mut self.memory[range];

        let mut old = 0;
        if opcode.can_load() {
            let stored = bytes
                .iter()
                .rev()
                .try_fold(0, |bits, &byte| Some(bits << 8 | u128::from(byte?)));
            old = in_byte_order(
                ty,
                stored.ok_or_else(|| undefined("a load of unwritten memory"))?,
                order,
            );
        }
        let new = match data {
            Data::AtomicRmw { op, .. } => integer::modify(op, old, y, ty.bits()),
            Data::AtomicCas { .. } => {
                if old == y {
                    z
                } else {
                    old
                }
            }
            _ if opcode.can_store() => x,
            _ => {
                let is_signed = matches!(
                    opcode,
                    Sload8 | Sload16 | Sload32 | Sload8x8 | Sload16x4 | Sload32x2
                );
                return Ok(widen(
                    ty,
                    dfg.value_type(dfg.first_result(inst)),
                    old,
                    0,
                    is_signed,
                ));
            }
        };
        for (byte, new) in bytes
            .iter_mut()
            .zip(in_byte_order(ty, new, order).to_le_bytes())
        {
            *byte = Some(new);
        }
        Ok(old)
    }

    fn range(&self, address: u64, bytes: usize) -> Option<Range<usize>> {
        let start = address.checked_sub(Runner::MEMORY_ADDRESS)? as usize;
        let end = start.checked_add(bytes)?;
        (end <= self.memory.len()).then_some(start..end)
    }

    fn allocate(&mut self, bytes: u32) -> u128 {
        let start = self.memory.len().next_multiple_of(16);
        self.memory.resize(start + bytes as usize, None);
        (Runner::MEMORY_ADDRESS + start as u64).into()
    }
}
