//! The page's data, which `scripts/view.js` declares for the other side.

use serde::Serialize;

#[derive(Serialize)]
pub struct PageView {
    pub title: String,
    pub names: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct FunctionView {
    pub code_size: usize,
    pub clif: Vec<Row>,
    pub selected: Vec<Row>,
    pub allocated: Vec<Row>,
    pub assembly: Vec<Row>,
    pub rules: Vec<RuleView>,
    /// The names of CLIF values, each with that of a virtual register that holds it.
    pub registers: Vec<(String, String)>,
    /// The names of aliases, each with that of its value.
    pub aliases: Vec<(String, String)>,
    pub chart: Chart,
    pub blocks: Vec<BlockView>,
    pub loops: Vec<LoopView>,
}

/// A line of a column.
#[derive(Default, Serialize)]
pub struct Row {
    pub kind: RowKind,
    /// A line number, or an offset and bytes.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub margin: String,
    pub text: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub note: String,
    /// The number of the CLIF instruction that it stands for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inst: Option<u32>,
    /// The position of the machine instruction that it stands for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub position: Option<u32>,
    /// The machine block that it belongs to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub block: Option<u32>,
    /// The names of the values that it writes, and of those that it reads.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub defs: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub uses: Vec<String>,
}

#[derive(Clone, Copy, Default, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum RowKind {
    #[default]
    Code,
    Label,
    /// Text of the input, in which nothing is a value.
    Prose,
    Spill,
    Reload,
    Copy,
}

#[derive(Serialize)]
pub struct RuleView {
    pub place: String,
    pub text: &'static str,
    /// The CLIF instructions that it applied to.
    pub insts: Vec<u32>,
}

/// Which value is where, along the rows of the allocated code.
#[derive(Serialize)]
pub struct Chart {
    pub places: Vec<String>,
    pub ranges: Vec<LiveRange>,
    pub transfers: Vec<Transfer>,
}

#[derive(Serialize)]
pub struct LiveRange {
    pub value: String,
    pub place: usize,
    pub start: usize,
    pub end: usize,
}

/// A move, at which a value's range is split.
#[derive(Serialize)]
pub struct Transfer {
    pub row: usize,
    pub from: usize,
    pub to: usize,
}

#[derive(Serialize)]
pub struct BlockView {
    /// The CLIF block that it comes from, if any.
    pub source: String,
    pub size: usize,
    pub frequency: f32,
    pub cold: bool,
    pub successors: Vec<u32>,
}

#[derive(Serialize)]
pub struct LoopView {
    pub first: u32,
    pub last: u32,
    pub depth: usize,
}
