//! AArch64's rules, and the Rust behind their terms.

mod atomic;
mod bulk;
mod immediate;
mod shuffle;
mod vector;

use crate::graph::terms::shape;
use crate::graph::{Kind, Node};
use crate::induction::Abilities;
use crate::select::{Backend, Pair, Selector};
use powerlift_isa::aarch64::{self, Arith, Extend, LogicShift, Shift};
use powerlift_isa::types::{I8, I16, I32, I64, byte_count, is_machine_integer};
use powerlift_isa::{Address, Inst, Op, Reg, Type, Width};

pub(crate) struct Aarch64;

#[allow(
    clippy::all,
    dead_code,
    unused,
    unreachable_patterns,
    irrefutable_let_patterns,
    non_snake_case
)]
mod rules {
    use super::shuffle::Permutation;
    use super::{immediate, vector};
    use crate::graph::terms::prelude::*;
    use crate::select::{Flags, Pair, atomic};
    use powerlift_isa::aarch64::*;
    use powerlift_isa::{Address, Class, Effects, Op, Reg};

    type Context = crate::select::Selector<super::Aarch64>;

    include!(concat!(env!("OUT_DIR"), "/aarch64_constructors.rs"));
    include!(concat!(env!("OUT_DIR"), "/aarch64.rs"));
}

impl Backend for Aarch64 {
    const LOOPS: Abilities = Abilities {
        has_count_register: false,
        count_budget: 5,
        steps_first: false,
        can_step: |_, _, step| matches!(step, Some(-256..256)),
    };

    fn lower(selector: &mut Selector<Self>, node: Node) -> Option<Reg> {
        rules::constructor_lower(selector, node)
    }

    fn lower_pair(selector: &mut Selector<Self>, node: Node) -> Option<Pair> {
        rules::constructor_lower_pair(selector, node)
    }

    fn lower_effect(selector: &mut Selector<Self>, node: Node) -> Option<()> {
        rules::constructor_lower_effect(selector, node)
    }

    fn branch(selector: &mut Selector<Self>, condition: Node) {
        rules::constructor_branch(selector, condition);
    }

    #[inline]
    fn width_of(ty: Type) -> Width {
        match ty {
            _ if is_machine_integer(ty) => Width::Integer,
            _ if byte_count(ty) == 16 => Width::Vector,
            _ => Width::Float,
        }
    }

    fn whole_constant(ty: Type, value: i64) -> i64 {
        if ty == I64 {
            value
        } else {
            (value as u32).into()
        }
    }

    fn copy(to: Reg, from: Reg) -> Inst {
        aarch64::mov(to, I64, from)
    }

    fn copy_vector(to: Reg, from: Reg) -> Inst {
        aarch64::vmov(to, from)
    }

    fn extension(to: Reg, from: Reg, ty: Type, is_signed: bool) -> Inst {
        match (ty, is_signed) {
            (I8, false) => aarch64::uxtb(to, from),
            (I16, false) => aarch64::uxth(to, from),
            (_, false) => aarch64::mov(to, I32, from),
            (I8, true) => aarch64::sxtb(to, from),
            (I16, true) => aarch64::sxth(to, from),
            (_, true) => aarch64::sxtw(to, from),
        }
    }

    fn far_address(
        selector: &mut Selector<Self>,
        _: Op,
        ty: Type,
        base: Reg,
        offset: i64,
    ) -> Address {
        let low = offset & 0xfff;
        match Arith::new(I64, offset - low) {
            Some(high) if offset > 0xffff && low % byte_count(ty) == 0 => Address::Displaced(
                selector.define(Width::Integer, |near| aarch64::addi(near, I64, base, high)),
                low,
            ),
            _ => Address::Indexed(
                base,
                selector.number(I64, offset),
                aarch64::index_mode(None, false),
            ),
        }
    }
}

impl Selector<Aarch64> {
    #[inline]
    fn extended(&self, node: Node) -> Option<(Node, Extend)> {
        let (_, kind @ (Kind::Uextend | Kind::Sextend), narrow, ..) = self.parts(node) else {
            return None;
        };
        // A load extends for free.
        let size = byte_count(self.type_of(narrow)).ilog2() as usize;
        match kind {
            _ if self.kind_of(narrow) == Kind::Load && size < 2 => None,
            Kind::Uextend => Some((narrow, [Extend::UXTB, Extend::UXTH, Extend::UXTW][size])),
            _ => Some((narrow, [Extend::SXTB, Extend::SXTH, Extend::SXTW][size])),
        }
    }

    #[inline]
    fn logic_shifted(&self, node: Node) -> Option<(Node, LogicShift, i64)> {
        let (ty, kind, value, amount, _) = self.parts(node);
        let shift = match kind {
            Kind::Ishl => LogicShift::LSL,
            Kind::Ushr => LogicShift::LSR,
            Kind::Sshr => LogicShift::ASR,
            Kind::Rotr => LogicShift::ROR,
            _ => return None,
        };
        shape::full(ty)?;
        Some((value, shift, self.signed_constant(amount)?))
    }

    #[inline]
    fn shifted(&self, node: Node) -> Option<(Node, Shift, i64)> {
        let (value, shift, amount) = self.logic_shifted(node)?;
        Some((value, Shift::new(shift.get())?, amount))
    }

    fn uses_speculation_barriers(&self) -> Option<()> {
        self.target.settings.uses_speculation_barriers.then_some(())
    }
}
