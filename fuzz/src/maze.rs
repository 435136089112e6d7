//! Programs whose control flow has no structure, for the allocator and the assembler.
//!
//! Any block may branch to any other. Each burns fuel, and without fuel only forward edges are taken.

use crate::generate::Choices;
use crate::program::external_name;
use crate::{Program, emit, seeded_bytes};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{F64, I8X16, I32, I64};
use cranelift_codegen::ir::{
    AbiParam, Block, BlockCall, ExceptionTableData, ExceptionTableItem, ExtFuncData, FuncRef,
    Function, InstBuilder, JumpTableData, MemFlagsData, Signature, Type, Value,
};
use cranelift_codegen::isa::CallConv;
use cranelift_frontend::{FunctionBuilder, Variable};

const TYPES: [Type; 3] = [I64, F64, I8X16];
const FUEL: i64 = 40;
const CELLS: u32 = 64;

/// A program in which some blocks have up to `longest` instructions more, to put labels far apart.
pub(crate) fn maze(choices: &mut Choices<'_>, longest: u32) -> Program {
    let signature = Signature {
        params: TYPES.map(AbiParam::new).to_vec(),
        returns: TYPES.map(AbiParam::new).to_vec(),
        call_conv: choices.pick(&[CallConv::SystemV, CallConv::Tail]),
    };
    let callee = emit::function("callee", signature, |builder, parameters| {
        let changed = builder.ins().bnot(parameters[0]);
        builder
            .ins()
            .return_(&[changed, parameters[1], parameters[2]]);
    });
    let entry = emit::function(
        "entry",
        Program::entry_signature(),
        |builder, parameters| {
            Maze::new(builder, choices, &callee, parameters[0]).fill(longest);
        },
    );
    let mut memory = seeded_bytes(choices.any::<u8>().into());
    memory.truncate(16 * CELLS as usize);
    Program {
        functions: vec![callee, entry],
        settings: Vec::new(),
        inputs: vec![memory],
    }
}

struct Maze<'a, 'b, 'c> {
    builder: &'a mut FunctionBuilder<'b>,
    choices: &'a mut Choices<'c>,
    /// For each of [`TYPES`].
    variables: [Vec<Variable>; 3],
    /// The last returns.
    blocks: Vec<Block>,
    fuel: Variable,
    memory: Value,
    callee: FuncRef,
}

impl<'a, 'b, 'c> Maze<'a, 'b, 'c> {
    fn new(
        builder: &'a mut FunctionBuilder<'b>,
        choices: &'a mut Choices<'c>,
        callee: &Function,
        memory: Value,
    ) -> Self {
        let signature = builder.import_signature(callee.signature.clone());
        let mut declare = |ty| {
            (0..=choices.below(16))
                .map(|_| builder.declare_var(ty))
                .collect()
        };
        Self {
            variables: TYPES.map(&mut declare),
            blocks: (0..2 + choices.below(24))
                .map(|_| builder.create_block())
                .collect(),
            fuel: builder.declare_var(I64),
            callee: builder.import_function(ExtFuncData {
                name: external_name(callee),
                signature,
                colocated: true,
                patchable: false,
            }),
            builder,
            choices,
            memory,
        }
    }

    fn fill(mut self, longest: u32) {
        let (flags, memory) = (MemFlagsData::trusted(), self.memory);
        let variables = self.variables.clone().into_iter().zip(TYPES);
        let cells: Vec<_> = variables
            .flat_map(|(variables, ty)| variables.into_iter().map(move |variable| (variable, ty)))
            .zip((0..).step_by(16))
            .collect();
        for &((variable, ty), offset) in &cells {
            let value = self.builder.ins().load(ty, flags, memory, offset);
            self.builder.def_var(variable, value);
        }
        let fuel = self.builder.ins().iconst(I64, FUEL);
        self.builder.def_var(self.fuel, fuel);
        self.builder.ins().jump(self.blocks[0], &[]);

        let exit = self.blocks.len() - 1;
        for index in 0..exit {
            self.builder.switch_to_block(self.blocks[index]);
            if self.choices.percent(10) {
                self.builder.set_cold_block(self.blocks[index]);
            }
            (0..self.choices.below(10)).for_each(|_| self.statement());
            if self.choices.percent(30) {
                self.rotate();
            }
            if longest != 0 && self.choices.percent(15) {
                self.lengthen(longest);
            }
            self.terminator(index);
        }

        self.builder.switch_to_block(self.blocks[exit]);
        for ((variable, _), offset) in cells {
            if !self.choices.percent(30) {
                let value = self.builder.use_var(variable);
                self.builder.ins().store(flags, value, memory, offset);
            }
        }
        let fuel = self.builder.use_var(self.fuel);
        self.builder.ins().return_(&[fuel]);
    }

    fn variable(&mut self, ty: Type) -> Variable {
        let kind = TYPES.iter().position(|&other| other == ty);
        (self.choices).pick(&self.variables[kind.expect("one of the types")])
    }

    fn read(&mut self, ty: Type) -> Value {
        let variable = self.variable(ty);
        self.builder.use_var(variable)
    }

    fn write(&mut self, value: Value) {
        let variable = self.variable(self.builder.func.dfg.value_type(value));
        self.builder.def_var(variable, value);
    }

    fn statement(&mut self) {
        let (ty, offset) = (self.choices.pick(&TYPES), 16 * self.choices.below(CELLS));
        let (flags, memory, offset) = (MemFlagsData::trusted(), self.memory, offset as i32);
        let [x, y, integer] = [ty, ty, I64].map(|ty| self.read(ty));
        let value = match self.choices.below(10) {
            0 | 1 => x,
            2 => self.builder.ins().load(ty, flags, memory, offset),
            3 => {
                self.builder.ins().store(flags, x, memory, offset);
                return;
            }
            4 => emit::constant(self.builder, ty, self.choices.bits(ty)),
            5 => self.builder.ins().select(integer, x, y),
            6 => {
                let arguments = TYPES.map(|ty| self.read(ty));
                let call = self.builder.ins().call(self.callee, &arguments);
                self.choices.pick(self.builder.inst_results(call))
            }
            _ if ty == F64 => self.builder.ins().fcopysign(x, y),
            _ => self.builder.ins().isub(x, y),
        };
        self.write(value);
    }

    /// Makes a long cycle among the arguments of the next jump, some of which are in slots.
    fn rotate(&mut self) {
        let ring = self.variables[self.choices.below(3) as usize].clone();
        let values: Vec<_> = ring.iter().map(|&v| self.builder.use_var(v)).collect();
        for (&variable, &value) in ring.iter().zip(values.iter().cycle().skip(1)) {
            self.builder.def_var(variable, value);
        }
    }

    fn lengthen(&mut self, longest: u32) {
        let (step, variable) = (self.read(I64), self.variable(I64));
        let mut value = self.builder.use_var(variable);
        for _ in 0..self.choices.below(longest) {
            value = self.builder.ins().rotl(value, step);
        }
        self.builder.def_var(variable, value);
    }

    fn terminator(&mut self, index: usize) {
        let (next, later) = (
            self.blocks[index + 1],
            self.choices.pick(&self.blocks[index + 1..]),
        );
        let (anywhere, value) = (self.choices.pick(&self.blocks), self.read(I64));
        let fuel = self.builder.use_var(self.fuel);
        let fuel = self.builder.ins().iadd_imm_s(fuel, -1);
        self.builder.def_var(self.fuel, fuel);
        let has_fuel = (self.builder.ins()).icmp_imm_s(IntCC::SignedGreaterThan, fuel, 0);
        match self.choices.below(8) {
            0 => self.builder.ins().jump(next, &[]),
            1 => self.builder.ins().brif(value, next, &[], later, &[]),
            2 => {
                let bit = (self.builder.ins()).band_imm_u(value, 1 << self.choices.below(64));
                self.builder.ins().brif(bit, later, &[], next, &[])
            }
            3 => {
                let [low, beyond] = [3, 7].map(|mask| self.builder.ins().iconst(I64, mask));
                let entry = self.builder.ins().band(value, low);
                let entry = self.builder.ins().select(has_fuel, entry, beyond);
                let entry = self.builder.ins().ireduce(I32, entry);
                let targets = [(); 4].map(|()| self.choices.pick(&self.blocks));
                let (default, targets) = (self.edge(next), targets.map(|block| self.edge(block)));
                let table = (self.builder).create_jump_table(JumpTableData::new(default, &targets));
                self.builder.ins().br_table(entry, table)
            }
            4 => {
                let arguments = TYPES.map(|ty| self.read(ty));
                let (normal, handler) = (self.edge(next), self.edge(anywhere));
                let dfg = &mut self.builder.func.dfg;
                let signature = dfg.ext_funcs[self.callee].signature;
                let handlers = [ExceptionTableItem::Default(handler)];
                let table = (dfg.exception_tables)
                    .push(ExceptionTableData::new(signature, normal, handlers));
                self.builder.ins().try_call(self.callee, &arguments, table)
            }
            _ => self.builder.ins().brif(has_fuel, anywhere, &[], next, &[]),
        };
    }

    fn edge(&mut self, block: Block) -> BlockCall {
        self.builder.func.dfg.block_call(block, &[])
    }
}
