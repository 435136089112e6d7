//! Every opcode, with every type of up to 128 bits, on every CPU. `differential.rs` runs most of them.

use cranelift_codegen::Context;
use cranelift_codegen::ir::{Opcode, Type, UserExternalName, types::I64};
use powerlift::{Binding, Compiler, Cpu, Options, Scope};
use powerlift_fuzz::{FOREIGN_OPCODES, OPERATIONS, TYPES, Target};
use powerlift_runner::{Source, bind_names};
use std::collections::HashSet;

fn other_opcodes(ty: Type) -> Source {
    let settings = "set enable_pinned_reg preserve_frame_pointers tls_model=elf_gd\n\
                    set enable_llvm_abi_extensions enable_multi_ret_implicit_sret\n";
    let functions = include_str!("other_opcodes.clif").replace("$T", &ty.to_string());
    Source::parse(format!("{settings}{functions}").as_bytes()).unwrap()
}

#[test]
fn each_opcode_is_tested_or_belongs_to_another_machine() {
    let mut covered: HashSet<Opcode> = OPERATIONS.iter().map(|op| op.opcode).collect();
    for function in other_opcodes(I64).functions {
        let insts = function
            .layout
            .blocks()
            .flat_map(|block| function.layout.block_insts(block));
        covered.extend(insts.map(|inst| function.dfg.insts[inst].opcode()));
    }
    let rest: HashSet<Opcode> = Opcode::all()
        .iter()
        .copied()
        .filter(|o| !covered.contains(o))
        .collect();
    assert_eq!(rest, FOREIGN_OPCODES.into());
}

#[test]
fn the_other_opcodes_compile_with_every_type() {
    let scope = Scope {
        exported: false,
        binding: &|_| Binding::Final,
        name: &|symbol| format!("{symbol:?}"),
    };
    for &ty in TYPES.iter() {
        let source = other_opcodes(ty);
        for Target { cpu, level } in Target::both_levels(&Cpu::ALL) {
            let isa = powerlift::isa::for_arch(cpu.arch())
                .finish(source.flags(Some(level)))
                .unwrap();
            let mut compiler = Compiler::new(
                isa,
                Options {
                    cpu: Some(cpu),
                    ..Options::default()
                },
            )
            .unwrap();
            for function in &source.functions {
                let mut context = Context::for_function(function.clone());
                bind_names(&mut context.func, |_| UserExternalName::new(0, 0));
                if let Err(error) = compiler.compile(&mut context, scope) {
                    panic!(
                        "{} of {ty} for {cpu} at {level}: {}",
                        function.name,
                        error.describe()
                    );
                }
            }
        }
    }
}
