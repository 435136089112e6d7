//! `Memset`, `Memcpy` and `Memmove` of a constant length.

use crate::{MEMORY, pattern};
use cranelift_codegen::data_value::DataValue::I64;
use powerlift_runner::on_every_target;

/// More than any one trip of a loop touches.
const GUARD: usize = 144;

/// Each length up to two trips of the longest loop and its tail, and some around the limits.
fn lengths() -> Vec<usize> {
    let long = [511, 1000, 4095, 4096, 4097, 65535, 65536, 65537];
    (0..=272).chain(long).collect()
}

/// Runs `libcall` at each length, for each destination and operand that `cases` gives for it.
/// `model` says what must become of the memory, which has guard bytes around every range.
fn check(
    libcall: &str,
    [operand_type, operand]: [&str; 2],
    cases: impl Fn(usize) -> Vec<(usize, i64)>,
    model: impl Fn(&mut [u8], usize, i64, usize),
) {
    let function = |length| {
        format!(
            "function %f{length}(i64, i64) -> i64 {{
                fn0 = %{libcall}(i64, {operand_type}, i64) -> i64 system_v
            block0(v0: i64, v1: i64):
                v2 = {operand}
                v3 = iconst.i64 {length}
                v4 = call fn0(v0, v2, v3)
                return v4
            }}\n"
        )
    };
    let clif: String = lengths().into_iter().map(function).collect();
    let original = pattern(3 * 65537 + 4 * GUARD);
    on_every_target(&clif, |runner, program| {
        for (index, length) in lengths().into_iter().enumerate() {
            for (to, operand) in cases(length) {
                let mut actual = original[..3 * length + 4 * GUARD].to_vec();
                let mut expected = actual.clone();
                model(&mut expected, to, operand, length);
                let arguments = [I64(MEMORY + to as i64), I64(operand)];
                let results = runner.call_with_memory(program, index, &arguments, &mut actual);
                assert_eq!(results.unwrap(), arguments[..1]);
                assert!(actual == expected, "{length} bytes, {arguments:x?}");
            }
        }
    });
}

/// Four alignments for each length. Any four neighbouring lengths have all sixteen.
fn starts(length: usize) -> impl Iterator<Item = usize> {
    (0..4).map(move |step| GUARD + length % 4 + 4 * step)
}

fn fill(memory: &mut [u8], to: usize, value: i64, length: usize) {
    memory[to..][..length].fill(value as u8);
}

fn copy(memory: &mut [u8], to: usize, from: i64, length: usize) {
    let from = (from - MEMORY) as usize;
    memory.copy_within(from..from + length, to);
}

#[test]
fn memset_fills_its_range_and_no_more() {
    for (operand, value) in [
        ("ireduce.i32 v1", 0x7777_12a5),
        ("iconst.i32 0", 0),
        ("iconst.i32 0x1c3", 0xc3),
    ] {
        let cases = |length| starts(length).map(|to| (to, value)).collect();
        check("Memset", ["i32 sext", operand], cases, fill);
    }
}

#[test]
fn memcpy_copies_its_range_and_no_more() {
    let cases = |length| {
        let from = |to| MEMORY + (length + 2 * GUARD + to * 5 % 16) as i64;
        starts(length).map(|to| (to, from(to))).collect()
    };
    check("Memcpy", ["i64", "bitcast.i64 v1"], cases, copy);
}

#[test]
fn memmove_allows_any_overlap() {
    let cases = |length: usize| {
        let from = GUARD + length + length % 13;
        let distances = [
            0,
            1,
            15,
            16,
            63,
            64,
            65,
            length / 2,
            length.max(1) - 1,
            length,
        ];
        (distances.into_iter().filter(|&distance| distance <= length))
            .flat_map(|distance| [from - distance, from + distance])
            .map(|to| (to, MEMORY + from as i64))
            .collect()
    };
    check("Memmove", ["i64", "bitcast.i64 v1"], cases, copy);
}
