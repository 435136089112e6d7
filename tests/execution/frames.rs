//! Frames of every size, their limits and probes, and tail calls.

use crate::{MEMORY, call, compile, lines, pattern, words};
use cranelift_codegen::data_value::DataValue::I64;
use cranelift_codegen::ir::TrapCode;
use powerlift::Cpu;
use powerlift_runner::{Failure, Runner, on_every_target};

const SIZES: [usize; 12] = [
    8,
    24,
    280,
    4088,
    4104,
    12296,
    32712,
    32776,
    70_000,
    1 << 20,
    16_777_208,
    20_000_008,
];

/// Each function keeps 40 values and both ends of a slot across a call, and reads a stack argument.
#[test]
fn frames_of_any_size_keep_their_contents_and_alignment() {
    let sums = lines(0..40, |n| format!("v{} = iadd v{}, v0", 101 + n, 100 + n));
    let total = lines(0..40, |n| {
        format!("v{} = iadd v{}, v{}", 201 + n, 200 + n, 101 + n)
    });
    let functions = lines(0..SIZES.len(), |number| {
        format!(
            "function %f{number}(i64, i64, i64, i64, i64, i64, i64, i64, i64) -> i64 {{
                ss0 = explicit_slot {size}
                ss1 = explicit_slot 16
                fn0 = %misalignment() -> i64
            block0(v0: i64, v1: i64, v2: i64, v3: i64, v4: i64, v5: i64, v6: i64, v7: i64, v100: i64):
                v10 = stack_addr.i64 ss0
                v11 = stack_addr.i64 ss1
                store v1, v10
                store v1, v10+{last}
                store v2, v11+8
                {sums}
                v12 = call fn0()
                v13 = load.i64 v10+{last}
                v14 = load.i64 v11+8
                v15 = iconst.i64 15
                v16 = band v11, v15
                v17 = iadd v13, v14
                v18 = iadd v12, v16
                v200 = iadd v17, v18
                {total}
                return v240
            }}",
            size = SIZES[number],
            last = SIZES[number] - 8,
        )
    });
    let misalignment = "function %misalignment() -> i64 {
        block0:
            v0 = get_stack_pointer.i64
            v1 = iconst.i64 15
            v2 = band v0, v1
            return v2
        }";
    for header in ["", "set enable_probestack\n"] {
        on_every_target(
            &[header, &functions, misalignment].concat(),
            |runner, program| {
                for number in 0..SIZES.len() {
                    let arguments = [1, 100_000, 2_000_000, 0, 0, 0, 0, 0, 1000];
                    let result = call(runner, program, &format!("f{number}"), &arguments);
                    assert_eq!(result, 2_100_000 + 40 * 1000 + 820);
                }
            },
        );
    }
}

/// Loads that many values of a type from `v0`, and stores them again after `between`.
fn hold(count: usize, ty: &str, between: &str) -> String {
    let loads = lines(10..10 + count, |n| {
        format!("v{n} = load.{ty} v0+{}", 16 * n)
    });
    let stores = lines(10..10 + count, |n| format!("store v{n}, v0+{}", 16 * n));
    format!("block0(v0: i64):\n{loads}{between}\n{stores}return")
}

/// A signal handler may overwrite anything further down.
#[test]
fn a_power_leaf_uses_at_most_288_bytes_below_the_stack_pointer() {
    const STD_FROM_R1: u32 = 0xf801_0000;
    let clif = lines(0..64, |count| {
        format!("function %f{count}(i64) {{\n{}\n}}", hold(count, "i64", ""))
    });
    let program = compile(&clif, Cpu::Power9, "");
    let code = (0..64).flat_map(|function| words(&program, function));
    let stores = code.filter(|word| word & 0xfc1f_0003 == STD_FROM_R1);
    assert_eq!(stores.map(|word| word as i16).min(), Some(-288));
}

/// An ordinary callee keeps only half of some vector registers, so `preserve_all` must save them whole.
#[test]
fn preserve_all_keeps_whole_vectors_across_its_own_calls() {
    let clif = format!(
        "function %outer(i64) {{
            fn0 = %middle(i64) preserve_all
            {}
        }}
        function %middle(i64) preserve_all {{
            fn0 = %inner(i64) system_v
        block0(v0: i64):
            call fn0(v0)
            return
        }}
        function %inner(i64) system_v {{
            {}
        }}",
        hold(
            64,
            "i8x16",
            "v1 = iconst.i64 2048\nv2 = iadd v0, v1\ncall fn0(v2)"
        ),
        hold(64, "i8x16", ""),
    );
    on_every_target(&clif, |runner, program| {
        let mut memory = pattern(4096);
        (runner.call_with_memory(program, 0, &[I64(MEMORY)], &mut memory)).unwrap();
        assert_eq!(memory, pattern(4096));
    });
}

/// `%gap` paints the stack, and then finds the longest run of paint that a frame's making leaves.
const PAINTED: &str = "
    function %gap() -> i64 {
        fn0 = %paint()
        fn1 = %longest_run() -> i64
    block0:
        call fn0()
        v0 = call fn1()
        return v0
    }
    function %paint() {
        ss0 = explicit_slot 300000
    block0:
        v0 = stack_addr.i64 ss0
        v1 = iconst.i64 300000
        jump block1(v1)
    block1(v2: i64):
        v3 = iconst.i64 -8
        v4 = iadd v2, v3
        v5 = iadd v0, v4
        store v3, v5
        brif v4, block1(v4), block2
    block2:
        return
    }
    function %longest_run() -> i64 {
        ss0 = explicit_slot $SIZE
    block0:
        v0 = stack_addr.i64 ss0
        v1 = iconst.i64 $SIZE
        v2 = iconst.i64 0
        jump block1(v1, v2, v2)
    block1(v3: i64, v4: i64, v5: i64):
        v6 = iconst.i64 -8
        v7 = iadd v3, v6
        v8 = iadd v0, v7
        v9 = load.i64 v8
        v10 = icmp eq v9, v6
        v11 = isub v4, v6
        v12 = select v10, v11, v2
        v13 = umax v5, v12
        brif v7, block1(v7, v12, v13), block2
    block2:
        return v13
    }";

#[test]
fn probes_touch_every_page_of_a_large_frame() {
    for cpu in Cpu::ALL {
        let runner = &mut Runner::new(cpu).unwrap();
        for (size, log2) in [
            (5000, 12),
            (10_000, 12),
            (200_000, 12),
            (3000, 9),
            (200_000, 16),
        ] {
            let clif = PAINTED.replace("$SIZE", &size.to_string());
            let mut gap = |settings: &str| call(runner, &compile(&clif, cpu, settings), "gap", &[]);
            assert!(gap("") > size - 512, "{cpu}: {size} without probes");
            for strategy in ["inline", "outline"] {
                let settings = format!(
                    "enable_probestack probestack_size_log2={log2} probestack_strategy={strategy}"
                );
                assert!(gap(&settings) < 1 << log2, "{cpu}: {size} with {settings}");
            }
        }
    }
}

#[test]
fn a_frame_that_would_pass_the_stack_limit_traps() {
    for size in [64, 5000, 70_000, 20_000_000] {
        let clif = format!(
            "function %with_room(i64, i64) -> i64 {{
                fn0 = %limited(i64 vmctx) -> i64
            block0(v0: i64, v1: i64):
                v2 = get_stack_pointer.i64
                v3 = isub v2, v1
                store v0, v0+40000
                store v3, v0+8
                v4 = call fn0(v0)
                return v4
            }}
            function %limited(i64 vmctx) -> i64 {{
                ss0 = explicit_slot {size}
                gv0 = vmctx
                gv1 = load.i64 notrap aligned gv0+40000
                gv2 = load.i64 notrap aligned gv1+8
                stack_limit = gv2
            block0(v0: i64):
                v1 = stack_addr.i64 ss0
                store v0, v1
                return v0
            }}"
        );
        on_every_target(&clif, |runner, program| {
            assert_eq!(
                call(runner, program, "with_room", &[MEMORY, size + 128]),
                MEMORY
            );
            for room in [size - 8, 0, -4096] {
                let outcome = runner.call(program, 0, &[I64(MEMORY), I64(room)]);
                let overflow = Err(Failure::Trap(TrapCode::STACK_OVERFLOW));
                assert_eq!(outcome, overflow, "{size} bytes in {room}");
            }
        });
    }
}

/// Three functions with 3, 24 and 12 arguments call each other in a ring, the last through a pointer.
/// Each takes a count, the first stack pointer, and values; it passes on its last value plus one.
#[test]
fn ten_million_tail_calls_run_in_constant_stack() {
    let counts = [3, 24, 12];
    let signature = |number: usize| {
        let types = vec!["i64"; counts[number % 3]].join(", ");
        format!("({types}) -> i64, i64 tail")
    };
    let ring = lines(0..3, |number| {
        let parameters: Vec<_> = (0..counts[number]).map(|n| format!("v{n}: i64")).collect();
        let passed = "v31, ".repeat(counts[(number + 1) % 3] - 3);
        let call = match number {
            2 => "v40 = func_addr.i64 fn0\nreturn_call_indirect sig0, v40",
            _ => "return_call fn0",
        };
        format!(
            "function %ring{number}{own} {{
                sig0 = {next}
                fn0 = %ring{following} sig0
            block0({parameters}):
                brif v0, block1, block2
            block1:
                v30 = iconst.i64 1
                v31 = isub.i64 v0, v30
                v32 = iadd.i64 v{last}, v30
                {call}(v31, v1, {passed}v32)
            block2:
                v33 = get_stack_pointer.i64
                v34 = isub.i64 v1, v33
                return v{last}, v34
            }}",
            own = signature(number),
            next = signature(number + 1),
            following = (number + 1) % 3,
            parameters = parameters.join(", "),
            last = counts[number] - 1,
        )
    });
    let start = "function %start(i64) -> i64, i64 {
            fn0 = %ring0(i64, i64, i64) -> i64, i64 tail
        block0(v0: i64):
            v1 = get_stack_pointer.i64
            v2 = iconst.i64 0
            v3, v4 = call fn0(v0, v1, v2)
            return v3, v4
        }\n";
    for cpu in Cpu::ALL {
        let program = compile(&[start, &ring].concat(), cpu, "");
        let runner = &mut Runner::new(cpu).unwrap();
        runner.set_timeout(10 * Runner::DEFAULT_TIMEOUT);
        for count in [3, 5, 10_000_000] {
            let depth = runner.call(&program, 0, &[I64(count % 3)]).unwrap()[1].clone();
            let results = runner.call(&program, 0, &[I64(count)]);
            assert_eq!(results, Ok(vec![I64(count), depth]), "{cpu}");
        }
    }
}
