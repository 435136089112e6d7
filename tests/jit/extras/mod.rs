//! What Powerlift's JIT does beyond Cranelift's, on the hosts that it compiles for.

mod distance;
mod host;
mod interrupts;
mod memory;
mod misuse;
mod stacks;
mod tools;
