//! Numbers registers in the order of their definitions, and follows what is known of their upper bits.

use super::{Backend, Temporary};
use powerlift_isa::types::bit_count;
use powerlift_isa::{Effects, Inst, Reg, Row, Width, pseudo};

pub(super) struct Numbering<'a> {
    temporaries: &'a mut [Temporary],
    /// By new number, with room for one more than there will be.
    widths: &'a mut [Width],
    next: u32,
}

/// What `reg` stands for, at the end of its chain of aliases.
pub(super) fn last_alias(temporaries: &[Temporary], mut reg: Reg) -> Temporary {
    while temporaries[reg.index()].alias != reg {
        reg = temporaries[reg.index()].alias;
    }
    temporaries[reg.index()]
}

impl<'a> Numbering<'a> {
    pub(super) fn new(temporaries: &'a mut [Temporary], widths: &'a mut [Width]) -> Self {
        let next = Reg::FIRST_VIRTUAL.0;
        Self {
            temporaries,
            widths,
            next,
        }
    }

    pub(super) fn next(&self) -> u32 {
        self.next
    }

    #[inline(always)]
    pub(super) fn define(&mut self, reg: Reg) -> Reg {
        self.define_if(true, reg)
    }

    /// Branches here would be mispredicted, so it does the same work either way.
    #[inline(always)]
    fn define_if(&mut self, is_defined: bool, reg: Reg) -> Reg {
        let temporary = &mut self.temporaries[reg.index()];
        let is_new = is_defined & reg.is_virtual();
        self.widths[self.next as usize] = temporary.width;
        temporary.renamed =
            std::hint::select_unpredictable(is_new, Reg(self.next), temporary.renamed);
        self.next += u32::from(is_new);
        temporary.renamed
    }

    /// What is known of the register that `reg` stands for, which has been defined.
    #[inline(always)]
    pub(super) fn resolve(&mut self, reg: Reg) -> &Temporary {
        let mut alias = self.temporaries[reg.index()].alias;
        if self.temporaries[alias.index()].renamed == Temporary::UNNAMED {
            alias = shorten_chain(self.temporaries, reg);
        }
        &self.temporaries[alias.index()]
    }

    #[inline(always)]
    pub(super) fn rename(&mut self, inst: &mut Inst, row: &Row) {
        if row
            .effects
            .intersects(Effects::KEEPS_ZEROS | Effects::KEEPS_EXTENSION)
        {
            self.keep_extension(inst);
        }
        self.define_if(row.defs != 0, inst.regs[0]);
        for &reg in inst.regs.iter().take(row.defs.into()).skip(1) {
            self.define(reg);
        }
        for reg in &mut inst.regs[..3] {
            *reg = self.resolve(*reg).renamed;
        }
        if row.count == 4 {
            inst.regs[3] = self.resolve(inst.regs[3]).renamed;
        }
    }

    /// Turns an extension into the target's, or returns false if it is needless.
    #[inline(always)]
    pub(super) fn extend<B: Backend>(&mut self, inst: &mut Inst) -> bool {
        let [wide, narrow, ..] = inst.regs;
        let (source, bits) = (*self.resolve(narrow), bit_count(inst.ty));
        let is_signed = inst.op == pseudo::op::SIGN_EXTEND;
        let (known, zero_bits, sign_bits) = match is_signed {
            true => (source.sign_bits, 64, bits),
            false => (source.zero_bits, bits, 64),
        };
        if i64::from(known) <= bits {
            self.temporaries[wide.index()] = source;
            return false;
        }
        self.temporaries[wide.index()].note_extension(zero_bits, sign_bits);
        *inst = Inst {
            origin: inst.origin,
            ..B::extension(self.define(wide), source.renamed, inst.ty, is_signed)
        };
        true
    }

    /// Turns a `FLOAT_HALF` into a copy, or returns false if it is needless.
    pub(super) fn take_float_half<B: Backend>(&mut self, inst: &mut Inst) -> bool {
        let [half, whole, ..] = inst.regs;
        let source = *self.resolve(whole);
        if source.width == Width::Float {
            self.temporaries[half.index()] = source;
            return false;
        }
        *inst = B::copy_vector(self.define(half), source.renamed);
        true
    }

    #[inline(always)]
    fn keep_extension(&mut self, inst: &Inst) {
        let [def, x, y, _] = inst.regs;
        if !def.is_virtual() {
            return;
        }
        let (x, y, effects) = (*self.resolve(x), *self.resolve(y), inst.row().effects);
        let zero_bits = match effects.contains(Effects::KEEPS_ZEROS) {
            true => x.zero_bits.min(y.zero_bits),
            false => x.zero_bits.max(y.zero_bits),
        };
        let sign_bits = match effects.contains(Effects::KEEPS_EXTENSION) {
            true => x.sign_bits.max(y.sign_bits),
            false => 64,
        };
        let own = &mut self.temporaries[def.index()];
        own.note_extension(zero_bits.min(own.zero_bits).into(), sign_bits.into());
    }
}

/// Points `link` and its aliases at the last of them, and returns that.
#[inline(never)]
fn shorten_chain(temporaries: &mut [Temporary], mut link: Reg) -> Reg {
    let last = last_alias(temporaries, link).alias;
    while link != last {
        link = std::mem::replace(&mut temporaries[link.index()].alias, last);
    }
    assert!(
        temporaries[last.index()].renamed != Temporary::UNNAMED,
        "a use precedes its definition"
    );
    last
}
