//! Generated inputs: many small functions, and large ones of the shapes that compilers choke on.

use super::{fastest, memory, per_instruction};
use crate::backend::{Backend, CPUS};
use crate::table::Table;
use crate::unit::{ENTRY, Unit};
use anyhow::Result;
use clap::ValueEnum;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{F64, I32, I64};
use cranelift_codegen::ir::{
    AbiParam, Block, BlockArg, ExtFuncData, ExternalName, InstBuilder, JumpTableData, MemFlagsData,
    Signature, StackSlotData, StackSlotKind, Value,
};
use cranelift_codegen::isa::CallConv;
use cranelift_codegen::settings::OptLevel;
use cranelift_frontend::FunctionBuilder;
use itertools::{Itertools, chain};
use powerlift_fuzz::build_function;

const FLAGS: MemFlagsData = MemFlagsData::trusted();

#[derive(clap::Args)]
pub struct Arguments {
    /// The shapes [default: all].
    shapes: Vec<Shape>,
    /// About the most instructions in the smaller function of each shape.
    #[arg(long, default_value_t = 100_000, value_parser = clap::value_parser!(u32).range(100..=130_000))]
    size: u32,
    /// Also measures Cranelift, which takes very long on some shapes.
    #[arg(long)]
    cranelift: bool,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Shape {
    HugeBlock,
    Chain,
    NestedLoops,
    JumpTable,
    Interpreter,
    Parameters,
    Calls,
    Constants,
    StackSlots,
    FarBranches,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let table = Table::new(
        "Time and peak heap per instruction, and their growth at ten times the size",
        [
            "shape",
            "instructions",
            "ns",
            "ns at 10x",
            "growth",
            "bytes",
            "bytes at 10x",
            "growth",
        ],
    );
    let shapes = if arguments.shapes.is_empty() {
        Shape::value_variants()
    } else {
        &arguments.shapes
    };
    for &shape in shapes {
        let units = [1, 10].map(|scale| shape.unit(scale * arguments.size as usize));
        for backend in chain!(
            CPUS.map(Backend::Powerlift),
            arguments.cranelift.then_some(Backend::Cranelift)
        ) {
            let times = fastest(3, units.each_ref(), |unit| {
                crate::heap::give_back();
                Ok(backend.compile(unit, OptLevel::None)?.1)
            })?;
            let times = [0, 1].map(|n| per_instruction(times[n], &units[n]));
            let bytes =
                |unit| anyhow::Ok(memory::peak(backend, unit)? / unit.instructions() as f64);
            let cells = [times, [bytes(&units[0])?, bytes(&units[1])?]]
                .into_iter()
                .flat_map(|[small, large]| {
                    [
                        format!("{small:.0}"),
                        format!("{large:.0}"),
                        format!("{:.2}", large / small),
                    ]
                });
            table.row(
                &format!("{shape:?}, {backend}"),
                chain!([units[0].instructions().to_string()], cells),
            );
        }
    }
    Ok(())
}

/// A pointer and a number in, and a number out.
fn signature() -> Signature {
    Signature {
        params: vec![AbiParam::new(I64); 2],
        returns: vec![AbiParam::new(I64)],
        call_conv: CallConv::SystemV,
    }
}

/// Ten thousand functions of ten instructions.
pub fn small_functions() -> Unit {
    let function = |n: i32| {
        build_function(&format!("f{n}"), signature(), |builder, params| {
            let (pointer, number) = (params[0], params[1]);
            let loaded = builder.ins().load(I64, FLAGS, pointer, n % 64 * 8);
            let scaled = builder.ins().imul_imm_s(loaded, i64::from(n));
            let sum = builder.ins().iadd(scaled, number);
            builder.ins().store(FLAGS, sum, pointer, 0);
            let is_less = builder.ins().icmp(IntCC::SignedLessThan, sum, loaded);
            let least = builder.ins().select(is_less, sum, loaded);
            let result = builder.ins().bxor_imm_s(least, 255);
            builder.ins().return_(&[result]);
        })
    };
    Unit::new("ten instructions", (0..10_000).map(function).collect())
}

impl Shape {
    fn unit(self, size: usize) -> Unit {
        let function = build_function(ENTRY, signature(), |builder, params| {
            let mut body = Body {
                builder,
                pointer: params[0],
                number: params[1],
            };
            let result = match self {
                Self::HugeBlock => body.huge_block(size / 2),
                Self::Chain => body.chain(size / 4),
                Self::NestedLoops => body.nested_loops(size / 5),
                Self::JumpTable => body.interpreter(size / 20, 1),
                Self::Interpreter => body.interpreter(size / 20, 300),
                Self::Parameters => body.parameters(size / 20),
                Self::Calls => body.calls(size / 2),
                Self::Constants => body.constants(size / 4),
                Self::StackSlots => body.stack_slots(size / 5),
                Self::FarBranches => body.far_branches(size / 5),
            };
            body.builder.ins().return_(&[result]);
        });
        Unit::new(&format!("{self:?}"), vec![function])
    }
}

/// Each method appends a shape with `count` repeated parts, and returns its result.
struct Body<'a, 'function> {
    builder: &'a mut FunctionBuilder<'function>,
    pointer: Value,
    number: Value,
}

impl Body<'_, '_> {
    fn load(&mut self, index: usize) -> Value {
        self.builder
            .ins()
            .load(I64, FLAGS, self.pointer, (index % 1024 * 8) as i32)
    }

    fn loads(&mut self, count: usize) -> Vec<Value> {
        (0..count).map(|index| self.load(index)).collect()
    }

    fn sum(&mut self, values: &[Value]) -> Value {
        values.iter().fold(self.number, |sum, &value| {
            self.builder.ins().iadd(sum, value)
        })
    }

    /// A block with one parameter.
    fn block(&mut self) -> (Block, Value) {
        let block = self.builder.create_block();
        (block, self.builder.append_block_param(block, I64))
    }

    /// Branches to `target` with `argument` if `condition` holds, and goes on in a new block.
    fn branch(&mut self, condition: Value, target: Block, arguments: &[Value]) {
        let next = self.builder.create_block();
        self.builder
            .ins()
            .brif(condition, target, &block_args(arguments), next, &[]);
        self.builder.switch_to_block(next);
    }

    fn enter(&mut self, block: Block, arguments: &[Value]) {
        self.builder.ins().jump(block, &block_args(arguments));
        self.builder.switch_to_block(block);
    }

    fn huge_block(&mut self, count: usize) -> Value {
        let mut live = self.loads(40);
        for n in 0..count {
            let product = self
                .builder
                .ins()
                .imul(live[n * 7 % 40], live[(n * 11 + 3) % 40]);
            live[n % 40] = self.builder.ins().iadd(live[n % 40], product);
        }
        self.sum(&live)
    }

    fn chain(&mut self, count: usize) -> Value {
        let (exit, result) = self.block();
        let mut sum = self.number;
        for n in 0..count {
            let loaded = self.load(n);
            sum = self.builder.ins().iadd(sum, loaded);
            let is_done = self.builder.ins().icmp(IntCC::Equal, sum, self.number);
            self.branch(is_done, exit, &[loaded]);
        }
        self.enter(exit, &[sum]);
        result
    }

    fn nested_loops(&mut self, count: usize) -> Value {
        let heads = (0..count).map(|_| self.block()).collect_vec();
        let mut carried = self.number;
        for &(head, parameter) in &heads {
            self.enter(head, &[carried]);
            carried = self.builder.ins().bxor(parameter, self.number);
        }
        for &(head, counter) in heads.iter().rev() {
            carried = self.builder.ins().isub(counter, carried);
            let again = self
                .builder
                .ins()
                .icmp(IntCC::UnsignedLessThan, carried, self.number);
            self.branch(again, head, &[carried]);
        }
        carried
    }

    /// A dispatch loop, throughout which `live` values stay alive.
    fn interpreter(&mut self, count: usize, live: usize) -> Value {
        let live = self.loads(live);
        let (head, state) = self.block();
        self.enter(head, &[self.number]);
        let blocks = (0..=count)
            .map(|_| self.builder.create_block())
            .collect_vec();
        let calls = blocks
            .iter()
            .map(|&block| self.builder.func.dfg.block_call(block, &[]))
            .collect_vec();
        let table = self
            .builder
            .create_jump_table(JumpTableData::new(calls[0], &calls[1..]));
        let opcode = self.builder.ins().load(I32, FLAGS, state, 0);
        self.builder.ins().br_table(opcode, table);
        for (n, &handler) in blocks[1..].iter().enumerate() {
            self.builder.switch_to_block(handler);
            let product = self
                .builder
                .ins()
                .imul(live[n % live.len()], live[n * 7 % live.len()]);
            let next = self.builder.ins().iadd(state, product);
            self.builder.ins().jump(head, &[next.into()]);
        }
        self.builder.switch_to_block(blocks[0]);
        self.sum(&live)
    }

    /// A loop whose parameters all change places on each trip.
    fn parameters(&mut self, count: usize) -> Value {
        let head = self.builder.create_block();
        let mut parameters = (0..count)
            .map(|_| self.builder.append_block_param(head, I64))
            .collect_vec();
        let initial = self.loads(count);
        self.enter(head, &initial);
        parameters.rotate_left(1);
        self.branch(parameters[0], head, &parameters);
        self.sum(&parameters)
    }

    fn calls(&mut self, count: usize) -> Value {
        let (name, signature) = (
            ExternalName::testcase("callee"),
            self.builder.import_signature(signature()),
        );
        let callee = self.builder.import_function(ExtFuncData {
            name,
            signature,
            colocated: true,
            patchable: false,
        });
        let mut results = Vec::new();
        for _ in 0..count {
            let call = self
                .builder
                .ins()
                .call(callee, &[self.pointer, self.number]);
            results.push(self.builder.inst_results(call)[0]);
        }
        self.sum(&results)
    }

    fn constants(&mut self, count: usize) -> Value {
        let mut float = self.builder.ins().load(F64, FLAGS, self.pointer, 0);
        let mut integer = self.number;
        for n in 1..=count as i64 {
            let constant = self.builder.ins().f64const(n as f64 / 7.0);
            float = self.builder.ins().fadd(float, constant);
            integer = self
                .builder
                .ins()
                .imul_imm_s(integer, n.wrapping_mul(0x1e37_79b9_7f4a_7c15));
        }
        self.builder.ins().store(FLAGS, float, self.pointer, 0);
        integer
    }

    fn stack_slots(&mut self, count: usize) -> Value {
        let data = StackSlotData::new(StackSlotKind::ExplicitSlot, 8, 3);
        let slots = (0..count)
            .map(|_| self.builder.create_sized_stack_slot(data.clone()))
            .collect_vec();
        for &slot in &slots {
            let address = self.builder.ins().stack_addr(I64, slot, 0);
            self.builder.ins().store(FLAGS, self.number, address, 0);
        }
        slots.iter().fold(self.number, |sum, &slot| {
            let address = self.builder.ins().stack_addr(I64, slot, 0);
            let loaded = self.builder.ins().load(I64, FLAGS, address, 0);
            self.builder.ins().iadd(sum, loaded)
        })
    }

    /// Two runs of blocks. Each branch of the first skips half of the function, in any layout.
    fn far_branches(&mut self, count: usize) -> Value {
        let targets = (0..count)
            .map(|_| self.builder.create_block())
            .collect_vec();
        for (n, &target) in targets.iter().enumerate() {
            let condition = self.load(n);
            self.branch(condition, target, &[]);
        }
        for (n, &target) in targets.iter().enumerate() {
            self.enter(target, &[]);
            let loaded = self.load(n);
            self.builder.ins().store(FLAGS, loaded, self.pointer, -8);
        }
        self.number
    }
}

fn block_args(values: &[Value]) -> Vec<BlockArg> {
    values.iter().copied().map(BlockArg::Value).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use cranelift_codegen::{settings, verify_function};

    #[test]
    fn shapes_are_valid_and_grow_with_their_size() {
        let flags = settings::Flags::new(settings::builder());
        for shape in Shape::value_variants() {
            let [small, large] = [4000, 40_000].map(|size| shape.unit(size));
            verify_function(&small.functions[0].1, &flags).unwrap();
            assert!(large.instructions() > 5 * small.instructions(), "{shape:?}");
        }
    }

    #[test]
    fn small_functions_have_ten_instructions() {
        let unit = small_functions();
        assert_eq!(unit.instructions(), 10 * unit.functions.len());
    }
}
