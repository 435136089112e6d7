//! CLIF that moves values between the host's buffers and a calling convention.
//!
//! In a buffer, each value has a little-endian slot of [`SLOT_SIZE`] bytes.

use crate::guest::{self, Event};
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{
    AbiParam, ExtFuncData, ExternalName, Function, InstBuilder, MemFlagsData, Signature,
    StackSlotData, StackSlotKind, UserExternalName, UserFuncName, Value,
};
use cranelift_codegen::isa::CallConv;

pub(crate) const SLOT_SIZE: usize = 16;

/// Calls `callee` with the arguments at [`guest::VALUES`], leaves its results there, and reports.
pub(crate) fn trampoline(callee: UserExternalName, signature: &Signature) -> Function {
    build(Signature::new(CallConv::SystemV), |cursor, _| {
        let name = cursor.func.declare_imported_user_function(callee);
        let imported = cursor.func.import_signature(signature.clone());
        let callee = cursor.func.import_function(ExtFuncData {
            name: ExternalName::User(name),
            signature: imported,
            colocated: true,
            patchable: false,
        });
        let buffer = cursor.ins().iconst(I64, guest::VALUES.address as i64);
        let arguments = load_all(cursor, buffer, &signature.params);
        let call = cursor.ins().call(callee, &arguments);
        let results = cursor.func.dfg.inst_results(call).to_vec();
        store_all(cursor, buffer, &results);
        report(cursor, Event::RETURNED, 0, buffer);
        Vec::new()
    })
}

/// Asks the host to perform its service of that `number`.
pub(crate) fn host_call(number: usize, signature: &Signature) -> Function {
    build(signature.clone(), |cursor, arguments| {
        let size = (arguments.len() * SLOT_SIZE) as u32;
        let slot = StackSlotData::new(StackSlotKind::ExplicitSlot, size, 4);
        let slot = cursor.func.create_sized_stack_slot(slot);
        let buffer = cursor.ins().stack_addr(I64, slot, 0);
        store_all(cursor, buffer, arguments);
        report(cursor, Event::HOST_CALL, number as u64, buffer);
        load_all(cursor, buffer, &signature.returns)
    })
}

fn build(
    signature: Signature,
    body: impl FnOnce(&mut FuncCursor<'_>, &[Value]) -> Vec<Value>,
) -> Function {
    let mut function = Function::with_name_signature(UserFuncName::default(), signature.clone());
    let block = function.dfg.make_block();
    function.layout.append_block(block);
    let parameters: Vec<_> = (signature.params.iter())
        .map(|param| function.dfg.append_block_param(block, param.value_type))
        .collect();
    let mut cursor = FuncCursor::new(&mut function).at_bottom(block);
    let results = body(&mut cursor, &parameters);
    cursor.ins().return_(&results);
    function
}

fn load_all(cursor: &mut FuncCursor<'_>, buffer: Value, params: &[AbiParam]) -> Vec<Value> {
    let flags = MemFlagsData::trusted();
    (params.iter().zip((0..).step_by(SLOT_SIZE)))
        .map(|(param, offset)| cursor.ins().load(param.value_type, flags, buffer, offset))
        .collect()
}

fn store_all(cursor: &mut FuncCursor<'_>, buffer: Value, values: &[Value]) {
    let flags = MemFlagsData::trusted();
    for (&value, offset) in values.iter().zip((0..).step_by(SLOT_SIZE)) {
        cursor.ins().store(flags, value, buffer, offset);
    }
}

fn report(cursor: &mut FuncCursor<'_>, event: u64, detail: u64, buffer: Value) {
    let mut signature = Signature::new(CallConv::SystemV);
    signature.params = vec![AbiParam::new(I64); 3];
    let signature = cursor.func.import_signature(signature);
    let [serve, event, detail] =
        [guest::SERVE, event, detail].map(|value| cursor.ins().iconst(I64, value as i64));
    let arguments = [event, detail, buffer];
    cursor.ins().call_indirect(signature, serve, &arguments);
}
