//! The state that every function's unwind program starts from.

use gimli::write::{CallFrameInstruction, CommonInformationEntry};
use gimli::{AArch64, Encoding, Format, PowerPc64};
use powerlift_isa::Arch;

/// The entry that [`CompiledFunction::unwind`](crate::CompiledFunction::unwind) continues.
pub fn common_information_entry(arch: Arch) -> CommonInformationEntry {
    let (stack_pointer, return_address) = match arch {
        Arch::Ppc64 => (PowerPc64::R1, PowerPc64::LR),
        Arch::Aarch64 => (AArch64::SP, AArch64::X30),
    };
    let encoding = Encoding {
        format: Format::Dwarf32,
        version: 1,
        address_size: 8,
    };
    // A code factor below 4 lets a rule start inside a call, where only its callees' unwinding looks.
    let mut entry = CommonInformationEntry::new(encoding, 2, -8, return_address);
    entry.add_instruction(CallFrameInstruction::Cfa(stack_pointer, 0));
    entry
}
