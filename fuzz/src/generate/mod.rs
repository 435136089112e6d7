//! The program generator: any bytes become valid CLIF that ends and has one right outcome.
//!
//! Every function takes the address of the program's memory and an i64 that is zero, which hides
//! constants from the compiler. No address becomes data, and no NaN's payload is seen.

mod calls;
mod choices;
mod control;
mod expression;
mod function;
mod idioms;
mod loops;
mod memory;

use crate::{Families, Family, OPERATIONS, Operation, Program, TYPES, bits, throw};
pub(crate) use choices::Choices;
use cranelift_codegen::ir::{Function, Opcode, Type, types};
use function::{Body, Callee};
use itertools::{Itertools, chain};
use std::collections::HashMap;
use std::ops::Range;

/// The bytes at the start of memory where a program records what it computes.
const LOG_BYTES: u32 = 1024;

/// Settings that a program may be compiled with, none of which changes its outcome.
const SETTINGS: [&[(&str, &str)]; 4] = [
    &[],
    &[throw::SETTING],
    &[
        ("enable_probestack", "true"),
        ("probestack_strategy", "inline"),
    ],
    &[("unwind_info", "false")],
];

/// Makes programs from a set of families.
pub struct Generator {
    families: Families,
    types: Vec<Type>,
    /// The operations that give a type, grouped by opcode.
    producers: HashMap<Type, Vec<Group>>,
    /// The operations that give nothing, grouped likewise.
    effects: Vec<Group>,
    /// Makes half of the programs, of what both references can run.
    common: Option<Box<Generator>>,
}

type Group = (Opcode, Vec<&'static Operation>);

impl Generator {
    /// A generator of programs that use only these families, and [`Family::Scalar`].
    pub fn new(families: Families) -> Self {
        let common = Self::of(families - Family::UNCOMMON, Operation::is_common);
        Self {
            common: Some(Box::new(common)),
            ..Self::of(families, |_| true)
        }
    }

    fn of(families: Families, allowed: fn(&Operation) -> bool) -> Self {
        let families = families | Family::Scalar;
        let groups = |wanted: &dyn Fn(&Operation) -> bool| -> Vec<Group> {
            let enabled = OPERATIONS
                .iter()
                .filter(|op| op.families().is_subset(families));
            let chunks = enabled
                .filter(|op| allowed(op) && wanted(op))
                .chunk_by(|op| op.opcode);
            chunks
                .into_iter()
                .map(|(opcode, ops)| (opcode, ops.collect()))
                .collect()
        };
        let mut types = TYPES.clone();
        types.retain(|&ty| Family::of_type(ty).is_subset(families));
        Self {
            families,
            producers: types
                .iter()
                .map(|ty| (*ty, groups(&|op| op.results.contains(ty))))
                .collect(),
            effects: groups(&|op| op.results.is_empty() && !op.opcode.can_trap()),
            types,
            common: None,
        }
    }

    /// The program that these bytes stand for.
    pub fn program(&self, bytes: &[u8]) -> Program {
        self.build(&mut Choices::new(bytes))
    }

    /// The ranges of `bytes` that each make one part of the program.
    pub(crate) fn spans(&self, bytes: &[u8]) -> Vec<Range<usize>> {
        let mut choices = Choices::new(bytes);
        self.build(&mut choices);
        choices.spans
    }

    fn build(&self, choices: &mut Choices<'_>) -> Program {
        if let Some(common) = self.common.as_ref().filter(|_| !choices.percent(50)) {
            return common.build(choices);
        }
        let settings = choices.pick(&SETTINGS).to_vec();
        let may_throw = self.has(Family::Exceptions) && settings.contains(&throw::SETTING);
        let data_seed: u64 = choices.any();
        let data_bytes = if self.has(Family::Bulk) && choices.percent(8) {
            9216
        } else {
            512
        };
        // A few types to a program, so that values meet and registers of one class run out.
        let palette: Vec<Type> = (0..4).map(|_| self.any_type(choices)).collect();
        let layout = Layout {
            palette,
            data_bytes,
            thrower: may_throw.then(throw::thrower),
        };

        let calls = !self.families.is_disjoint(
            Family::Calls | Family::TailCalls | Family::Exceptions | Family::Conventions,
        );
        let mut callees: Vec<Callee> = Vec::new();
        loop {
            let start = choices.position();
            if !(choices.percent(55) && calls && callees.len() < 4) {
                break;
            }
            let signature = calls::callee_signature(self, choices, &layout, &callees);
            let name = format!("f{}", callees.len());
            callees.push(Body::generate(
                self, choices, &layout, &callees, &name, signature,
            ));
            choices.close_span(start);
        }
        let signature = Program::entry_signature();
        let entry = Body::generate(self, choices, &layout, &callees, "entry", signature).function;
        let callees = callees.into_iter().map(|callee| callee.function);
        let functions = chain!(layout.thrower.clone(), callees, [entry]).collect();
        let inputs = [data_seed, !data_seed]
            .map(|seed| layout.initial_memory(seed))
            .into();
        Program {
            functions,
            settings,
            inputs,
        }
    }

    fn has(&self, family: Family) -> bool {
        self.families.contains(family)
    }

    /// Scalar integers are everywhere in any case, so other types get the larger share.
    fn any_type(&self, choices: &mut Choices<'_>) -> Type {
        let among = if choices.percent(75) {
            &self.types[..]
        } else {
            &[types::I64, types::I32]
        };
        choices.pick(among)
    }
}

/// What all functions of a program share.
struct Layout {
    palette: Vec<Type>,
    /// The bytes of memory after the log.
    data_bytes: u32,
    thrower: Option<Function>,
}

impl Layout {
    fn initial_memory(&self, seed: u64) -> Vec<u8> {
        let bytes = seeded_bytes(seed);
        let mut data = Choices::new(&bytes);
        let mut memory = vec![0; (LOG_BYTES + self.data_bytes) as usize];
        let contents = &mut memory[LOG_BYTES as usize..];
        fastrand::Rng::with_seed(seed).fill(contents);
        for row in contents.as_chunks_mut::<16>().0.iter_mut().take(24) {
            let lane = data.pick(&self.palette).lane_type();
            let ty = lane.by(128 / lane.bits()).expect("a 128-bit type");
            *row = bits::from_lanes(ty, |_| data.bits(lane)).to_le_bytes();
        }
        memory
    }
}

/// Enough bytes for a large program, the same on every machine.
pub fn seeded_bytes(seed: u64) -> Vec<u8> {
    let mut bytes = vec![0; 8192];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}
