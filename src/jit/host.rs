//! What the JIT needs of the processor and the system that it runs on.
//!
//! On a host that is not one of Powerlift's targets the code never runs, and most of this is idle.

use crate::Arch;
use std::io;

/// Whether code for `arch` can run in this process.
pub(super) fn runs(arch: Arch) -> bool {
    crate::isa::arch_of(&target_lexicon::HOST) == Some(arch)
}

pub(super) fn find_symbol(name: &str) -> Option<*const u8> {
    cfg_select! {
        unix => {
            let name = std::ffi::CString::new(name).ok()?;
            // SAFETY: the name ends in a null byte.
            let address = unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) };
            (!address.is_null()).then_some(address.cast_const().cast())
        }
        _ => {
            _ = name;
            None
        }
    }
}

/// Makes newly written `code` what every core fetches from now on.
pub(super) fn flush_instruction_cache(code: &[u8]) {
    cfg_select! {
        all(target_arch = "powerpc64", target_os = "linux") => flush_power_caches(code),
        _ => dynasmrt::cache_control::synchronize_icache(code),
    }
}

/// The sequence of Power ISA 3.1, Book II, section 1.8, "Instruction Storage".
#[cfg(all(target_arch = "powerpc64", target_os = "linux"))]
fn flush_power_caches(code: &[u8]) {
    use std::arch::asm;
    const AT_DCACHEBSIZE: u64 = 19;
    const AT_ICACHEBSIZE: u64 = 20;
    const SMALLEST_BLOCK: usize = 32;
    let blocks = |kind| {
        // SAFETY: `getauxval` only reads the process's auxiliary vector.
        let size = (unsafe { libc::getauxval(kind) } as usize).max(SMALLEST_BLOCK);
        let range = code.as_ptr_range();
        (range.start as usize / size * size..range.end as usize).step_by(size)
    };
    // SAFETY: these instructions change no value in memory, and each block holds a byte of `code`.
    unsafe {
        for block in blocks(AT_DCACHEBSIZE) {
            asm!("dcbst 0, {}", in(reg) block, options(nostack, preserves_flags));
        }
        asm!("sync", options(nostack, preserves_flags));
        for block in blocks(AT_ICACHEBSIZE) {
            asm!("icbi 0, {}", in(reg) block, options(nostack, preserves_flags));
        }
        asm!("sync", "isync", options(nostack, preserves_flags));
    }
}

/// Makes every thread discard the instructions that it has fetched ahead.
pub(super) fn flush_pipelines() -> io::Result<()> {
    dynasmrt::cache_control::prepare_for_execution(&[]);
    cfg_select! {
        target_os = "linux" => interrupt_other_cores(),
        _ => Ok(()),
    }
}

#[cfg(target_os = "linux")]
fn interrupt_other_cores() -> io::Result<()> {
    use std::sync::LazyLock;
    fn membarrier(command: libc::c_int) -> io::Result<()> {
        // SAFETY: the call takes no pointer.
        match unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }
    // POWER kernels before 5.9 lack the first. The second interrupts the same cores, and on both
    // architectures the return from an interrupt synchronises the context.
    static COMMAND: LazyLock<libc::c_int> = LazyLock::new(|| {
        if membarrier(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED_SYNC_CORE).is_ok() {
            return libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE;
        }
        // If this fails too, each use of the command reports it.
        _ = membarrier(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
        libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED
    });
    membarrier(*COMMAND)
}

/// Makes whole pages executable, with AArch64's checks of branch targets if `guarded`.
///
/// # Safety
///
/// The pages must be the caller's, and nothing may write to them any more.
pub(super) unsafe fn make_executable(
    start: *const u8,
    size: usize,
    guarded: bool,
) -> io::Result<()> {
    #[cfg(all(target_arch = "aarch64", target_os = "linux"))]
    if guarded && std::arch::is_aarch64_feature_detected!("bti") {
        const PROT_BTI: libc::c_int = 0x10;
        let protection = libc::PROT_READ | libc::PROT_EXEC | PROT_BTI;
        // SAFETY: the caller's promise.
        return match unsafe { libc::mprotect(start.cast_mut().cast(), size, protection) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        };
    }
    _ = guarded;
    // SAFETY: the caller's promise.
    unsafe { region::protect(start, size, region::Protection::READ_EXECUTE) }
        .map_err(io::Error::other)
}

/// An `.eh_frame` that libgcc's unwinder knows of, for as long as this lives.
pub(super) struct RegisteredFrames(Box<[u64]>);

cfg_select! {
    all(target_os = "linux", target_env = "gnu") => {
        unsafe extern "C" {
            fn __register_frame(table: *const u64);
            fn __deregister_frame(table: *const u64);
        }
    }
    // Other unwinders take one entry at a time, or none.
    _ => {
        unsafe fn __register_frame(_: *const u64) {}
        unsafe fn __deregister_frame(_: *const u64) {}
    }
}

impl RegisteredFrames {
    /// # Safety
    ///
    /// `eh_frame` must be a well-formed table, true of the addresses that it covers.
    pub(super) unsafe fn new(eh_frame: &[u8]) -> Self {
        // Entries are padded to whole words, and one of length zero ends the table.
        let words = eh_frame
            .as_chunks()
            .0
            .iter()
            .copied()
            .map(u64::from_ne_bytes);
        let table = Self(words.chain([0]).collect());
        // SAFETY: the table stays where it is until `drop` has withdrawn it.
        unsafe { __register_frame(table.0.as_ptr()) };
        table
    }
}

impl Drop for RegisteredFrames {
    fn drop(&mut self) {
        // SAFETY: `new` registered this very table.
        unsafe { __deregister_frame(self.0.as_ptr()) };
    }
}
