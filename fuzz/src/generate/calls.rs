//! Signatures, and every way to call and to return.

use super::choices::Choices;
use super::function::{Body, Callee, MOST_REPEATS};
use super::{Generator, Layout};
use crate::Family;
use cranelift_codegen::ir::{
    AbiParam, ArgumentPurpose, Block, BlockArg, ExceptionTableData, ExceptionTableItem,
    ExceptionTag, ExtFuncData, FuncRef, Function, InstBuilder, SigRef, Signature, Type, Value,
    types::*,
};
use cranelift_codegen::isa::CallConv;

pub(super) fn callee_signature(
    generator: &Generator,
    choices: &mut Choices<'_>,
    layout: &Layout,
    earlier: &[Callee],
) -> Signature {
    let weight = |family| u32::from(generator.has(family));
    let convention = choices.weighted(&[
        (3, CallConv::SystemV),
        (weight(Family::Calls), CallConv::Fast),
        (weight(Family::Calls), CallConv::WindowsFastcall),
        (
            weight(Family::Calls) + 4 * weight(Family::TailCalls),
            CallConv::Tail,
        ),
        (weight(Family::Conventions), CallConv::PreserveAll),
        (weight(Family::Conventions), CallConv::AppleAarch64),
    ]);
    let types = [&layout.palette[..], &[I64, I32, I8, F64, F32]].concat();
    let mut signature = Signature::new(convention);
    signature.params = vec![AbiParam::new(I64); 2];
    let chance = choices.pick(&[60, 85, 97]);
    signature
        .params
        .extend(parameters(choices, &types, chance, 28));
    if convention != CallConv::PreserveAll {
        let chance = choices.pick(&[50, 60, 60, 92]);
        signature.returns = parameters(choices, &types, chance, 12);
    }

    // A tail call needs the same results as its callee.
    let signatures = earlier.iter().map(|callee| &callee.function.signature);
    let sibling = choices.pick_any(signatures.filter(|s| s.call_conv == CallConv::Tail));
    if let (Some(sibling), CallConv::Tail, true) = (sibling, convention, choices.percent(80)) {
        signature.returns.clone_from(&sibling.returns);
    }
    if convention == CallConv::SystemV && generator.has(Family::Conventions) {
        for bytes in choices.list(40, 2, |choices| choices.pick(&[16, 8, 24, 64, 200])) {
            let at = 2 + choices.below(signature.params.len() as u32 - 1) as usize;
            let parameter = AbiParam::special(I64, ArgumentPurpose::StructArgument(bytes));
            signature.params.insert(at, parameter);
        }
        if choices.percent(40) && signature.returns.is_empty() {
            signature
                .params
                .insert(2, AbiParam::special(I64, ArgumentPurpose::StructReturn));
        }
    }
    signature
}

fn parameters(
    choices: &mut Choices<'_>,
    types: &[Type],
    chance: u32,
    most: usize,
) -> Vec<AbiParam> {
    choices.list(chance, most, |choices| {
        let bare = AbiParam::new(choices.pick(types));
        match (bare.value_type, choices.below(3)) {
            (I8 | I16 | I32, 1) => bare.sext(),
            (I8 | I16 | I32, 2) => bare.uext(),
            _ => bare,
        }
    })
}

/// The operands of a call that is about to be made.
struct Call {
    callee: FuncRef,
    signature: SigRef,
    /// The callee's address, if the call is indirect.
    pointer: Option<Value>,
    arguments: Vec<Value>,
}

impl Body<'_, '_, '_> {
    /// Picks a callee that is not too slow for this place, and computes its arguments.
    fn prepare_call(&mut self, suits: impl Fn(&Signature) -> bool) -> Option<Call> {
        let callees = self.callees.iter().rev().filter(|callee| {
            callee.repeats * self.repeats <= MOST_REPEATS && suits(&callee.function.signature)
        });
        let Callee { function, repeats } = self.choices.pick_any(callees)?;
        // Counting a call twice bounds the depth of calls within loops within calls.
        self.most_repeats = self
            .most_repeats
            .max((2 * repeats * self.repeats).min(MOST_REPEATS));

        let mut arguments = vec![self.memory, self.zero];
        for parameter in &function.signature.params[2..] {
            arguments.push(match parameter.purpose {
                ArgumentPurpose::StructArgument(bytes) => self.pointer_to(bytes),
                ArgumentPurpose::StructReturn => self.pointer_to(16),
                _ => self.value(parameter.value_type, 0),
            });
        }
        Some(self.aim(function, arguments))
    }

    fn aim(&mut self, function: &Function, arguments: Vec<Value>) -> Call {
        let signature = self.builder.import_signature(function.signature.clone());
        let callee = self.builder.import_function(ExtFuncData {
            name: crate::program::external_name(function),
            signature,
            colocated: !self.choices.percent(40),
            patchable: false,
        });
        let pointer = self
            .choices
            .percent(30)
            .then(|| self.builder.ins().func_addr(I64, callee));
        Call {
            callee,
            signature,
            pointer,
            arguments,
        }
    }

    pub fn call(&mut self) {
        let Some(call) = self.prepare_call(|_| true) else {
            return;
        };
        let convention = self.builder.func.dfg.signatures[call.signature].call_conv;
        let catches = self.generator.has(Family::Exceptions) && convention.supports_exceptions();
        if self.choices.percent(35) && catches {
            let handlers = self.choices.below(3);
            return self.try_call(&call, handlers);
        }
        let inst = match call.pointer {
            Some(pointer) => {
                self.builder
                    .ins()
                    .call_indirect(call.signature, pointer, &call.arguments)
            }
            None => self.builder.ins().call(call.callee, &call.arguments),
        };
        let results = self.builder.inst_results(inst).to_vec();
        self.keep_most(&results);
    }

    fn keep_most(&mut self, results: &[Value]) {
        for &result in results {
            if self.choices.percent(90) {
                self.keep(result);
            }
        }
    }

    /// Calls the thrower, which goes to one of the handlers if a condition holds.
    pub fn maybe_throw(&mut self) {
        let thrower = self.layout.thrower.as_ref().expect("the program has one");
        let condition = self.condition();
        let [first, second] = [(); 2].map(|()| self.value(I64, 1));
        let handlers = 1 + self.choices.below(3);
        let chosen = i64::from(self.choices.below(handlers));
        // No instruction may name the entry block.
        let block = self.block();
        self.jump(block);
        self.builder.switch_to_block(block);
        let handler = (self.builder.ins()).get_exception_handler_address(I64, block, chosen);
        let handler = self.builder.ins().select(condition, handler, self.zero);
        let call = self.aim(thrower, vec![handler, first, second]);
        self.try_call(&call, handlers);
    }

    fn try_call(&mut self, call: &Call, handlers: u32) {
        let returns = self.builder.func.dfg.signatures[call.signature]
            .returns
            .clone();
        let (normal, join) = (self.block(), self.block());
        let results: Vec<Value> = returns
            .iter()
            .map(|r| self.builder.append_block_param(normal, r.value_type))
            .collect();
        let passed: Vec<_> = (0..results.len() as u32)
            .map(BlockArg::TryCallRet)
            .collect();
        let normal_return = self.builder.func.dfg.block_call(normal, &passed);

        let handlers: Vec<Block> = (0..handlers).map(|_| self.block()).collect();
        let mut items = Vec::new();
        if self.choices.percent(25) {
            items.push(ExceptionTableItem::Context(self.memory));
        }
        for (tag, &handler) in (0..).zip(&handlers) {
            let payloads: Vec<_> = (0..self.choices.below(3))
                .map(BlockArg::TryCallExn)
                .collect();
            for _ in &payloads {
                self.builder.append_block_param(handler, I64);
            }
            let target = self.builder.func.dfg.block_call(handler, &payloads);
            items.push(
                match Some(&handler) == handlers.last() && self.choices.percent(50) {
                    true => ExceptionTableItem::Default(target),
                    false => ExceptionTableItem::Tag(ExceptionTag::from_u32(tag), target),
                },
            );
        }
        let table = ExceptionTableData::new(call.signature, normal_return, items);
        let table = self.builder.func.dfg.exception_tables.push(table);
        match call.pointer {
            Some(pointer) => self
                .builder
                .ins()
                .try_call_indirect(pointer, &call.arguments, table),
            None => self
                .builder
                .ins()
                .try_call(call.callee, &call.arguments, table),
        };

        for handler in handlers {
            let payloads = self.builder.block_params(handler).to_vec();
            self.builder.switch_to_block(handler);
            self.count_trip();
            self.keep_most(&payloads);
            self.jump(join);
        }
        self.builder.switch_to_block(normal);
        self.keep_most(&results);
        self.jump(join);
        self.builder.switch_to_block(join);
    }

    /// Ends the block with a return or a tail call.
    pub fn leave(&mut self) {
        self.store_checksum();
        let own = self.builder.func.signature.clone();
        let may_tail_call =
            self.generator.has(Family::TailCalls) && own.call_conv == CallConv::Tail;
        let suits =
            |callee: &Signature| callee.call_conv == own.call_conv && callee.returns == own.returns;
        let call = match self.choices.percent(80) && may_tail_call {
            true => self.prepare_call(suits),
            false => None,
        };
        match call {
            Some(Call {
                pointer: Some(pointer),
                signature,
                arguments,
                ..
            }) => self
                .builder
                .ins()
                .return_call_indirect(signature, pointer, &arguments),
            Some(call) => self.builder.ins().return_call(call.callee, &call.arguments),
            None => {
                let results: Vec<_> = own
                    .returns
                    .iter()
                    .map(|r| self.value(r.value_type, 1))
                    .collect();
                self.builder.ins().return_(&results)
            }
        };
    }
}
