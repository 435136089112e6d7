//! Writes the terms by which rules make a table's instructions, and the Rust behind them.

use crate::rust::function_name;
use crate::table::{Kind, Row, Table, Values, variable};

/// A type and a test for each typed immediate, and a constructor for each row.
pub fn declarations(table: &Table) -> String {
    let mut isle = String::new();
    for field in &table.fields {
        let name = &field.name;
        let Kind::Immediate(immediate) = &field.kind else {
            continue;
        };
        if !immediate.is_typed() || immediate.like != *name {
            continue;
        }
        let term = variable(name);
        isle += &format!("(type {name} (primitive {name}))\n");
        isle += &match &immediate.values {
            Values::Names(names) => (names.iter().filter(|(_, text)| text != "-"))
                .map(|(constant, _)| format!("(extern const ${name}::{constant} {name})\n"))
                .collect(),
            _ if immediate.depends_on_type() => format!(
                "(decl pure partial {term} (Type i64) {name}) (extern constructor {term} {name}::new)
                (decl known_{term} (Type i64) {name}) (extern constructor known_{term} {name}::known)\n"
            ),
            _ => format!(
                "(decl {term} ({name}) i64) (extern extractor {term} {name}::new)
                (decl known_{term} (i64) {name}) (extern constructor known_{term} {name}::known)\n"
            ),
        };
    }
    for row in &table.rows {
        let types: Vec<_> = parameters(row).into_iter().map(|(_, ty)| ty).collect();
        let (name, types, result) = (&row.name, types.join(" "), result(row));
        let function = function_name(row);
        isle += &format!(
            "(decl {name} ({types}) {result}) (extern constructor {name} emit_{function}) (extern const $op::{name} Op)\n"
        );
    }
    isle
}

/// The selector's methods that the row constructors call.
pub fn constructors(table: &Table, module: &str) -> String {
    let methods: String = table.rows.iter().map(|r| constructor(r, module)).collect();
    format!("impl Context {{ {methods} }}")
}

fn constructor(row: &Row, module: &str) -> String {
    let mut body = String::new();
    let mut arguments = Vec::new();
    for (index, (_, def)) in row.registers(|r| r.is_def).into_iter().enumerate() {
        body += &format!("let def{index} = self.temporary(Class::{});", def.class);
        arguments.push(format!("def{index}"));
    }
    arguments.extend(row.inputs().into_iter().map(|(name, _)| name));
    let (zero, sign) = (row.value_of("zero"), row.value_of("sign"));
    if zero.or(sign).is_some() {
        let ty = if row.types.is_some() { "ty" } else { "I64" };
        let (zero, sign) = (zero.unwrap_or("64"), sign.unwrap_or("64"));
        body += &format!("let bits = bit_count({ty}); self.note_extension(def0, {zero}, {sign});");
    }
    if let Some(resource) = read_resource(row) {
        body += &format!("self.check_flags(flags, Effects::{resource});");
    }
    let (function, arguments) = (function_name(row), arguments.join(", "));
    body += &format!("let flags = self.emit(powerlift_isa::{module}::{function}({arguments}));");
    let result = result(row);
    body += match result {
        "Reg" => "def0",
        "Pair" => "(def0, def1)",
        "Flags" => "flags",
        _ => "",
    };
    let parameter = |(name, ty)| format!("{name}: {ty},");
    let parameters: String = parameters(row).into_iter().map(parameter).collect();
    format!("#[inline] fn emit_{function}(&mut self, {parameters}) -> {result} {{ {body} }}\n")
}

/// The effect of the instruction whose implicit result the row reads.
fn read_resource(row: &Row) -> Option<&'static str> {
    let resources = [("reads_flags", "SETS_FLAGS"), ("reads_carry", "SETS_CARRY")];
    let read = resources.into_iter().find(|(reads, _)| row.has(reads));
    read.map(|(_, sets)| sets)
}

fn parameters(row: &Row) -> Vec<(String, &str)> {
    let mut parameters = row.inputs();
    parameters.extend(read_resource(row).map(|_| ("flags".to_owned(), "Flags")));
    parameters
}

fn result(row: &Row) -> &'static str {
    match row.registers(|register| register.is_def).len() {
        0 if row.has("sets_flags") => "Flags",
        0 => "Unit",
        1 => "Reg",
        _ => "Pair",
    }
}
