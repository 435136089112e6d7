//! The shortest ways to make an integer on POWER.

use super::{Si, Si34, Ui, li, lis, ori, oris, pli, rldic, rldicl, rldimi, sldi};
use crate::{Features, Inst, Reg};

/// The halves for an `addis` and a displacement that add up to `offset`, if there are such.
pub fn split_offset(offset: i64) -> Option<(Si, Si)> {
    let low = i64::from(offset as i16);
    Some((Si::new(offset.wrapping_sub(low) >> 16)?, Si::known(low)))
}

/// Calls `emit` with the instructions that put `value` in `to`, and use no other register.
pub fn load_constant(to: Reg, value: i64, cpu: Features, emit: &mut impl FnMut(Inst)) {
    let is_short =
        |value: i64| value == i64::from(value as i16) || value == i64::from(value as i32 & !0xffff);
    let is_word = |value: i64| value == i64::from(value as i32);
    let halfword = |shift: u32| Ui::new(value >> shift & 0xffff).filter(|half| half.get() != 0);
    let (leading, trailing) = (
        i64::from(value.leading_zeros()),
        i64::from(value.trailing_zeros()),
    );

    if let Some(small) = Si::new(value) {
        return emit(li(to, small));
    } else if let Some(wide) = Si34::new(value)
        && cpu.contains(Features::POWER10)
        && !is_short(value)
    {
        return emit(pli(to, wide));
    } else if is_word(value) {
        emit(lis(to, Si::known(value >> 16)));
        return halfword(0)
            .into_iter()
            .for_each(|low| emit(ori(to, to, low)));
    }
    // The bits between the outer zeros, as a number whose sign `rldic` can clear.
    let middle = value << leading >> (leading + trailing);
    let filled = value << leading >> leading;
    for fits in [&is_short as &dyn Fn(i64) -> bool, &is_word] {
        if fits(value >> trailing) {
            load_constant(to, value >> trailing, cpu, emit);
            return emit(sldi(to, to, trailing));
        } else if fits(filled) {
            load_constant(to, filled, cpu, emit);
            return emit(rldicl(to, to, 0, leading));
        } else if fits(middle) {
            load_constant(to, middle, cpu, emit);
            return emit(rldic(to, to, trailing, leading));
        }
    }
    load_constant(to, value >> 32, cpu, emit);
    if value >> 32 == i64::from(value as i32) {
        return emit(rldimi(to, to, to, 32, 0));
    }
    emit(sldi(to, to, 32));
    halfword(16)
        .into_iter()
        .for_each(|high| emit(oris(to, to, high)));
    halfword(0)
        .into_iter()
        .for_each(|low| emit(ori(to, to, low)));
}
