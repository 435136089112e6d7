//! Powerlift's code beside the references.

use crate::GENERATOR;
use cranelift_codegen::settings::OptLevel;
use powerlift::Cpu;
use powerlift_fuzz::{Families, Harness, OPERATIONS, Target, Walk, seeded_bytes};

/// The bytes of each program, and a CPU of each architecture for it, one at each level.
pub fn seeds() -> impl Iterator<Item = (Vec<u8>, [Target; 2])> {
    (0..).map(|seed| {
        let targets = [(0, OptLevel::None), (3, OptLevel::Speed)].map(|(step, level)| Target {
            cpu: Cpu::ALL[(seed + step) % Cpu::ALL.len()],
            level,
        });
        (seeded_bytes(seed as u64), targets)
    })
}

/// Each operation, and every CPU.
pub fn walks() -> impl Iterator<Item = (Walk<'static>, [Target; 6])> {
    let level = OptLevel::None;
    let targets = Cpu::ALL.map(|cpu| Target { cpu, level });
    (OPERATIONS.iter()).map(move |operation| (Walk::new(operation, Families::all(), 1, 0), targets))
}

#[test]
fn generated_programs_do_what_the_references_do() {
    let mut harness = Harness::default();
    for (bytes, targets) in seeds().take(360) {
        (harness.check_generated(&GENERATOR, &bytes, &targets)).unwrap();
    }
    let tally = harness.tally;
    println!("{tally}");
    assert!((1..tally.programs / 3).contains(&tally.trapping));
    assert!(tally.on_host > tally.programs / 4 || !cfg!(target_arch = "x86_64"));
}

#[test]
fn every_opcode_with_every_type_runs_on_every_cpu() {
    let mut harness = Harness::default();
    for (walk, targets) in walks() {
        walk.check(&mut harness, &targets).unwrap();
    }
    println!("{}", harness.tally);
}
