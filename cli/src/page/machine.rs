//! The columns of selected instructions, allocated code and assembly.

use super::Subject;
use super::clif::label;
use super::ranges::{Event, Occupancy, Operands};
use super::view::{Row, RowKind};
use anyhow::{Context, Result};
use cranelift_codegen::ir;
use powerlift::{Arch, Rule, Step};
use powerlift_isa::mir::{Callee, Function};
use powerlift_isa::pseudo::op::{CONSTANT, LATE_CONSTANT, SYMBOL_ADDRESS};
use powerlift_isa::{Inst, Move, Op, PhysReg, Place, Reg};
use std::collections::{BTreeSet, HashMap};

/// The most bytes that a row shows.
const SHOWN_BYTES: usize = 8;

pub struct Columns<'a> {
    subject: &'a Subject<'a>,
    function: &'a Function,
    occupancy: &'a Occupancy,
    rules: HashMap<Option<ir::Inst>, Vec<&'static Rule>>,
    /// For an access, the rows that a rule may name to get it.
    stand_ins: HashMap<Op, Vec<Op>>,
}

impl<'a> Columns<'a> {
    pub fn new(subject: &'a Subject<'a>, occupancy: &'a Occupancy) -> Self {
        let (mut rules, mut stand_ins) = (HashMap::new(), HashMap::new());
        for &(rule, inst) in &subject.explanation.rules {
            rules.entry(inst).or_insert_with(Vec::new).push(rule);
        }
        for op in Op::all() {
            for other in std::iter::successors(op.row().otherwise, |last| last.row().otherwise) {
                stand_ins.entry(other).or_insert_with(Vec::new).push(op);
            }
        }
        Self {
            subject,
            function: &subject.explanation.function,
            occupancy,
            rules,
            stand_ins,
        }
    }

    pub fn selected(&self) -> Vec<Row> {
        let function = self.function;
        let row = |&(block, event): &(u32, Event)| {
            let mut row = self.blank(block, event);
            match event {
                Event::Enter => {
                    let parameters = function.blocks[block as usize].parameters;
                    row.defs = names((parameters.start..parameters.end).map(Reg));
                    row.text = label(format_args!("b{block}"), &row.defs) + ":";
                }
                Event::Inst(position) => {
                    let inst = &function.insts[position as usize];
                    function.for_each_def(inst, |reg| row.defs.extend(names([reg])));
                    function.for_each_use(inst, |reg| row.uses.extend(names([reg])));
                    row.text = self.text(block, inst, |reg, register| {
                        format!("{reg:?} in {register}")
                    });
                    row.note = self.rules_of(inst);
                }
                Event::Edge(edge) => {
                    let edge = &function.edges[edge as usize];
                    row.uses = names(function.arguments[edge.arguments].iter().copied());
                    row.text = label(format_args!("→ b{}", edge.to), &row.uses);
                }
                Event::Move(..) | Event::EdgeMove(..) => return None,
            }
            Some(row)
        };
        self.occupancy.events.iter().filter_map(row).collect()
    }

    pub fn allocated(&self) -> Vec<Row> {
        let row = |(&(block, event), operands): (&(u32, Event), &Operands)| {
            let mut row = self.blank(block, event);
            name_values(&mut row, [operands], |_| true);
            match event {
                Event::Enter => row.text = format!("b{block}:"),
                Event::Inst(position) => row.text = self.allocated_text(block, position as usize),
                Event::Edge(edge) => {
                    row.text = format!("→ b{}", self.function.edges[edge as usize].to)
                }
                Event::Move(_, copy) | Event::EdgeMove(_, copy) => {
                    (row.kind, row.text) = self.describe_move(block, copy);
                    row.uses.clear();
                }
            }
            let arrow = (!row.defs.is_empty() && !row.uses.is_empty()).then(|| "←".to_owned());
            row.note = [&row.defs, arrow.as_slice(), &row.uses].concat().join(" ");
            row
        };
        let rows = self.occupancy.events.iter().zip(&self.occupancy.operands);
        rows.map(row).collect()
    }

    pub fn assembly(&self) -> Result<Vec<Row>> {
        let mut steps: HashMap<_, Vec<_>> = HashMap::new();
        for (row, &(_, event)) in self.occupancy.events.iter().enumerate() {
            let step = match event {
                Event::Enter | Event::Edge(_) => continue,
                Event::Move(position, _) | Event::Inst(position) => Step::Inst(position),
                Event::EdgeMove(edge, _) => Step::Edge(edge),
            };
            steps.entry(step).or_default().push(row);
        }
        let code = &self.subject.explanation.code;
        let listing = code.listing.as_ref().context("there is no listing")?;
        let (mut rows, mut offsets) = (Vec::new(), Vec::new());
        listing.for_each_line(0, self.subject.symbol_name, |line| {
            let step = steps.get(&line.step).map_or(&[][..], Vec::as_slice);
            for (offset, text) in (line.offset as usize..).step_by(4).zip(line.text.lines()) {
                let mut row = step.last().map_or_else(Row::default, |&last| {
                    let (block, event) = self.occupancy.events[last];
                    self.blank(block, event)
                });
                row.text = text.trim_start().to_owned();
                if let Some(inst) = line.inst {
                    let regs = &inst.regs[..inst.row().count.into()];
                    let operands = step.iter().map(|&at| &self.occupancy.operands[at]);
                    let is_named =
                        |place| matches!(place, Place::Register(own) if regs.contains(&own.reg()));
                    name_values(&mut row, operands, is_named);
                    row.inst = row.inst.or(inst.origin.inst().map(ir::Inst::as_u32));
                } else if !text.starts_with('\t') {
                    row.kind = RowKind::Label;
                }
                rows.push(row);
                offsets.push(offset);
            }
            Ok(())
        })?;
        offsets.push(code.code.len());
        for (row, &[start, end]) in rows.iter_mut().zip(offsets.array_windows()) {
            let bytes = code.code[start..end].iter().take(SHOWN_BYTES);
            let bytes: String = bytes.map(|byte| format!("{byte:02x}")).collect();
            if start < end {
                row.margin = format!("{start:4x} {bytes}");
            }
        }
        Ok(rows)
    }

    /// A row that says only what it stands for.
    fn blank(&self, block: u32, event: Event) -> Row {
        let mut row = Row {
            block: Some(block),
            ..Row::default()
        };
        match event {
            Event::Enter => row.kind = RowKind::Label,
            Event::Inst(position) => {
                let origin = self.function.insts[position as usize].origin;
                row.inst = origin.inst().map(ir::Inst::as_u32);
                row.position = Some(position);
            }
            _ => {}
        }
        row
    }

    /// Of the rules that applied to the instruction's CLIF, those that name its row. An extension
    /// or a far address is made on behalf of an outermost rule, and a pseudo-instruction of none.
    fn rules_of(&self, inst: &Inst) -> String {
        let ops = self
            .stand_ins
            .get(&inst.op)
            .into_iter()
            .flatten()
            .chain([&inst.op]);
        let is_own = |word: &str| ops.clone().any(|op| op.row().syntax.name == word);
        let is_separator = |c: char| !c.is_alphanumeric() && c != '_';
        let applied = self.rules.get(&inst.origin.inst()).into_iter().flatten();
        let places = |is_chosen: &dyn Fn(&str) -> bool| {
            let chosen = applied.clone().filter(|rule| is_chosen(rule.text));
            Vec::from_iter(chosen.map(ToString::to_string).collect::<BTreeSet<_>>()).join(" ")
        };
        match places(&|text| text.split(is_separator).any(is_own)) {
            named if !named.is_empty() || inst.row().syntax.arch.is_none() => named,
            _ => places(&|text| {
                text.starts_with("(rule (lower") || text.starts_with("(rule (branch")
            }),
        }
    }

    /// `bound` spells an operand that must be in a certain register.
    fn text(&self, block: u32, inst: &Inst, bound: impl Fn(Reg, String) -> String) -> String {
        let (function, symbol_name) = (self.function, self.subject.symbol_name);
        let Some(binding) = function.binding(inst) else {
            let first_edge = function.edges[function.blocks[block as usize].edges].first();
            let reference = match (inst.label(), inst.origin.trap(), first_edge) {
                (Some(number), ..) => format!("label {number}"),
                (_, Some(code), _) => format!("trap {code}"),
                (.., edge) => edge.map_or_else(String::new, |edge| format!("b{}", edge.to)),
            };
            let mut text = inst.text(&reference);
            if inst.op == SYMBOL_ADDRESS {
                text += &format!(" ({})", symbol_name(function.symbols[inst.index()].symbol));
            }
            return text;
        };
        let callee = match function
            .calls
            .get(binding.call as usize)
            .map(|call| call.callee)
        {
            Some(Callee::Direct(used) | Callee::ThreadLocal(used)) => symbol_name(used.symbol),
            Some(Callee::Indirect) | None => String::new(),
        };
        let [uses, defs] = [binding.uses, binding.defs].map(|span| {
            let operands = function.bound[span].iter();
            let operands =
                operands.map(|&(reg, register)| bound(reg, self.register_name(register)));
            operands.collect::<Vec<_>>().join(", ")
        });
        let name = inst.row().syntax.name.to_lowercase();
        let equals = if defs.is_empty() { "" } else { " = " };
        format!("{defs}{equals}{name} {callee}({uses})")
    }

    fn allocated_text(&self, block: u32, position: usize) -> String {
        let mut inst = self.function.insts[position];
        if inst.op != LATE_CONSTANT {
            inst.regs = self.subject.explanation.allocation.registers[position].map(PhysReg::reg);
        }
        self.text(block, &inst, |_, register| register)
    }

    fn describe_move(&self, block: u32, copy: Move) -> (RowKind, String) {
        let (kind, verb) = match (copy.from, copy.to) {
            (_, Place::Slot(_)) => (RowKind::Spill, "spill"),
            (Place::Slot(_), _) => (RowKind::Reload, "reload"),
            (Place::Recomputed(_), _) => (RowKind::Copy, "remake"),
            _ => (RowKind::Copy, "copy"),
        };
        let from = match copy.from {
            Place::Recomputed(at) => match &self.function.insts[at as usize] {
                inst if matches!(inst.op, CONSTANT | LATE_CONSTANT) => {
                    (inst.bits as i64).to_string()
                }
                inst => self.text(block, inst, |_, own| own),
            },
            from => self.place_name(from),
        };
        (
            kind,
            format!("{verb} {} ← {from}", self.place_name(copy.to)),
        )
    }

    pub fn place_name(&self, place: Place) -> String {
        match place {
            Place::Register(register) => self.register_name(register),
            Place::Slot(offset) => format!("slot {offset}"),
            Place::Scratch | Place::Recomputed(_) => "scratch".to_owned(),
        }
    }

    fn register_name(&self, register: PhysReg) -> String {
        let bank = match (self.subject.cpu.arch(), register.is_vector()) {
            (Arch::Ppc64, false) => "%r",
            (Arch::Ppc64, true) => "%vs",
            (Arch::Aarch64, false) => "x",
            (Arch::Aarch64, true) => "v",
        };
        format!("{bank}{}", register.number())
    }
}

fn names(regs: impl IntoIterator<Item = Reg>) -> Vec<String> {
    regs.into_iter().map(|reg| format!("{reg:?}")).collect()
}

/// Adds to the row those values of `operands` that are in the chosen places.
fn name_values<'a>(
    row: &mut Row,
    operands: impl IntoIterator<Item = &'a Operands>,
    is_chosen: impl Fn(Place) -> bool,
) {
    for Operands { defs, uses } in operands {
        for (names, tenancies) in [(&mut row.defs, defs), (&mut row.uses, uses)] {
            for (place, reg) in tenancies {
                let name = format!("{reg:?}");
                if is_chosen(*place) && !names.contains(&name) {
                    names.push(name);
                }
            }
        }
    }
}
