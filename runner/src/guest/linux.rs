//! What differs between Linux on the two architectures.

use powerlift::{Arch, Cpu};

pub(super) struct Linux {
    pub(super) read: u64,
    pub(super) write: u64,
    pub(super) pread: u64,
    pub(super) fcntl: u64,
    pub(super) exit: u64,
    pub(super) mmap: u64,
    pub(super) munmap: u64,
    pub(super) mprotect: u64,
    pub(super) sigaction: u64,
    pub(super) sigaltstack: u64,
    /// Where `ucontext_t` holds the interrupted instruction's address.
    pub(super) context_pc: u64,
    /// A function of a system call's six arguments and its number. An error comes back negated.
    pub(super) syscall: &'static [u32],
    /// A function that jumps to its first argument, with its second as the stack pointer.
    pub(super) switch_stack: &'static [u32],
    pub(super) qemu: &'static str,
}

const PPC64: Linux = Linux {
    read: 3,
    write: 4,
    pread: 179,
    fcntl: 55,
    exit: 234,
    mmap: 90,
    munmap: 91,
    mprotect: 125,
    sigaction: 173,
    sigaltstack: 185,
    context_pc: 488,
    syscall: &[
        0x7d20_4b78, // mr r0, r9
        0x4400_0002, // sc
        0x4c83_0020, // bnslr
        0x7c63_00d0, // neg r3, r3
        0x4e80_0020, // blr
    ],
    switch_stack: &[
        0x7c81_2378, // mr r1, r4
        0x7c6c_1b78, // mr r12, r3
        0x7d89_03a6, // mtctr r12
        0x4e80_0420, // bctr
    ],
    qemu: "qemu-ppc64le",
};

const AARCH64: Linux = Linux {
    read: 63,
    write: 64,
    pread: 67,
    fcntl: 25,
    exit: 94,
    mmap: 222,
    munmap: 215,
    mprotect: 226,
    sigaction: 134,
    sigaltstack: 132,
    context_pc: 440,
    syscall: &[
        0xaa06_03e8, // mov x8, x6
        0xd400_0001, // svc #0
        0xd65f_03c0, // ret
    ],
    switch_stack: &[
        0x9100_003f, // mov sp, x1
        0xd61f_0000, // br x0
    ],
    qemu: "qemu-aarch64",
};

impl Linux {
    pub(super) fn on(arch: Arch) -> &'static Self {
        match arch {
            Arch::Ppc64 => &PPC64,
            Arch::Aarch64 => &AARCH64,
        }
    }
}

/// The oldest of QEMU's models that has all of the CPU's instructions.
pub(super) fn qemu_model(cpu: Cpu) -> &'static str {
    match cpu {
        Cpu::Generic => "cortex-a53",
        Cpu::NeoverseV2 => "max",
        Cpu::Power8 | Cpu::Power9 | Cpu::Power10 | Cpu::NeoverseN1 => cpu.name(),
    }
}
