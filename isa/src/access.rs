//! Chooses among the forms of a load or store.

use crate::{Features, Inst, Op, Reg, Type};

/// Where a load or store goes.
#[derive(Clone, Copy, Debug)]
pub enum Address {
    /// A register plus a number.
    Displaced(Reg, i64),
    /// The sum of two registers. On AArch64 the number is the index's [mode](crate::aarch64::index_mode).
    Indexed(Reg, Reg, i64),
}

impl Op {
    /// The first of this access and its alternatives that takes `address` as it is.
    ///
    /// There is one for every indexed address.
    #[inline(always)]
    pub fn access(self, ty: Type, value: Reg, address: Address, cpu: Features) -> Option<Inst> {
        let (regs, count, number) = match address {
            Address::Displaced(base, offset) => {
                ([value, base, Reg::UNUSED, Reg::UNUSED], 2, offset)
            }
            Address::Indexed(base, index, mode) => ([value, base, index, Reg::UNUSED], 3, mode),
        };
        let mut op = self;
        loop {
            let row = op.row();
            if row.count == count
                && cpu.contains(row.features)
                && (value.is_virtual()
                    || row.operands[0].class.registers().contains(value.physical()))
                && let Some(bits) = (row.place_offset)(number, ty)
            {
                return Some(Inst::new(op, ty, bits, regs));
            }
            op = row.otherwise?;
        }
    }
}
