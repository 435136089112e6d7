//! Counted loops of every shape. Each is run here first, to be sure that it ends.

use super::LOG_BYTES;
use super::function::{Body, MOST_REPEATS};
use super::memory::Region;
use crate::bits;
use crate::reference::compare;
use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use cranelift_codegen::ir::{Block, InstBuilder, MemFlagsData, Type, Value, types::*};

/// Where `continue` and `break` go.
#[derive(Clone, Copy)]
pub struct LoopExits {
    latch: Block,
    exit: Block,
}

/// Where a loop tests its counter.
#[derive(Clone, Copy, PartialEq)]
enum Test {
    Top,
    /// At the bottom, after the step.
    Bottom,
    /// At the bottom, and once before the loop.
    Guarded,
    /// At the bottom, on the value from before the step.
    BottomBeforeStep,
}

/// A counter that goes from `start` by `step` while `comparison` with `end` holds.
#[derive(Clone, Copy)]
struct Count {
    ty: Type,
    start: u128,
    end: u128,
    step: i64,
    comparison: IntCC,
    test: Test,
}

impl Count {
    /// How often the body runs, unless that is more than `most`.
    fn trips(&self, most: u32) -> Option<u32> {
        let fails_after = |steps: u32| {
            let counter = self
                .start
                .wrapping_add_signed(i128::from(self.step) * i128::from(steps));
            !compare(self.comparison, counter, self.end, self.ty.bits())
        };
        match self.test {
            Test::Top | Test::Guarded => (0..=most).find(|&trips| fails_after(trips)),
            Test::Bottom => (1..=most).find(|&trips| fails_after(trips)),
            Test::BottomBeforeStep => (1..=most).find(|&trips| fails_after(trips - 1)),
        }
    }
}

impl Body<'_, '_, '_> {
    pub fn counted_loop(&mut self) {
        let most = (MOST_REPEATS / self.repeats).min(300);
        let ty = self.integer_type();
        let step = self
            .choices
            .pick(&[1, -1, 1, -1, 1, 2, -2, 3, 4, -4, 8, 16, -7, 100]);
        let distance = i128::from(step) * i128::from(self.choices.below(9));
        let (start, end) = match self.choices.below(4) {
            0 => (0, distance.cast_unsigned()),
            1 => (distance.cast_unsigned().wrapping_neg(), 0),
            // Around an edge value, so that the counter may wrap, or start past the end.
            _ => {
                let anchor = self
                    .choices
                    .pick(&[0, bits::ones(ty.bits() - 1), 1 << 31, 1 << 32]);
                let start = anchor.wrapping_add_signed(i128::from(self.choices.below(17)) - 8);
                let miss = self.choices.pick(&[0, 0, 1, -1, -9, 9]);
                (start, start.wrapping_add_signed(distance + miss))
            }
        };
        let onward = if step > 0 {
            IntCC::SignedLessThan
        } else {
            IntCC::SignedGreaterThan
        };
        let any = self.any_comparison();
        let or_equal = onward.swap_args().complement();
        let comparison = self.choices.pick(&[
            IntCC::NotEqual,
            IntCC::NotEqual,
            onward,
            onward.unsigned(),
            or_equal,
            or_equal.unsigned(),
            any,
        ]);
        let test = self.loop_test();
        let wanted = Count {
            ty,
            start,
            end,
            step,
            comparison,
            test,
        };
        let plain = Count {
            start: 0,
            end: most.min(3).into(),
            step: 1,
            comparison: IntCC::NotEqual,
            test: Test::Top,
            ty,
        };
        let (count, trips) = [wanted, plain]
            .into_iter()
            .find_map(|count| Some((count, count.trips(most)?)))
            .expect("the plain loop ends in time");

        let (start, end) = (self.known(ty, count.start), self.known(ty, count.end));
        let (seen_inside, seen_after) = (self.choices.percent(60), self.choices.percent(25));
        let last = self.emit_loop(count, [start, end], trips, |body, counter| {
            if seen_inside {
                body.recent.push(counter);
                body.keep(counter);
            } else {
                body.count_trip();
            }
        });
        if seen_after {
            self.record(last);
        }
    }

    /// A loop whose counter is a pointer, which its accesses go through.
    pub fn pointer_loop(&mut self) {
        let stride = self.choices.pick(&[8, 4, 1, 2, 16, 32]);
        let trips = (1 + self.choices.below(8)).min(MOST_REPEATS / self.repeats);
        let low = LOG_BYTES + 32 + self.choices.below(32);
        let mut ends = [low, low + trips * stride].map(|at| self.offset(self.memory, at.into()));
        let (mut step, mut onward) = (i64::from(stride), IntCC::UnsignedLessThan);
        if self.choices.percent(30) {
            ends.reverse();
            (step, onward) = (-step, onward.swap_args());
        }
        let comparison = self.choices.pick(&[IntCC::NotEqual, onward]);
        let test = self.choices.pick(&[Test::Top, Test::Bottom, Test::Guarded]);
        let count = Count {
            ty: I64,
            start: 0,
            end: 1,
            step,
            comparison,
            test,
        };
        self.emit_loop(count, ends, trips, |body, pointer| {
            body.regions.push(Region::at(pointer, 0, 32, false));
            body.access_at(pointer, 0);
        });
    }

    /// A loop that makes addresses from its counter, by a stride that may be known only as it runs.
    pub fn indexed_loop(&mut self) {
        let trips = (1 + self.choices.below(8)).min(MOST_REPEATS / self.repeats);
        let count = Count {
            ty: I64,
            start: 0,
            end: trips.into(),
            step: 1,
            comparison: (self.choices).pick(&[IntCC::NotEqual, IntCC::SignedLessThan]),
            test: self.choices.pick(&[Test::Top, Test::Bottom, Test::Guarded]),
        };
        let ends = [count.start, count.end].map(|end| self.known(I64, end));
        let arrays = [(); 2].map(|()| {
            let (stride, is_downward) = (1 + self.choices.below(24), self.choices.percent(25));
            let stride = self.choices.pick(&[stride, 1, 2, 4, 8, 16]);
            let start = LOG_BYTES + self.choices.below(32) + u32::from(is_downward) * 8 * stride;
            let base = self.offset(self.memory, start.into());
            (base, self.known(I64, stride.into()), is_downward)
        });
        self.emit_loop(count, ends, trips, |body, index| {
            for (base, stride, is_downward) in arrays {
                let distance = body.builder.ins().imul(index, stride);
                let address = match is_downward {
                    true => body.builder.ins().isub(base, distance),
                    false => body.builder.ins().iadd(base, distance),
                };
                for _ in 0..body.choices.pick(&[1, 1, 2, 4]) {
                    let offset = body.choices.pick(&[0, 0, 1, 4, 16]);
                    body.access_at(address, offset);
                }
            }
        });
    }

    fn access_at(&mut self, address: Value, offset: i32) {
        let ty = self.palette_type();
        let flags = MemFlagsData::new().with_notrap();
        if self.choices.percent(50) {
            let value = self.value(ty, 1);
            self.builder.ins().store(flags, value, address, offset);
        } else {
            let value = self.builder.ins().load(ty, flags, address, offset);
            self.keep(value);
        }
    }

    fn loop_test(&mut self) -> Test {
        self.choices.pick(&[
            Test::Top,
            Test::Bottom,
            Test::Guarded,
            Test::BottomBeforeStep,
        ])
    }

    /// Emits the loop, with `begin` first in its body, and returns the counter's last value.
    fn emit_loop(
        &mut self,
        count: Count,
        [start, end]: [Value; 2],
        trips: u32,
        begin: impl FnOnce(&mut Self, Value),
    ) -> Value {
        let counter = self.builder.declare_var(count.ty);
        self.builder.def_var(counter, start);
        let (head, exit) = (self.block(), self.block());
        let latch = self.builder.create_block();
        match count.test {
            Test::Guarded => self.test_counter(count, [start, end], head, exit),
            _ => self.jump(head),
        }
        self.builder.switch_to_block(head);
        self.scoped(|body| {
            let current = body.builder.use_var(counter);
            if count.test == Test::Top {
                let inside = body.block();
                body.test_counter(count, [current, end], inside, exit);
                body.builder.switch_to_block(inside);
            }
            body.repeats *= trips.max(1);
            let continues = body.choices.percent(30);
            body.loops.push(LoopExits {
                latch: if continues { latch } else { exit },
                exit,
            });
            begin(body, current);
            body.statements();
            if continues {
                body.jump(latch);
                body.builder.switch_to_block(latch);
            }
            let next = body.advance(current, count);
            body.builder.def_var(counter, next);
            match count.test {
                Test::Top => body.jump(head),
                Test::BottomBeforeStep => body.test_counter(count, [current, end], head, exit),
                _ => body.test_counter(count, [next, end], head, exit),
            }
        });
        self.builder.switch_to_block(exit);
        self.builder.use_var(counter)
    }

    fn advance(&mut self, counter: Value, count: Count) -> Value {
        let form = self.choices.below(4);
        let amount = if form == 3 { -count.step } else { count.step };
        let amount = self.constant(count.ty, i128::from(amount).cast_unsigned());
        match form {
            3 => self.builder.ins().isub(counter, amount),
            2 => self.builder.ins().iadd(amount, counter),
            _ => self.builder.ins().iadd(counter, amount),
        }
    }

    /// Branches on the loop's condition, in any of the ways to write it.
    fn test_counter(&mut self, count: Count, [counter, end]: [Value; 2], stay: Block, exit: Block) {
        let form = self.choices.below(8);
        if form >= 4 && count.comparison == IntCC::NotEqual && count.end == 0 {
            return self.branch(counter, stay, exit);
        }
        let (comparison, taken, other) = match form & 1 {
            0 => (count.comparison, stay, exit),
            _ => (count.comparison.complement(), exit, stay),
        };
        let condition = match form & 2 {
            0 => self.builder.ins().icmp(comparison, counter, end),
            _ => self
                .builder
                .ins()
                .icmp(comparison.swap_args(), end, counter),
        };
        self.branch(condition, taken, other);
    }

    /// A `break` or `continue` of any loop around.
    pub fn leave_iteration(&mut self) {
        let exits = self.choices.pick(&self.loops);
        let target = self.choices.pick(&[exits.exit, exits.latch]);
        let (condition, staying) = (self.condition(), self.block());
        let (taken, other) = self.choices.pick(&[(target, staying), (staying, target)]);
        self.branch(condition, taken, other);
        self.builder.switch_to_block(staying);
    }
}
