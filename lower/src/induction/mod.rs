//! Rewrites innermost loops around their induction variables.
//!
//! `survey` finds what changes by the same amount on each trip. `pointer` gives such an address a
//! register that steps along, and `counter` replaces such a test by a count down to zero. A variable
//! that then has no other use is dropped.

mod counter;
mod pointer;
mod survey;

use crate::graph::{Graph, Kind, Node, Operation};
use powerlift_isa::mir::{Function, Span};
use powerlift_isa::types::I64;
use powerlift_isa::{Effects, Origin, Type};
use survey::Survey;

/// What a target offers to loops.
#[derive(Clone, Copy)]
pub(crate) struct Abilities {
    /// Whether it has `set_counter` and `count_down`. If not, a count is an ordinary value.
    pub(crate) has_count_register: bool,
    /// The most operations that a count is worth, given that many loops are short.
    pub(crate) count_budget: usize,
    /// Whether a stepping access adds its step before it uses the pointer. If not, the step is constant.
    pub(crate) steps_first: bool,
    /// Whether a load or store has a stepping form. A step that is no constant is `None`.
    pub(crate) can_step: fn(Kind, Type, Option<i64>) -> bool,
}

/// A parameter that is added to a loop's header.
#[derive(Clone, Copy)]
struct Variable {
    first: Node,
    next: Node,
}

#[derive(Default)]
pub(crate) struct Induction {
    /// The loops that run on the count register.
    counted: Vec<usize>,
    /// Those whose instructions turned out to overwrite it, in order.
    barred: Vec<usize>,
    survey: Survey,
    pointers: Vec<pointer::Pointer>,
    variables: Vec<Variable>,
}

impl Induction {
    pub(crate) fn rewrite_loops(&mut self, graph: &mut Graph, abilities: Abilities) {
        self.counted.clear();
        for index in 0..graph.function.loops.len() {
            if self.survey.take(graph, index) {
                self.rewrite(graph, index, abilities);
            }
        }
        self.barred.clear();
    }

    /// Whether each count is safe from its loop's other instructions. If not, the next rewrite spares those loops.
    pub(crate) fn confirm_counts(&mut self, function: &Function) -> bool {
        let is_overwritten = |&&index: &&usize| {
            let blocks = &function.blocks[function.loops[index].blocks];
            let insts = blocks.iter().flat_map(|block| &function.insts[block.insts]);
            let writers = insts.filter(|inst| inst.row().effects.contains(Effects::SETS_CTR));
            writers.count() > 1
        };
        self.barred
            .extend(self.counted.iter().filter(is_overwritten));
        self.barred.is_empty()
    }

    fn rewrite(&mut self, graph: &mut Graph, index: usize, abilities: Abilities) {
        let survey = &mut self.survey;
        let has_register = abilities.has_count_register
            && !survey.has_calls
            && self.barred.binary_search(&index).is_err();

        let set_up = graph.start_addition();
        let counter = (has_register || !abilities.has_count_register)
            .then(|| counter::find(graph, survey, abilities.count_budget))
            .flatten();
        pointer::find(graph, survey, abilities, &mut self.pointers);
        survey.discount(graph);
        let drops_variable = |node| survey.is_dispensable(graph, survey.variable_of(node));
        self.pointers
            .retain(|pointer| drops_variable(pointer.address) || pointer.pays(survey));
        let counter = counter.filter(|counter| {
            has_register
                || drops_variable(counter.tested) && counter.pays(!self.pointers.is_empty())
        });
        // A test that stays keeps its variable.
        let kept = survey.tested.filter(|_| counter.is_none());
        survey.drop_variables(graph, kept);

        self.variables.clear();
        for pointer in &self.pointers {
            self.variables.push(pointer.start(graph, survey, abilities));
        }
        if let Some(counter) = counter.filter(|_| has_register) {
            graph.set_counter(I64, counter.count);
            self.counted.push(index);
        }
        graph.end_addition(survey.header - 1, set_up);

        let parameters = graph.next();
        let count = self.pointers.len() + usize::from(counter.is_some() && !has_register);
        for _ in 0..count {
            let parameter = graph.push(Operation::new(Kind::Parameter, I64, &[]));
            graph[parameter].uses = 1;
        }
        graph.blocks[survey.header].added_parameters = Span::since(parameters as _, &graph.nodes);

        let steps = graph.start_addition();
        for ((pointer, variable), node) in
            (self.pointers.iter().zip(&mut self.variables)).zip((parameters..).map(Node))
        {
            variable.next = pointer.step(graph, survey, node, abilities);
        }
        survey.delay_steps(graph, kept.is_none());
        graph.end_addition(survey.latch, steps);
        match counter {
            Some(counter) if has_register => counter.use_register(graph),
            Some(counter) => {
                let node = Node(parameters + self.pointers.len() as u32);
                self.variables.push(counter.use_parameter(graph, node));
            }
            None => {}
        }
        graph.add_arguments(survey.entry_edge, self.variables.iter().map(|v| v.first));
        graph.add_arguments(survey.back_edge, self.variables.iter().map(|v| v.next));
    }
}

impl Graph {
    /// Starts a run of nodes that will go before some block's terminator.
    fn start_addition(&mut self) -> u32 {
        (self.origin, self.reusable_from) = (Origin::NONE, self.next());
        self.next()
    }

    /// Ends that run. A block can have a second only if it follows straight after the first.
    fn end_addition(&mut self, block: usize, start: u32) {
        let end = self.next();
        let added = &mut self.blocks[block].added;
        debug_assert!(added.is_empty() || added.end == start);
        *added = Span {
            start: if added.is_empty() { start } else { added.start },
            end,
        };
    }

    fn add_arguments(&mut self, edge: usize, added: impl Iterator<Item = Node>) {
        let start = self.arguments.len();
        let arguments = &mut self.function.edges[edge].arguments;
        self.arguments.extend_from_within(arguments.range());
        self.arguments.extend(added);
        *arguments = Span::since(start, &self.arguments);
    }
}
