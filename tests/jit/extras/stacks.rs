//! Unwinding through the JIT's frames, and finding where it faulted.

use crate::support::{constant, declare, function_id, successor};
use crate::{add, address_of, builder, function, module_with};
use cranelift_codegen::ir::{SourceLoc, TrapCode};
use powerlift::jit::JITModule;
use std::backtrace::Backtrace;
use std::panic::{catch_unwind, resume_unwind};

fn frames_around(callback: crate::Function) -> JITModule {
    let mut builder = builder();
    builder.symbol("callback", callback as *const u8);
    module_with(builder, include_str!("../../support/frames.clif"))
}

extern "C-unwind" fn panics(_: i64) -> i64 {
    resume_unwind(Box::new("from the host"))
}

fn assert_panic_crosses(function: crate::Function) {
    let kept = std::hint::black_box((0x1234_5678_u64, 2.5_f64));
    let payload = catch_unwind(|| function(3)).unwrap_err();
    assert_eq!(payload.downcast_ref(), Some(&"from the host"));
    assert_eq!(kept, (0x1234_5678, 2.5));
}

#[test]
fn a_panic_crosses_a_70_kb_frame() {
    let module = frames_around(panics);
    let outer = function(&module, "outer");
    assert_panic_crosses(outer);
    drop(module);
    assert_panic_crosses(outer);
}

#[test]
fn a_panic_crosses_functions_that_reuse_memory() {
    let mut module = frames_around(panics);
    add(&mut module, &constant("changing", 0));
    for callee in ["outer", "large", "callback", "outer"] {
        let (id, mut ctx) = declare(&mut module, &successor("changing", callee)).remove(0);
        // SAFETY: the function is not in use.
        unsafe { module.redefine_function(id, &mut ctx) }.unwrap();
        module.finalize_definitions().unwrap();
        assert_panic_crosses(function(&module, "changing"));
    }
}

#[test]
fn a_backtrace_reaches_the_caller() {
    extern "C-unwind" fn finds_the_test(_: i64) -> i64 {
        let trace = Backtrace::force_capture().to_string();
        let is_caller = |line: &str| line.ends_with("::a_backtrace_reaches_the_caller");
        1000 * i64::from(trace.lines().any(is_caller))
    }
    #[inline(never)]
    fn a_backtrace_reaches_the_caller() {
        assert_eq!(function(&frames_around(finds_the_test), "outer")(3), 1015);
    }
    a_backtrace_reaches_the_caller();
}

#[test]
fn a_fault_maps_to_its_function_trap_and_source() {
    let clif = constant("neighbour", 0)
        + "function %faults(i64) -> i64 system_v {
        block0(v0: i64):
            trapz v0, user3
            v1 = load.i64 v0
            return v1
        }";
    let module = module_with(builder(), &clif);
    let cases = [
        (0, TrapCode::unwrap_user(3), 8),
        (8, TrapCode::HEAP_OUT_OF_BOUNDS, 9),
    ];
    for (argument, code, line) in cases {
        let address = faulting_address(function(&module, "faults"), argument);
        let location = module.locate(address).unwrap().unwrap();
        assert_eq!(location.function, function_id(&module, "faults"));
        assert_eq!(
            location.offset as usize,
            address - address_of(&module, "faults") as usize
        );
        assert_eq!(
            (location.trap, location.source),
            (Some(code), SourceLoc::new(line))
        );
    }
    assert_eq!(module.locate(panics as *const () as usize).unwrap(), None);
}

/// Calls a `function` without a frame. A signal handler makes it return the address of its fault.
fn faulting_address(function: crate::Function, argument: i64) -> usize {
    extern "C" fn handler(_: i32, _: *const libc::siginfo_t, context: &mut libc::ucontext_t) {
        let machine = &mut context.uc_mcontext;
        cfg_select! {
            target_arch = "aarch64" => {
                (machine.regs[0], machine.pc) = (machine.pc, machine.regs[30]);
            }
            target_arch = "powerpc64" => {
                let (result, pc, link) = (3, 32, 36);
                machine.gp_regs[result] = machine.gp_regs[pc];
                machine.gp_regs[pc] = machine.gp_regs[link];
            }
        }
    }
    // SAFETY: all zeros is a valid action, and the old ones are put back.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = handler as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO;
        let old = [libc::SIGILL, libc::SIGTRAP, libc::SIGSEGV].map(|signal| {
            let mut old = action;
            libc::sigaction(signal, &action, &mut old);
            (signal, old)
        });
        let address = function(argument);
        for (signal, old) in old {
            libc::sigaction(signal, &old, std::ptr::null_mut());
        }
        address as usize
    }
}
