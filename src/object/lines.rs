//! DWARF line tables, in one compilation unit with an entry for each function.

use super::dwarf::DwarfSection;
use crate::CompiledFunction;
use cranelift_codegen::ir::SourceLoc;
use cranelift_module::FuncId;
use cranelift_object::object::SectionKind;
use cranelift_object::object::write::{Object, SymbolId};
use gimli::write::{
    Address, AttributeValue, DwarfUnit, LineProgram, LineString, Range, RangeList,
    RelocationTarget, Sections,
};
use std::collections::HashMap;
use std::sync::Arc;

/// A place in a source file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceLine {
    /// The file's path, as the debugger should open it.
    pub file: Arc<str>,
    /// The line, counted from 1.
    pub line: u32,
    /// The column, counted from 1, or 0 for the whole line.
    pub column: u32,
}

pub(super) type Locate = Box<dyn Fn(FuncId, SourceLoc) -> Option<SourceLine> + Send + Sync>;

const ENCODING: gimli::Encoding = gimli::Encoding {
    format: gimli::Format::Dwarf32,
    version: 4,
    address_size: 8,
};

pub(super) struct LineTables {
    pub(super) locate: Locate,
    dwarf: DwarfUnit,
    ranges: Vec<Range>,
}

impl LineTables {
    pub(super) fn new(locate: Locate) -> Self {
        Self {
            locate,
            dwarf: DwarfUnit::new(ENCODING),
            ranges: Vec::new(),
        }
    }

    pub(super) fn add(&mut self, id: FuncId, name: &str, at: Address, function: &CompiledFunction) {
        let locate = |offset: u32, location| {
            let place = (self.locate)(id, location)?;
            (!place.file.is_empty() && !place.file.contains('\0')).then_some((offset, place))
        };
        // Code without a location stays on the line before it, as in a C compiler's tables.
        let positions = (function.source_positions.iter())
            .filter(|position| !position.location.is_default())
            .filter_map(|position| locate(position.offset, position.location));
        let mut rows = (locate(0, SourceLoc::default()).into_iter())
            .chain(positions)
            .peekable();
        let Some((_, first)) = rows.peek() else {
            return;
        };

        let unit = &mut self.dwarf.unit;
        let text = |text: &str| LineString::String(text.into());
        if unit.line_program.is_none() {
            let (lines, file) = (gimli::LineEncoding::default(), text(&first.file));
            unit.line_program = LineProgram::new(ENCODING, lines, text("."), None, file, None);
            let root = unit.get_mut(unit.root());
            root.set(gimli::DW_AT_producer, string("Powerlift"));
            root.set(gimli::DW_AT_name, string(&first.file));
            root.set(gimli::DW_AT_comp_dir, string("."));
        }
        let length = function.code.len() as u64;
        let program = &mut unit.line_program;
        program.begin_sequence(Some(at));
        for (offset, place) in rows {
            let file = program.add_file(text(&place.file), program.default_directory(), None);
            let row = program.row();
            (row.address_offset, row.file) = (offset.into(), file);
            (row.line, row.column) = (place.line.into(), place.column.into());
            program.generate_row();
        }
        program.end_sequence(length);

        let entry = unit.add(unit.root(), gimli::DW_TAG_subprogram);
        let entry = unit.get_mut(entry);
        entry.set(gimli::DW_AT_name, string(name));
        entry.set(gimli::DW_AT_low_pc, AttributeValue::Address(at));
        entry.set(gimli::DW_AT_high_pc, AttributeValue::Udata(length));
        self.ranges.push(Range::StartLength { begin: at, length });
    }

    /// Adds the `.debug_*` sections. An address's symbol is an index into `text`.
    pub(super) fn finish(mut self, object: &mut Object<'_>, text: &[SymbolId]) {
        if self.ranges.is_empty() {
            return;
        }
        let unit = &mut self.dwarf.unit;
        let ranges = AttributeValue::RangeListRef(unit.ranges.add(RangeList(self.ranges)));
        let root = unit.get_mut(unit.root());
        root.set(gimli::DW_AT_ranges, ranges);
        let base = AttributeValue::Address(Address::Constant(0));
        root.set(gimli::DW_AT_low_pc, base);

        let mut sections = Sections::new(DwarfSection::new());
        (self.dwarf.write(&mut sections)).expect("line tables can be encoded");
        let mut placed = HashMap::new();
        let Ok(()) = sections.for_each(|id, contents| {
            if !contents.is_empty() {
                let section = object.add_section(Vec::new(), id.name().into(), SectionKind::Debug);
                placed.insert(id, (section, object.section_symbol(section)));
            }
            Ok::<_, !>(())
        });
        let Ok(()) = sections.for_each_mut(|id, contents| {
            if let Some(&(section, _)) = placed.get(&id) {
                contents.move_to(object, section, 1, |target| match target {
                    RelocationTarget::Symbol(index) => text[index],
                    RelocationTarget::Section(id) => placed[&id].1,
                });
            }
            Ok::<_, !>(())
        });
    }
}

fn string(text: &str) -> AttributeValue {
    AttributeValue::String(text.into())
}
