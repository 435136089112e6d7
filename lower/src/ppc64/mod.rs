//! POWER's rules, and the Rust behind their terms.

mod atomic;
mod bulk;
mod immediate;
mod shuffle;
mod swaps;
mod ternary;
mod vector;

use crate::graph::terms::shape;
use crate::graph::{Kind, Node};
use crate::induction::Abilities;
use crate::select::{Backend, Pair, Selector};
use powerlift_isa::ppc64::{self, ZERO};
use powerlift_isa::types::{F32, F64, F128, I8, I16, I64, bit_count};
use powerlift_isa::{Address, Features, Inst, Op, Reg, Target, Type, Width};

pub(crate) struct Ppc64;

#[allow(
    clippy::all,
    dead_code,
    unused,
    unreachable_patterns,
    irrefutable_let_patterns,
    non_snake_case
)]
mod rules {
    use super::shuffle::{self, Permutation};
    use super::{immediate, vector};
    use crate::graph::terms::prelude::*;
    use crate::select::{Flags, Pair, atomic};
    use powerlift_isa::ppc64::*;
    use powerlift_isa::{Address, Class, Effects, Op, Reg};

    type Context = crate::select::Selector<super::Ppc64>;

    include!(concat!(env!("OUT_DIR"), "/ppc64_constructors.rs"));
    include!(concat!(env!("OUT_DIR"), "/ppc64.rs"));
}

impl Selector<Ppc64> {
    fn hardware_quad(&self, ty: Type) -> Option<()> {
        self.has(Features::POWER9).filter(|()| ty == F128)
    }
}

impl Backend for Ppc64 {
    const LOOPS: Abilities = Abilities {
        has_count_register: true,
        count_budget: 8,
        steps_first: true,
        can_step: |kind, ty, step| {
            let fits = |step| ppc64::Si::new(step).is_some() && (ty != I64 || step % 4 == 0);
            shape::int(ty).or(shape::float(ty)).is_some()
                && (kind == Kind::Load || step.is_some_and(fits))
        },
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

    /// Lane 0 is in the other half of a register from a scalar float, so every vector takes both.
    #[inline]
    fn width_of(ty: Type) -> Width {
        match ty {
            _ if immediate::in_gpr(ty).is_some() => Width::Integer,
            F32 | F64 => Width::Float,
            _ => Width::Vector,
        }
    }

    fn whole_constant(_: Type, value: i64) -> i64 {
        value
    }

    fn copy(to: Reg, from: Reg) -> Inst {
        ppc64::mr(to, from)
    }

    fn copy_vector(to: Reg, from: Reg) -> Inst {
        ppc64::xxmr(to, from)
    }

    fn extension(to: Reg, from: Reg, ty: Type, is_signed: bool) -> Inst {
        match ty {
            _ if !is_signed => ppc64::rldicl(to, from, 0, 64 - bit_count(ty)),
            I8 => ppc64::extsb(to, from),
            I16 => ppc64::extsh(to, from),
            _ => ppc64::extsw(to, from),
        }
    }

    fn far_address(
        selector: &mut Selector<Self>,
        op: Op,
        ty: Type,
        base: Reg,
        offset: i64,
    ) -> Address {
        let (row, cpu) = (op.row(), selector.target.features);
        let is_displaced = row.count == 2 && cpu.contains(row.features);
        let takes = |low: i64| is_displaced && (row.place_offset)(low, ty).is_some();
        match ppc64::split_offset(offset) {
            _ if offset == 0 => Address::Indexed(ZERO, base, 0),
            Some((high, low)) if takes(low.get()) => {
                let near = selector.define(Width::Integer, |near| ppc64::addis(near, base, high));
                Address::Displaced(near, low.get())
            }
            _ => Address::Indexed(base, selector.number(I64, offset), 0),
        }
    }

    /// The record forms compare all 64 bits of their result with zero.
    #[inline]
    fn comparing_form(inst: &Inst, comparison: &Inst) -> Option<Op> {
        use ppc64::op::*;
        if (comparison.op, comparison.bits, comparison.regs[0]) != (CMPDI, 0, inst.regs[0]) {
            return None;
        }
        match inst.op {
            ADDI if inst.regs[1].is_virtual() => Some(ADDIC_TEST),
            ADD => Some(ADD_TEST),
            SUBF => Some(SUBF_TEST),
            AND => Some(AND_TEST),
            OR => Some(OR_TEST),
            _ => None,
        }
    }

    /// POWER8 loads it with `lxvd2x`.
    fn pooled(target: &Target, bits: u128) -> u128 {
        if target.has(Features::POWER9) {
            bits
        } else {
            bits.rotate_left(64)
        }
    }
}
