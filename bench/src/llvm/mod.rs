//! Prints CLIF as LLVM IR, and compiles that with `llc -O2`.
//!
//! The IR is what a good front end would write: phi nodes, native vectors, intrinsics, addresses
//! as `getelementptr`, and nothing `volatile`. Only the traps that CLIF spells out or that guard a
//! division or conversion are kept, so LLVM may drop or move a load that Powerlift must not.

mod arithmetic;
mod control;
mod memory;
mod vector;

use crate::cache;
use crate::unit::{Declaration, Unit};
use anyhow::{Context, Result};
use cranelift_codegen::ir::{
    AbiParam, ArgumentExtension, Block, Function, Inst, InstructionData as Data, Signature, Type,
    Value, types,
};
use cranelift_codegen::isa::CallConv;
use cranelift_module::Linkage;
use itertools::Itertools;
use powerlift::{Arch, Cpu};
use std::collections::HashMap;
use std::fmt;
use std::path::PathBuf;
use xshell::cmd;

/// The name that LLVM's tools have for a CPU.
pub fn cpu_name(cpu: Cpu) -> String {
    cpu.name().replace("power", "pwr")
}

/// An `obj` or `asm` file of the unit.
pub fn compile(unit: &Unit, cpu: Cpu, kind: &str) -> Result<PathBuf> {
    let source = cache::holding(
        &format!("{}.ll", unit.name),
        print(unit, cpu.arch())?.as_bytes(),
    )?;
    let (triple, cpu) = (cpu.arch().triple(), cpu_name(cpu));
    cache::file(
        &format!("{}-{cpu}.{kind}", unit.name),
        source.file_name(),
        |shell, output| {
            let flags = ["--relocation-model=pic", "--ppc-asm-full-reg-names"];
            Ok(cmd!(shell, "llc-22 -O2 -mtriple={triple} -mcpu={cpu} {flags...} -filetype={kind} {source} -o {output}").quiet().run()?)
        },
    )
}

fn print(unit: &Unit, arch: Arch) -> Result<String> {
    let mut text = String::new();
    for import in unit
        .declarations
        .iter()
        .filter(|declaration| !declaration.is_defined)
    {
        let params = import.signature.params.iter().map(parameter_type);
        text += &format!(
            "declare {} @\"{}\"({})\n",
            head(&import.signature),
            import.name,
            params.format(", ")
        );
    }
    for (id, function) in &unit.functions {
        let declaration = &unit.declarations[id.as_u32() as usize];
        let printer = Printer::new(unit, function, arch);
        text += &printer
            .definition(declaration)
            .with_context(|| format!("in {}", declaration.name))?;
    }
    Ok(text)
}

/// An LLVM type: that of a CLIF value, or a vector of `i1` or of doubled lanes.
#[derive(Clone, Copy, PartialEq)]
struct Shape {
    lanes: u32,
    bits: u32,
    is_float: bool,
}

impl Shape {
    /// As many integer lanes of another width.
    fn of_ints(self, bits: u32) -> Self {
        Self {
            bits,
            is_float: false,
            ..self
        }
    }

    fn with_lanes(self, lanes: u32) -> Self {
        Self { lanes, ..self }
    }

    /// How the name of an intrinsic spells it.
    fn suffix(self) -> String {
        let lane = format!("{}{}", if self.is_float { 'f' } else { 'i' }, self.bits);
        if self.lanes == 1 {
            lane
        } else {
            format!("v{}{lane}", self.lanes)
        }
    }

    /// The constant with this text in each lane.
    fn splat(self, lane: impl fmt::Display) -> Operand {
        match self.lanes {
            1 => self.named(lane),
            _ => self.named(format!("splat ({} {lane})", self.with_lanes(1))),
        }
    }

    fn zero(self) -> Operand {
        self.named("zeroinitializer")
    }

    fn named(self, text: impl fmt::Display) -> Operand {
        Operand {
            shape: self,
            text: text.to_string(),
        }
    }
}

impl From<Type> for Shape {
    fn from(ty: Type) -> Self {
        Self {
            lanes: ty.lane_count(),
            bits: ty.lane_bits(),
            is_float: ty.lane_type().is_float(),
        }
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.lanes, self.is_float, self.bits) {
            (2.., ..) => write!(f, "<{} x {}>", self.lanes, self.with_lanes(1)),
            (_, false, bits) => write!(f, "i{bits}"),
            (_, true, 16) => f.write_str("half"),
            (_, true, 32) => f.write_str("float"),
            (_, true, 64) => f.write_str("double"),
            (_, true, _) => f.write_str("fp128"),
        }
    }
}

/// A register or a constant, which is displayed with its type.
#[derive(Clone)]
struct Operand {
    shape: Shape,
    text: String,
}

impl fmt::Display for Operand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.shape, self.text)
    }
}

fn extension(param: &AbiParam) -> &'static str {
    match param.extension {
        ArgumentExtension::None => "",
        ArgumentExtension::Uext => "zeroext",
        ArgumentExtension::Sext => "signext",
    }
}

fn parameter_type(param: &AbiParam) -> String {
    format!("{} {}", Shape::from(param.value_type), extension(param))
}

/// The convention and result type, which stand before a function's name.
fn head(signature: &Signature) -> String {
    let convention = if signature.call_conv == CallConv::SystemV {
        "ccc"
    } else {
        "fastcc"
    };
    let result = signature
        .returns
        .first()
        .map(|result| format!("{} {}", extension(result), Shape::from(result.value_type)));
    format!("{convention} {}", result.as_deref().unwrap_or("void"))
}

struct Printer<'a> {
    unit: &'a Unit,
    function: &'a Function,
    arch: Arch,
    /// The results of the instructions so far. Blocks are printed after their dominators.
    operands: HashMap<Value, Operand>,
    /// The `i1` behind a value that is a comparison's result, or an extension of one.
    truths: HashMap<Value, Operand>,
    /// The edges into each block: the label that each comes from, and its arguments.
    edges: HashMap<Block, Vec<(String, Vec<Operand>)>>,
    /// The current LLVM block, of which a CLIF block may need several.
    label: String,
    body: String,
    names: u32,
}

impl<'a> Printer<'a> {
    fn new(unit: &'a Unit, function: &'a Function, arch: Arch) -> Self {
        let (operands, truths, edges) = Default::default();
        Self {
            unit,
            function,
            arch,
            operands,
            truths,
            edges,
            label: String::new(),
            body: String::new(),
            names: 0,
        }
    }

    fn definition(mut self, declaration: &Declaration) -> Result<String> {
        let (function, dfg) = (self.function, &self.function.dfg);
        let entry = function.layout.entry_block().context("no entry block")?;
        for &param in dfg.block_params(entry) {
            self.offer_as_base(param);
        }
        let mut bodies = HashMap::new();
        for block in control::dominators_first(function) {
            self.label = block.to_string();
            for inst in function.layout.block_insts(block) {
                let result = self
                    .instruction(inst)
                    .with_context(|| dfg.display_inst(inst).to_string())?;
                if let Some(result) = result {
                    self.operands.insert(dfg.first_result(inst), result);
                    if block == entry {
                        self.offer_as_base(dfg.first_result(inst));
                    }
                }
            }
            bodies.insert(block, std::mem::take(&mut self.body));
        }

        let params = (function
            .signature
            .params
            .iter()
            .zip(dfg.block_params(entry)))
        .map(|(param, value)| format!("{} %{value}", parameter_type(param)));
        let linkage = if declaration.linkage() == Linkage::Local {
            "internal"
        } else {
            "dso_local"
        };
        let blocks = function.layout.blocks().filter_map(|block| {
            Some(format!(
                "{block}:\n{}{}",
                self.phis(block),
                bodies.get(&block)?
            ))
        });
        Ok(format!(
            "define {linkage} {} @\"{}\"({}) nounwind {{\n{}trap:\n  call void @llvm.trap()\n  unreachable\n}}\n",
            head(&function.signature),
            declaration.name,
            params.format(", "),
            blocks.format(""),
        ))
    }

    fn instruction(&mut self, inst: Inst) -> Result<Option<Operand>> {
        let data = self.function.dfg.insts[inst];
        let opcode = data.opcode();
        if opcode.is_terminator() || opcode.is_call() || matches!(data, Data::CondTrap { .. }) {
            self.transfer(inst)
        } else if opcode.can_load() || opcode.can_store() {
            self.access(inst)
        } else {
            self.compute(inst).map(Some)
        }
    }

    fn operand(&self, value: Value) -> Operand {
        let value = self.function.dfg.resolve_aliases(value);
        let parameter = || self.shape(value).named(format!("%{value}"));
        self.operands.get(&value).cloned().unwrap_or_else(parameter)
    }

    fn shape(&self, value: Value) -> Shape {
        self.function.dfg.value_type(value).into()
    }

    fn fresh(&mut self, prefix: &str) -> String {
        self.names += 1;
        format!("{prefix}{}", self.names)
    }

    fn line(&mut self, text: impl fmt::Display) {
        self.body += &format!("  {text}\n");
    }

    /// Prints an instruction, and returns the name of its result.
    fn assign(&mut self, text: impl fmt::Display) -> String {
        let name = self.fresh("%t");
        self.line(format!("{name} = {text}"));
        name
    }

    fn emit(&mut self, shape: Shape, text: impl fmt::Display) -> Operand {
        shape.named(self.assign(text))
    }

    fn binary(&mut self, opcode: &str, x: &Operand, y: &Operand) -> Operand {
        self.emit(x.shape, format!("{opcode} {x}, {}", y.text))
    }

    fn compare(&mut self, predicate: &str, x: &Operand, y: &Operand) -> Operand {
        let opcode = if x.shape.is_float { "fcmp" } else { "icmp" };
        self.emit(
            x.shape.of_ints(1),
            format!("{opcode} {predicate} {x}, {}", y.text),
        )
    }

    fn select(&mut self, condition: &Operand, x: &Operand, y: &Operand) -> Operand {
        self.emit(x.shape, format!("select {condition}, {x}, {y}"))
    }

    /// A cast, unless `x` has that shape already.
    fn cast(&mut self, opcode: &str, x: &Operand, to: Shape) -> Operand {
        if x.shape == to {
            x.clone()
        } else {
            self.emit(to, format!("{opcode} {x} to {to}"))
        }
    }

    fn as_ints(&mut self, x: &Operand) -> Operand {
        self.cast("bitcast", x, x.shape.of_ints(x.shape.bits))
    }

    fn resize(&mut self, x: &Operand, bits: u32, is_signed: bool) -> Operand {
        let extend = if is_signed { "sext" } else { "zext" };
        self.cast(
            if bits < x.shape.bits { "trunc" } else { extend },
            x,
            x.shape.of_ints(bits),
        )
    }

    /// Calls an intrinsic that is overloaded on the type of its first operand.
    fn intrinsic(&mut self, name: &str, operands: &[Operand]) -> Operand {
        let shape = operands[0].shape;
        self.emit(
            shape,
            format!(
                "call {shape} @llvm.{name}.{}({})",
                shape.suffix(),
                operands.iter().format(", ")
            ),
        )
    }

    /// The `i1` that says whether a value is other than zero.
    fn truth(&mut self, value: Value) -> Operand {
        let (value, x) = (
            self.function.dfg.resolve_aliases(value),
            self.operand(value),
        );
        self.truths
            .get(&value)
            .cloned()
            .unwrap_or_else(|| self.compare("ne", &x, &x.shape.zero()))
    }
}

fn boolean(value: bool) -> Operand {
    Shape::from(types::I8).of_ints(1).named(value)
}
