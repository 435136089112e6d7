//! The pages that code and data live in.
//!
//! A buffer is filled while it is writable and then sealed. Nothing is added to it afterwards, so
//! defining more never disturbs running code. It is reused once all its functions are freed.

use super::{BranchProtection, JITMemoryKind, JITMemoryProvider, host};
use crate::module::Target;
use crate::settings::enabled_isa_flags;
use cranelift_module::{ModuleError, ModuleResult};
use dynasmrt::mmap::MutableBuffer;
use region::Protection;
use std::collections::BTreeMap;
use std::io;
use std::ops::Range;

/// Buffers double in size up to this, so that a large module takes few system calls.
const GROWTH_LIMIT: usize = 4 << 20;
/// How many empty buffers are kept for reuse. Further ones go back to the system.
const SPARE_LIMIT: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Code,
    ReadOnly,
    Writable,
}

pub(super) enum Memory {
    Own(Buffers),
    Provided(Box<dyn JITMemoryProvider + Send>, BranchProtection),
}

impl Memory {
    pub(super) fn new(
        provider: Option<Box<dyn JITMemoryProvider + Send>>,
        target: &Target,
    ) -> Self {
        let guarded = enabled_isa_flags(&*target.isa).contains(&"use_bti");
        match provider {
            Some(provider) if guarded => Self::Provided(provider, BranchProtection::BTI),
            Some(provider) => Self::Provided(provider, BranchProtection::None),
            None => Self::Own(Buffers::new(guarded)),
        }
    }

    /// The address of `size` zero bytes, which are writable until the next [`seal`](Self::seal).
    pub(super) fn allocate(
        &mut self,
        size: usize,
        alignment: u64,
        kind: Kind,
    ) -> ModuleResult<usize> {
        match self {
            Self::Own(buffers) => buffers.allocate(size, alignment as usize, kind),
            Self::Provided(provider, _) => {
                let kind = match kind {
                    Kind::Code => JITMemoryKind::Executable,
                    Kind::ReadOnly => JITMemoryKind::ReadOnly,
                    Kind::Writable => JITMemoryKind::Writable,
                };
                provider.allocate(size, alignment, kind).map(|start| {
                    // SAFETY: the provider has just handed out that many writable bytes.
                    unsafe { start.write_bytes(0, size) };
                    start as usize
                })
            }
        }
        .map_err(allocation_error)
    }

    /// Gives everything its final protection.
    pub(super) fn seal(&mut self) -> ModuleResult<()> {
        match self {
            Self::Own(buffers) => buffers.seal().map_err(allocation_error),
            Self::Provided(provider, protection) => provider.finalize(*protection),
        }
    }

    /// `None` with a provider, which can neither free nor unseal a part of its memory.
    pub(super) fn buffers(&mut self) -> Option<&mut Buffers> {
        match self {
            Self::Own(buffers) => Some(buffers),
            Self::Provided(..) => None,
        }
    }

    /// # Safety
    ///
    /// Nothing in it may be used again.
    pub(super) unsafe fn free_all(&mut self) {
        match self {
            Self::Own(buffers) => buffers.in_use.clear(),
            // SAFETY: the caller's promise.
            Self::Provided(provider, _) => unsafe { provider.free_memory() },
        }
    }
}

pub(super) fn allocation_error(err: io::Error) -> ModuleError {
    ModuleError::Allocation { err }
}

struct Buffer {
    mapping: MutableBuffer,
    kind: Kind,
    /// How many allocations it holds.
    live: usize,
}

/// The buffer that allocations of one kind come from.
#[derive(Default)]
struct Cursor {
    free: Range<usize>,
    last_size: usize,
}

pub(super) struct Buffers {
    /// By address.
    in_use: BTreeMap<usize, Buffer>,
    /// Those that the next seal protects.
    unsealed: Vec<usize>,
    /// Empty, zeroed and writable.
    spare: Vec<MutableBuffer>,
    cursors: [Cursor; 3],
    guarded: bool,
}

impl Buffers {
    fn new(guarded: bool) -> Self {
        Self {
            in_use: BTreeMap::new(),
            unsealed: Vec::new(),
            spare: Vec::new(),
            cursors: Default::default(),
            guarded,
        }
    }

    pub(super) fn mapped_bytes(&self) -> usize {
        let in_use = self.in_use.values().map(|buffer| &buffer.mapping);
        in_use.chain(&self.spare).map(MutableBuffer::size).sum()
    }

    fn allocate(&mut self, size: usize, alignment: usize, kind: Kind) -> io::Result<usize> {
        let free = &self.cursors[kind as usize].free;
        if free
            .end
            .saturating_sub(free.start.next_multiple_of(alignment))
            < size
        {
            let padding = alignment.saturating_sub(region::page::size());
            self.open(size.saturating_add(padding), kind)?;
        }
        let free = &mut self.cursors[kind as usize].free;
        let address = free.start.next_multiple_of(alignment);
        free.start = address + size;
        self.buffer_at(address).1.live += 1;
        Ok(address)
    }

    fn open(&mut self, needed: usize, kind: Kind) -> io::Result<()> {
        let cursor = &mut self.cursors[kind as usize];
        let size = (needed.max((2 * cursor.last_size).min(GROWTH_LIMIT)))
            .checked_next_multiple_of(region::page::size())
            .ok_or(io::ErrorKind::OutOfMemory)?;
        let mut mapping = match self.spare.iter().position(|spare| spare.size() == size) {
            Some(index) => self.spare.swap_remove(index),
            None => MutableBuffer::new(size)?,
        };
        mapping.set_len(size);
        let start = mapping.as_mut_ptr() as usize;
        *cursor = Cursor {
            free: start..start + size,
            last_size: size,
        };
        self.in_use.insert(
            start,
            Buffer {
                mapping,
                kind,
                live: 0,
            },
        );
        if kind != Kind::Writable {
            self.unsealed.push(start);
        }
        Ok(())
    }

    fn seal(&mut self) -> io::Result<()> {
        self.cursors[Kind::Code as usize] = Cursor::default();
        self.cursors[Kind::ReadOnly as usize] = Cursor::default();
        self.unsealed.sort_unstable();
        self.unsealed.dedup();
        for &start in &self.unsealed {
            let Buffer { mapping, kind, .. } = &self.in_use[&start];
            let (start, size) = (start as *const u8, mapping.size());
            match kind {
                // SAFETY: the pages are this buffer's, and no cursor points into them any more.
                Kind::Code => unsafe { host::make_executable(start, size, self.guarded)? },
                // SAFETY: likewise.
                _ => unsafe { protect(start, size, Protection::READ)? },
            }
        }
        self.unsealed.clear();
        Ok(())
    }

    /// Makes the allocation at `address` writable until the next seal.
    ///
    /// # Safety
    ///
    /// No code in its buffer may run until then.
    pub(super) unsafe fn unseal(&mut self, address: usize) -> io::Result<()> {
        let (start, buffer) = self.buffer_at(address);
        let (kind, size) = (buffer.kind, buffer.mapping.size());
        if kind != Kind::Writable && self.unsealed.last() != Some(&start) {
            self.unsealed.push(start);
            // SAFETY: the caller's promise.
            unsafe { protect(start as *const u8, size, Protection::READ_WRITE)? };
        }
        Ok(())
    }

    /// Frees the code at `address`. If its buffer goes too, `retire` first gets its addresses.
    ///
    /// # Safety
    ///
    /// The code may not be used again.
    pub(super) unsafe fn free(&mut self, address: usize, retire: impl FnOnce(Range<usize>)) {
        let (start, buffer) = self.buffer_at(address);
        buffer.live -= 1;
        if buffer.live > 0 {
            return;
        }
        let mut mapping = self.in_use.remove(&start).expect("just found").mapping;
        let size = mapping.size();
        retire(start..start + size);
        self.unsealed.retain(|&unsealed| unsealed != start);
        let cursor = &mut self.cursors[Kind::Code as usize];
        if cursor.free.end == start + size {
            *cursor = Cursor::default();
        }
        // SAFETY: nothing in the buffer is in use.
        let writable = || unsafe { protect(start as *const u8, size, Protection::READ_WRITE) };
        if size <= GROWTH_LIMIT && writable().is_ok() {
            mapping.fill(0);
            if self.spare.len() == SPARE_LIMIT {
                self.spare.remove(0);
            }
            self.spare.push(mapping);
        }
    }

    fn buffer_at(&mut self, address: usize) -> (usize, &mut Buffer) {
        let below = self.in_use.range_mut(..=address).next_back();
        let (&start, buffer) = below.expect("the address was allocated here");
        (start, buffer)
    }
}

/// Addresses stay valid after their module is dropped, as they do with `cranelift-jit`.
impl Drop for Buffers {
    fn drop(&mut self) {
        std::mem::take(&mut self.in_use)
            .into_values()
            .for_each(std::mem::forget);
    }
}

/// # Safety
///
/// Nothing may use the pages in a way that `protection` forbids.
unsafe fn protect(start: *const u8, size: usize, protection: Protection) -> io::Result<()> {
    // SAFETY: the caller's promise.
    unsafe { region::protect(start, size, protection) }.map_err(io::Error::other)
}
