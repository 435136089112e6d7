//! The column of CLIF, with the input's comments, and what ties it to the machine IR.

use super::view::{Row, RowKind, RuleView};
use super::{Subject, flow};
use crate::input::line_of;
use cranelift_codegen::ir::{Block, DataFlowGraph, Inst, Value};
use std::collections::{BTreeMap, HashMap, HashSet};

/// The input's declarations as they were written, and then the blocks as the selector saw them.
pub fn rows(subject: &Subject<'_>) -> Vec<Row> {
    let (layout, mut dfg) = (&subject.source.layout, subject.source.dfg.clone());
    dfg.resolve_all_aliases();
    let blocks = (0..).zip(&subject.explanation.function.blocks);
    let mut machine_blocks = HashMap::new();
    for (index, block) in blocks {
        machine_blocks
            .entry(flow::source_of(subject, block))
            .or_insert(index);
    }

    let mut quoter = Quoter {
        subject,
        quoted: HashSet::new(),
    };
    let mut rows = quoter.preamble();
    for block in layout.blocks() {
        let first = rows.len();
        rows.push(header(&dfg, block));
        for inst in layout.block_insts(block) {
            let line = quoter.line_of(inst);
            rows.extend(quoter.comments_above(line));
            rows.push(Row {
                margin: line.to_string(),
                text: dfg.display_inst(inst).to_string(),
                note: quoter.comment_on(line).unwrap_or_default(),
                inst: Some(inst.as_u32()),
                defs: names(dfg.inst_results(inst).iter().copied()),
                uses: names(dfg.inst_values(inst)),
                ..Row::default()
            });
        }
        for row in &mut rows[first..] {
            row.block = machine_blocks.get(&Some(block)).copied();
        }
    }
    rows
}

fn header(dfg: &DataFlowGraph, block: Block) -> Row {
    let parameters = dfg.block_params(block).iter().copied();
    let typed = (parameters.clone()).map(|value| format!("{value}: {}", dfg.value_type(value)));
    Row {
        kind: RowKind::Label,
        text: label(block, &typed.collect::<Vec<_>>()) + ":",
        defs: names(parameters),
        ..Row::default()
    }
}

/// A block's name, with its parameters or arguments if it has any.
pub fn label(block: impl std::fmt::Display, values: &[String]) -> String {
    match values {
        [] => block.to_string(),
        _ => format!("{block}({})", values.join(", ")),
    }
}

fn names(values: impl Iterator<Item = Value>) -> Vec<String> {
    values.map(|value| value.to_string()).collect()
}

/// Quotes each line of the input at most once.
struct Quoter<'a> {
    subject: &'a Subject<'a>,
    quoted: HashSet<usize>,
}

impl Quoter<'_> {
    fn line_of(&self, inst: Inst) -> usize {
        line_of(self.subject.source.srcloc(inst), self.subject.first_line)
    }

    /// The code on a line.
    fn code(&self, line: usize) -> &str {
        let text = self.subject.input.line(line);
        text.split(';').next().unwrap_or(text).trim()
    }

    fn preamble(&mut self) -> Vec<Row> {
        let (input, first) = (self.subject.input, self.subject.first_line);
        let is_comment = |line: &usize| input.line(*line).trim_start().starts_with(';');
        let start = (1..first).rev().take_while(is_comment).last();
        let is_body =
            |line: &usize| self.code(*line).contains("block") && self.code(*line).contains(':');
        let end = (first..=input.line_count()).find(is_body).unwrap_or(first);
        let lines = start.unwrap_or(first)..end.max(first + 1);
        self.quoted.extend(lines.clone());
        let lines = lines.map(|line| (line, input.line(line)));
        (lines.filter(|(_, text)| !text.is_empty()))
            .map(|(line, text)| prose(line, text.to_owned()))
            .collect()
    }

    fn comment_on(&mut self, line: usize) -> Option<String> {
        let text = self.subject.input.line(line);
        let comment = &text[text.find(';')?..];
        self.quoted.insert(line).then(|| comment.to_owned())
    }

    /// The comments between the instruction on `line` and the one before.
    fn comments_above(&mut self, line: usize) -> Vec<Row> {
        let is_between = |line: &usize| matches!(self.code(*line).chars().last(), None | Some(':'));
        let above = (self.subject.first_line..line).rev();
        let start = above.take_while(is_between).last().unwrap_or(line);
        (start..line)
            .filter_map(|line| Some(prose(line, format!("  {}", self.comment_on(line)?))))
            .collect()
    }
}

fn prose(line: usize, text: String) -> Row {
    Row {
        kind: RowKind::Prose,
        margin: line.to_string(),
        text,
        ..Row::default()
    }
}

pub fn rules(subject: &Subject<'_>) -> Vec<RuleView> {
    let mut views = BTreeMap::new();
    for &(rule, inst) in &subject.explanation.rules {
        let view = views
            .entry((rule.file, rule.line))
            .or_insert_with(|| RuleView {
                place: rule.to_string(),
                text: rule.text,
                insts: Vec::new(),
            });
        view.insts.extend(inst.map(Inst::as_u32));
    }
    views.into_values().collect()
}

pub fn registers(subject: &Subject<'_>) -> Vec<(String, String)> {
    let dfg = &subject.source.dfg;
    (subject.explanation.registers.iter())
        .filter(|(value, _)| dfg.value_is_real(*value))
        .map(|(value, reg)| (value.to_string(), format!("{reg:?}")))
        .collect()
}

pub fn aliases(subject: &Subject<'_>) -> Vec<(String, String)> {
    let dfg = &subject.source.dfg;
    (dfg.values().filter(|&value| !dfg.value_is_real(value)))
        .map(|alias| (alias.to_string(), dfg.resolve_aliases(alias).to_string()))
        .collect()
}
