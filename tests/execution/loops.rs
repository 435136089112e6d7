//! Counted loops leave when their tests say, wherever the counter starts and however it wraps.

use crate::{call, compile};
use cranelift_codegen::ir::condcodes::IntCC;
use powerlift::Cpu;
use powerlift_runner::Runner;

/// More trips than an i8 can make without going round for ever.
const FUEL: i64 = 300;

/// Counts the trips of a loop. Its first exit is no induction variable's, and ends the endless ones.
fn counting(bits: u32, cc: IntCC, step: i64) -> String {
    let narrow = |value| match bits {
        64 => format!("bor {value}, {value}"),
        _ => format!("ireduce.i{bits} {value}"),
    };
    let (first, limit) = (narrow("v0"), narrow("v1"));
    format!(
        "function %f(i64, i64) -> i64 {{
        block0(v0: i64, v1: i64):
            v2 = {first}
            v3 = {limit}
            v4 = iconst.i64 0
            jump block1(v2, v4)
        block1(v5: i{bits}, v6: i64):
            v7 = iconst.i64 {FUEL}
            v8 = bxor v6, v7
            brif v8, block2, block4
        block2:
            v9 = icmp {cc} v5, v3
            brif v9, block3, block4
        block3:
            v10 = iconst.i{bits} {step}
            v11 = iadd v5, v10
            v12 = iconst.i64 1
            v13 = iadd v6, v12
            jump block1(v11, v13)
        block4:
            return v6
        }}"
    )
}

fn trips(bits: u32, cc: IntCC, step: i64, first: i64, limit: i64) -> i64 {
    use IntCC::*;
    let fails = |trip: &i64| {
        let [x, y] = [first.wrapping_add(step * trip), limit].map(|value| value << (64 - bits));
        let order = match cc == cc.unsigned() {
            true => x.cast_unsigned().cmp(&y.cast_unsigned()),
            false => x.cmp(&y),
        };
        !match cc.unsigned() {
            Equal => order.is_eq(),
            NotEqual => order.is_ne(),
            UnsignedLessThan => order.is_lt(),
            UnsignedLessThanOrEqual => order.is_le(),
            UnsignedGreaterThan => order.is_gt(),
            _ => order.is_ge(),
        }
    };
    (0..FUEL).find(fails).unwrap_or(FUEL)
}

#[test]
fn every_comparison_and_step_makes_the_right_number_of_trips() {
    for cpu in ["power9", "generic"].map(|name| Cpu::from_name(name).unwrap()) {
        let mut runner = Runner::new(cpu).unwrap();
        for (bits, &cc) in [8, 32, 64]
            .into_iter()
            .flat_map(|bits| IntCC::all().iter().map(move |cc| (bits, cc)))
        {
            let top = (u64::MAX >> (65 - bits)).cast_signed();
            // The last two have bits above a narrow type.
            let edges = [0, 8, top - 5, top, top.wrapping_add(1), -1, -6];
            for step in [1, -1, 4, -2] {
                let program = compile(&counting(bits, cc, step), cpu, "");
                for (first, limit) in edges.into_iter().flat_map(|x| edges.map(|y| (x, y))) {
                    assert_eq!(
                        call(&mut runner, &program, "f", &[first, limit]),
                        trips(bits, cc, step, first, limit),
                        "i{bits} from {first} by {step} while {cc} {limit} on {cpu}",
                    );
                }
            }
        }
    }
}
