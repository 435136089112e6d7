//! `--emit html`: one page that shows what each stage made of each function.
//!
//! The page holds each function as JSON, and its scripts draw only what is in sight.

mod clif;
mod flow;
mod machine;
mod ranges;
mod view;

use crate::input::Input;
use anyhow::Result;
use cranelift_codegen::ir;
use powerlift::{Cpu, Explanation, Symbol};
use view::{FunctionView, PageView};

const TEMPLATE: &str = include_str!("page.html");
const STYLE: &str = include_str!("page.css");
const SCRIPTS: [&str; 5] = [
    include_str!("scripts/view.js"),
    include_str!("scripts/column.js"),
    include_str!("scripts/charts.js"),
    include_str!("scripts/selection.js"),
    include_str!("scripts/main.js"),
];

/// A compiled function, and where it came from.
pub struct Subject<'a> {
    pub cpu: Cpu,
    pub input: &'a Input,
    pub first_line: usize,
    /// As the selector saw it.
    pub source: &'a ir::Function,
    pub explanation: &'a Explanation,
    pub symbol_name: &'a dyn Fn(Symbol) -> String,
}

pub struct Page {
    view: PageView,
    functions: String,
}

impl Page {
    pub fn new(title: String) -> Self {
        let names = Vec::new();
        Self {
            view: PageView { title, names },
            functions: String::new(),
        }
    }

    pub fn add(&mut self, subject: &Subject<'_>) -> Result<()> {
        let occupancy = ranges::Occupancy::new(subject.explanation);
        let machine = machine::Columns::new(subject, &occupancy);
        let view = FunctionView {
            code_size: subject.explanation.code.code.len(),
            clif: clif::rows(subject),
            selected: machine.selected(),
            allocated: machine.allocated(),
            assembly: machine.assembly()?,
            rules: clif::rules(subject),
            registers: clif::registers(subject),
            aliases: clif::aliases(subject),
            chart: occupancy.chart(|place| machine.place_name(place)),
            blocks: flow::blocks(subject),
            loops: flow::loops(subject),
        };
        let id = format!("function-{}", self.view.names.len());
        self.functions += &data_element(&id, &view)?;
        self.view.names.push((subject.symbol_name)(Symbol::Own));
        Ok(())
    }

    pub fn finish(self) -> Result<String> {
        let (index, scripts) = (data_element("page", &self.view)?, SCRIPTS.concat());
        let functions = self.functions;
        Ok(format!(
            "{TEMPLATE}<style>\n{STYLE}</style>\n{index}{functions}<script>\n{scripts}</script>\n"
        ))
    }
}

fn data_element(id: &str, data: &impl serde::Serialize) -> Result<String> {
    // Only a `<` can end the element early, and JSON has one only in strings.
    let json = serde_json::to_string(data)?.replace('<', "\\u003c");
    Ok(format!(
        "<script type=\"application/json\" id=\"{id}\">{json}</script>\n"
    ))
}
