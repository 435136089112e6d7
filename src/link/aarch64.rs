//! AArch64's branches and veneers.

use super::Site;

pub(super) const VENEER_SIZE: usize = 16;

const LDR_X16_AFTER_NEXT: u32 = 0x5800_0050;
const BR_X16: u32 = 0xd61f_0200;

pub(super) fn branch(site: &mut Site<'_>, target: u64) -> Option<()> {
    aim(site, target).or_else(|| {
        let (low, high) = (target as u32, (target >> 32) as u32);
        site.write(site.veneer, &[LDR_X16_AFTER_NEXT, BR_X16, low, high]);
        aim(site, site.veneer_address())
    })
}

fn aim(site: &mut Site<'_>, target: u64) -> Option<()> {
    site.set_signed(0, 26, site.distance(target) >> 2)
}

/// Patches an `adrp`, which keeps the two low bits of its distance apart from the rest.
pub(super) fn page(site: &mut Site<'_>, target: u64) -> Option<()> {
    let place = site.own.address + site.offset as u64;
    let pages = (target >> 12).wrapping_sub(place >> 12) as i64;
    site.set_signed(5, 19, pages >> 2)?;
    site.set_signed(29, 2, pages << 62 >> 62)
}
