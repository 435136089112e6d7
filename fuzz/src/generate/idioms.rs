//! Shapes whose parts must agree, which independent choices would seldom hit.

use super::function::Body;
use crate::{Family, bits};
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Type, Value, types::*};

impl Body<'_, '_, '_> {
    pub fn idiom(&mut self, ty: Type, depth: u32) -> Value {
        let integer = u32::from(ty.lane_type().is_int());
        let scalar = u32::from(ty.is_int());
        let widens = u32::from(self.half_of(ty).is_some());
        let idiom = self
            .choices
            .weighted::<fn(&mut Self, Type, u32) -> Value>(&[
                (2, Self::choose_by_comparison),
                (integer, Self::shift_pair),
                (integer, Self::mask_shifted),
                (integer, Self::rotate_by_shifts),
                (integer, Self::insert_field),
                (integer, Self::absolute_difference),
                (scalar, Self::join_fields),
                (scalar, Self::add_field),
                (scalar, Self::mask_extended),
                (scalar, Self::comparison_chain),
                (scalar, Self::test_bit),
                (3 * widens, Self::widening_arithmetic),
            ]);
        idiom(self, ty, depth)
    }

    /// A minimum or maximum, or something just like one.
    fn choose_by_comparison(&mut self, ty: Type, depth: u32) -> Value {
        let [x, y] = [(); 2].map(|()| self.value(ty, depth));
        let holds = if ty.lane_type().is_float() {
            let comparison = self.choices.pick(FloatCC::all());
            self.builder.ins().fcmp(comparison, x, y)
        } else {
            let comparison = self.any_comparison();
            self.builder.ins().icmp(comparison, x, y)
        };
        let (x, y) = self.choices.pick(&[(x, y), (y, x)]);
        if !ty.is_vector() {
            return self.builder.ins().select(holds, x, y);
        }
        let mask = match self.type_of(holds) == ty {
            true => holds,
            false => self.builder.ins().bitcast(ty, MemFlagsData::new(), holds),
        };
        self.builder.ins().bitselect(mask, x, y)
    }

    /// The extraction of a bit field.
    fn shift_pair(&mut self, ty: Type, depth: u32) -> Value {
        let x = self.value(ty, depth);
        let left = self.choices.below(ty.lane_bits());
        let right = if self.choices.percent(50) {
            self.choices.below(ty.lane_bits())
        } else {
            left
        };
        let [left, right] = [left, right].map(|by| self.constant(I32, by.into()));
        let raised = self.builder.ins().ishl(x, left);
        match self.choices.percent(50) {
            true => self.builder.ins().sshr(raised, right),
            false => self.builder.ins().ushr(raised, right),
        }
    }

    /// A run of bits from a shifted value, which may reach into those that were shifted in.
    fn mask_shifted(&mut self, ty: Type, depth: u32) -> Value {
        let x = self.value(ty, depth);
        let [by, length, at] = [(); 3].map(|()| self.choices.below(ty.lane_bits()));
        let at = self.choices.pick(&[0, at]);
        let mask = bits::ones(length + 1) << at & bits::ones(ty.lane_bits());
        let (mask, by) = (self.constant(ty, mask), self.constant(I32, by.into()));
        let shifted = match self.choices.below(4) {
            0 => self.builder.ins().ishl(x, by),
            1 => self.builder.ins().rotr(x, by),
            _ => self.builder.ins().ushr(x, by),
        };
        self.builder.ins().band(shifted, mask)
    }

    /// A rotation, or a funnel shift of two values.
    fn rotate_by_shifts(&mut self, ty: Type, depth: u32) -> Value {
        let high = self.value(ty, depth);
        let low = if self.choices.percent(50) {
            self.value(ty, depth)
        } else {
            high
        };
        let by = self.choices.below(ty.lane_bits());
        let [left, right] = [by, ty.lane_bits() - by].map(|by| self.constant(I32, by.into()));
        let high = self.builder.ins().ishl(high, left);
        let low = self.builder.ins().ushr(low, right);
        self.builder.ins().bor(high, low)
    }

    fn insert_field(&mut self, ty: Type, depth: u32) -> Value {
        let [outer, field] = [(); 2].map(|()| self.value(ty, depth));
        let at = self.choices.below(ty.lane_bits());
        let mask = bits::ones(1 + self.choices.below(ty.lane_bits() - at)) << at;
        let [inside, outside] = [mask, !mask].map(|mask| self.constant(ty, mask));
        let at = self.constant(I32, at.into());
        let field = self.builder.ins().ishl(field, at);
        let field = self.builder.ins().band(field, inside);
        let outer = self.builder.ins().band(outer, outside);
        self.builder.ins().bor(outer, field)
    }

    /// Narrow values side by side, as when bytes are put together. Some overlap by a bit.
    fn join_fields(&mut self, ty: Type, depth: u32) -> Value {
        let (mut joined, mut at) = (self.constant(ty, 0), 0);
        for _ in 0..2 + self.choices.below(4) {
            let narrow = self.choices.pick(&[I8, I8, I16, I32]);
            let (field, is_signed) = (self.value(narrow, depth), self.choices.percent(10));
            let (field, by) = (self.resize(field, ty, is_signed), self.constant(I32, at));
            let field = self.builder.ins().ishl(field, by);
            joined = self.builder.ins().bor(joined, field);
            at += u128::from(narrow.bits()) - u128::from(self.choices.percent(20));
        }
        joined
    }

    /// An index into a table, made of some bits of a hash.
    fn add_field(&mut self, ty: Type, depth: u32) -> Value {
        let (base, index) = (self.value(ty, 0), self.mask_shifted(ty, depth));
        self.builder.ins().iadd(base, index)
    }

    /// The low bits of a value that has been extended twice.
    fn mask_extended(&mut self, ty: Type, depth: u32) -> Value {
        let narrow = self.choices.pick(&[I8, I16]);
        let mut value = self.value(narrow, depth);
        for wider in [I32, ty] {
            let is_signed = self.choices.percent(50);
            value = self.resize(value, wider, is_signed);
        }
        let length = narrow.bits() - 1 + self.choices.below(3);
        let mask = self.constant(ty, bits::ones(length.min(ty.bits())));
        self.builder.ins().band(value, mask)
    }

    fn absolute_difference(&mut self, ty: Type, depth: u32) -> Value {
        let [x, y] = [(); 2].map(|()| self.value(ty, depth));
        let (larger, smaller) = match self.choices.percent(50) {
            true => (self.builder.ins().smax(x, y), self.builder.ins().smin(x, y)),
            false => (self.builder.ins().umax(x, y), self.builder.ins().umin(x, y)),
        };
        self.builder.ins().isub(larger, smaller)
    }

    /// Comparisons joined by `band` and `bor`.
    fn comparison_chain(&mut self, ty: Type, depth: u32) -> Value {
        let mut chain = self.comparison(depth);
        for _ in 0..=self.choices.below(3) {
            let next = self.comparison(0);
            chain = match self.choices.percent(50) {
                true => self.builder.ins().bor(chain, next),
                false => self.builder.ins().band(chain, next),
            };
        }
        self.resize(chain, ty, false)
    }

    fn comparison(&mut self, depth: u32) -> Value {
        let ty = self.integer_type();
        let [x, y] = [depth, 0].map(|depth| self.value(ty, depth));
        let comparison = self.any_comparison();
        self.builder.ins().icmp(comparison, x, y)
    }

    fn test_bit(&mut self, ty: Type, depth: u32) -> Value {
        let tested = self.integer_type();
        let x = self.value(tested, depth);
        let bit = 1 << self.choices.below(tested.bits());
        let [bit, zero] = [bit, 0].map(|bits| self.constant(tested, bits));
        let masked = self.builder.ins().band(x, bit);
        let comparison = self.choices.pick(&[IntCC::NotEqual, IntCC::Equal]);
        let holds = self.builder.ins().icmp(comparison, masked, zero);
        self.resize(holds, ty, false)
    }

    /// The type whose lanes widen to those of `ty`, if the program may use it.
    fn half_of(&self, ty: Type) -> Option<Type> {
        let half = if ty.is_vector() {
            ty.split_lanes()
        } else {
            ty.half_width()
        }?;
        let enabled = Family::of_type(half).is_subset(self.generator.families);
        (half.lane_type().is_int() && enabled).then_some(half)
    }

    /// Widening sums and products, the high half of a product, and dot products.
    fn widening_arithmetic(&mut self, ty: Type, depth: u32) -> Value {
        let half = self
            .half_of(ty)
            .expect("the idiom was chosen for this type");
        let operands = [(); 2].map(|()| self.value(half, depth));
        let (signed, high) = (self.choices.percent(50), self.choices.percent(50));
        let [x, y] = operands.map(|operand| self.widen(operand, ty, signed, high));
        let product = match self.choices.below(6) {
            0 => return self.builder.ins().iadd(x, y),
            1 => return self.builder.ins().isub(x, y),
            2 if ty.is_vector() && ty.lane_bits() < 64 => {
                let other = self.widen(operands[0], ty, signed, !high);
                return self.builder.ins().iadd_pairwise(x, other);
            }
            _ => self.builder.ins().imul(x, y),
        };
        match self.choices.below(5) {
            0 => product,
            1 => {
                let by = self.constant(I32, half.lane_bits().into());
                self.builder.ins().ushr(product, by)
            }
            2 if ty.is_vector() && ty.lane_bits() < 64 => {
                let [x, y] = operands.map(|operand| self.widen(operand, ty, signed, !high));
                let other = self.builder.ins().imul(x, y);
                self.builder.ins().iadd_pairwise(product, other)
            }
            kind => {
                let sum = self.value(ty, 0);
                match kind {
                    3 => self.builder.ins().isub(sum, product),
                    _ => self.builder.ins().iadd(sum, product),
                }
            }
        }
    }

    fn widen(&mut self, value: Value, ty: Type, signed: bool, high: bool) -> Value {
        match (ty.is_vector(), signed, high) {
            (false, ..) => self.resize(value, ty, signed),
            (true, true, true) => self.builder.ins().swiden_high(value),
            (true, true, false) => self.builder.ins().swiden_low(value),
            (true, false, true) => self.builder.ins().uwiden_high(value),
            (true, false, false) => self.builder.ins().uwiden_low(value),
        }
    }
}
