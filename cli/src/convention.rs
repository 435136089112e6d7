//! Makes signatures that name no convention callable from C.
//!
//! CLIF reads such a signature as `fast`, which promises nothing, so the command is free to choose.

use cranelift_codegen::ir::{Function, Signature};
use cranelift_codegen::isa::CallConv;

/// Turns each `fast` signature into `system_v`.
///
/// With `keep_bare`, one with a bare narrow integer stays, since `system_v` would refuse it.
pub fn prefer_system_v(function: &mut Function, keep_bare: bool) {
    let stencil = &mut function.stencil;
    for signature in (stencil.dfg.signatures.values_mut()).chain([&mut stencil.signature]) {
        if signature.call_conv == CallConv::Fast && !(keep_bare && has_bare_integer(signature)) {
            signature.call_conv = CallConv::SystemV;
        }
    }
}

fn has_bare_integer(signature: &Signature) -> bool {
    (signature.params.iter().chain(&signature.returns)).any(powerlift::is_bare_integer)
}
