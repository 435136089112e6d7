//! One function's translation: the operand stack, variables and calls.

use super::control::Frame;
use super::{Module, context, value_type};
use anyhow::Result;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::immediates::{Ieee32, Ieee64};
use cranelift_codegen::ir::types::{I8X16, I32, I64};
use cranelift_codegen::ir::{
    AbiParam, AliasRegionData, Endianness, FuncRef, Function, Inst, InstBuilder, MemFlagsData,
    TrapCode, Type, Value,
};
use cranelift_frontend::{FunctionBuilder, Variable};
use powerlift_fuzz::build_function;
use std::collections::HashMap;
use wasmparser::{FunctionBody, Operator};

const BAD_INDIRECT_CALL: TrapCode = TrapCode::unwrap_user(2);

pub(super) struct Translator<'a, 'function> {
    pub module: &'a Module<'a>,
    pub builder: &'a mut FunctionBuilder<'function>,
    pub context: Value,
    /// The address of linear memory.
    pub memory: Value,
    pub context_flags: MemFlagsData,
    pub memory_flags: MemFlagsData,
    /// A vector stays in the type that made it, until something needs another.
    pub stack: Vec<Value>,
    pub frames: Vec<Frame>,
    /// Inside dead code, how many blocks have begun there.
    pub dead_depth: Option<u32>,
    locals: Vec<(Variable, Type)>,
    callees: HashMap<u32, FuncRef>,
}

pub(super) fn translate(
    module: &Module<'_>,
    index: usize,
    body: &FunctionBody<'_>,
) -> Result<Function> {
    let mut outcome = Ok(());
    let function = build_function(
        &module.names[index],
        module.signature(index),
        |builder, params| {
            outcome = Translator::new(module, builder, params[0]).body(&params[1..], body);
        },
    );
    outcome.map(|()| function)
}

impl<'a, 'function> Translator<'a, 'function> {
    fn new(
        module: &'a Module<'a>,
        builder: &'a mut FunctionBuilder<'function>,
        context: Value,
    ) -> Self {
        let mut region = |user_id, name: &'static str| {
            Some(builder.func.dfg.alias_regions.insert(AliasRegionData {
                user_id,
                description: name.into(),
            }))
        };
        let context_flags = MemFlagsData::trusted().with_alias_region(region(0, "context"));
        let memory_flags = MemFlagsData::new().with_alias_region(region(1, "memory"));
        let fixed = context_flags.with_readonly().with_can_move();
        let memory = builder.ins().load(I64, fixed, context, context::MEMORY);
        Self {
            module,
            builder,
            context,
            memory,
            context_flags,
            memory_flags,
            stack: Vec::new(),
            frames: Vec::new(),
            dead_depth: None,
            locals: Vec::new(),
            callees: HashMap::new(),
        }
    }

    fn body(mut self, params: &[Value], body: &FunctionBody<'_>) -> Result<()> {
        for &param in params {
            self.declare(param);
        }
        for group in body.get_locals_reader()? {
            let (count, ty) = group?;
            let zero = self.zero(value_type(ty));
            (0..count).for_each(|_| self.declare(zero));
        }
        self.begin_function();
        for operator in body.get_operators_reader()? {
            let operator = operator?;
            match self.dead_depth {
                Some(depth) => self.skip(&operator, depth),
                None => self.operator(&operator)?,
            }
        }
        Ok(())
    }

    fn declare(&mut self, initial: Value) {
        let ty = self.type_of(initial);
        let variable = self.builder.declare_var(ty);
        self.builder.def_var(variable, initial);
        self.locals.push((variable, ty));
    }

    /// Translates the operators about variables, constants and calls, and passes the rest on.
    fn operator(&mut self, operator: &Operator<'_>) -> Result<()> {
        let global = |index: u32| context::GLOBALS + 8 * index.cast_signed();
        let value = match *operator {
            Operator::Nop => None,
            Operator::Drop => self.stack.pop().and(None),
            Operator::LocalGet { local_index } => {
                Some(self.builder.use_var(self.locals[local_index as usize].0))
            }
            Operator::LocalSet { local_index } | Operator::LocalTee { local_index } => {
                let (variable, ty) = self.locals[local_index as usize];
                let original = self.pop();
                let value = self.cast(original, ty);
                self.builder.def_var(variable, value);
                matches!(operator, Operator::LocalTee { .. }).then_some(original)
            }
            Operator::GlobalGet { global_index } => Some(self.builder.ins().load(
                I32,
                self.context_flags,
                self.context,
                global(global_index),
            )),
            Operator::GlobalSet { global_index } => {
                let value = self.pop();
                self.builder.ins().store(
                    self.context_flags,
                    value,
                    self.context,
                    global(global_index),
                );
                None
            }
            Operator::I32Const { value } => Some(
                self.builder
                    .ins()
                    .iconst(I32, i64::from(value.cast_unsigned())),
            ),
            Operator::I64Const { value } => Some(self.builder.ins().iconst(I64, value)),
            Operator::F32Const { value } => {
                Some(self.builder.ins().f32const(Ieee32::with_bits(value.bits())))
            }
            Operator::F64Const { value } => {
                Some(self.builder.ins().f64const(Ieee64::with_bits(value.bits())))
            }
            Operator::V128Const { value } => Some(self.vector(I8X16, *value.bytes())),
            Operator::Select | Operator::TypedSelect { .. } => {
                let (condition, y) = (self.pop(), self.pop());
                let x = self.pop_as(self.type_of(y));
                Some(self.builder.ins().select(condition, x, y))
            }
            Operator::Call { function_index } => {
                let callee = *(self.callees.entry(function_index))
                    .or_insert_with(|| self.module.import(self.builder, function_index as usize));
                self.call(callee)
            }
            Operator::CallIndirect { type_index, .. } => self.call_indirect(type_index),
            _ => return self.control(operator),
        };
        self.stack.extend(value);
        Ok(())
    }

    /// Calls a function that takes the context first, and returns its result if it has one.
    pub fn call(&mut self, callee: FuncRef) -> Option<Value> {
        let dfg = &self.builder.func.dfg;
        let params = dfg.signatures[dfg.ext_funcs[callee].signature]
            .params
            .clone();
        let arguments = self.arguments(&params);
        let call = self.builder.ins().call(callee, &arguments);
        self.result(call)
    }

    fn call_indirect(&mut self, ty: u32) -> Option<Value> {
        let (index, flags) = (self.pop(), self.context_flags);
        let outside = self.builder.ins().icmp_imm_u(
            IntCC::UnsignedGreaterThanOrEqual,
            index,
            self.module.table.len() as i64,
        );
        self.builder.ins().trapnz(outside, BAD_INDIRECT_CALL);
        let index = self.builder.ins().uextend(I64, index);
        let offset = self.builder.ins().ishl_imm_u(index, 4);
        let entry = self.builder.ins().iadd(self.context, offset);
        let actual = self
            .builder
            .ins()
            .load(I32, flags, entry, context::TABLE + 8);
        let matches = self
            .builder
            .ins()
            .icmp_imm_u(IntCC::Equal, actual, i64::from(ty) + 1);
        self.builder.ins().trapz(matches, BAD_INDIRECT_CALL);
        let callee = self.builder.ins().load(I64, flags, entry, context::TABLE);

        let signature = self.module.signature_of_type(ty);
        let arguments = self.arguments(&signature.params);
        let signature = self.builder.import_signature(signature);
        let call = self
            .builder
            .ins()
            .call_indirect(signature, callee, &arguments);
        self.result(call)
    }

    fn arguments(&mut self, params: &[AbiParam]) -> Vec<Value> {
        let mut arguments: Vec<_> = params[1..]
            .iter()
            .rev()
            .map(|param| self.pop_as(param.value_type))
            .collect();
        arguments.push(self.context);
        arguments.reverse();
        arguments
    }

    fn result(&self, call: Inst) -> Option<Value> {
        self.builder.inst_results(call).first().copied()
    }

    pub fn type_of(&self, value: Value) -> Type {
        self.builder.func.dfg.value_type(value)
    }

    pub fn pop(&mut self) -> Value {
        self.stack.pop().expect("the module is valid")
    }

    pub fn pop_as(&mut self, ty: Type) -> Value {
        let value = self.pop();
        self.cast(value, ty)
    }

    /// The same bits in another type.
    pub fn cast(&mut self, value: Value, ty: Type) -> Value {
        if self.type_of(value) == ty {
            return value;
        }
        self.builder.ins().bitcast(
            ty,
            MemFlagsData::new().with_endianness(Endianness::Little),
            value,
        )
    }

    pub fn zero(&mut self, ty: Type) -> Value {
        match ty.bits() {
            128 => self.vector(ty, [0; 16]),
            _ if ty.is_int() => self.builder.ins().iconst(ty, 0),
            32 => self.builder.ins().f32const(0.0),
            _ => self.builder.ins().f64const(0.0),
        }
    }

    fn vector(&mut self, ty: Type, bytes: [u8; 16]) -> Value {
        let constant = self.builder.func.dfg.constants.insert(bytes[..].into());
        self.builder.ins().vconst(ty, constant)
    }
}
