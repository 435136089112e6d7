//! The JIT and the process around it.

use crate::support::constant;
use crate::{builder, call, module_with};
use powerlift::{Arch, Backend, Cpu, Routine};

#[test]
fn the_hosts_cpu_is_detected() {
    let module = module_with(builder(), &constant("one", 1));
    assert_eq!(module.backend(), Backend::Powerlift);
    let cpu = module.cpu().unwrap();
    assert_eq!(cpu.arch() == Arch::Ppc64, cfg!(target_arch = "powerpc64"));
    // `scripts/test` says which CPU QEMU models. Real hardware has nothing to compare with.
    if let Ok(expected) = std::env::var("POWERLIFT_TEST_CPU") {
        assert_eq!(cpu.name(), expected);
    }
    for other in Cpu::ALL {
        let runs = other.arch() == cpu.arch() && cpu.features().contains(other.features());
        assert_eq!(builder().cpu(other).is_ok(), runs, "{other}");
    }
}

#[test]
fn every_routine_is_in_the_process() {
    assert!(
        Routine::ALL
            .iter()
            .all(|routine| routine.host_address().is_some())
    );
    let clif = "function %wide() -> i64 system_v {
        block0:
            v0 = iconst.i64 12
            v1 = fcvt_from_sint.f128 v0
            v2 = fmul v1, v1
            v3 = fadd v2, v1
            v4 = fdiv v3, v1
            v5 = fcvt_to_sint.i64 v4
            return v5
        }";
    assert_eq!(call(&module_with(builder(), clif), "wide"), 13);
}

#[test]
fn a_variadic_function_takes_a_plain_signature() {
    let mut buffer = [0_u8; 32];
    let mut builder = builder();
    builder.symbol("buffer", buffer.as_mut_ptr());
    builder.symbol("format", c"%ld %.1f %ld".as_ptr().cast());
    let clif = "function %print() -> i64 system_v {
            gv0 = symbol %buffer
            gv1 = symbol %format
            fn0 = %sprintf(i64, i64, i64, f64, i64) -> i32 system_v
        block0:
            v0 = symbol_value.i64 gv0
            v1 = symbol_value.i64 gv1
            v2 = iconst.i64 -7
            v3 = f64const 0x1.4p1
            v4 = call fn0(v0, v1, v2, v3, v2)
            v5 = sextend.i64 v4
            return v5
        }";
    let length = call(&module_with(builder, clif), "print");
    assert_eq!(&buffer[..length as usize], b"-7 2.5 -7");
}

#[cfg(target_arch = "aarch64")]
#[test]
fn code_runs_with_branch_protection() {
    use cranelift_codegen::settings::{self, Configurable};
    let mut isa = powerlift::native::builder().unwrap();
    isa.enable("use_bti").unwrap();
    isa.enable("sign_return_address").unwrap();
    let isa = isa
        .finish(settings::Flags::new(settings::builder()))
        .unwrap();
    let builder =
        powerlift::jit::JITBuilder::with_isa(isa, cranelift_module::default_libcall_names());
    let module = module_with(
        builder,
        &(constant("one", 1) + &crate::support::successor("two", "one")),
    );
    assert_eq!(call(&module, "two"), 2);
}
