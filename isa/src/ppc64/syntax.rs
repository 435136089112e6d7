//! How GNU syntax spells POWER's registers.

use crate::{PhysReg, Type};

pub(crate) fn gpr(register: PhysReg, _: Type, _: u64) -> String {
    match register {
        PhysReg::BASE_ZERO => "0".to_owned(),
        _ => format!("%r{}", register.number()),
    }
}

pub(crate) fn float(register: PhysReg, _: Type, _: u64) -> String {
    format!("%f{}", register.number())
}

pub(crate) fn altivec(register: PhysReg, _: Type, _: u64) -> String {
    format!("%v{}", register.number() - 32)
}

pub(crate) fn vsx(register: PhysReg, _: Type, _: u64) -> String {
    format!("%vs{}", register.number())
}

pub(crate) fn lane_letter(lane: Type) -> String {
    ["b", "h", "w", "d", "q"][lane.bytes().ilog2() as usize].to_owned()
}

pub(crate) fn float_format(lane: Type) -> String {
    if lane.bits() == 32 { "sp" } else { "dp" }.to_owned()
}
