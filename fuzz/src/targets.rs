//! What the cargo-fuzz targets check. Each panics on a fault.

use crate::panics::without_panic;
use crate::{Families, Generator, Harness, Target};
use powerlift::Cpu;
use powerlift_runner::Source;
use rayon::{ThreadPool, ThreadPoolBuilder};
use std::sync::{LazyLock, Mutex};

static GENERATOR: LazyLock<Generator> = LazyLock::new(|| Generator::new(Families::all()));
static HARNESS: LazyLock<Mutex<Harness>> = LazyLock::new(Mutex::default);

/// The target that the first byte chooses, and the other bytes.
fn split_target(bytes: &[u8]) -> (Target, &[u8]) {
    let (&choice, rest) = bytes.split_first().unwrap_or((&0, bytes));
    let targets = Target::both_levels(&Cpu::ALL);
    (targets[usize::from(choice) % targets.len()], rest)
}

/// The program of these bytes does on every CPU at both levels what it does on the references.
pub fn differential(bytes: &[u8]) {
    let mut harness = HARNESS.lock().expect("no earlier fault");
    if let Err(report) = harness.check_generated(&GENERATOR, bytes, &Target::both_levels(&Cpu::ALL))
    {
        panic!("{report}");
    }
}

/// The program of these bytes compiles, and a used compiler makes the same of it as a fresh one.
pub fn compile(bytes: &[u8]) {
    let (target, bytes) = split_target(bytes);
    let program = GENERATOR.program(bytes);
    let mut compiler = program.compiler(target);
    let [fresh, used] = [(); 2].map(|()| {
        program
            .compile(&mut compiler)
            .unwrap_or_else(|error| panic!("{target}: {}", error.describe()))
    });
    assert!(fresh == used, "{target}: the code differs the second time");
}

/// The checker accepts the allocation of the control flow and constraints of these bytes.
pub fn regalloc(bytes: &[u8]) {
    crate::allocation::check(bytes);
}

/// The instructions and distant labels of these bytes encode as `llvm-mc`'s, and branches land.
pub fn assemble(bytes: &[u8]) {
    crate::assembly::check(&mut HARNESS.lock().expect("no earlier fault"), bytes);
}

/// These bytes, read as a CLIF file, yield code or an error for each architecture.
pub fn text(bytes: &[u8]) {
    // On one thread, so that libFuzzer hears of none of the panics that become errors.
    static THREAD: LazyLock<ThreadPool> =
        LazyLock::new(|| (ThreadPoolBuilder::new().num_threads(1).build()).expect("a thread"));
    if let Err(fault) = THREAD.install(|| without_panic(|| compile_text(bytes))) {
        panic!("{fault}");
    }
}

fn compile_text(bytes: &[u8]) {
    let Ok(source) = Source::parse(bytes) else {
        return;
    };
    for cpu in powerlift::Arch::ALL.map(powerlift::Arch::default_cpu) {
        let Ok(program) =
            powerlift_runner::Program::compile(&source.functions, &source.flags(None), cpu)
        else {
            continue;
        };
        for index in 0..source.functions.len() {
            let has_error = program.errors().iter().any(|error| error.function == index);
            assert!(
                has_error || !program.compiled(index).code.is_empty(),
                "neither code nor an error"
            );
        }
    }
}
