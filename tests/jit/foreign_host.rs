//! On a host that is not a target, Cranelift does the work and the extras say so.

use crate::support::{assert_error, constant, declare};
use crate::{builder, module_with};
use powerlift::jit::Interrupt;
use powerlift::{Backend, Cpu};

#[test]
fn extras_return_an_error_that_names_them() {
    let mut builder = builder();
    assert_error(builder.cpu(Cpu::Power9), &["`cpu`", "Cranelift"]);
    assert_error(builder.perf_map(true), &["`perf_map`"]);
    assert_error(
        builder.interruptible(&Interrupt::new(|| ())),
        &["`interruptible`"],
    );

    let mut module = module_with(builder, &constant("one", 1));
    assert_eq!((module.backend(), module.cpu()), (Backend::Cranelift, None));
    assert_error(module.locate(0), &["`locate`"]);
    assert_error(module.mapped_bytes(), &["`mapped_bytes`"]);
    let (id, mut ctx) = declare(&mut module, &constant("one", 2)).remove(0);
    assert_error(
        module.define_and_inspect(id, &mut ctx),
        &["`define_and_inspect`"],
    );
    // SAFETY: the function is not in use.
    unsafe {
        assert_error(module.free_function(id), &["`free_function`"]);
        assert_error(
            module.redefine_function(id, &mut ctx),
            &["`redefine_function`"],
        );
    }
}
