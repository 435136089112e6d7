//! Mistakes on which `cranelift-jit` panics.

use crate::support::{assert_error, constant, declare, define, successor};
use crate::{add, builder, call};
use cranelift_module::{Linkage, Module};
use powerlift::BareIntegers;
use powerlift::jit::JITModule;

#[test]
fn an_undefined_symbol_can_be_supplied_after_the_error() {
    let mut module = JITModule::new(builder());
    let clif = successor("caller", "missing") + &constant("missing", 4);
    let (id, mut ctx) = declare(&mut module, &clif).remove(0);
    module.define_function(id, &mut ctx).unwrap();
    assert_error(module.finalize_definitions(), &["`caller`", "`missing`"]);
    add(&mut module, &constant("missing", 4));
    assert_eq!(call(&module, "caller"), 5);
}

#[test]
fn thread_local_data_is_refused() {
    let mut module = JITModule::new(builder());
    assert_error(
        module.declare_data("mine", Linkage::Local, true, true),
        &["`mine`", "thread-local"],
    );
}

#[test]
fn a_bare_result_needs_a_meaning_on_power() {
    let clif = "function %narrow() -> i32 system_v {
        block0:
            v0 = iconst.i32 -1
            return v0
        }";
    let outcome = define(&mut JITModule::new(builder()), clif);
    if cfg!(target_arch = "aarch64") {
        return outcome.unwrap();
    }
    assert_error(outcome, &["narrow", "sext"]);
    for (meaning, register) in [
        (BareIntegers::Signed, -1),
        (BareIntegers::Unsigned, 0xffff_ffff),
    ] {
        let mut builder = builder();
        builder.bare_integers(meaning);
        assert_eq!(call(&crate::module_with(builder, clif), "narrow"), register);
    }
}
