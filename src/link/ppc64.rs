//! POWER's branches, veneers and TOC pointers, as ELF V2 has them.

use super::{Definition, Site};
use crate::EntryPoint;

pub(super) const VENEER_SIZE: usize = 32;

const LOCAL_ENTRY_OFFSET: u64 = 8;

const LINK_BIT: u32 = 1;
const NOP: u32 = 0x6000_0000;
const SAVE_TOC: u32 = 0xf841_0018; // std r2, 24(r1)
const RESTORE_TOC: u32 = 0xe841_0018; // ld r2, 24(r1)
const LIS_R12: u32 = 0x3d80_0000;
const ORI_R12: u32 = 0x618c_0000;
const ORIS_R12: u32 = 0x658c_0000;
const SLDI_R12_32: u32 = 0x798c_07c6;
const MTCTR_R12: u32 = 0x7d89_03a6;
const BCTR: u32 = 0x4e80_0420;

/// The TOC pointer of the function at `address`.
///
/// Code in memory reaches only its own pool through r2, so there is no table, and all functions
/// that start in the same GiB can share one pointer.
pub(super) fn toc_near(address: u64) -> u64 {
    const GIB: u64 = 1 << 30;
    address / GIB * GIB + GIB / 2
}

pub(super) fn high_adjusted(value: i64) -> i64 {
    value.wrapping_add(0x8000) >> 16
}

pub(super) fn low(value: i64) -> i64 {
    (value as i16).into()
}

pub(super) fn branch(site: &mut Site<'_>, target: Definition, keeps_toc: bool) -> Option<()> {
    let next = site.offset + 4;
    // A veneer begins with a save only while its call's `nop` is a restore. Undo both.
    if site.word(site.veneer) == Some(SAVE_TOC) {
        site.write(site.veneer, &[NOP]);
        site.write(next, &[NOP]);
    }

    let shares_toc = keeps_toc
        && site.own.entry_point == Some(EntryPoint::GlobalAndLocal)
        && toc_near(site.own.address) == toc_near(target.address);
    let (entry, needs_r12, changes_toc) = match target.entry_point {
        Some(EntryPoint::Single) => (target.address, false, false),
        Some(EntryPoint::ClobbersToc) => (target.address, false, true),
        Some(EntryPoint::GlobalAndLocal) if shares_toc => {
            (target.address + LOCAL_ENTRY_OFFSET, false, false)
        }
        Some(EntryPoint::GlobalAndLocal) | None => (target.address, true, true),
    };
    // A jump has no frame to save r2 in, and a call without a `nop` looks after r2 itself.
    let is_call = site.word(site.offset)? & LINK_BIT != 0;
    let restores_toc = changes_toc && keeps_toc && is_call && site.word(next) == Some(NOP);
    if !needs_r12 && !restores_toc && aim(site, entry).is_some() {
        return Some(());
    }

    let half = |index: u32| u32::from((entry >> (16 * index)) as u16);
    let jump = [
        LIS_R12 | half(3),
        ORI_R12 | half(2),
        SLDI_R12_32,
        ORIS_R12 | half(1),
        ORI_R12 | half(0),
        MTCTR_R12,
        BCTR,
    ];
    if restores_toc {
        site.write(site.veneer, &[SAVE_TOC]);
        site.write(next, &[RESTORE_TOC]);
    }
    site.write(site.veneer + if restores_toc { 4 } else { 0 }, &jump);
    aim(site, site.veneer_address())
}

fn aim(site: &mut Site<'_>, target: u64) -> Option<()> {
    site.set_signed(2, 24, site.distance(target) >> 2)
}
