//! The generator and the references, without Powerlift.

use crate::GENERATOR;
use cranelift_codegen::ir::Opcode;
use cranelift_codegen::settings::OptLevel;
use powerlift::Cpu;
use powerlift_fuzz::{Harness, OPERATIONS, Target, seeded_bytes};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use std::collections::HashSet;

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
        let target = Target { cpu: Cpu::Generic, level: OptLevel::None };
        for function in &program.functions {
            cranelift_codegen::verify_function(function, &*program.isa(target))?;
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
