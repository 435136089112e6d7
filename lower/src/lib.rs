//! Powerlift's instruction selector: CLIF in, machine IR out.
//!
//! 1. `plan` orders the blocks, finds the loops and estimates how often each block runs.
//! 2. `read` copies the instructions into a dense `graph`, which simplifies and shares them.
//! 3. `induction` gives loops their counts and pointers.
//! 4. `select` walks that backwards, and applies the target's rules to the nodes that are needed.

mod aarch64;
mod graph;
mod induction;
mod plan;
mod ppc64;
mod read;
mod select;

use cranelift_codegen::ir;
use induction::Induction;
use powerlift_isa::{Arch, Binding, Origin, Reg, Symbol, Target, mir};
use select::{Backend, Selector};
use std::fmt;

/// The most instructions in a function.
pub const MAX_INSTRUCTIONS: usize = 1 << 22;
/// The most bytes of stack slots and outgoing arguments in a frame.
pub const MAX_FRAME_SIZE: u64 = 1 << 30;
/// The most arguments, and the most results, in a signature.
pub const MAX_ARGUMENTS: usize = 1 << 16;

/// A rule, as its file has it.
#[derive(Debug, PartialEq, Eq)]
pub struct Rule {
    /// Its file in the folder `rules`, or `tables` if it is generated from a table.
    pub file: &'static str,
    /// Its first line.
    pub line: usize,
    /// Its text.
    pub text: &'static str,
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

/// Each rule, by its number.
pub static RULES: &[Rule] = include!(concat!(env!("OUT_DIR"), "/rules.rs"));

/// What the module knows about the function being compiled.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    /// Whether code that Powerlift did not compile may call it by name.
    pub exported: bool,
    /// Where each [`Symbol::User`] is defined.
    pub binding: &'a dyn Fn(Symbol) -> Binding,
    /// The name of a symbol, for messages.
    pub name: &'a dyn Fn(Symbol) -> String,
}

/// Why a function cannot be compiled.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    /// The instruction at fault, if there is one.
    pub inst: Option<ir::Inst>,
    /// The cause.
    pub message: String,
}

type Result<T> = std::result::Result<T, Box<Refusal>>;

#[cold]
fn refuse<T>(origin: Origin, message: impl Into<String>) -> Result<T> {
    Err(Box::new(Refusal {
        inst: origin.inst(),
        message: message.into(),
    }))
}

/// Refuses a function of more than [`MAX_INSTRUCTIONS`].
pub fn check_size(source: &ir::Function) -> Result<()> {
    if source.dfg.num_insts() > MAX_INSTRUCTIONS {
        let message = format!("it has more than the limit of {MAX_INSTRUCTIONS} instructions");
        return refuse(Origin::NONE, message);
    }
    Ok(())
}

/// Lowers one function at a time, and keeps its memory for the next.
pub struct Lowerer {
    reader: read::Tables,
    induction: Induction,
    selector: AnySelector,
}

enum AnySelector {
    Ppc64(Box<Selector<ppc64::Ppc64>>),
    Aarch64(Box<Selector<aarch64::Aarch64>>),
}

macro_rules! with_selector {
    ($any:expr, $selector:ident => $body:expr) => {
        match $any {
            AnySelector::Ppc64($selector) => $body,
            AnySelector::Aarch64($selector) => $body,
        }
    };
}

impl Lowerer {
    /// A lowerer for `target`.
    pub fn new(target: Target) -> Self {
        Self {
            reader: read::Tables::default(),
            induction: Induction::default(),
            selector: match target.arch {
                Arch::Ppc64 => AnySelector::Ppc64(Box::new(Selector::new(target))),
                Arch::Aarch64 => AnySelector::Aarch64(Box::new(Selector::new(target))),
            },
        }
    }

    /// The machine IR of `source`, which must be valid.
    pub fn lower(&mut self, source: &ir::Function, scope: Scope<'_>) -> Result<&mir::Function> {
        check_size(source)?;
        let (reader, induction) = (&mut self.reader, &mut self.induction);
        with_selector!(&mut self.selector, selector => lower(reader, induction, selector, source, scope))
    }

    /// Starts or stops recording the rules that apply.
    pub fn set_tracing(&mut self, is_on: bool) {
        with_selector!(&mut self.selector, selector => selector.graph.trace = is_on.then(Vec::new));
    }

    /// The rules that applied to the last function, as indices of [`RULES`], and to what.
    pub fn trace(&self) -> &[(u16, Origin)] {
        with_selector!(&self.selector, selector => selector.graph.trace.as_deref().unwrap_or_default())
    }

    /// The values of the last function that have virtual registers, with those. An i128 has two.
    pub fn registers(&self) -> Vec<(ir::Value, Reg)> {
        let nodes = (0..).map(ir::Value::from_u32).zip(&self.reader.values);
        with_selector!(&self.selector, selector => nodes
            .flat_map(|(value, &node)| selector.registers_of(node).map(move |reg| (value, reg)))
            .collect())
    }
}

fn lower<'a, B: Backend>(
    reader: &mut read::Tables,
    induction: &mut Induction,
    selector: &'a mut Selector<B>,
    source: &ir::Function,
    scope: Scope<'_>,
) -> Result<&'a mir::Function> {
    // An expansion can put a call in a loop, which shows only after selection.
    loop {
        read::read(reader, &mut selector.graph, source, scope)?;
        induction.rewrite_loops(&mut selector.graph, B::LOOPS);
        selector.select(source)?;
        if induction.confirm_counts(&selector.graph.function) {
            return Ok(&selector.graph.function);
        }
    }
}
