//! Assembly text in GNU syntax.

use crate::RelocationKind;
use crate::buffer::Label;
use powerlift_isa::{Inst, Symbol};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Write};

/// A function's instructions, labels and data, which assemble to its bytes.
#[derive(Clone, Debug, Default)]
pub struct Listing {
    pub(crate) lines: Vec<Line>,
    /// What the next line is for.
    pub(crate) step: Step,
}

/// The part of the machine IR that some code is for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Step {
    /// None, as for a prologue or a constant.
    #[default]
    Other,
    /// The instruction at this position, with the moves before it.
    Inst(u32),
    /// This edge, with its moves.
    Edge(u32),
}

/// An instruction, a label or a directive.
#[derive(Clone, Copy, Debug)]
pub struct ListingLine<'a> {
    /// Where its bytes start. They end where those of the next line start.
    pub offset: u32,
    /// What it is for.
    pub step: Step,
    /// The instruction, if it is one.
    pub inst: Option<&'a Inst>,
    /// Its text, which has several lines if its row has several instructions.
    pub text: &'a str,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Line {
    pub(crate) offset: u32,
    pub(crate) step: Step,
    pub(crate) item: Item,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Item {
    Label(Label),
    Inst(Inst, Reference),
    /// The distance to the first label from the second.
    Entry(Label, Label),
    Word(u64),
    Address(Symbol),
    Zeros(u32),
    /// POWER's local entry point.
    LocalEntry,
    /// Marks the call that follows as part of a thread-local access.
    DescriptorCall(Symbol),
}

/// What an instruction's text refers to.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Reference {
    None,
    Label(Label),
    /// A label, in a PC-relative instruction of POWER10's.
    Distance(Label),
    Symbol(RelocationKind, Symbol),
    /// A label, by way of a relocation.
    Own(RelocationKind, Label),
    /// The distance from a label to POWER's TOC.
    TocFrom(RelocationKind, Label),
    /// POWER's call for a thread-local variable.
    ThreadLocalCall(RelocationKind, Symbol),
}

impl Listing {
    /// Each instruction, with its offset.
    pub fn instructions(&self) -> impl Iterator<Item = (u32, &Inst)> {
        self.lines.iter().filter_map(|line| match &line.item {
            Item::Inst(inst, _) => Some((line.offset, inst)),
            _ => None,
        })
    }

    /// Writes what goes between the function's label and its `.size` directive.
    ///
    /// Local labels begin with `.L{unique}_`. `name` spells a symbol for the assembler, with any
    /// quotes. It is asked for [`Symbol::Own`] too, and never for [`Symbol::Toc`].
    pub fn write(
        &self,
        out: &mut dyn fmt::Write,
        unique: u32,
        name: &dyn Fn(Symbol) -> String,
    ) -> fmt::Result {
        self.for_each_line(unique, name, |line| out.write_str(line.text))
    }

    /// Calls `visit` with each line that [`write`](Self::write) would write.
    pub fn for_each_line(
        &self,
        unique: u32,
        name: &dyn Fn(Symbol) -> String,
        mut visit: impl FnMut(ListingLine<'_>) -> fmt::Result,
    ) -> fmt::Result {
        let label = |label: Label| format!(".L{unique}_{}", label.0);
        let used: BTreeSet<_> = self
            .lines
            .iter()
            .flat_map(|line| line.item.labels())
            .flatten()
            .map(|l| l.0)
            .collect();
        let offsets: BTreeMap<_, _> = (self.lines.iter())
            .filter_map(|line| match line.item {
                Item::Label(own) => Some((own.0, i64::from(line.offset))),
                _ => None,
            })
            .collect();
        let out = &mut String::new();
        for line in &self.lines {
            out.clear();
            match line.item {
                // As a number, since LLVM would leave `label@pcrel` to the linker.
                Item::Inst(inst, Reference::Distance(to)) => {
                    let distance = offsets[&to.0] - i64::from(line.offset);
                    writeln!(
                        out,
                        "\t{} # {}",
                        inst.text(&distance.to_string()),
                        label(to)
                    )?;
                }
                Item::Label(own) if used.contains(&own.0) => writeln!(out, "{}:", label(own))?,
                Item::Label(_) => continue,
                Item::Inst(inst, reference) => {
                    // The reference goes in last, since a name may hold the separator.
                    let reference = reference.text(&label, name);
                    for text in inst.text("\0").split("; ") {
                        writeln!(out, "\t{}", text.replace('\0', &reference))?;
                    }
                }
                Item::Entry(to, from) => writeln!(out, "\t.long {}-{}", label(to), label(from))?,
                Item::Word(word) => writeln!(out, "\t.quad {word:#018x}")?,
                Item::Address(symbol) => writeln!(out, "\t.quad {}", name(symbol))?,
                Item::Zeros(count) => writeln!(out, "\t.zero {count}")?,
                Item::LocalEntry => writeln!(
                    out,
                    "\t.localentry {}, {}",
                    name(Symbol::Own),
                    line.offset.max(1)
                )?,
                Item::DescriptorCall(symbol) => writeln!(out, "\t.tlsdesccall {}", name(symbol))?,
            }
            let inst = match &line.item {
                Item::Inst(inst, _) => Some(inst),
                _ => None,
            };
            visit(ListingLine {
                offset: line.offset,
                step: line.step,
                inst,
                text: out,
            })?;
        }
        Ok(())
    }
}

impl Item {
    fn labels(self) -> [Option<Label>; 2] {
        use Reference::{Distance, Label, Own, TocFrom};
        match self {
            Self::Inst(_, Label(label) | Distance(label) | Own(_, label) | TocFrom(_, label)) => {
                [Some(label), None]
            }
            Self::Entry(to, from) => [Some(to), Some(from)],
            _ => [None; 2],
        }
    }
}

impl Reference {
    fn text(self, label: &dyn Fn(Label) -> String, name: &dyn Fn(Symbol) -> String) -> String {
        match self {
            Self::None => String::new(),
            Self::Label(own) | Self::Distance(own) => label(own),
            Self::Symbol(kind, symbol) => decorate(kind, &name(symbol)),
            Self::Own(kind, own) => decorate(kind, &label(own)),
            Self::TocFrom(kind, own) => decorate(kind, &format!(".TOC.-{}", label(own))),
            Self::ThreadLocalCall(kind, symbol) => format!(
                "{}({}@tlsgd)",
                decorate(kind, "__tls_get_addr"),
                name(symbol)
            ),
        }
    }
}

/// The operand that asks an assembler for a relocation of `kind`.
fn decorate(kind: RelocationKind, name: &str) -> String {
    use RelocationKind::*;
    let (prefix, suffix) = match kind {
        Abs64 | Aarch64Call26 | Aarch64Jump26 | Aarch64Page21 | Aarch64TlsDescCall => ("", ""),
        Aarch64AddLo12 => (":lo12:", ""),
        Aarch64GotPage21 => (":got:", ""),
        Aarch64GotLo12 => (":got_lo12:", ""),
        Aarch64TlsDescPage21 => (":tlsdesc:", ""),
        Aarch64TlsDescLoadLo12 | Aarch64TlsDescAddLo12 => (":tlsdesc_lo12:", ""),
        Ppc64Rel24 | Ppc64TlsGd => ("", ""),
        Ppc64Rel24NoToc => ("", "@notoc"),
        Ppc64Rel16Ha => ("", "@ha"),
        Ppc64Rel16Lo => ("", "@l"),
        Ppc64Toc16Ha => ("", "@toc@ha"),
        Ppc64Toc16Lo => ("", "@toc@l"),
        Ppc64Got16Ha => ("", "@got@ha"),
        Ppc64Got16LoDs => ("", "@got@l"),
        Ppc64Pcrel34 => ("", "@pcrel"),
        Ppc64GotPcrel34 => ("", "@got@pcrel"),
        Ppc64GotTlsGd16Ha => ("", "@got@tlsgd@ha"),
        Ppc64GotTlsGd16Lo => ("", "@got@tlsgd@l"),
        Ppc64GotTlsGdPcrel34 => ("", "@got@tlsgd@pcrel"),
    };
    format!("{prefix}{name}{suffix}")
}
