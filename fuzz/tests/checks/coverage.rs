//! Every lowering rule and every table row has a test that executes its code.

use crate::GENERATOR;
use crate::differential::{seeds, walks};
use crate::support::declare;
use cranelift_codegen::ir::TrapCode;
use cranelift_codegen::settings::{self, Configurable, Flags, OptLevel};
use cranelift_module::{DataDescription, Linkage, Module, default_libcall_names};
use itertools::iproduct;
use powerlift::object::{ObjectBuilder, ObjectModule};
use powerlift::{Arch, Cpu};
use powerlift_fuzz::Coverage;
use powerlift_runner::{Failure, Runner, Source};
use std::fs;
use std::process::Command;

const MOST_PROGRAMS: usize = 1500;
const LINKED_CPUS: [Cpu; 3] = [Cpu::Power8, Cpu::Power10, Cpu::Generic];

const ADVICE: &str = "For each, add a function that needs it to a file of tests/rules, with `; run:` \
    lines that reach that code and check its result. Delete what no function can need.";

#[test]
fn every_rule_and_row_is_executed() {
    let mut coverage = Coverage::default();
    let (rules, rows) = coverage.unreached();
    add_files(&mut coverage);
    add_traps(&mut coverage);
    LINKED_CPUS
        .into_iter()
        .for_each(|cpu| add_library(&mut coverage, cpu));
    for (walk, targets) in walks() {
        for program in walk.programs() {
            (targets.iter()).for_each(|&target| coverage.add_program(&program, target));
        }
    }
    for (bytes, targets) in seeds().take(MOST_PROGRAMS) {
        if coverage.unreached() == (0, 0) {
            break;
        }
        let program = GENERATOR.program(&bytes);
        (targets.iter()).for_each(|&target| coverage.add_program(&program, target));
    }
    let is_whole = coverage.unreached() == (0, 0);
    assert!(
        is_whole,
        "No test that passes executes:\n{coverage}{ADVICE}"
    );
    println!("all {rules} rules and {rows} rows were executed");
}

fn add_files(coverage: &mut Coverage) {
    let folder = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/rules")).unwrap();
    let paths = folder.map(|entry| entry.unwrap().path());
    for path in paths.filter(|path| path.extension() == Some("clif".as_ref())) {
        let source = Source::parse(&fs::read(path).unwrap()).unwrap();
        for (cpu, level) in iproduct!(Cpu::ALL, [OptLevel::None, OptLevel::Speed]) {
            let mut isa = powerlift::isa::for_arch(cpu.arch());
            if cpu == Cpu::NeoverseN1 {
                let hints = ["use_bti", "use_csdb", "sign_return_address"];
                hints.iter().for_each(|hint| isa.enable(hint).unwrap());
            }
            coverage.add_source(&source, isa.finish(source.flags(Some(level))).unwrap(), cpu);
        }
    }
}

/// No run line can expect a signal.
fn add_traps(coverage: &mut Coverage) {
    let cases = [
        (
            "debugtrap\nreturn",
            Failure::Crash("SIGTRAP at f+0x0".into()),
        ),
        ("trap user1", Failure::Trap(TrapCode::unwrap_user(1))),
    ];
    for (arch, (body, failure)) in iproduct!(Arch::ALL, cases) {
        let clif = format!("function %f() {{\nblock0:\n{body}\n}}");
        let source = Source::parse(clif.as_bytes()).unwrap();
        let isa = powerlift::isa::for_arch(arch).finish(source.flags(None));
        let fails = |runner: &mut Runner, program: &_| runner.call(program, 0, &[]) == Err(failure);
        coverage.add(&source.functions, isa.unwrap(), arch.default_cpu(), fails);
    }
}

/// Some rows reach symbols in ways that need a linker. In a shared library, it leaves them alone.
fn add_library(coverage: &mut Coverage, cpu: Cpu) {
    let clif = "function %sum() -> i64 system_v {
            gv0 = symbol %own
            gv1 = symbol %theirs
            gv2 = symbol tls %local
        block0:
            v0 = symbol_value.i64 gv0
            v1 = symbol_value.i64 gv1
            v2 = tls_value.i64 gv2
            v3 = load.i64 v0
            v4 = load.i64 v1
            v5 = load.i64 v2
            v6 = iadd v3, v4
            v7 = iadd v6, v5
            return v7
        }";
    let main =
        "long sum(void), theirs = 20; __thread long local = 100; int main() { return sum(); }";
    let mut flags = settings::builder();
    flags.enable("is_pic").unwrap();
    flags.set("tls_model", "elf_gd").unwrap();
    let isa = powerlift::isa::for_arch(cpu.arch()).finish(Flags::new(flags));
    let mut builder = ObjectBuilder::new(isa.unwrap(), "sum", default_libcall_names()).unwrap();
    builder.cpu(cpu).unwrap();
    let (mut module, mut data) = (ObjectModule::new(builder), DataDescription::new());
    let own = module.declare_data("own", Linkage::Local, true, false);
    data.define(3_u64.to_le_bytes().into());
    module.define_data(own.unwrap(), &data).unwrap();
    let (id, mut ctx) = declare(&mut module, clif).remove(0);
    ctx.set_disasm(true);
    let listing = module
        .define_and_inspect(id, &mut ctx)
        .unwrap()
        .listing
        .clone();

    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("sum.o"), module.finish().emit().unwrap()).unwrap();
    fs::write(folder.path().join("main.c"), main).unwrap();
    let (qemu, model) = powerlift_runner::qemu_for(cpu);
    let gnu = cpu.arch().triple().replace("-unknown", "");
    let script = format!(
        "{gnu}-gcc -shared sum.o -o sum.so && {gnu}-gcc main.c ./sum.so &&
        {qemu} -cpu {model} -L /usr/{gnu} a.out"
    );
    let status = Command::new("sh")
        .args(["-c", &script])
        .current_dir(&folder)
        .status();
    assert_eq!(status.unwrap().code(), Some(123), "{cpu}");
    coverage.add_straight_line(&listing.unwrap());
}
