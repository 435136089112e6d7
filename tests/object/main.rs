//! Objects, linked with C by GNU ld and lld, and run under QEMU.

mod atomics;
mod c_abi;
mod conventions;
mod counts;
#[path = "../support/debugger.rs"]
mod debugger;
mod debugging;
mod elf_v2;
mod interface;
mod linking;
mod passes;
#[path = "../support/mod.rs"]
mod support;
mod toolchain;
mod values;
mod walking;

use cranelift_codegen::settings::{self, Configurable};
use cranelift_module::default_libcall_names;
use powerlift::Cpu;
use powerlift::object::{ObjectBuilder, ObjectModule};

/// The CPUs whose objects differ in more than their choice of instructions.
const LINKED_CPUS: [Cpu; 3] = [Cpu::Power8, Cpu::Power10, Cpu::Generic];

fn flags(is_pic: bool) -> settings::Builder {
    let mut flags = settings::builder();
    flags.set("is_pic", &is_pic.to_string()).unwrap();
    flags.set("tls_model", "elf_gd").unwrap();
    flags.enable("enable_llvm_abi_extensions").unwrap();
    flags
}

fn builder_for(cpu: Cpu, flags: settings::Builder) -> ObjectBuilder {
    let isa = powerlift::isa::for_arch(cpu.arch()).finish(settings::Flags::new(flags));
    let mut builder = ObjectBuilder::new(isa.unwrap(), "test", default_libcall_names()).unwrap();
    builder.cpu(cpu).unwrap();
    builder
}

fn builder_with(cpu: Cpu, is_pic: bool) -> ObjectBuilder {
    builder_for(cpu, flags(is_pic))
}

fn builder(cpu: Cpu) -> ObjectBuilder {
    builder_with(cpu, true)
}

fn module(cpu: Cpu) -> ObjectModule {
    ObjectModule::new(builder(cpu))
}

/// Adds `clif` to `module`, and emits it.
fn emit(mut module: ObjectModule, clif: &str) -> Vec<u8> {
    support::define(&mut module, clif).unwrap();
    module.try_finish().unwrap().emit().unwrap()
}
