//! Short, seeded runs of the cargo-fuzz targets.

use crate::GENERATOR;
use fastrand::Rng;
use itertools::Itertools;
use powerlift_fuzz::{seeded_bytes, targets};
use powerlift_runner::Source;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_control_flow_is_allocated_in_few_registers(
        bytes in prop::collection::vec(any::<u8>(), 0..2000),
    ) {
        targets::regalloc(&bytes);
    }
}

#[test]
fn distant_labels_assemble_as_llvms_and_are_reached() {
    (0..24).for_each(|seed| targets::assemble(&seeded_bytes(seed)));
}

#[test]
fn programs_do_what_the_references_say_on_every_target() {
    (2000..2010).for_each(|seed| targets::differential(&seeded_bytes(seed)));
}

#[test]
fn programs_compile_to_the_same_bytes_twice() {
    (1000..1150).for_each(|seed| targets::compile(&seeded_bytes(seed)));
}

#[test]
fn damaged_text_yields_code_or_an_error() {
    for seed in 0..300 {
        let program = GENERATOR.program(&seeded_bytes(seed)[..400]);
        let text = program.functions.iter().join("\n");
        // Moving a word gets past the parser far more often than changing a byte.
        let mut words: Vec<&str> = text.split_inclusive([' ', '\n', ',', '.']).collect();
        let mut random = Rng::with_seed(seed);
        let [from, to] = [(); 2].map(|()| random.usize(..words.len()));
        words[to] = words[from];
        targets::text(words.concat().as_bytes());
    }
}

/// The verifier checks only some references, so the rest must be refused where they are read.
#[test]
fn any_missing_declaration_or_wrong_number_yields_code_or_an_error() {
    let text = include_str!("declarations.clif");
    // Damage to a file that is refused anyway would show nothing.
    Source::parse(text.as_bytes()).unwrap();
    for line in text.lines() {
        targets::text(text.replacen(line, "", 1).as_bytes());
    }
    for (at, digit) in text.match_indices(|c: char| c.is_ascii_digit()) {
        for number in ["0", "9", "4294967295"] {
            let damaged = [&text[..at], number, &text[at + digit.len()..]].concat();
            targets::text(damaged.as_bytes());
        }
    }
}
