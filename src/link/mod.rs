//! Links code that was compiled for [`Placement::Memory`](crate::Placement) at a known address.
//!
//! A function is followed by one veneer's room for each of its calls. A call uses its veneer only
//! if the callee is out of reach or, on POWER, needs another TOC.
//!
//! ```
//! use powerlift::link::{self, Definition};
//! use powerlift::{Relocation, RelocationKind, Symbol};
//!
//! let callee = Symbol::User { namespace: 0, index: 1 };
//! let calls = [Relocation { offset: 0, kind: RelocationKind::Aarch64Call26, symbol: callee, addend: 0 }];
//! let mut bytes = 0x9400_0000_u32.to_le_bytes().to_vec();
//! bytes.resize(link::size_with_veneers(4, &calls), 0);
//! link::apply(&mut bytes, Definition::foreign(0x1000), &calls, |_| Ok::<_, link::OutOfReach>(Definition::foreign(0x1040)))?;
//! assert_eq!(bytes[..4], 0x9400_0010_u32.to_le_bytes());
//! # Ok::<(), link::OutOfReach>(())
//! ```

mod aarch64;
mod ppc64;

use crate::{EntryPoint, Relocation, RelocationKind, Symbol};

/// Where a symbol is, and how to call it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Definition {
    /// Its first byte.
    pub address: u64,
    /// How it is entered, if it is a function that this module links.
    pub entry_point: Option<EntryPoint>,
}

impl Definition {
    /// Data, or a function of which only the ABI is known.
    pub const fn foreign(address: u64) -> Self {
        Self {
            address,
            entry_point: None,
        }
    }
}

/// A relocation that cannot be applied in memory.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("the {:?} relocation at offset {} cannot reach its target", .0.kind, .0.offset)]
pub struct OutOfReach(pub Relocation);

/// The bytes that [`apply`] needs for `size` bytes of code or data.
pub fn size_with_veneers(size: usize, relocations: &[Relocation]) -> usize {
    match veneers_size(relocations) {
        0 => size,
        veneers => size.next_multiple_of(8) + veneers,
    }
}

/// Applies `relocations` to `bytes`, which will run as `own` and have the [`size_with_veneers`].
///
/// Bytes that are already linked can be linked again, after a symbol has moved.
pub fn apply<E: From<OutOfReach>>(
    bytes: &mut [u8],
    own: Definition,
    relocations: &[Relocation],
    mut resolve: impl FnMut(Symbol) -> Result<Definition, E>,
) -> Result<(), E> {
    let mut veneer = bytes.len() - veneers_size(relocations);
    for relocation in relocations {
        let mut target = match relocation.symbol {
            Symbol::Own => own,
            Symbol::Toc => Definition::foreign(ppc64::toc_near(own.address)),
            symbol => resolve(symbol)?,
        };
        target.address = target.address.wrapping_add_signed(relocation.addend);
        let site = Site {
            bytes,
            own,
            offset: relocation.offset as usize,
            veneer,
        };
        site.patch(relocation.kind, target)
            .ok_or(OutOfReach(*relocation))?;
        veneer += veneer_size(relocation.kind);
    }
    Ok(())
}

/// Whether the relocation is on a call or a jump, as opposed to taking an address.
pub(crate) fn is_branch(kind: RelocationKind) -> bool {
    veneer_size(kind) != 0
}

fn veneers_size(relocations: &[Relocation]) -> usize {
    relocations.iter().map(|r| veneer_size(r.kind)).sum()
}

fn veneer_size(kind: RelocationKind) -> usize {
    match kind {
        RelocationKind::Aarch64Call26 | RelocationKind::Aarch64Jump26 => aarch64::VENEER_SIZE,
        RelocationKind::Ppc64Rel24 | RelocationKind::Ppc64Rel24NoToc => ppc64::VENEER_SIZE,
        _ => 0,
    }
}

/// The place of one relocation, and of its veneer. Methods return `None` for a target out of reach.
struct Site<'a> {
    bytes: &'a mut [u8],
    own: Definition,
    offset: usize,
    veneer: usize,
}

impl Site<'_> {
    fn patch(mut self, kind: RelocationKind, target: Definition) -> Option<()> {
        use RelocationKind::*;
        let address = target.address;
        let from_toc = address.wrapping_sub(ppc64::toc_near(self.own.address)) as i64;
        match kind {
            Abs64 => {
                self.bytes[self.offset..][..8].copy_from_slice(&address.to_le_bytes());
                Some(())
            }
            Aarch64Call26 | Aarch64Jump26 => aarch64::branch(&mut self, address),
            Aarch64Page21 => aarch64::page(&mut self, address),
            Aarch64AddLo12 => self.set_signed(10, 12, (address as i64) << 52 >> 52),
            Ppc64Rel24 | Ppc64Rel24NoToc => ppc64::branch(&mut self, target, kind == Ppc64Rel24),
            Ppc64Rel16Ha => self.set_signed(0, 16, ppc64::high_adjusted(self.distance(address))),
            Ppc64Rel16Lo => self.set_signed(0, 16, ppc64::low(self.distance(address))),
            Ppc64Toc16Ha => self.set_signed(0, 16, ppc64::high_adjusted(from_toc)),
            Ppc64Toc16Lo => self.set_signed(0, 16, ppc64::low(from_toc)),
            _ => None,
        }
    }

    fn distance(&self, address: u64) -> i64 {
        address.wrapping_sub(self.own.address + self.offset as u64) as i64
    }

    fn veneer_address(&self) -> u64 {
        self.own.address + self.veneer as u64
    }

    fn word(&self, offset: usize) -> Option<u32> {
        Some(u32::from_le_bytes(*self.bytes[offset..].first_chunk()?))
    }

    fn write(&mut self, offset: usize, words: &[u32]) {
        let (places, _) = self.bytes[offset..].as_chunks_mut();
        for (place, word) in places.iter_mut().zip(words) {
            *place = word.to_le_bytes();
        }
    }

    /// Replaces `width` bits of the instruction, from bit `shift` up, if `value` fits.
    fn set_signed(&mut self, shift: u32, width: u32, value: i64) -> Option<()> {
        matches!(value >> (width - 1), 0 | -1).then_some(())?;
        let mask = ((1 << width) - 1) << shift;
        let word = self.word(self.offset)? & !mask | (value as u32) << shift & mask;
        self.write(self.offset, &[word]);
        Some(())
    }
}
