//! Short, seeded runs of the cargo-fuzz targets.

use itertools::Itertools;
use powerlift_fuzz::{Families, Generator, seeded_bytes, targets};

#[test]
fn programs_do_what_the_references_say() {
    for seed in 0..60 {
        targets::differential(&seeded_bytes(seed));
    }
}

#[test]
fn programs_compile_twice_to_the_same_bytes() {
    for seed in 1000..1200 {
        targets::compile(&seeded_bytes(seed));
    }
}

#[test]
fn damaged_text_yields_code_or_an_error() {
    let generator = Generator::new(Families::all());
    for seed in 0..300 {
        let program = generator.program(&seeded_bytes(seed)[..400]);
        let text = program.functions.iter().join("\n");
        // Moving a word gets past the parser far more often than changing a byte.
        let mut words: Vec<&str> = text.split_inclusive([' ', '\n', ',', '.']).collect();
        let mut random = fastrand::Rng::with_seed(seed);
        let [from, to] = [(); 2].map(|()| random.usize(..words.len()));
        words[to] = words[from];
        targets::text(words.concat().as_bytes());
    }
}
