//! The generator and the references, without Powerlift.

use cranelift_codegen::ir::Opcode;
use cranelift_codegen::settings::OptLevel;
use powerlift_fuzz::{Families, Family, Generator, Harness, OPERATIONS, Walk, seeded_bytes};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use std::collections::HashSet;
use std::sync::LazyLock;

static GENERATOR: LazyLock<Generator> = LazyLock::new(|| Generator::new(Families::all()));

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 100,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_bytes_make_a_valid_program(bytes in prop::collection::vec(any::<u8>(), 0..6000)) {
        let program = GENERATOR.program(&bytes);
        for function in &program.functions {
            cranelift_codegen::verify_function(function, &program.flags(OptLevel::None))?;
        }
        let checked = Harness::default().check(&program, &[]);
        prop_assert!(checked.is_ok(), "{}", checked.unwrap_err());
    }
}

#[test]
fn programs_hold_every_operation_and_every_transfer_of_control() {
    let mut missing: HashSet<Opcode> = OPERATIONS.iter().map(|op| op.opcode).collect();
    missing.extend(
        Opcode::all()
            .iter()
            .filter(|opcode| opcode.is_terminator() || opcode.is_call()),
    );
    missing.remove(&Opcode::StackSwitch);
    for seed in 0..1000 {
        for function in GENERATOR.program(&seeded_bytes(seed)).functions {
            for inst in function
                .layout
                .blocks()
                .flat_map(|b| function.layout.block_insts(b))
            {
                missing.remove(&function.dfg.insts[inst].opcode());
            }
        }
    }
    assert_eq!(missing, HashSet::new());
}

#[test]
fn the_references_agree_on_programs() {
    let generator =
        Generator::new(Family::Calls | Family::TailCalls | Family::Exceptions | Family::Bulk);
    let mut harness = Harness::default();
    for seed in 0..100 {
        harness
            .check_generated(&generator, &seeded_bytes(seed), &[])
            .unwrap();
    }
    let tally = harness.tally;
    assert!((1..30).contains(&tally.trapping), "{tally}");
    assert!(
        tally.on_host > 50 || !cfg!(target_arch = "x86_64"),
        "{tally}"
    );
}

#[test]
fn the_references_agree_on_every_operation() {
    let mut harness = Harness::default();
    for operation in OPERATIONS.iter() {
        Walk::new(operation, Families::all(), 1, 0)
            .check(&mut harness, &[])
            .unwrap();
    }
}
