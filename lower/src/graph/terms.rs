//! The Rust behind the terms of `rules/prelude.isle` and the shared rules.

use super::{Graph, Kind, Node, Operation};
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::{AtomicRmwOp, TrapCode};
use powerlift_isa::types::{F16, F32, F64, F128, I64, I128, bit_count};
use powerlift_isa::{Features, Type};

/// The names that compiled rules use.
#[allow(unused_imports)]
pub(crate) mod prelude {
    pub(crate) use super::{condition, number, shape};
    pub(crate) use crate::graph::{Kind, Node, lanes};
    pub(crate) use cranelift_codegen::ir::condcodes::IntCC::{
        self, Equal as EQ, NotEqual as NE, SignedGreaterThan as SGT,
        SignedGreaterThanOrEqual as SGE, SignedLessThan as SLT, SignedLessThanOrEqual as SLE,
        UnsignedGreaterThan as UGT, UnsignedGreaterThanOrEqual as UGE, UnsignedLessThan as ULT,
        UnsignedLessThanOrEqual as ULE,
    };
    pub(crate) use cranelift_codegen::ir::{AtomicRmwOp, TrapCode, condcodes::FloatCC};
    pub(crate) use powerlift_isa::types::{self, *};
    pub(crate) use powerlift_isa::{Features, Routine};
    pub(crate) type Unit = ();
}

pub(crate) mod shape {
    use powerlift_isa::types::*;

    macro_rules! shapes {
        ($($name:ident: $first:ident..=$last:ident,)*) => {$(
            #[inline]
            pub(crate) fn $name(ty: Type) -> Option<Type> {
                ($first.index()..=$last.index()).contains(&ty.index()).then_some(ty)
            }
        )*};
    }

    shapes! {
        int: I8..=I64,
        integer: I8..=I128,
        narrow: I8..=I16,
        word: I8..=I32,
        full: I32..=I64,
        float: F32..=F64,
        any_float: F16..=F128,
    }

    #[inline]
    pub(crate) fn vector(ty: Type) -> Option<Type> {
        (ty.index() > F128.index()).then_some(ty)
    }
}

pub(crate) mod number {
    use powerlift_isa::types::{Type, bit_count};

    pub(crate) fn shift_left(value: i64, amount: i64) -> i64 {
        value.unbounded_shl(amount as u32)
    }

    /// Without regard to sign.
    pub(crate) fn shift_right(value: i64, amount: i64) -> i64 {
        (value as u64).unbounded_shr(amount as u32) as i64
    }

    /// Without regard to sign.
    pub(crate) fn is_below(value: i64, limit: i64) -> bool {
        (value as u64) < limit as u64
    }

    #[inline]
    pub(crate) fn ones(count: i64) -> i64 {
        !shift_left(-1, count)
    }

    #[inline]
    pub(crate) fn top_bit(ty: Type) -> i64 {
        bit_count(ty) - 1
    }

    #[inline]
    pub(crate) fn exact_log2(value: i64) -> Option<i64> {
        (value as u64)
            .is_power_of_two()
            .then(|| value.trailing_zeros().into())
    }

    #[inline]
    pub(crate) fn fits_i32(value: i64) -> Option<i64> {
        i32::try_from(value).ok().map(i64::from)
    }

    #[inline]
    pub(crate) fn run_of_ones(value: i64) -> Option<(i64, i64)> {
        let (low, length) = (
            i64::from(value.trailing_zeros()),
            i64::from(value.count_ones()),
        );
        (value != 0 && value == ones(length) << low).then_some((low, length))
    }
}

pub(crate) mod condition {
    use cranelift_codegen::ir::condcodes::{CondCode, FloatCC, IntCC};

    #[inline]
    pub(crate) fn equality(cc: IntCC) -> Option<IntCC> {
        matches!(cc, IntCC::Equal | IntCC::NotEqual).then_some(cc)
    }

    #[inline]
    pub(crate) fn signed(cc: IntCC) -> Option<IntCC> {
        (cc != cc.unsigned()).then_some(cc)
    }

    /// The opposite of "equal", "less" or "greater".
    pub(crate) fn negative(cc: IntCC) -> Option<IntCC> {
        use IntCC::*;
        matches!(
            cc.unsigned(),
            NotEqual | UnsignedLessThanOrEqual | UnsignedGreaterThanOrEqual
        )
        .then_some(cc)
    }

    pub(crate) fn true_of_nan(cc: FloatCC) -> Option<FloatCC> {
        use FloatCC::*;
        let is_ordered = matches!(
            cc,
            Ordered
                | Equal
                | OrderedNotEqual
                | LessThan
                | LessThanOrEqual
                | GreaterThan
                | GreaterThanOrEqual
        );
        (!is_ordered).then_some(cc)
    }

    pub(crate) fn complement<C: CondCode>(cc: C) -> C {
        cc.complement()
    }

    pub(crate) fn swapped<C: CondCode>(cc: C) -> C {
        cc.swap_args()
    }
}

impl Graph {
    #[inline]
    pub(crate) fn parts(&self, node: Node) -> (Type, Kind, Node, Node, Node) {
        let Operation {
            ty,
            kind,
            operands: [a, b, c],
            ..
        } = self[node].operation;
        (ty, kind, a, b, c)
    }

    #[inline]
    pub(crate) fn type_of(&self, node: Node) -> Type {
        self[node].operation.ty
    }

    #[inline]
    pub(crate) fn kind_of(&self, node: Node) -> Kind {
        self[node].operation.kind
    }

    #[inline]
    pub(crate) fn lane_of(&self, node: Node) -> i64 {
        self[node].operation.detail.into()
    }

    // A rule may ask these before it has checked the kind.

    #[inline]
    pub(crate) fn int_cc_of(&self, node: Node) -> IntCC {
        IntCC::all()
            .get(self.lane_of(node) as usize)
            .copied()
            .unwrap_or(IntCC::Equal)
    }

    #[inline]
    pub(crate) fn float_cc_of(&self, node: Node) -> FloatCC {
        FloatCC::all()
            .get(self.lane_of(node) as usize)
            .copied()
            .unwrap_or(FloatCC::Equal)
    }

    pub(crate) fn rmw_of(&self, node: Node) -> AtomicRmwOp {
        AtomicRmwOp::all()
            .get(self.lane_of(node) as usize)
            .copied()
            .unwrap_or(AtomicRmwOp::Add)
    }

    #[inline]
    pub(crate) fn bits_of(&self, node: Node) -> i64 {
        self[node].operation.number
    }

    #[inline]
    pub(crate) fn offset_of(&self, node: Node) -> i64 {
        self.bits_of(node)
    }

    #[inline]
    pub(crate) fn only(&self, node: Node) -> Option<Node> {
        (self[node].uses <= 1 && self[node].reg == powerlift_isa::Reg::UNUSED).then_some(node)
    }

    #[inline]
    pub(crate) fn boolean(&self, node: Node) -> Option<Node> {
        let is_condition = |node: Node| {
            let (ty, kind, a, ..) = self.parts(node);
            match kind {
                Kind::Icmp | Kind::Fcmp => shape::vector(ty).is_none(),
                Kind::Uextend => matches!(self.kind_of(a), Kind::Icmp | Kind::Fcmp),
                _ => matches!(
                    kind,
                    Kind::SaddOverflows | Kind::SsubOverflows | Kind::VanyTrue | Kind::VallTrue
                ),
            }
        };
        let (_, kind, a, b, _) = self.parts(node);
        (is_condition(node)
            || matches!(kind, Kind::Band | Kind::Bor) && is_condition(a) && is_condition(b))
        .then_some(node)
    }

    #[inline]
    pub(super) fn extended_from(&self, node: Node) -> Option<(i64, Node)> {
        let (_, kind, narrow, ..) = self.parts(node);
        matches!(kind, Kind::Uextend | Kind::Sextend)
            .then(|| (bit_count(self.type_of(narrow)), narrow))
    }

    #[inline]
    pub(crate) fn signed_constant(&self, node: Node) -> Option<i64> {
        (self.kind_of(node) == Kind::Iconst).then(|| self.bits_of(node))
    }

    #[inline]
    pub(crate) fn unsigned_constant(&self, node: Node) -> Option<i64> {
        Some(self.signed_constant(node)? & number::ones(bit_count(self.type_of(node))))
    }

    pub(crate) fn vector_constant(&self, node: Node) -> Option<u128> {
        (self.kind_of(node) == Kind::Vconst)
            .then(|| self.wide_constants[self.bits_of(node) as usize])
    }

    #[inline]
    pub(crate) fn has(&self, features: Features) -> Option<()> {
        self.target.has(features).then_some(())
    }

    /// A constant of any integer type.
    #[inline(never)]
    pub(crate) fn number(&mut self, ty: Type, value: i64) -> Node {
        self.number_inline(ty, value)
    }

    #[inline(always)]
    pub(crate) fn number_inline(&mut self, ty: Type, value: i64) -> Node {
        if ty == I128 {
            let [low, high] = [value, value >> 63].map(|half| self.iconst(I64, half));
            return self.iconcat(I128, low, high);
        }
        let unused = 64 - bit_count(ty);
        self.make_constant(
            Operation::new(Kind::Iconst, ty, &[]).with_bits(value << unused >> unused),
        )
    }

    pub(crate) fn trap_if(&mut self, condition: Node, code: TrapCode) {
        self.trapping(Some(code), |graph| graph.trapnz(I64, condition));
    }

    pub(super) fn holds(&self, cc: IntCC, x: Node, y: Node) -> i64 {
        // Sign extension keeps the unsigned order too.
        let (x, y) = (self.bits_of(x), self.bits_of(y));
        let order = if cc == cc.unsigned() {
            (x as u64).cmp(&(y as u64))
        } else {
            x.cmp(&y)
        };
        i64::from(match cc.unsigned() {
            IntCC::Equal => order.is_eq(),
            IntCC::NotEqual => order.is_ne(),
            IntCC::UnsignedLessThan => order.is_lt(),
            IntCC::UnsignedLessThanOrEqual => order.is_le(),
            IntCC::UnsignedGreaterThan => order.is_gt(),
            _ => order.is_ge(),
        })
    }

    /// Whether a shift's amount is an i128, a constant out of range, or needlessly masked or resized.
    #[inline]
    pub(super) fn is_untidy(&self, ty: Type, amount: Node) -> Option<()> {
        let top = number::top_bit(ty);
        let (_, kind, _, mask, _) = self.parts(amount);
        match kind {
            Kind::Iconst => number::is_below(top, self.bits_of(amount)),
            Kind::Band => {
                top >= 31
                    && self
                        .signed_constant(mask)
                        .is_some_and(|mask| mask & top == top)
            }
            _ => matches!(
                kind,
                Kind::Iconcat | Kind::Uextend | Kind::Sextend | Kind::Ireduce
            ),
        }
        .then_some(())
    }

    pub(super) fn bitwise(&self, operation: AtomicRmwOp) -> Option<AtomicRmwOp> {
        use AtomicRmwOp::*;
        matches!(operation, And | Nand | Or | Xor | Xchg).then_some(operation)
    }

    pub(super) fn load_like(&mut self, model: Node, ty: Type, address: Node, offset: i64) -> Node {
        let operation = Operation::new(Kind::Load, ty, &[address]).with_offset(offset);
        self.make(operation.with_lane(self.lane_of(model)))
    }

    pub(super) fn float_power(&mut self, ty: Type, is_negative: bool, exponent: i64) -> Node {
        self.float_near_power(ty, is_negative, exponent, 0)
    }

    pub(super) fn float_below_least(&mut self, ty: Type, top_bit: i64) -> Node {
        // One more than the power, or the next float if that is further.
        let one = 1 << (fraction_bits(ty) - top_bit).max(0);
        self.float_near_power(ty, true, top_bit, one)
    }

    fn float_near_power(
        &mut self,
        ty: Type,
        is_negative: bool,
        exponent: i64,
        fraction: u128,
    ) -> Node {
        let (top, fraction_bits) = (number::top_bit(ty), fraction_bits(ty));
        let bias = number::ones(top - fraction_bits - 1);
        let magnitude = match exponent <= bias {
            true => ((bias + exponent) as u128) << fraction_bits | fraction,
            false => ((2 * bias + 1) as u128) << fraction_bits,
        };
        let bits = u128::from(is_negative) << top | magnitude;
        if ty == F128 {
            self.const128(ty, bits)
        } else {
            self.fconst(ty, bits as i64)
        }
    }
}

fn fraction_bits(ty: Type) -> i64 {
    match ty {
        F16 => 10,
        F32 => 23,
        F64 => 52,
        _ => 112,
    }
}

#[test]
fn conditions_are_listed_in_the_order_of_their_numbers() {
    assert!(
        IntCC::all()
            .iter()
            .enumerate()
            .all(|(index, &cc)| cc as usize == index)
    );
    assert!(
        FloatCC::all()
            .iter()
            .enumerate()
            .all(|(index, &cc)| cc as usize == index)
    );
}
