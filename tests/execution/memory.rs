//! Offsets that instructions cannot encode, and accesses that fault.

use crate::{MEMORY, call, lines, pattern};
use cranelift_codegen::data_value::DataValue::I64;
use cranelift_codegen::ir::TrapCode;
use powerlift_runner::{Failure, Runner, on_every_target};

#[test]
fn accesses_take_any_offset_in_memory_and_in_slots() {
    // A load, the store for its value, and the bytes that those move.
    let accesses = [
        ("load.i64", "store", 8),
        ("sload32", "istore32", 4),
        ("sload16.i64", "istore16", 2),
        ("load.f32", "store", 4),
        ("load.f64", "store", 8),
        ("load.i8x16", "store", 16),
    ];
    let offsets = (1..=17).chain([255, 256, 4095, 32752, 32767, 32768, 65528, 70001]);
    let cases: Vec<_> = offsets.flat_map(|at| accesses.map(|a| (a, at))).collect();
    let clif = lines(0..cases.len(), |number| {
        let ((load, store, _), offset) = cases[number];
        format!(
            "function %f{number}(i64, i64, i64) {{
                ss0 = explicit_slot {}
                fn0 = %barrier()
            block0(v0: i64, v1: i64, v2: i64):
                v3 = {load} v0+{offset}
                v4 = stack_addr.i64 ss0
                {store} v3, v4+{offset}
                call fn0()
                v5 = {load} v4+{offset}
                {store} v5, v1+{offset}
                {store} v5, v2-{offset}
                return
            }}",
            offset + 16
        )
    }) + "function %barrier() {\nblock0:\nreturn\n}";
    on_every_target(&clif, |runner, program| {
        for (number, &((load, _, size), offset)) in cases.iter().enumerate() {
            let mut actual = pattern(128);
            let mut expected = actual.clone();
            expected.copy_within(16..16 + size, 48);
            expected.copy_within(16..16 + size, 96);
            let arguments = [16 - offset, 48 - offset, 96 + offset].map(|at| I64(MEMORY + at));
            (runner.call_with_memory(program, number, &arguments, &mut actual)).unwrap();
            assert_eq!(actual, expected, "{load} at {offset}");
        }
    });
}

/// POWER reads r0 as zero in a base field, and it is the register that pressure would reach for.
#[test]
fn large_offsets_are_added_under_full_pressure() {
    let clif = format!(
        "function %f(i64, i64) -> i64 {{
        block0(v0: i64, v1: i64):
            {}
            v400 = iconst.i64 0
            {}
            return v440
        }}",
        lines(0..40, |n| format!(
            "v{0} = iconst.i64 {n}\nv{1} = rotl v0, v{0}\nstore v{1}, v1+{2}",
            100 + n,
            500 + n,
            0x12345 + 8 * n,
        )),
        lines(0..40, |n| format!(
            "v{0} = iconst.i64 {1}\nv{2} = iadd v{3}, v{0}\nv{4} = bxor v{5}, v{2}",
            200 + n,
            0x1234_8000 + n,
            300 + n,
            500 + n,
            401 + n,
            400 + n,
        )),
    );
    let input = 0x0123_4567_89ab_cdef_i64;
    let terms = (0..40).map(|n| {
        input
            .rotate_left(n)
            .wrapping_add(0x1234_8000 + i64::from(n))
    });
    let expected = terms.fold(0, |sum, term| sum ^ term);
    on_every_target(&clif, |runner, program| {
        assert_eq!(call(runner, program, "f", &[input, MEMORY]), expected);
    });
}

#[test]
fn neighbouring_stores_land_at_odd_offsets() {
    let clif = "function %f(i64, i64) {
        block0(v0: i64, v1: i64):
            v2 = ireduce.i32 v1
            v3 = bnot v2
            store notrap v2, v0+1
            store notrap v3, v0+5
            store notrap v2, v0+16
            store notrap v3, v0+12
            return
        }";
    on_every_target(clif, |runner, program| {
        let (mut memory, arguments) = ([0; 21], [I64(MEMORY), I64(0x0403_0201)]);
        (runner.call_with_memory(program, 0, &arguments, &mut memory)).unwrap();
        let (first, second) = ([1, 2, 3, 4], [254, 253, 252, 251]);
        let expected = [&[0][..], &first, &second, &[0; 3], &second, &first, &[0]];
        assert_eq!(memory[..], expected.concat());
    });
}

#[test]
fn neighbouring_accesses_fault_in_their_order() {
    let clif = "function %stores(i64) {
        block0(v0: i64):
            store user1 v0, v0+8
            store user1 v0, v0
            return
        }
        function %loads(i64) -> i64 {
        block0(v0: i64):
            v1 = load.i64 user1 v0
            v2 = load.i64 user2 v0+8
            v3 = iadd v1, v2
            return v3
        }";
    let trap = |code| Err(Failure::Trap(TrapCode::unwrap_user(code)));
    on_every_target(clif, |runner, program| {
        let (mut memory, below) = ([0; 8], [I64(MEMORY - 8)]);
        let outcome = runner.call_with_memory(program, 0, &below, &mut memory);
        assert_eq!((outcome, memory), (trap(1), (MEMORY - 8).to_le_bytes()));
        assert_eq!(runner.call(program, 1, &below), trap(1));
        let last = I64(MEMORY + Runner::MEMORY_SIZE as i64 - 8);
        assert_eq!(runner.call(program, 1, &[last]), trap(2));
    });
}
