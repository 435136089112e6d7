//! The JIT, on whatever this is compiled for. `scripts/test` runs it on each CPU under QEMU too.

#[cfg(all(
    feature = "gdb",
    any(target_arch = "aarch64", target_arch = "powerpc64")
))]
#[path = "../support/debugger.rs"]
mod debugger;
mod definitions;
mod drop_in;
#[cfg(any(target_arch = "aarch64", target_arch = "powerpc64"))]
mod extras;
#[cfg(not(any(target_arch = "aarch64", target_arch = "powerpc64")))]
mod foreign_host;
#[path = "../support/mod.rs"]
mod support;

use cranelift_module::default_libcall_names;
use powerlift::jit::{JITBuilder, JITModule};

fn builder() -> JITBuilder {
    JITBuilder::new(default_libcall_names()).unwrap()
}

/// A module in which `clif` is defined and finalized.
fn module_with(builder: JITBuilder, clif: &str) -> JITModule {
    let mut module = JITModule::new(builder);
    add(&mut module, clif);
    module
}

fn add(module: &mut JITModule, clif: &str) {
    support::define(module, clif).unwrap();
    module.finalize_definitions().unwrap();
}

fn address_of(module: &JITModule, name: &str) -> *const u8 {
    module.get_finalized_function(support::function_id(module, name))
}

/// Every function that the tests call takes at most one integer, and returns one.
type Function = extern "C-unwind" fn(i64) -> i64;

fn function(module: &JITModule, name: &str) -> Function {
    // SAFETY: see `Function`. A callee ignores an argument that it does not take.
    unsafe { std::mem::transmute(address_of(module, name)) }
}

fn call(module: &JITModule, name: &str) -> i64 {
    function(module, name)(0)
}
