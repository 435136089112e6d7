//! Makes a failing program small: first the generator's bytes, then instructions, then memory.

use crate::program::external_name;
use crate::throw::is_thrower;
use crate::{Fault, Generator, Harness, Program, Report, Target};
use cranelift_codegen::ir::InstructionData;
use cranelift_codegen::ir::instructions::CallInfo;
use cranelift_codegen::ir::{Function, Inst};
use std::cmp::Reverse;
use std::collections::HashSet;
use std::time::{Duration, Instant};

/// Each attempt at a hang takes the harness's whole time limit.
const PATIENCE: Duration = Duration::from_secs(60);

impl Harness {
    /// Checks the program that `bytes` stand for, and shrinks it if it fails.
    pub fn check_generated(
        &mut self,
        generator: &Generator,
        bytes: &[u8],
        targets: &[Target],
    ) -> Result<(), Box<Report>> {
        let program = generator.program(bytes);
        let Err(fault) = self.check(&program, targets) else {
            return Ok(());
        };
        let mut shrinker = Shrinker::new(self, program, fault);
        shrinker.shrink_bytes(generator, bytes.to_vec());
        Err(shrinker.finish())
    }
}

/// The smallest failing program so far.
pub(crate) struct Shrinker<'a> {
    harness: &'a mut Harness,
    program: Program,
    fault: Fault,
    deadline: Instant,
}

impl<'a> Shrinker<'a> {
    pub fn new(harness: &'a mut Harness, program: Program, fault: Fault) -> Self {
        Self {
            harness,
            program,
            fault,
            deadline: Instant::now() + PATIENCE,
        }
    }

    /// Keeps `candidate` if it fails in the same way.
    pub fn attempt(&mut self, candidate: Program) -> bool {
        let in_time = Instant::now() < self.deadline;
        let Some(fault) = in_time
            .then(|| self.harness.reproduce(&candidate, &self.fault))
            .flatten()
        else {
            return false;
        };
        (self.program, self.fault) = (candidate, fault);
        true
    }

    pub fn finish(mut self) -> Box<Report> {
        self.keep_one_input();
        while self.remove_instructions() {}
        self.remove_uncalled_functions();
        self.attempt(Program {
            settings: Vec::new(),
            ..self.program.clone()
        });
        self.clear_memory();
        Box::new(Report::new(&self.program, self.fault))
    }

    /// Cuts out the bytes of each part of the program, or puts the simplest choice in their place.
    fn shrink_bytes(&mut self, generator: &Generator, mut bytes: Vec<u8>) {
        let mut shrunk = true;
        while std::mem::take(&mut shrunk) {
            let mut spans = generator.spans(&bytes);
            spans.sort_by_key(|span| Reverse(span.start));
            // From the back, so that a cut moves no span that is still to be tried.
            let mut end = bytes.len();
            for span in spans {
                for zeros in [0, 1, 3].into_iter().filter(|&zeros| zeros < span.len()) {
                    let mut candidate = bytes.clone();
                    if span.end > end {
                        break;
                    }
                    candidate.splice(span.clone(), vec![0; zeros]);
                    let program = generator.program(&candidate);
                    if size(&program) < size(&self.program) && self.attempt(program) {
                        (bytes, end, shrunk) = (candidate, span.start, true);
                    }
                }
            }
        }
    }

    fn keep_one_input(&mut self) {
        let input = self.fault.mismatch().map_or(0, |mismatch| mismatch.input);
        let inputs = vec![self.program.inputs[input].clone()];
        self.attempt(Program {
            inputs,
            ..self.program.clone()
        });
    }

    /// Tries without each instruction whose results are unused, and says whether any went.
    fn remove_instructions(&mut self) -> bool {
        let before = size(&self.program);
        for index in 0..self.program.functions.len() {
            // The interpreter does not read it, so it would not miss what is taken out.
            if is_thrower(&external_name(&self.program.functions[index])) {
                continue;
            }
            for inst in insts(&self.program.functions[index]).into_iter().rev() {
                if is_removable(&self.program.functions[index], inst) {
                    let mut candidate = self.program.clone();
                    candidate.functions[index].layout.remove_inst(inst);
                    self.attempt(candidate);
                }
            }
        }
        size(&self.program) < before
    }

    fn remove_uncalled_functions(&mut self) {
        for index in (0..self.program.entry()).rev() {
            let mut candidate = self.program.clone();
            let name = external_name(&candidate.functions.remove(index));
            let is_used = candidate.functions.iter().any(|function| {
                let dfg = &function.dfg;
                insts(function).into_iter().any(|inst| {
                    match (
                        dfg.insts[inst],
                        dfg.insts[inst].analyze_call(&dfg.value_lists, &dfg.exception_tables),
                    ) {
                        (InstructionData::FuncAddr { func_ref, .. }, _)
                        | (
                            _,
                            CallInfo::Direct(func_ref, _) | CallInfo::DirectWithSig(func_ref, ..),
                        ) => dfg.ext_funcs[func_ref].name == name,
                        _ => false,
                    }
                })
            });
            if !is_used {
                self.attempt(candidate);
            }
        }
    }

    /// Zeroes what does not matter, by halves, since the report spells out the rest.
    fn clear_memory(&mut self) {
        let mut ranges = vec![(0, self.program.inputs[0].len() / 8)];
        while let Some((start, end)) = ranges.pop() {
            let mut candidate = self.program.clone();
            candidate.inputs[0][8 * start..8 * end].fill(0);
            if candidate.inputs != self.program.inputs
                && !self.attempt(candidate)
                && end - start > 1
            {
                ranges.extend([(start, start.midpoint(end)), (start.midpoint(end), end)]);
            }
        }
    }
}

fn insts(function: &Function) -> Vec<Inst> {
    function
        .layout
        .blocks()
        .flat_map(|block| function.layout.block_insts(block))
        .collect()
}

fn size(program: &Program) -> usize {
    program
        .functions
        .iter()
        .map(|function| insts(function).len())
        .sum()
}

fn is_removable(function: &Function, inst: Inst) -> bool {
    let dfg = &function.dfg;
    let used: HashSet<_> = (insts(function).into_iter())
        .flat_map(|user| dfg.inst_values(user))
        .map(|value| dfg.resolve_aliases(value))
        .collect();
    !dfg.insts[inst].opcode().is_terminator()
        && !dfg
            .inst_results(inst)
            .iter()
            .any(|result| used.contains(result))
}
