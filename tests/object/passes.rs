//! The faults of Cranelift's passes end in right code or in an error.

use crate::support::{assert_error, constant, declare, define};
use cranelift_codegen::ir::types;
use cranelift_codegen::settings::{self, Configurable, Flags};
use cranelift_module::{Module, default_libcall_names};
use powerlift::Arch;
use powerlift::object::{ObjectBuilder, ObjectModule};

fn module_with(settings: &[(&str, &str)]) -> ObjectModule {
    let mut flags = settings::builder();
    for (name, value) in settings {
        flags.set(name, value).unwrap();
    }
    let isa = powerlift::isa::for_arch(Arch::Aarch64).finish(Flags::new(flags));
    ObjectModule::new(ObjectBuilder::new(isa.unwrap(), "test", default_libcall_names()).unwrap())
}

#[test]
fn types_that_the_mid_end_has_no_constants_of_get_right_code() {
    let function = |ty: &str, operation: &str, expected: i64| {
        format!(
            "function %{}_{ty}(i64) -> i64 {{
                ss0 = explicit_slot 16
            block0(v0: i64):
                v1 = stack_addr.i64 ss0
                store v0, v1
                store v0, v1+8
                v2 = load.{ty} v1
                v3 = {operation} v2, v2
                store v3, v1
                v4 = uload16.i64 v1
                return v4
            }}
            ; run: %f(0x12345678) == {expected}\n",
            operation.replace(' ', "_")
        )
    };
    let cases = [
        function("f16", "bxor", 0),
        function("f128", "bxor", 0),
        function("f16x8", "bxor", 0),
        function("i8x4", "bxor", 0),
        function("i16x4", "isub", 0),
        function("i8x8", "icmp eq", 0xffff),
    ];
    powerlift_runner::assert_runs(&cases.concat());
}

#[test]
fn canonicalising_the_nans_of_a_short_vector_is_refused() {
    let clif = "function %short(f32x2) -> f32x2 {
        block0(v0: f32x2):
            v1 = fadd v0, v0
            return v1
        }";
    let mut module = module_with(&[("enable_nan_canonicalization", "true")]);
    assert_error(
        define(&mut module, clif),
        &["short", "enable_nan_canonicalization", "f32x2"],
    );
}

#[test]
fn a_panic_in_a_pass_becomes_an_error_and_the_module_goes_on() {
    let mut module = module_with(&[("opt_level", "speed"), ("enable_verifier", "false")]);
    let (id, mut ctx) = declare(&mut module, &constant("broken", 1)).remove(0);
    // The mid-end takes the last instruction of a block for its terminator.
    let empty = ctx.func.dfg.make_block();
    ctx.func.dfg.append_block_param(empty, types::I64);
    let entry = ctx.func.layout.entry_block().unwrap();
    ctx.func.layout.insert_block(empty, entry);
    assert_error(
        module.define_function(id, &mut ctx),
        &["broken", "Cranelift's passes"],
    );
    define(&mut module, &constant("broken", 1)).unwrap();
}
