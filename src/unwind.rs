//! Gathers functions' unwind programs into an `.eh_frame`.

use crate::Arch;
use gimli::write::{
    Address, CallFrameInstruction, CieId, EhFrame, FrameDescriptionEntry, FrameTable, Writer,
};

pub(crate) struct UnwindTable {
    table: FrameTable,
    common: CieId,
}

impl UnwindTable {
    /// A table that writes the addresses of functions in that `encoding`.
    pub(crate) fn new(arch: Arch, encoding: gimli::DwEhPe) -> Self {
        let mut entry = powerlift_asm::common_information_entry(arch);
        entry.fde_address_encoding = encoding;
        let mut table = FrameTable::default();
        let common = table.add_cie(entry);
        Self { table, common }
    }

    pub(crate) fn add(
        &mut self,
        address: Address,
        size: u32,
        program: &[(u32, CallFrameInstruction)],
    ) {
        let mut entry = FrameDescriptionEntry::new(address, size);
        for (offset, instruction) in program {
            entry.add_instruction(*offset, instruction.clone());
        }
        self.table.add_fde(self.common, entry);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.table.fde_count() == 0
    }

    pub(crate) fn write<W: Writer>(&self, writer: W) -> W {
        let mut section = EhFrame(writer);
        (self.table.write_eh_frame(&mut section)).expect("the assembler's programs can be encoded");
        section.0
    }
}
