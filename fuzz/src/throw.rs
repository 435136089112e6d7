//! A way to throw that needs no runtime: a callee that returns to its caller's handler.
//!
//! On all three architectures, the payloads' registers are those of two `system_v` results.

use crate::emit;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{
    AbiParam, ExternalName, Function, InstBuilder, MemFlagsData, Signature,
};
use cranelift_codegen::isa::CallConv;

const NAME: &str = "throw";

/// What a program needs to have the [`thrower`].
pub(crate) const SETTING: (&str, &str) = ("preserve_frame_pointers", "true");

pub(crate) fn is_thrower(name: &ExternalName) -> bool {
    *name == ExternalName::testcase(NAME)
}

/// Takes a handler's address or zero, and two values, which become payloads or results.
pub(crate) fn thrower() -> Function {
    let signature = Signature {
        params: vec![AbiParam::new(I64); 3],
        returns: vec![AbiParam::new(I64); 2],
        call_conv: CallConv::SystemV,
    };
    emit::function(NAME, signature, |builder, parameters| {
        let (flags, handler) = (MemFlagsData::trusted(), parameters[0]);
        let frame = builder.ins().get_frame_pointer(I64);
        let caller = builder.ins().get_return_address(I64);
        let [outer, next] = [0, 8].map(|offset| builder.ins().load(I64, flags, frame, offset));
        // POWER keeps the return address in the caller's frame, and the others in the callee's.
        let is_own = builder.ins().icmp(IntCC::Equal, next, caller);
        let in_own = builder.ins().iadd_imm_u(frame, 8);
        let in_outer = builder.ins().iadd_imm_u(outer, 16);
        let place = builder.ins().select(is_own, in_own, in_outer);
        let destination = builder.ins().select(handler, handler, caller);
        builder.ins().store(flags, destination, place, 0);
        builder.ins().return_(&parameters[1..]);
    })
}
