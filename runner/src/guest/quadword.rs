//! Gets 128-bit atomics past a QEMU in which `stqcx.` always fails, as in Debian 12's.
//!
//! The guest has one thread, so an unconditional store does the same there.

use super::{CODE, Guest, SYSCALL_TIMEOUT};
use std::borrow::Cow;
use std::io;
use std::time::Instant;

const MR_R11_SP: u32 = 0x7c2b_0b78;
const LQARX: u32 = 0x7d00_5a28;
const STQCX: u32 = 0x7cc0_596d;
const STQ: u32 = 0xf8cb_0002;
/// Its low half is the distance.
const BNE: u32 = 0x4082_0000;
const ISYNC: u32 = 0x4c00_012c;
const NOP: u32 = 0x6000_0000;
const TRAP: u32 = 0x7fe0_0008;

/// Reaches its last instruction only if the store fails.
const PROBE: [u32; 6] = [MR_R11_SP, LQARX, STQCX, BNE | 8, TRAP, TRAP];

impl Guest {
    /// POWER code as this guest can run it.
    pub(super) fn with_working_quadwords<'a>(
        &mut self,
        image: &'a [u8],
    ) -> io::Result<Cow<'a, [u8]>> {
        let ends_loop = |words: &[[u8; 4]]| {
            let [store, branch, barrier] = [0, 1, 2].map(|at| u32::from_le_bytes(words[at]));
            [store, branch & !0xffff, barrier] == [STQCX, BNE, ISYNC]
        };
        let windows = image.as_chunks::<4>().0.windows(3).enumerate();
        let mut stores = windows.filter(|(_, words)| ends_loop(words)).peekable();
        let mut image = Cow::Borrowed(image);
        if stores.peek().is_some() && self.fails_quadword_stores()? {
            for (at, _) in stores {
                image.to_mut()[4 * at..][..8]
                    .copy_from_slice([STQ, NOP].map(u32::to_le_bytes).as_flattened());
            }
        }
        Ok(image)
    }

    fn fails_quadword_stores(&mut self) -> io::Result<bool> {
        self.map_code(PROBE.map(u32::to_le_bytes).as_flattened())?;
        let event = self.enter(CODE, Instant::now() + SYSCALL_TIMEOUT)?;
        let (_, address) = self.signal(event)?;
        Ok(address == CODE + size_of_val(&PROBE) as u64 - 4)
    }
}
