//! Branches, phi nodes, traps and calls.

use super::{Operand, Printer, head, parameter_type};
use anyhow::{Result, bail, ensure};
use cranelift_codegen::dominator_tree::DominatorTree;
use cranelift_codegen::flowgraph::ControlFlowGraph;
use cranelift_codegen::ir::{
    Block, BlockCall, ExternalName, FuncRef, Function, Inst, InstructionData as Data, Opcode,
    SigRef,
};
use itertools::Itertools;
use std::collections::HashSet;

/// The reachable blocks, each after those that dominate it.
pub(super) fn dominators_first(function: &Function) -> Vec<Block> {
    let tree = DominatorTree::with_function(function, &ControlFlowGraph::with_function(function));
    tree.cfg_rpo().copied().collect()
}

impl Printer<'_> {
    pub(super) fn transfer(&mut self, inst: Inst) -> Result<Option<Operand>> {
        let dfg = &self.function.dfg;
        let arguments = dfg.inst_args(inst);
        let operands = arguments
            .iter()
            .map(|&value| self.operand(value))
            .collect_vec();
        match dfg.insts[inst] {
            Data::Jump { destination, .. } => {
                self.branch(&[destination], |labels| format!("br {}", labels[0]))
            }
            Data::Brif { arg, blocks, .. } => {
                let condition = self.truth(arg);
                self.branch(&blocks, |labels| {
                    format!("br {condition}, {}, {}", labels[0], labels[1])
                });
            }
            Data::BranchTable { table, .. } => {
                self.branch(dfg.jump_tables[table].all_branches(), |labels| {
                    let cases = labels[1..]
                        .iter()
                        .enumerate()
                        .map(|(n, label)| format!("i32 {n}, {label}"));
                    format!(
                        "switch {}, {} [{}]",
                        operands[0],
                        labels[0],
                        cases.format(" ")
                    )
                })
            }
            Data::MultiAry { .. } => match &operands[..] {
                [] => self.line("ret void"),
                [result] => self.line(format!("ret {result}")),
                _ => bail!("several results"),
            },
            Data::Trap { .. } => self.line("br label %trap"),
            Data::CondTrap { opcode, arg, .. } => {
                let condition = self.truth(arg);
                self.trap_if(&condition, opcode == Opcode::Trapnz);
            }
            Data::Call {
                opcode: Opcode::Call,
                func_ref,
                ..
            } => {
                if let ExternalName::LibCall(routine) = dfg.ext_funcs[func_ref].name {
                    return self.bulk(routine, arguments).map(Some);
                }
                return self.call(
                    &self.symbol(func_ref)?,
                    dfg.ext_funcs[func_ref].signature,
                    &operands,
                );
            }
            Data::CallIndirect {
                opcode: Opcode::CallIndirect,
                sig_ref,
                ..
            } => {
                let callee = self.pointer(arguments[0]);
                return self.call(&callee, sig_ref, &operands[1..]);
            }
            _ => bail!("no translation"),
        }
        Ok(None)
    }

    pub(super) fn symbol(&self, callee: FuncRef) -> Result<String> {
        let ExternalName::User(name) = self.function.dfg.ext_funcs[callee].name else {
            bail!("an unbound name")
        };
        let index = self.function.params.user_named_funcs()[name].index;
        Ok(format!(
            "@\"{}\"",
            self.unit.declarations[index as usize].name
        ))
    }

    fn call(
        &mut self,
        callee: &str,
        signature: SigRef,
        operands: &[Operand],
    ) -> Result<Option<Operand>> {
        let signature = &self.function.dfg.signatures[signature];
        ensure!(signature.returns.len() <= 1, "several results");
        let arguments = (signature.params.iter().zip(operands))
            .map(|(param, x)| format!("{} {}", parameter_type(param), x.text));
        let call = format!(
            "call {} {callee}({})",
            head(signature),
            arguments.format(", ")
        );
        let Some(result) = signature.returns.first() else {
            self.line(call);
            return Ok(None);
        };
        Ok(Some(self.emit(result.value_type.into(), call)))
    }

    pub(super) fn trap_if(&mut self, condition: &Operand, is: bool) {
        let next = self.fresh("checked");
        let (taken, other) = if is {
            ("trap", &*next)
        } else {
            (&*next, "trap")
        };
        self.line(format!("br {condition}, label %{taken}, label %{other}"));
        self.begin(next);
    }

    fn begin(&mut self, label: String) {
        self.body += &format!("{label}:\n");
        self.label = label;
    }

    /// Prints a terminator. A phi node has one value for each predecessor, so edges that reach
    /// one block with different arguments go through blocks of their own.
    fn branch(&mut self, targets: &[BlockCall], terminator: impl FnOnce(&[String]) -> String) {
        let pool = &self.function.dfg.value_lists;
        let distinct = targets
            .iter()
            .unique_by(|target| (target.block(pool), target.args(pool).collect_vec()));
        let ambiguous: HashSet<Block> = distinct
            .map(|target| target.block(pool))
            .duplicates()
            .collect();
        let detours = targets
            .iter()
            .map(|target| {
                ambiguous
                    .contains(&target.block(pool))
                    .then(|| self.fresh("edge"))
            })
            .collect_vec();
        let labels = targets.iter().zip(&detours).map(|(target, detour)| {
            format!(
                "label %{}",
                detour
                    .clone()
                    .unwrap_or_else(|| target.block(pool).to_string())
            )
        });
        self.line(terminator(&labels.collect_vec()));

        let source = self.label.clone();
        for (target, detour) in targets.iter().zip(detours) {
            if let Some(label) = detour.clone() {
                self.begin(label);
                self.line(format!("br label %{}", target.block(pool)));
            }
            let arguments = target
                .args(pool)
                .filter_map(|argument| Some(self.operand(argument.as_value()?)))
                .collect();
            let edges = self.edges.entry(target.block(pool)).or_default();
            edges.push((detour.unwrap_or_else(|| source.clone()), arguments));
        }
    }

    pub(super) fn phis(&self, block: Block) -> String {
        let Some(edges) = self.edges.get(&block) else {
            return String::new();
        };
        let phis = self
            .function
            .dfg
            .block_params(block)
            .iter()
            .enumerate()
            .map(|(n, &param)| {
                let inputs = edges
                    .iter()
                    .map(|(label, arguments)| format!("[{}, %{label}]", arguments[n].text));
                format!(
                    "  %{param} = phi {} {}\n",
                    self.shape(param),
                    inputs.format(", ")
                )
            });
        phis.collect()
    }
}
