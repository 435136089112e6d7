//! Stopping code from another thread.

use crate::support::{constant, declare};
use crate::{builder, call, function, module_with};
use powerlift::jit::{Interrupt, JITModule};
use std::panic::{catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

/// Counts in `*v0` and in a float until `*(v0 + 8)` is set, and returns how far the two are apart.
const SPIN: &str = "function %spin(i64) -> i64 system_v {
    block0(v0: i64):
        v1 = f64const 0.0
        v2 = iconst.i64 0
        jump block1(v1, v2)
    block1(v3: f64, v4: i64):
        v5 = f64const 0x1.0p0
        v6 = fadd v3, v5
        v7 = iconst.i64 1
        v8 = iadd v4, v7
        store v8, v0
        v9 = load.i64 v0+8
        brif v9, block2, block1(v6, v8)
    block2:
        v10 = fcvt_to_sint.i64 v6
        v11 = isub v10, v8
        return v11
    }";

fn interruptible(interrupt: &Interrupt, clif: &str) -> JITModule {
    let mut builder = builder();
    builder.interruptible(interrupt).unwrap();
    module_with(builder, clif)
}

/// Runs `spin`, and requests the interrupt once it is in its loop.
fn spin_until_interrupted(
    interrupt: &Interrupt,
    words: &[AtomicI64; 2],
) -> std::thread::Result<i64> {
    let spin = function(&interruptible(interrupt, SPIN), "spin");
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while words[0].load(Ordering::Relaxed) < 1000 {
                std::thread::yield_now();
            }
            interrupt.request();
        });
        catch_unwind(|| spin(words.as_ptr() as i64))
    })
}

#[test]
fn a_handler_can_unwind_out_of_an_endless_loop() {
    let interrupt = Interrupt::new(|| resume_unwind(Box::new("stopped")));
    let outcome = spin_until_interrupted(&interrupt, &Default::default());
    assert_eq!(outcome.unwrap_err().downcast_ref(), Some(&"stopped"));
}

#[test]
fn a_handler_can_resume_the_loop_with_its_registers() {
    let words = Arc::<[AtomicI64; 2]>::default();
    let shared = words.clone();
    let interrupt = Interrupt::new(move || {
        // Formatting a float uses many registers of both kinds.
        let text = format!("{:.3}", std::hint::black_box(2.0_f64).sqrt());
        shared[1].store(text.len() as i64, Ordering::Relaxed);
    });
    assert_eq!(spin_until_interrupted(&interrupt, &words).unwrap(), 0);
}

#[test]
fn entry_checks_once_for_each_request() {
    let calls = Arc::new(AtomicI64::new(0));
    let counter = calls.clone();
    let interrupt = Interrupt::new(move || _ = counter.fetch_add(1, Ordering::Relaxed));
    let module = interruptible(&interrupt, &constant("seven", 7));
    assert_eq!(
        (call(&module, "seven"), calls.load(Ordering::Relaxed)),
        (7, 0)
    );
    interrupt.request();
    drop(interrupt);
    assert_eq!((call(&module, "seven"), call(&module, "seven")), (7, 7));
    assert_eq!(calls.load(Ordering::Relaxed), 1);
}

#[test]
fn the_check_in_a_loop_is_a_load_a_test_and_a_branch() {
    let loop_length = |builder| {
        let mut module = JITModule::new(builder);
        let (id, mut ctx) = declare(&mut module, SPIN).remove(0);
        let function = module.define_and_explain(id, &mut ctx).unwrap().function;
        let blocks = function.blocks[function.loops[0].blocks].iter();
        let insts =
            (blocks.filter(|block| !block.is_cold)).flat_map(|block| &function.insts[block.insts]);
        insts
            .filter(|inst| inst.row().syntax.name != "JUMP")
            .count()
    };
    let mut checking = builder();
    checking.interruptible(&Interrupt::new(|| ())).unwrap();
    // AArch64 tests and branches in one instruction.
    let check = if cfg!(target_arch = "aarch64") { 2 } else { 3 };
    assert_eq!(loop_length(checking), loop_length(builder()) + check);
}
