//! Branches and references across more code than their short forms reach.

use crate::{call, compile, lines, words};
use cranelift_codegen::data_value::DataValue::I64;
use cranelift_codegen::ir::TrapCode;
use powerlift::Cpu;
use powerlift_runner::{Failure, Runner};

/// Has a counted loop, tests of a bit and of zero, a jump table, a trap, a constant and an address.
/// `$FILL` is code that adds 0 to `v20`, to make `v21`.
const DISTANT: &str = "
    function %f(i64) -> i64 {
        sig0 = () -> i64
        fn0 = %seven() -> i64
    block0(v0: i64):
        trapz v0, user3
        v1 = f64const 0x1.23456789abcdep40
        v2 = fcvt_to_sint.i64 v1
        v3 = func_addr.i64 fn0
        v4 = call_indirect sig0, v3()
        v5 = iadd v2, v4
        jump block1(v0, v5)
    block1(v6: i64, v7: i64):
        v8 = iconst.i64 4
        v9 = band v6, v8
        brif v9, block4(v7), block2
    block2:
        v10 = ireduce.i32 v6
        br_table v10, block4(v7), [block4(v6), block3(v7), block3(v7), block3(v7)]
    block3(v20: i64):
        $FILL
        v11 = iadd v21, v6
        jump block4(v11)
    block4(v12: i64):
        v13 = iconst.i64 -1
        v14 = iadd v6, v13
        brif v14, block1(v14, v12), block5
    block5:
        return v12
    }
    function %seven() -> i64 {
    block0:
        v0 = iconst.i64 7
        return v0
    }";

/// Runs [`DISTANT`], and returns the least size of its code.
fn run_distant(fill: &str, settings: &str) -> usize {
    let size = |cpu| {
        let program = compile(&DISTANT.replace("$FILL", fill), cpu, settings);
        let runner = &mut Runner::new(cpu).unwrap();
        assert_eq!(call(runner, &program, "f", &[9]), 0x123_4567_89ab + 7 + 6);
        let trap = Failure::Trap(TrapCode::unwrap_user(3));
        assert_eq!(runner.call(&program, 0, &[I64(0)]), Err(trap), "{cpu}");
        program.compiled(0).code.len()
    };
    Cpu::ALL.into_iter().map(size).min().unwrap()
}

#[test]
fn branches_cross_32_kib_of_instructions() {
    let step = |n: usize| format!("v{} = rotl v{}, v8", 101 + n, 100 + n);
    let fill = format!("v100 -> v20\n{}v21 -> v9700", lines(0..9600, step));
    assert!(run_distant(&fill, "") > 32 << 10);
}

#[test]
fn branches_cross_padding_of_any_size() {
    for log2 in 13..=22 {
        let settings = format!("bb_padding_log2_minus_one={log2}");
        assert!(run_distant("v21 -> v20", &settings) > 1 << log2);
    }
}

/// A conditional branch at each distance around the end of its reach, forwards and backwards.
#[test]
fn branches_land_at_the_ends_of_their_reach() {
    let counts = 8184..8196;
    let clif = lines(counts.clone(), |count| {
        let sums = lines(10..10 + count, |n| format!("v{} = iadd v{n}, v2", n + 1));
        format!(
            "function %forwards{count}(i64, i64, i64) -> i64 {{
            block0(v10: i64, v1: i64, v2: i64):
                v3 = iconst.i64 2
                v4 = band v1, v3
                brif v4, block1, block2(v10)
            block1:
                {sums}
                jump block2(v{last})
            block2(v5: i64):
                v6 = imul v5, v2
                v7 = imul v6, v2
                v8 = imul v7, v2
                v9 = bnot v8
                return v9
            }}
            function %backwards{count}(i64, i64, i64) -> i64 {{
            block0(v0: i64, v1: i64, v2: i64):
                v3 = iconst.i64 2
                v4 = band v1, v3
                brif v4, block1(v0, v1), block2(v0)
            block1(v10: i64, v5: i64):
                {sums}
                v6 = isub v5, v2
                v7 = band v6, v3
                brif v7, block1(v{last}, v6), block2(v{last})
            block2(v8: i64):
                v9 = bnot v8
                return v9
            }}",
            last = 10 + count,
        )
    });
    for cpu in [Cpu::Power9, Cpu::Generic] {
        let (program, runner) = (compile(&clif, cpu, ""), &mut Runner::new(cpu).unwrap());
        for count in counts.clone() {
            for (direction, trips) in [("forwards", 1), ("backwards", 2)] {
                let (name, sum) = (format!("{direction}{count}"), trips * count as i64);
                assert_eq!(call(runner, &program, &name, &[5, 0, 1]), !5);
                assert_eq!(call(runner, &program, &name, &[5, 3, 1]), !(5 + sum));
            }
        }
    }
}

#[test]
fn no_prefixed_instruction_crosses_64_bytes() {
    let clif = lines(0..17, |count| {
        format!(
            "function %f{count}(i64) -> i64 {{
            block0(v10: i64):
                {}
                v1 = iconst.i64 0x123456789
                v2 = iadd v{}, v1
                v3 = fcvt_from_sint.f64 v2
                v4 = f64const 0x1.8000000000001p0
                v5 = fadd v3, v4
                v6 = fcvt_to_sint_sat.i64 v5
                return v6
            }}",
            lines(10..10 + count, |n| format!("v{} = iadd v{n}, v10", n + 1)),
            10 + count,
        )
    });
    let program = compile(&clif, Cpu::Power10, "");
    let runner = &mut Runner::new(Cpu::Power10).unwrap();
    let mut places = 0_u16;
    for count in 0..17 {
        let result = call(runner, &program, &format!("f{count}"), &[1]);
        assert_eq!(result, 0x1_2345_6789 + count as i64 + 2);
        assert_eq!(program.compiled(count).alignment, 64);
        let code = words(&program, count).into_iter();
        for (at, word) in code.take_while(|&word| word != 0x4e80_0020).enumerate() {
            places |= u16::from(word >> 26 == 1) << (at % 16);
        }
    }
    assert_eq!(places, 0x7fff, "prefixes stand at every word but the last");
}
