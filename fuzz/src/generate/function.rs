//! A function under construction: its variables, its statements, and what it records.

use super::choices::Choices;
use super::loops::LoopExits;
use super::memory::Region;
use super::{Generator, LOG_BYTES, Layout};
use crate::{Family, emit};
use cranelift_codegen::ir::{
    ArgumentPurpose, Function, InstBuilder, MemFlagsData, Signature, Type, Value, types::*,
};
use cranelift_frontend::{FunctionBuilder, Variable};
use std::collections::HashSet;

/// No statement starts once a function has this many instructions.
const MOST_INSTRUCTIONS: usize = 500;
/// How deep branches and loops nest.
const MOST_NESTING: u32 = 4;
/// How often one instruction of a function may run in one call, callees' counted.
pub const MOST_REPEATS: u32 = 1200;

/// A finished function, which later ones may call.
pub struct Callee {
    pub function: Function,
    /// How often its busiest instruction runs in one call.
    pub repeats: u32,
}

pub struct Body<'a, 'bytes, 'function> {
    pub generator: &'a Generator,
    pub choices: &'a mut Choices<'bytes>,
    pub layout: &'a Layout,
    pub callees: &'a [Callee],
    pub builder: &'a mut FunctionBuilder<'function>,
    /// The address of the program's memory.
    pub memory: Value,
    /// An i64 that the compiler cannot know to be zero.
    pub zero: Value,
    pub variables: Vec<(Variable, Type)>,
    /// Values that dominate the current block, for a second use.
    pub recent: Vec<Value>,
    /// Floats that may be a NaN of the machine's choice.
    pub unsettled: HashSet<Value>,
    /// Memory that holds data.
    pub regions: Vec<Region>,
    pub loops: Vec<LoopExits>,
    /// How often the current block may run in one call.
    pub repeats: u32,
    pub most_repeats: u32,
    checksum: Variable,
    nesting: u32,
}

impl<'bytes> Body<'_, 'bytes, '_> {
    pub fn generate(
        generator: &Generator,
        choices: &mut Choices<'bytes>,
        layout: &Layout,
        callees: &[Callee],
        name: &str,
        signature: Signature,
    ) -> Callee {
        let mut repeats = 1;
        let function = emit::function(name, signature, |builder, params| {
            let checksum = builder.declare_var(I64);
            builder.def_var(checksum, params[1]);
            let mut body = Body {
                generator,
                choices,
                layout,
                callees,
                builder,
                memory: params[0],
                zero: params[1],
                variables: Vec::new(),
                recent: Vec::new(),
                unsettled: HashSet::new(),
                regions: vec![Region::at(params[0], LOG_BYTES, layout.data_bytes, true)],
                loops: Vec::new(),
                repeats: 1,
                most_repeats: 1,
                checksum,
                nesting: 0,
            };
            body.fill(params);
            repeats = body.most_repeats;
        });
        Callee { function, repeats }
    }

    fn fill(&mut self, params: &[Value]) {
        self.receive(params);
        self.repeat(40, 3, Self::add_stack_slot);
        let crowd = self.choices.pick(&[60, 75, 85, 97]);
        self.repeat(crowd, 70, |body| {
            let ty = body.palette_type();
            let initial = body.value(ty, 1);
            body.declare(initial);
        });
        self.repeat(88, 40, Self::statement);
        self.record_state();
        self.leave();
    }

    fn receive(&mut self, params: &[Value]) {
        for (index, &param) in params.iter().enumerate().skip(2) {
            match self.builder.func.signature.params[index].purpose {
                ArgumentPurpose::StructArgument(bytes) => {
                    self.regions.push(Region::at(param, 0, bytes, false));
                }
                ArgumentPurpose::StructReturn => self.regions.push(Region::at(param, 0, 16, false)),
                _ => self.declare(param),
            }
        }
    }

    fn declare(&mut self, initial: Value) {
        let ty = self.type_of(initial);
        let variable = self.builder.declare_var(ty);
        let is_reference = self.choices.percent(15) && matches!(ty, I32 | I64);
        if is_reference && self.generator.has(Family::Conventions) {
            self.builder.declare_var_needs_stack_map(variable);
        }
        self.builder.def_var(variable, initial);
        self.variables.push((variable, ty));
    }

    /// Does something up to `most` times, each time with this chance.
    pub fn repeat(&mut self, chance: u32, most: u32, mut action: impl FnMut(&mut Self)) {
        for _ in 0..most {
            let start = self.choices.position();
            if !self.choices.percent(chance)
                || self.builder.func.dfg.num_insts() > MOST_INSTRUCTIONS
            {
                return;
            }
            action(self);
            self.choices.close_span(start);
        }
    }

    /// Runs `inner` for blocks that do not dominate what follows.
    pub fn scoped(&mut self, inner: impl FnOnce(&mut Self)) {
        let outer = (
            self.recent.len(),
            self.regions.len(),
            self.loops.len(),
            self.repeats,
        );
        self.nesting += 1;
        inner(self);
        self.nesting -= 1;
        self.most_repeats = self.most_repeats.max(self.repeats);
        self.recent.truncate(outer.0);
        self.regions.truncate(outer.1);
        self.loops.truncate(outer.2);
        self.repeats = outer.3;
    }

    pub fn statements(&mut self) {
        self.repeat(68, 8, Self::statement);
    }

    fn statement(&mut self) {
        let nests = u32::from(self.nesting < MOST_NESTING);
        let in_loop = u32::from(!self.loops.is_empty());
        let calls = u32::from(!self.callees.is_empty());
        let throws = u32::from(self.layout.thrower.is_some());
        let bulk = u32::from(self.generator.has(Family::Bulk));
        let statement = self.choices.weighted::<fn(&mut Self)>(&[
            (30, Self::record_expression),
            (24, Self::assign_expression),
            (8, Self::effect),
            (5, Self::adjacent_accesses),
            (4, Self::rotate_variables),
            (2, Self::maybe_trap),
            (2, Self::early_return),
            (4 * bulk, Self::bulk_operation),
            (14 * calls, Self::call),
            (6 * throws, Self::maybe_throw),
            (6 * in_loop, Self::leave_iteration),
            (8 * nests, Self::if_else),
            (2 * nests, Self::switch),
            (8 * nests, Self::counted_loop),
            (2 * nests, Self::pointer_loop),
            (4 * nests, Self::indexed_loop),
            (2 * nests, Self::tangle),
        ]);
        statement(self);
    }

    fn record_expression(&mut self) {
        let ty = match self.choices.percent(30) {
            true => self.generator.any_type(self.choices),
            false => self.palette_type(),
        };
        let value = self.value(ty, 3);
        self.record(value);
    }

    fn assign_expression(&mut self) {
        if let Some(&(variable, ty)) = self.choices.pick_any(&self.variables) {
            let value = self.value(ty, 3);
            self.builder.def_var(variable, value);
        }
    }

    /// Keeps a value: in a variable of its type, or in the record.
    pub fn keep(&mut self, value: Value) {
        let variable = self.variable(self.type_of(value));
        match (variable, self.choices.percent(50)) {
            (Some(variable), true) => self.builder.def_var(variable, value),
            _ => self.record(value),
        }
    }

    /// Makes cycles among the arguments of the next jump.
    fn rotate_variables(&mut self) {
        let ty = self.palette_type();
        let count = 2 + self.choices.below(4);
        let ring: Vec<Variable> = (0..count).filter_map(|_| self.variable(ty)).collect();
        let values: Vec<Value> = ring.iter().map(|&v| self.builder.use_var(v)).collect();
        for (&variable, &value) in ring.iter().zip(values.iter().cycle().skip(1)) {
            self.builder.def_var(variable, value);
        }
    }

    /// Makes a value part of the outcome.
    pub fn record(&mut self, value: Value) {
        let ty = self.type_of(value);
        let slot = self.choices.below(LOG_BYTES / 16);
        if slot % 2 == 1 && matches!(ty, I8 | I16 | I32 | I64) {
            // Unlike a store, the checksum keeps what each iteration of a loop computed.
            let word = self.resize(value, I64, slot % 4 == 1);
            self.add_to_checksum(word);
        } else {
            // Slot 0 holds the checksum.
            let offset = 16 * slot.max(1).cast_signed();
            self.builder
                .ins()
                .store(MemFlagsData::trusted(), value, self.memory, offset);
        }
    }

    fn add_to_checksum(&mut self, word: Value) {
        let sum = self.builder.use_var(self.checksum);
        let sum = emit::mix(self.builder, sum, word);
        self.builder.def_var(self.checksum, sum);
    }

    /// Makes the number of times that this block runs part of the outcome.
    pub fn count_trip(&mut self) {
        let one = self.constant(I64, 1);
        self.add_to_checksum(one);
    }

    /// Records most variables, so that they live through the whole function, and private memory.
    fn record_state(&mut self) {
        for (variable, _) in self.variables.clone() {
            let start = self.choices.position();
            if self.choices.percent(90) {
                let value = self.builder.use_var(variable);
                self.record(value);
            }
            self.choices.close_span(start);
        }
        self.record_private_memory();
    }

    /// Adds this call's checksum to the program's.
    pub fn store_checksum(&mut self) {
        let own = self.builder.use_var(self.checksum);
        if own != self.zero {
            let sum = self
                .builder
                .ins()
                .load(I64, MemFlagsData::trusted(), self.memory, 0);
            let sum = emit::mix(self.builder, sum, own);
            self.builder
                .ins()
                .store(MemFlagsData::trusted(), sum, self.memory, 0);
        }
    }

    pub fn variable(&mut self, ty: Type) -> Option<Variable> {
        self.choices
            .pick_any(self.variables.iter().filter(|v| v.1 == ty).map(|v| v.0))
    }

    pub fn palette_type(&mut self) -> Type {
        self.choices.pick(&self.layout.palette)
    }

    pub fn integer_type(&mut self) -> Type {
        let widest = if self.generator.has(Family::I128) {
            I128
        } else {
            I64
        };
        self.choices
            .pick(&[I64, I32, I64, I32, I16, I8, I32, widest])
    }

    pub fn type_of(&self, value: Value) -> Type {
        self.builder.func.dfg.value_type(value)
    }
}
