//! Sets instructions and whole functions beside what `llvm-mc` makes of their text.

use crate::encoding::{assemble, assert_encodings, forms, sample};
use crate::generate::Choices;
use crate::maze::maze;
use crate::{Harness, Target};
use cranelift_codegen::settings::OptLevel;
use powerlift::Cpu;

/// One such block is past the reach of `bc` and `tbz`.
const LONGEST_BLOCK: u32 = 9000;
/// Values of `bb_padding_log2_minus_one`. A few blocks of the last are past the reach of `b.cond`.
const PADDINGS: [&str; 6] = ["0", "0", "12", "14", "17", "19"];

/// Panics unless random instructions, and a function with distant labels, are assembled right.
pub(crate) fn check(harness: &mut Harness, bytes: &[u8]) {
    let choices = &mut Choices::new(bytes);
    let cpu = choices.pick(&Cpu::ALL);
    let rng = &mut fastrand::Rng::with_seed(choices.any());
    let has = |first: Cpu| first.arch() == cpu.arch() && cpu.features().contains(first.features());
    let forms: Vec<_> = forms().filter(|form| has(form.2)).collect();
    let samples = [(); 64].map(|()| {
        let (op, ty, _) = forms[rng.usize(..forms.len())];
        sample(op, ty, rng.usize(..8), rng)
    });
    assert_encodings(cpu, &samples, rng);

    let padding = choices.pick(&PADDINGS);
    let mut program = maze(choices, LONGEST_BLOCK);
    (program.settings).push(("bb_padding_log2_minus_one", padding));
    let level = OptLevel::None;
    let target = Target { cpu, level };
    let compiled = program.compile(&mut program.compiler(target));
    let (code, listing) = &compiled.expect("a maze compiles")[program.entry()];
    let theirs = assemble(cpu, listing);
    assert!(*code == theirs, "{cpu}: the bytes differ for\n{listing}");
    if let Err(fault) = harness.check(&program, &[target]) {
        panic!("{fault:?}\n{}", program.functions[program.entry()]);
    }
}
