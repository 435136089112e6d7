//! Turns the fuzzer's bytes into decisions.
//!
//! A zero byte always makes the simplest decision, and missing bytes read as zero. So any bytes
//! make a program, and fewer or smaller bytes make a smaller one.

use crate::bits::{self, FloatLayout, ones};
use crate::edges;
use arbitrary::{Arbitrary, Unstructured};
use cranelift_codegen::ir::Type;
use std::ops::Range;

/// The bytes that are left, and which of the others made what.
pub struct Choices<'a> {
    bytes: Unstructured<'a>,
    length: usize,
    /// The bytes of each statement, expression and list item, inner ones first.
    pub spans: Vec<Range<usize>>,
}

impl<'a> Choices<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self {
            bytes: Unstructured::new(bytes),
            length: bytes.len(),
            spans: Vec::new(),
        }
    }

    pub fn position(&self) -> usize {
        self.length - self.bytes.len()
    }

    /// Records that the bytes from `start` on made one thing.
    pub fn close_span(&mut self, start: usize) {
        self.spans.push(start..self.position());
    }

    pub fn any<T: Arbitrary<'a> + Default>(&mut self) -> T {
        self.bytes.arbitrary().unwrap_or_default()
    }

    pub fn below(&mut self, bound: u32) -> u32 {
        let drawn = if bound <= 256 {
            self.any::<u8>().into()
        } else {
            self.any::<u16>()
        };
        u32::from(drawn) % bound
    }

    pub fn percent(&mut self, chance: u32) -> bool {
        u32::from(self.any::<u8>()) * 100 / 256 >= 100 - chance
    }

    pub fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.below(items.len() as u32) as usize]
    }

    /// Picks an item if there is one. It takes a byte either way, which keeps later bytes in place.
    pub fn pick_any<T: Copy>(&mut self, items: impl IntoIterator<Item = T>) -> Option<T> {
        let items: Vec<T> = items.into_iter().collect();
        items
            .get(self.below(items.len().max(1) as u32) as usize)
            .copied()
    }

    pub fn weighted<T: Copy>(&mut self, items: &[(u32, T)]) -> T {
        let mut left = self.below(items.iter().map(|item| item.0).sum());
        for &(weight, item) in items {
            match left.checked_sub(weight) {
                Some(rest) => left = rest,
                None => return item,
            }
        }
        unreachable!("the draw is below the sum of the weights")
    }

    /// A list that goes on with this chance after each item.
    pub fn list<T>(
        &mut self,
        chance: u32,
        most: usize,
        mut item: impl FnMut(&mut Self) -> T,
    ) -> Vec<T> {
        let mut items = Vec::new();
        loop {
            let start = self.position();
            if !self.percent(chance) || items.len() == most {
                return items;
            }
            items.push(item(self));
            self.close_span(start);
        }
    }

    /// A value of any type, most often one that an immediate or an edge case is about.
    pub fn bits(&mut self, ty: Type) -> u128 {
        if !ty.is_vector() || !self.percent(50) {
            let lane = self.lane(ty);
            return bits::from_lanes(ty, |_| lane);
        }
        if ty.bits() == 128 && self.percent(15) {
            // A splat of another width than the lanes'.
            let other = self.pick(&[8, 16, 32, 64]);
            let splat = Type::int(other).and_then(|lane| lane.by(128 / u32::from(other)));
            return self.bits(splat.expect("a 128-bit vector"));
        }
        bits::from_lanes(ty, |_| self.lane(ty))
    }

    fn lane(&mut self, ty: Type) -> u128 {
        if ty.lane_type().is_float() {
            self.float(ty)
        } else {
            self.integer(ty.lane_bits(), ty)
        }
    }

    fn integer(&mut self, width: u32, ty: Type) -> u128 {
        let bits = match self.below(12) {
            0 | 1 => self.below(17).into(),
            2 => u128::from(self.below(17)).wrapping_neg(),
            3..=5 => self.pick(edges::of(ty)),
            6 => 1 << self.below(width),
            7 => ones(1 + self.below(width)),
            8 => {
                // A run of ones that may wrap, repeated: POWER's masks and AArch64's bitmasks.
                let period = (width >> self.pick(&[0, 0, 0, 1, 2, 3])).max(2);
                let (run, by) = (ones(1 + self.below(period)), self.below(period));
                let rotated = (run << by | run.unbounded_shr(period - by)) & ones(period);
                (0..width / period).fold(0, |bits, i| bits | rotated << (i * period))
            }
            9 => {
                let field = i128::from(self.any::<i16>()) << self.pick(&[0, 12, 16, 32, 48]);
                field.cast_unsigned()
            }
            10 => (0..width.div_ceil(16)).fold(0, |bits, _| {
                bits << 16 | self.pick(&[0, 0xffff, 0x8000, 0x7fff, 0x1234, 0xfedc])
            }),
            _ => self.random(width),
        };
        bits & ones(width)
    }

    fn float(&mut self, ty: Type) -> u128 {
        let layout = FloatLayout::of(ty);
        let fraction = match self.below(8) {
            0..=2 => return self.pick(edges::of(ty)),
            3 => return self.random(ty.lane_bits()),
            4 | 5 => u128::from(self.below(16)) << (layout.fraction - 4),
            _ => self.random(layout.fraction),
        };
        let sign = if self.percent(40) { layout.sign() } else { 0 };
        sign | layout.power_of_two(self.below(14).cast_signed() - 4) | fraction
    }

    /// Bits with no pattern, from two bytes.
    fn random(&mut self, width: u32) -> u128 {
        fastrand::Rng::with_seed(self.any::<u16>().into()).u128(..) & ones(width)
    }

    /// The byte indices of a `shuffle`, most often of a shape that some instruction has.
    pub fn shuffle_mask(&mut self) -> [u8; 16] {
        let width = 1 << self.below(4);
        let lanes = 16 / width;
        let (shape, n) = (self.below(9), self.below(32));
        let source_lanes: Vec<u32> = (0..lanes)
            .map(|i| match shape {
                0 => n,                                         // splat
                1 => i / 2 + i % 2 * lanes + n % 2 * lanes / 2, // zip
                2 => 2 * i + n % 2,                             // unzip
                3 => (i & !1) + i % 2 * lanes + n % 2,          // transpose
                4 => i + n,                                     // window
                5 => i ^ (((2 << (n % 4)) - 1) % lanes),        // reversal
                6 if i == n % lanes => self.below(32),          // insertion
                6 => i,
                7 => i + lanes * self.below(2), // blend
                _ => self.below(32),
            })
            .collect();
        // The same with the operands swapped, or with the first in place of both.
        let (flip, keep) = self.pick(&[(0, 31), (0, 31), (16, 31), (0, 15)]);
        std::array::from_fn(|byte| {
            let byte = byte as u32;
            (((source_lanes[(byte / width) as usize] * width + byte % width) ^ flip) & keep) as u8
        })
    }
}
