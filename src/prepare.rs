//! Runs Cranelift's own passes on CLIF, and keeps their faults from the client.

use crate::{CompileError, catch_panic};
use cranelift_codegen::Context;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::types::*;
use cranelift_codegen::ir::{Function, Opcode};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::settings::OptLevel;

/// Runs the verifier, NaN canonicalisation and the mid-end, as the settings ask.
pub(crate) fn prepare(ctx: &mut Context, isa: &dyn TargetIsa) -> Result<(), CompileError> {
    catch_panic(|| run_passes(ctx, isa)).unwrap_or_else(|cause| {
        Err(CompileError::refused(format_args!(
            "one of Cranelift's passes failed, which `opt_level=none` may avoid: {cause}"
        )))
    })
}

fn run_passes(ctx: &mut Context, isa: &dyn TargetIsa) -> Result<(), CompileError> {
    let flags = isa.flags();
    if flags.enable_verifier() {
        ctx.flowgraph();
        ctx.verify_if(isa)?;
    }
    if flags.enable_nan_canonicalization() {
        check_canonicalisable(&ctx.func)?;
        ctx.compute_cfg();
        ctx.canonicalize_nans(isa)?;
    }
    if flags.opt_level() != OptLevel::None && suits_mid_end(&ctx.func) {
        // `Context::optimize` without its pass for constant block parameters, which lowering removes.
        ctx.flowgraph();
        ctx.eliminate_unreachable_code(isa)?;
        let dfg = &mut ctx.func.dfg;
        // Looking for one is much quicker than rewriting every instruction.
        if dfg.values().any(|value| dfg.value_is_alias(value)) {
            dfg.resolve_all_aliases();
        }
        ctx.egraph_pass(isa, &mut ControlPlane::default())?;
    }
    Ok(())
}

/// On other types, the mid-end's rules make constants that do not exist, or panic.
fn suits_mid_end(function: &Function) -> bool {
    let is_known = |ty: Type| {
        matches!(ty, I8 | I16 | I32 | I64 | I128 | F32 | F64)
            || matches!(ty, I8X16 | I16X8 | I32X4 | I64X2 | F32X4 | F64X2)
    };
    let dfg = &function.dfg;
    dfg.values().all(|value| is_known(dfg.value_type(value)))
}

/// Cranelift's pass panics on arithmetic that yields any vector but an f32x4 or an f64x2.
fn check_canonicalisable(function: &Function) -> Result<(), CompileError> {
    use Opcode::*;
    let (dfg, layout) = (&function.dfg, &function.layout);
    for inst in layout.blocks().flat_map(|block| layout.block_insts(block)) {
        if let Fadd | Fsub | Fmul | Fdiv | Fma | Fmin | Fmax | Sqrt | Ceil | Floor | Trunc | Nearest =
            dfg.insts[inst].opcode()
            && let ty = dfg.ctrl_typevar(inst)
            && !(ty.is_float() || matches!(ty, F32X4 | F64X2))
        {
            return Err(CompileError::Refused {
                inst: Some(inst),
                message: format!("`enable_nan_canonicalization` does not support {ty}"),
            });
        }
    }
    Ok(())
}
