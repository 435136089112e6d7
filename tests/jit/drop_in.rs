//! One client, on Cranelift's crates and on Powerlift, with only its imports switched.

mod on_powerlift {
    use powerlift::{jit, native, object};
    include!("client.rs");
}

#[cfg(not(target_arch = "powerpc64"))]
mod on_cranelift {
    use {cranelift_jit as jit, cranelift_native as native, cranelift_object as object};
    include!("client.rs");
}

const JIT_RESULTS: [i64; 10] = [1111, 30, 0, 107, 108, 42, 5, 0x0707_0707, 16, 1];

const OBJECT_SYMBOLS: [&str; 7] = [
    "counter: Data, Dynamic, in .bss",
    "hook: Data, Linkage, in .hooks, retained",
    "imported: Unknown, Unknown",
    "optional: Text, Dynamic, weak, in .text",
    "pick: Text, Dynamic, in .text",
    "private: Text, Compilation, in .text",
    "slot: Tls, Dynamic, in .tdata",
];

#[test]
fn the_jit_gives_the_same_results() {
    assert_eq!(on_powerlift::run_jits(), [JIT_RESULTS; 4]);
    #[cfg(not(target_arch = "powerpc64"))]
    assert_eq!(on_cranelift::run_jits(), [JIT_RESULTS; 4]);
}

#[test]
fn the_object_has_the_same_symbols() {
    assert_eq!(on_powerlift::describe_object(), OBJECT_SYMBOLS);
    #[cfg(not(target_arch = "powerpc64"))]
    assert_eq!(on_cranelift::describe_object(), OBJECT_SYMBOLS);
}
