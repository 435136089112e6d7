//! Accesses to linear memory.

use super::function::Translator;
use super::{c_signature, context, import};
use anyhow::Result;
use cranelift_codegen::ir::types::*;
use cranelift_codegen::ir::{
    AbiParam, ExternalName, FuncRef, InstBuilder, LibCall, Opcode, Signature, Type, Value,
};
use cranelift_codegen::isa::CallConv;
use wasmparser::{MemArg, Operator, Operator::*};

impl Translator<'_, '_> {
    /// Translates the operators about memory, and passes the rest on.
    #[rustfmt::skip]
    pub fn access(&mut self, operator: &Operator<'_>) -> Result<()> {
        use Opcode::*;
        match *operator {
            I32Load { memarg } => self.load(memarg, Load, I32),
            I64Load { memarg } => self.load(memarg, Load, I64),
            F32Load { memarg } => self.load(memarg, Load, F32),
            F64Load { memarg } => self.load(memarg, Load, F64),
            V128Load { memarg } => self.load(memarg, Load, I8X16),
            I32Load8U { memarg } => self.load(memarg, Uload8, I32),
            I32Load8S { memarg } => self.load(memarg, Sload8, I32),
            I32Load16U { memarg } => self.load(memarg, Uload16, I32),
            I32Load16S { memarg } => self.load(memarg, Sload16, I32),
            I64Load8U { memarg } => self.load(memarg, Uload8, I64),
            I64Load8S { memarg } => self.load(memarg, Sload8, I64),
            I64Load16U { memarg } => self.load(memarg, Uload16, I64),
            I64Load16S { memarg } => self.load(memarg, Sload16, I64),
            // These opcodes are controlled by the type of their address.
            I64Load32U { memarg } => self.load(memarg, Uload32, I64),
            I64Load32S { memarg } => self.load(memarg, Sload32, I64),
            V128Load8x8U { memarg } => self.load(memarg, Uload8x8, I64),
            V128Load8x8S { memarg } => self.load(memarg, Sload8x8, I64),
            V128Load16x4U { memarg } => self.load(memarg, Uload16x4, I64),
            V128Load16x4S { memarg } => self.load(memarg, Sload16x4, I64),
            V128Load32x2U { memarg } => self.load(memarg, Uload32x2, I64),
            V128Load32x2S { memarg } => self.load(memarg, Sload32x2, I64),
            V128Load8Splat { memarg } | V128Load16Splat { memarg }
            | V128Load32Splat { memarg } | V128Load64Splat { memarg } => self.load_vector(memarg, Splat),
            V128Load32Zero { memarg } | V128Load64Zero { memarg } => self.load_vector(memarg, ScalarToVector),
            V128Load8Lane { memarg, lane } | V128Load16Lane { memarg, lane }
            | V128Load32Lane { memarg, lane } | V128Load64Lane { memarg, lane } => self.load_lane(memarg, lane),
            I32Store { memarg } | I64Store { memarg } | F32Store { memarg } | F64Store { memarg }
            | V128Store { memarg } => self.store(memarg, Store),
            I32Store8 { memarg } | I64Store8 { memarg } => self.store(memarg, Istore8),
            I32Store16 { memarg } | I64Store16 { memarg } => self.store(memarg, Istore16),
            I64Store32 { memarg } => self.store(memarg, Istore32),
            V128Store8Lane { memarg, lane } | V128Store16Lane { memarg, lane }
            | V128Store32Lane { memarg, lane } | V128Store64Lane { memarg, lane } => self.store_lane(memarg, lane),
            MemorySize { .. } => self.memory_size(),
            MemoryGrow { .. } => self.memory_grow(),
            MemoryCopy { .. } => self.bulk(LibCall::Memmove),
            MemoryFill { .. } => self.bulk(LibCall::Memset),
            _ => return self.compute(operator),
        }
        Ok(())
    }

    fn pop_address(&mut self) -> Value {
        let index = self.pop();
        let index = self.builder.ins().uextend(I64, index);
        self.builder.ins().iadd(self.memory, index)
    }

    fn load(&mut self, memarg: MemArg, opcode: Opcode, controlling: Type) {
        let (address, flags) = (
            self.pop_address(),
            self.builder
                .func
                .dfg
                .mem_flags
                .insert_unchecked(self.memory_flags),
        );
        let (load, dfg) = self.builder.ins().Load(
            opcode,
            controlling,
            flags,
            (memarg.offset as i32).into(),
            address,
        );
        self.stack.push(dfg.first_result(load));
    }

    fn store(&mut self, memarg: MemArg, opcode: Opcode) {
        let (value, address) = (self.pop(), self.pop_address());
        let (ty, flags) = (
            self.type_of(value),
            self.builder
                .func
                .dfg
                .mem_flags
                .insert_unchecked(self.memory_flags),
        );
        self.builder.ins().Store(
            opcode,
            ty,
            flags,
            (memarg.offset as i32).into(),
            value,
            address,
        );
    }

    fn load_vector(&mut self, memarg: MemArg, opcode: Opcode) {
        let ty = vector_of_accessed(memarg);
        self.load(memarg, Opcode::Load, ty.lane_type());
        let lane = self.pop();
        let (vector, dfg) = self.builder.ins().Unary(opcode, ty, lane);
        self.stack.push(dfg.first_result(vector));
    }

    fn load_lane(&mut self, memarg: MemArg, lane: u8) {
        let ty = vector_of_accessed(memarg);
        let vector = self.pop_as(ty);
        self.load(memarg, Opcode::Load, ty.lane_type());
        let loaded = self.pop();
        self.stack
            .push(self.builder.ins().insertlane(vector, loaded, lane));
    }

    fn store_lane(&mut self, memarg: MemArg, lane: u8) {
        let vector = self.pop_as(vector_of_accessed(memarg));
        self.stack
            .push(self.builder.ins().extractlane(vector, lane));
        self.store(memarg, Opcode::Store);
    }

    fn memory_size(&mut self) {
        self.stack.push(self.builder.ins().load(
            I32,
            self.context_flags,
            self.context,
            context::PAGES,
        ));
    }

    fn memory_grow(&mut self) {
        let callee = self.c_function(ExternalName::testcase("grow_memory"), &[I64, I32], I32);
        let old_size = self.call(callee);
        self.stack.extend(old_size);
    }

    fn bulk(&mut self, routine: LibCall) {
        let length = self.pop();
        let length = self.builder.ins().uextend(I64, length);
        let source = if routine == LibCall::Memset {
            self.pop()
        } else {
            self.pop_address()
        };
        let destination = self.pop_address();
        let callee = self.c_function(
            ExternalName::LibCall(routine),
            &[I64, self.type_of(source), I64],
            I64,
        );
        self.builder
            .ins()
            .call(callee, &[destination, source, length]);
    }

    fn c_function(&mut self, name: ExternalName, params: &[Type], result: Type) -> FuncRef {
        let mut signature = Signature::new(CallConv::SystemV);
        signature
            .params
            .extend(params.iter().copied().map(AbiParam::new));
        signature.returns.push(AbiParam::new(result));
        import(self.builder, name, c_signature(signature))
    }
}

/// The vector whose lanes are as wide as the access.
fn vector_of_accessed(memarg: MemArg) -> Type {
    [I8X16, I16X8, I32X4, I64X2][usize::from(memarg.max_align)]
}
