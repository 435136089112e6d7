//! Counts how often a guest of one thread executes each instruction.
//!
//! At exit it writes lines of an address and a count, both decimal, to standard error.
//! It uses version 1 of QEMU's plugin interface, which QEMU 5 to 8 have.

use std::collections::BTreeMap;
use std::ffi::{c_char, c_int, c_void};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

type Id = u64;
type Opaque = *mut c_void;

const INLINE_ADD_U64: c_int = 0;

unsafe extern "C" {
    safe fn qemu_plugin_register_vcpu_tb_trans_cb(
        id: Id,
        callback: unsafe extern "C" fn(Id, Opaque),
    );
    safe fn qemu_plugin_register_atexit_cb(
        id: Id,
        callback: extern "C" fn(Id, Opaque),
        data: Opaque,
    );
    fn qemu_plugin_register_vcpu_tb_exec_inline(
        block: Opaque,
        op: c_int,
        counter: *mut u64,
        by: u64,
    );
    fn qemu_plugin_tb_n_insns(block: Opaque) -> usize;
    fn qemu_plugin_tb_get_insn(block: Opaque, index: usize) -> Opaque;
    fn qemu_plugin_insn_vaddr(instruction: Opaque) -> u64;
}

/// Each translated block's counter, and the addresses of its instructions.
static BLOCKS: Mutex<Vec<(&AtomicU64, Vec<u64>)>> = Mutex::new(Vec::new());

#[unsafe(export_name = "qemu_plugin_version")]
static VERSION: c_int = 1;

#[unsafe(no_mangle)]
extern "C" fn qemu_plugin_install(
    id: Id,
    _info: Opaque,
    _argc: c_int,
    _argv: *mut *mut c_char,
) -> c_int {
    qemu_plugin_register_vcpu_tb_trans_cb(id, on_translation);
    qemu_plugin_register_atexit_cb(id, on_exit, std::ptr::null_mut());
    0
}

unsafe extern "C" fn on_translation(_: Id, block: Opaque) {
    let counter = Box::leak(Box::new(AtomicU64::new(0)));
    // SAFETY: QEMU keeps `block` valid during this call, and the counter is never freed.
    let addresses = unsafe {
        qemu_plugin_register_vcpu_tb_exec_inline(block, INLINE_ADD_U64, counter.as_ptr(), 1);
        (0..qemu_plugin_tb_n_insns(block))
            .map(|index| qemu_plugin_insn_vaddr(qemu_plugin_tb_get_insn(block, index)))
            .collect()
    };
    BLOCKS
        .lock()
        .expect("no panic under the lock")
        .push((counter, addresses));
}

extern "C" fn on_exit(_: Id, _: Opaque) {
    let mut counts = BTreeMap::<u64, u64>::new();
    for (counter, addresses) in BLOCKS.lock().expect("no panic under the lock").iter() {
        for &address in addresses {
            *counts.entry(address).or_default() += counter.load(Ordering::Relaxed);
        }
    }
    let lines = counts
        .iter()
        .map(|(address, count)| format!("{address} {count}\n"));
    eprint!("{}", lines.collect::<String>());
}
