//! Lays definitions out in the sections and symbols of an ELF object.

use super::dwarf::DwarfSection;
use super::lines::{LineTables, Locate};
use super::{ObjectProduct, elf, listing};
use crate::module::{Data, Origin, Store, Symbols, Target, function_symbol, item_of, refusal};
use crate::unwind::UnwindTable;
use crate::{Arch, CompiledFunction, EntryPoint, Relocation, Symbol};
use anyhow::anyhow;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_module::{DataId, FuncId, FuncOrDataId, Linkage, ModuleResult};
use cranelift_object::object::elf::{ELFOSABI_GNU, SHF_GNU_RETAIN};
use cranelift_object::object::write::{
    self, Object, SectionId, StandardSection, SymbolId, SymbolSection,
};
use cranelift_object::object::{SectionFlags, SectionKind, SymbolFlags, SymbolKind, SymbolScope};
use gimli::write::{Address, RelocationTarget};
use std::collections::HashMap;

/// A linker can put veneers only between sections, so each must be well within a branch's reach.
const TEXT_SECTION_LIMIT: usize = 16 << 20;

#[derive(Clone, Copy, Default)]
pub(super) struct Layout {
    pub(super) per_function_section: bool,
    pub(super) per_data_object_section: bool,
    pub(super) omit_unwind_info: bool,
}

pub(crate) struct Writer {
    arch: Arch,
    layout: Layout,
    object: Object<'static>,
    /// Each symbol that is in the object yet, and whether it is defined.
    functions: SecondaryMap<FuncId, Option<(SymbolId, bool)>>,
    data_objects: SecondaryMap<DataId, Option<(SymbolId, bool)>>,
    entry_points: SecondaryMap<FuncId, EntryPoint>,
    /// The few symbols that are neither functions nor data objects of the module.
    runtime: Vec<(Symbol, SymbolId)>,
    runtime_by_name: HashMap<String, SymbolId>,
    /// The section that the next function may go in.
    open_text: Option<SectionId>,
    /// The symbol of each text section, as gimli's addresses number them.
    text_symbols: Vec<SymbolId>,
    unwind: Option<UnwindTable>,
    lines: Option<LineTables>,
    listings: String,
}

impl Writer {
    pub(super) fn new(target: &Target, name: Vec<u8>, layout: Layout) -> Self {
        let mut object = elf::new_object(target.arch);
        object.add_file_symbol(name);
        let unwinds = !layout.omit_unwind_info && target.isa.flags().unwind_info();
        let encoding = gimli::DW_EH_PE_pcrel | gimli::DW_EH_PE_sdata4;
        Self {
            arch: target.arch,
            layout,
            object,
            functions: SecondaryMap::new(),
            data_objects: SecondaryMap::new(),
            entry_points: SecondaryMap::new(),
            runtime: Vec::new(),
            runtime_by_name: HashMap::new(),
            open_text: None,
            text_symbols: Vec::new(),
            unwind: unwinds.then(|| UnwindTable::new(target.arch, encoding)),
            lines: None,
            listings: String::new(),
        }
    }

    pub(super) fn record_lines(&mut self, locate: Locate) {
        match &mut self.lines {
            Some(lines) => lines.locate = locate,
            None => self.lines = Some(LineTables::new(locate)),
        }
    }

    pub(super) fn listings(&self) -> &str {
        &self.listings
    }

    pub(super) fn check_complete(&self, symbols: &Symbols) -> ModuleResult<()> {
        let missing = (symbols.items())
            .find(|&(item, linkage)| linkage.requires_definition() && !self.is_defined(item));
        missing.map_or(Ok(()), |(item, linkage)| {
            let name = symbols.item_name(item);
            Err(refusal(anyhow!(
                "`{name}` is declared with {linkage:?} linkage, but not defined"
            )))
        })
    }

    pub(super) fn finish(mut self, symbols: &Symbols) -> ObjectProduct {
        // Only now is each linkage final, since a second declaration can widen it.
        for (item, linkage) in symbols.items() {
            self.finish_symbol(symbols, item, linkage);
        }
        if let Some(table) = self.unwind.filter(|table| !table.is_empty()) {
            let section = self.object.section_id(StandardSection::EhFrame);
            let mut contents = table.write(DwarfSection::new());
            contents.move_to(&mut self.object, section, 8, |target| match target {
                RelocationTarget::Symbol(index) => self.text_symbols[index],
                RelocationTarget::Section(_) => unreachable!("`.eh_frame` refers only to code"),
            });
        }
        if let Some(lines) = self.lines {
            lines.finish(&mut self.object, &self.text_symbols);
        }
        // Without this, the linker makes the stack executable.
        (self.object).add_section(Vec::new(), ".note.GNU-stack".into(), SectionKind::Linker);
        ObjectProduct {
            object: self.object,
            functions: self.functions,
            data_objects: self.data_objects,
        }
    }

    fn finish_symbol(&mut self, symbols: &Symbols, item: FuncOrDataId, linkage: Linkage) {
        let id = self.item_symbol(symbols, item);
        let symbol = self.object.symbol_mut(id);
        symbol.weak = linkage == Linkage::Preemptible;
        symbol.scope = match linkage {
            Linkage::Import => SymbolScope::Unknown,
            Linkage::Local if !symbol.is_undefined() => SymbolScope::Compilation,
            Linkage::Local | Linkage::Hidden => SymbolScope::Linkage,
            Linkage::Export | Linkage::Preemptible => SymbolScope::Dynamic,
        };
        if let FuncOrDataId::Func(function) = item
            && self.entry_points[function] != EntryPoint::Single
            && let SymbolFlags::Elf { st_other, .. } = self.object.symbol_flags_mut(id)
        {
            *st_other |= elf::local_entry_bits(self.entry_points[function]);
        }
    }

    fn entry(&mut self, item: FuncOrDataId) -> &mut Option<(SymbolId, bool)> {
        match item {
            FuncOrDataId::Func(id) => &mut self.functions[id],
            FuncOrDataId::Data(id) => &mut self.data_objects[id],
        }
    }

    fn item_symbol(&mut self, symbols: &Symbols, item: FuncOrDataId) -> SymbolId {
        if let Some((id, _)) = *self.entry(item) {
            return id;
        }
        let kind = match item {
            FuncOrDataId::Func(_) => SymbolKind::Text,
            FuncOrDataId::Data(id) if symbols.declarations().get_data_decl(id).tls => {
                SymbolKind::Tls
            }
            FuncOrDataId::Data(_) => SymbolKind::Data,
        };
        // A module may define `memcpy`, say, after a library call has referred to it.
        let name = symbols.item_name(item);
        let id = match self.runtime_by_name.get(&*name) {
            Some(&id) => id,
            None => self.add_undefined(&name, kind),
        };
        *self.entry(item) = Some((id, false));
        id
    }

    fn runtime_symbol(&mut self, symbols: &Symbols, symbol: Symbol) -> SymbolId {
        if let Some(&(_, id)) = self.runtime.iter().find(|(known, _)| *known == symbol) {
            return id;
        }
        let name = symbols.name(symbol).into_owned();
        let id = match self.object.symbol_id(name.as_bytes()) {
            Some(id) => id,
            None => self.add_undefined(&name, SymbolKind::Text),
        };
        self.runtime.push((symbol, id));
        self.runtime_by_name.insert(name, id);
        id
    }

    fn add_undefined(&mut self, name: &str, kind: SymbolKind) -> SymbolId {
        self.object.add_symbol(write::Symbol {
            name: name.into(),
            value: 0,
            size: 0,
            kind,
            scope: SymbolScope::Dynamic,
            weak: false,
            section: SymbolSection::Undefined,
            flags: SymbolFlags::None,
        })
    }

    /// Records that `item` is at `offset` in `section`, with those relocations.
    fn place(
        &mut self,
        symbols: &Symbols,
        item: FuncOrDataId,
        (section, offset): (SectionId, u64),
        size: usize,
        relocations: &[Relocation],
    ) {
        let id = self.item_symbol(symbols, item);
        (self.object).set_symbol_data(id, section, offset, size as u64);
        *self.entry(item) = Some((id, true));
        for relocation in relocations {
            let (symbol, base) = match (relocation.symbol, item_of(relocation.symbol)) {
                (_, Some(item)) => (self.item_symbol(symbols, item), 0),
                (Symbol::Own, _) => (self.object.section_symbol(section), offset),
                (symbol, _) => (self.runtime_symbol(symbols, symbol), 0),
            };
            let relocation = write::Relocation {
                offset: offset + u64::from(relocation.offset),
                symbol,
                addend: relocation.addend.wrapping_add_unsigned(base),
                flags: elf::relocation_flags(self.arch, relocation.kind),
            };
            (self.object.add_relocation(section, relocation)).expect("ELF types are not checked");
        }
    }

    fn text_section(&mut self, symbols: &Symbols, id: FuncId, size: usize) -> SectionId {
        let section = match self.open_text {
            _ if self.layout.per_function_section => {
                let name = symbols.name(function_symbol(id));
                (self.object).add_subsection(StandardSection::Text, name.as_bytes())
            }
            None => self.object.section_id(StandardSection::Text),
            Some(open) if self.object.section(open).data().len() + size <= TEXT_SECTION_LIMIT => {
                return open;
            }
            Some(_) => self.object.add_subsection(StandardSection::Text, b""),
        };
        self.text_symbols.push(self.object.section_symbol(section));
        *self.open_text.insert(section)
    }

    fn data_section(&mut self, name: &str, data: &Data<'_>) -> SectionId {
        let relocated = !data.relocations.is_empty();
        let is_blank = data.contents.is_none() && !relocated && data.section.is_none();
        let (standard, kind) = match (data.tls, is_blank) {
            (true, true) => (StandardSection::UninitializedTls, SectionKind::Tls),
            (true, false) => (StandardSection::Tls, SectionKind::Tls),
            (false, true) => (StandardSection::UninitializedData, SectionKind::Data),
            _ if data.writable => (StandardSection::Data, SectionKind::Data),
            _ if relocated => (StandardSection::ReadOnlyDataWithRel, SectionKind::Data),
            _ => (StandardSection::ReadOnlyData, SectionKind::ReadOnlyData),
        };
        let section = match data.section {
            Some(custom) => self.object.add_section(Vec::new(), custom.into(), kind),
            None if self.layout.per_data_object_section || data.used => {
                self.object.add_subsection(standard, name.as_bytes())
            }
            None => self.object.section_id(standard),
        };
        if data.used
            && let SectionFlags::Elf { sh_flags } = self.object.section_flags_mut(section)
        {
            *sh_flags |= u64::from(SHF_GNU_RETAIN);
            // GNU ld honours the flag only in an object that claims its ABI.
            self.object.flags = elf::file_flags(self.arch, ELFOSABI_GNU);
        }
        section
    }
}

impl Store for Writer {
    const HAS_TLS: bool = true;

    fn declare(&mut self, symbols: &Symbols, id: FuncId) {
        self.item_symbol(symbols, FuncOrDataId::Func(id));
    }

    fn is_defined(&self, item: FuncOrDataId) -> bool {
        let entry = match item {
            FuncOrDataId::Func(id) => self.functions[id],
            FuncOrDataId::Data(id) => self.data_objects[id],
        };
        entry.is_some_and(|(_, defined)| defined)
    }

    fn define_function(
        &mut self,
        symbols: &Symbols,
        id: FuncId,
        function: &CompiledFunction,
        origin: Origin,
    ) -> ModuleResult<()> {
        let (code, relocations) = (&function.code, &function.relocations);
        let section = self.text_section(symbols, id, code.len());
        let offset = (self.object).append_section_data(section, code, function.alignment.into());
        let item = FuncOrDataId::Func(id);
        self.place(symbols, item, (section, offset), code.len(), relocations);
        self.entry_points[id] = function.entry_point;

        let address = Address::Symbol {
            symbol: self.text_symbols.len() - 1,
            addend: offset as i64,
        };
        if let Some(table) = &mut self.unwind
            && origin == Origin::Compiler
        {
            table.add(address, code.len() as u32, &function.unwind);
        }
        if let Some(lines) = &mut self.lines {
            lines.add(id, &symbols.item_name(item), address, function);
        }
        if let Some(listing) = &function.listing {
            listing::write_function(&mut self.listings, symbols, id, function, listing)
                .map_err(refusal)?;
        }
        Ok(())
    }

    fn define_data(&mut self, symbols: &Symbols, id: DataId, data: &Data<'_>) -> ModuleResult<()> {
        let item = FuncOrDataId::Data(id);
        let section = self.data_section(&symbols.item_name(item), data);
        let contents = self.object.section_mut(section);
        let offset = match data.contents {
            Some(bytes) => contents.append_data(bytes, data.alignment),
            None if contents.is_bss() => contents.append_bss(data.size as u64, data.alignment),
            None => contents.append_data(&vec![0; data.size], data.alignment),
        };
        self.place(
            symbols,
            item,
            (section, offset),
            data.size,
            &data.relocations,
        );
        Ok(())
    }
}
