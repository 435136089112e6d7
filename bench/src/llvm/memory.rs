//! Addresses, loads, stores and bulk operations.

use super::{Operand, Printer, Shape};
use anyhow::{Result, bail};
use cranelift_codegen::ir::{
    Inst, InstructionData as Data, LibCall, Opcode::*, Value, ValueDef, types::I64,
};
use powerlift_fuzz::accessed_type;

impl Printer<'_> {
    /// An address as a `ptr`. LLVM's loop passes see through `getelementptr`, and not `inttoptr`.
    pub(super) fn pointer(&mut self, address: Value) -> String {
        let dfg = &self.function.dfg;
        match dfg
            .value_def(dfg.resolve_aliases(address))
            .inst()
            .map(|inst| dfg.insts[inst])
        {
            Some(Data::Binary {
                opcode: Iadd,
                args: [base, index],
            }) => {
                let base = self.pointer(base);
                self.assign(format!(
                    "getelementptr i8, ptr {base}, {}",
                    self.operand(index)
                ))
            }
            _ => self.root_pointer(dfg.resolve_aliases(address)),
        }
    }

    fn root_pointer(&mut self, address: Value) -> String {
        let (function, operand) = (self.function, self.operand(address));
        let block = match function.dfg.value_def(address) {
            ValueDef::Param(block, _) => Some(block),
            definition => definition
                .inst()
                .and_then(|inst| function.layout.inst_block(inst)),
        };
        // A base from the entry block is cast there, so that it is invariant in every loop.
        if block == function.layout.entry_block() {
            return format!("%{address}.pointer");
        }
        self.assign(format!("inttoptr {operand} to ptr"))
    }

    /// Casts a value of the entry block, in case it is the base of an address.
    pub(super) fn offer_as_base(&mut self, value: Value) {
        if self.function.dfg.value_type(value) == I64 {
            self.line(format!(
                "%{value}.pointer = inttoptr {} to ptr",
                self.operand(value)
            ));
        }
    }

    pub(super) fn access(&mut self, inst: Inst) -> Result<Option<Operand>> {
        let dfg = &self.function.dfg;
        let (Data::Load {
            opcode,
            arg: address,
            flags,
            offset,
        }
        | Data::Store {
            opcode,
            args: [_, address],
            flags,
            offset,
        }) = dfg.insts[inst]
        else {
            bail!("no translation");
        };
        let (flags, ty) = (
            dfg.mem_flags[flags],
            accessed_type(opcode, dfg.ctrl_typevar(inst)),
        );
        let (accessed, align) = (
            Shape::from(ty),
            if flags.aligned() { ty.bytes() } else { 1 },
        );
        let mut pointer = self.pointer(address);
        if i32::from(offset) != 0 {
            pointer = self.assign(format!(
                "getelementptr i8, ptr {pointer}, i64 {}",
                i32::from(offset)
            ));
        }
        if opcode.can_store() {
            let value = self.cast("trunc", &self.operand(dfg.inst_args(inst)[0]), accessed);
            self.line(format!("store {value}, ptr {pointer}, align {align}"));
            return Ok(None);
        }
        let invariant = if flags.readonly() {
            ", !invariant.load !{}"
        } else {
            ""
        };
        let loaded = self.emit(
            accessed,
            format!("load {accessed}, ptr {pointer}, align {align}{invariant}"),
        );
        let is_signed = matches!(
            opcode,
            Sload8 | Sload16 | Sload32 | Sload8x8 | Sload16x4 | Sload32x2
        );
        Ok(Some(self.cast(
            if is_signed { "sext" } else { "zext" },
            &loaded,
            self.shape(dfg.first_result(inst)),
        )))
    }

    pub(super) fn bulk(&mut self, routine: LibCall, arguments: &[Value]) -> Result<Operand> {
        let (name, source) = match routine {
            LibCall::Memset => (
                "memset.p0",
                self.resize(&self.operand(arguments[1]), 8, false)
                    .to_string(),
            ),
            LibCall::Memcpy => (
                "memcpy.p0.p0",
                format!("ptr {}", self.pointer(arguments[1])),
            ),
            LibCall::Memmove => (
                "memmove.p0.p0",
                format!("ptr {}", self.pointer(arguments[1])),
            ),
            _ => bail!("no translation"),
        };
        let (destination, length) = (self.pointer(arguments[0]), self.operand(arguments[2]));
        self.line(format!(
            "call void @llvm.{name}.i64(ptr {destination}, {source}, {length}, i1 false)"
        ));
        Ok(self.operand(arguments[0]))
    }
}
