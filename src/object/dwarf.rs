//! Moves a section that gimli wrote into the object.

use super::elf;
use cranelift_object::object::write::{Object, Relocation, SectionId, SymbolId};
use gimli::LittleEndian;
use gimli::write::{EndianVec, RelocateWriter, RelocationTarget};

#[derive(Clone)]
pub(super) struct DwarfSection {
    bytes: EndianVec<LittleEndian>,
    relocations: Vec<gimli::write::Relocation>,
}

impl DwarfSection {
    pub(super) fn new() -> Self {
        Self {
            bytes: EndianVec::new(LittleEndian),
            relocations: Vec::new(),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.bytes.slice().is_empty()
    }

    /// Makes it the contents of `section`.
    pub(super) fn move_to(
        &mut self,
        object: &mut Object<'_>,
        section: SectionId,
        alignment: u64,
        symbol_of: impl Fn(RelocationTarget) -> SymbolId,
    ) {
        object.set_section_data(section, self.bytes.take(), alignment);
        for relocation in &self.relocations {
            let relocation = Relocation {
                offset: relocation.offset as u64,
                symbol: symbol_of(relocation.target),
                addend: relocation.addend,
                flags: elf::dwarf_relocation_flags(object.architecture(), relocation),
            };
            (object.add_relocation(section, relocation)).expect("ELF types are not checked");
        }
    }
}

impl RelocateWriter for DwarfSection {
    type Writer = EndianVec<LittleEndian>;

    fn writer(&self) -> &Self::Writer {
        &self.bytes
    }

    fn writer_mut(&mut self) -> &mut Self::Writer {
        &mut self.bytes
    }

    fn relocate(&mut self, relocation: gimli::write::Relocation) {
        self.relocations.push(relocation);
    }
}
