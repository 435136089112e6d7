//! Writes a table's opcodes, immediates, constructors and rows in Rust.

use crate::table::{Choice, Immediate, Kind, Piece, Row, Table, Values, variable};

/// The items of the table's module. Its rows are numbered from `first_op`.
pub fn module(table: &Table, first_op: usize) -> String {
    let (mut ops, mut fields, mut items) = (String::new(), String::new(), String::new());
    for field in &table.fields {
        match &field.kind {
            Kind::Immediate(immediate) => {
                fields += &immediate_field(&field.name, immediate);
                if immediate.is_typed() && immediate.like == field.name {
                    items += &immediate_type(immediate);
                }
            }
            Kind::Types(entries) => fields += &types_field(&field.name, entries),
            _ => {}
        }
    }
    for (row, op) in table.rows.iter().zip(first_op..) {
        let (name, text) = (&row.name, &row.text);
        let defs = row.registers(|register| register.is_def).len();
        let count = defs + row.registers(|register| register.is_use).len();
        let binds = row.attributes.iter().any(|attribute| attribute == "binds");
        ops += &format!(
            "#[doc = \"`{text}`\"] pub const {name}: crate::Op = crate::Op::new({op}, {defs}, {count}, {binds});\n"
        );
        items += &constructor(row);
    }
    format!(
        "/// The opcode of each row.\npub mod op {{ {ops} }}
        #[allow(unused, non_upper_case_globals, clippy::all)]
        pub(crate) mod field {{ use super::*; use crate::field::*; use crate::types::*; {fields} }}
        {items}"
    )
}

fn immediate_field(name: &str, immediate: &Immediate) -> String {
    let width: u32 = immediate.parts.iter().map(|(_, width)| width).sum();
    let values = match &immediate.values {
        Values::Range {
            low,
            high,
            step,
            stored_as,
        } => {
            let sizes = "let Sizes { bits, bytes, lanes } = Sizes::of(ty);";
            let store = stored_as.as_ref().map_or("None".to_owned(), |expression| {
                format!("Some(|v, ty| {{ {sizes} {expression} }})")
            });
            format!(
                "Range {{ limits: |ty| {{ {sizes} [{low}, {high}, {step}] }}, store: {store} }}"
            )
        }
        Values::Names(names) => {
            let texts: Vec<_> = names.iter().map(|(_, text)| text).collect();
            format!("Names(&{texts:?})")
        }
        Values::Codec => format!("Codec(codec::{})", variable(&immediate.like).to_uppercase()),
    };
    let parts = &immediate.parts;
    format!(
        "pub const {name}: Field = Field {{ parts: &{parts:?}, width: {width}, values: Values::{values} }};\n"
    )
}

fn immediate_type(immediate: &Immediate) -> String {
    let name = &immediate.like;
    let (parameter, ty) = match immediate.depends_on_type() {
        true => ("ty: crate::Type,", "ty"),
        false => ("", "crate::types::I64"),
    };
    let mut constants = String::new();
    if let Values::Names(names) = &immediate.values {
        for (value, (constant, text)) in names.iter().enumerate().filter(|(_, n)| n.1 != "-") {
            constants +=
                &format!("#[doc = \"`{text}`\"] pub const {constant}: Self = Self({value});");
        }
    }
    format!(
        "/// A value that fits the field of this name.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)] pub struct {name}(i64);
        impl {name} {{
            {constants}
            /// The value, if it fits.
            #[inline] pub fn new({parameter} value: i64) -> Option<Self> {{ field::{name}.encode(value, {ty}).map(|_| Self(value)) }}
            /// A value that is known to fit.
            #[inline] pub fn known({parameter} value: i64) -> Self {{ field::{name}.must_encode(value, {ty}); Self(value) }}
            /// The value.
            #[inline] pub const fn get(self) -> i64 {{ self.0 }}
        }}\n"
    )
}

fn types_field(name: &str, choices: &[Choice]) -> String {
    let (mut types, mut selections, mut needs) = (String::new(), String::new(), String::new());
    for Choice { ty, bits, feature } in choices {
        types += &format!("{ty},");
        selections += &format!("{ty} => Some({bits:#x}),");
        if let Some(feature) = feature {
            needs += &format!("({ty}, crate::Features::{feature}),");
        }
    }
    format!(
        "pub const {name}: Types = Types {{ all: &[{types}], needs: &[{needs}], select: |ty| match ty {{ {selections} _ => None }} }};\n"
    )
}

fn constructor(row: &Row) -> String {
    let defs = row.registers(|register| register.is_def);
    let defs = defs.iter().map(|(name, _)| variable(name) + "_out");
    let uses = row.registers(|register| register.is_use);
    let mut registers: Vec<_> = (defs
        .clone()
        .chain(uses.iter().map(|u| variable(u.0) + "_in")))
    .collect();
    assert!(registers.len() <= 4, "{} has too many registers", row.name);
    registers.resize(4, "crate::Reg::UNUSED".to_owned());

    let inputs = row.inputs().into_iter().map(|(name, ty)| match ty {
        "Reg" | "Type" => format!("{name}: crate::{ty},"),
        _ => format!("{name}: {ty},"),
    });
    let parameters: String = (defs.map(|def| def + ": crate::Reg,").chain(inputs)).collect();
    let (ty, mut bits) = match &row.types {
        Some(types) => ("ty", vec![format!("field::{}.encode(ty)", types.name)]),
        None => ("crate::types::I64", Vec::new()),
    };
    bits.extend(row.immediates().map(|(name, immediate)| {
        let value = variable(name) + if immediate.is_typed() { ".0" } else { "" };
        format!("field::{name}.must_encode({value}, {ty})")
    }));
    if bits.is_empty() {
        bits.push("0".to_owned());
    }
    format!(
        "#[doc = \"`{}`\"] #[inline] pub fn {}({parameters}) -> crate::Inst {{ crate::Inst::new(op::{}, {ty}, {}, [{}]) }}\n",
        row.text,
        function_name(row),
        row.name,
        bits.join(" | "),
        registers.join(", "),
    )
}

/// The name of the function that makes the row's instruction.
pub fn function_name(row: &Row) -> String {
    row.name.to_lowercase()
}

/// The table's elements of the array of all rows.
pub fn rows(table: &Table, module: &str) -> String {
    table.rows.iter().map(|r| row(r, module)).collect()
}

fn row(row: &Row, module: &str) -> String {
    let defs = row.registers(|register| register.is_def);
    let uses = row.registers(|register| register.is_use);
    let registers = [&defs[..], &uses[..]].concat();
    let mut operands: Vec<_> = (registers.iter().enumerate())
        .map(|(index, (name, register))| {
            let last = registers.iter().rposition(|(other, _)| other == name);
            let tie = last.filter(|&last| last != index).unwrap_or(0);
            let (class, low, high) = (&register.class, register.low, register.high);
            format!(
                "Operand {{ class: Class::{class}, tie: {tie}, low: {low:#x}, high: {high:#x} }}"
            )
        })
        .collect();
    operands.resize(4, "Operand::UNUSED".to_owned());

    let (mut effects, mut features) = (
        "Effects::empty()".to_owned(),
        "Features::empty()".to_owned(),
    );
    for attribute in row.attributes.iter().filter(|word| !word.contains('=')) {
        match attribute.strip_prefix('+') {
            Some(feature) => features += &format!(".union(Features::{})", feature.to_uppercase()),
            None => effects += &format!(".union(Effects::{})", attribute.to_uppercase()),
        }
    }
    let mut reach = "None".to_owned();
    let mut piece = |piece: &Piece| match piece {
        Piece::Literal(text) => format!("Piece::Literal({text:?}),"),
        Piece::Field(field) => match &field.kind {
            Kind::Register(register) => {
                let index = registers.iter().position(|(name, _)| *name == field.name);
                let (index, spelling) = (index.expect("its own field"), &register.spelling);
                format!("Piece::Register({index}, {module}::syntax::{spelling}),")
            }
            Kind::Immediate(_) => format!("Piece::Immediate(&{module}::field::{}),", field.name),
            Kind::Text(function) => format!("Piece::Text({module}::syntax::{function}),"),
            Kind::Reference(bits) => {
                reach = format!("{bits:?}");
                "Piece::Reference,".to_owned()
            }
            Kind::Types(_) => panic!("{} names its types in its text", row.name),
        },
    };
    let template: String = row.template.iter().map(&mut piece).collect();
    let types = row
        .types
        .as_ref()
        .map_or("Types::NONE".to_owned(), |types| {
            format!("{module}::field::{}", types.name)
        });
    let is_access = row.has("load") || row.has("store");
    let place_offset = match row.immediates().next().filter(|_| is_access) {
        Some((name, _)) => format!("{module}::field::{name}.encode(offset, ty)"),
        None => "(offset == 0).then_some(0)".to_owned(),
    };
    let place_offset = match is_access {
        true => format!("|offset, ty| Some({place_offset}? | {types}.encode(ty))"),
        false => "|_, _| None".to_owned(),
    };
    let [zero, sign] = ["zero", "sign"].map(|key| {
        row.value_of(key)
            .filter(|_| row.has("load"))
            .unwrap_or("64")
    });
    let extension = format!("|bits| {{ let _ = bits; ({zero}, {sign}) }}");
    let otherwise = row
        .value_of("or")
        .map(|next| format!("Some({module}::op::{next})"));
    let inverse = row.value_of("inverse").map(|bit| format!("1 << {bit}"));
    format!(
        "Row {{ encoding: {:#x}, operands: [{}], defs: {}, count: {}, words: {}, effects: {effects}, features: {features}, \
        inverse: {}, reach: {reach}, otherwise: {}, place_offset: {place_offset}, \
        syntax: &Syntax {{ name: {:?}, arch: {module}::ARCH, types: {types}, extension: {extension}, template: &[{template}] }} }},\n",
        row.encoding,
        operands.join(", "),
        defs.len(),
        registers.len(),
        row.words,
        inverse.as_deref().unwrap_or("0"),
        otherwise.as_deref().unwrap_or("None"),
        row.name,
    )
}
