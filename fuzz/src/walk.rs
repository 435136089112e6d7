//! Programs that apply one operation to edge values, in each of its variants.
//!
//! Memory starts with a count of rows. A row has 16 bytes for each operand, and then a cell for
//! each use of the operation. A cell holds the results, and the bytes that an access is aimed at.

use crate::emit::{self, Immediates};
use crate::generate::Choices;
use crate::reference::interpret;
use crate::shrink::Shrinker;
use crate::{
    Families, Family, Harness, Operation, Program, Report, Target, bits, edges, seeded_bytes,
};
use cranelift_codegen::ir::{
    AbiParam, Endianness, Function, InstBuilder, MemFlagsData, Opcode, Signature, Type, Value,
    types::I64,
};
use cranelift_codegen::isa::CallConv;
use cranelift_frontend::FunctionBuilder;
use itertools::{Itertools, iproduct};

const SLOT: usize = 16;
const OPERAND_SLOTS: usize = 3;
const CELL_SLOTS: usize = 2;
/// A trap ends a run, so each trapping row costs one.
const MOST_TRAPPING_ROWS: usize = 12;

type Row = [u128; OPERAND_SLOTS];

/// One use of the operation.
#[derive(Clone, Copy)]
struct Use {
    immediates: Immediates,
    /// An operand that is a constant, by its index, and its bits.
    constant: Option<(usize, u128)>,
}

/// An operation, the ways to use it, and the operands to give it.
pub struct Walk<'a> {
    operation: &'a Operation,
    uses: Vec<Use>,
    rows: Vec<Row>,
}

impl<'a> Walk<'a> {
    /// The first operand goes through all edge values. `effort` scales the rest of the cases.
    pub fn new(operation: &'a Operation, families: Families, effort: usize, seed: u64) -> Self {
        let bytes: Vec<u8> = (0..effort as u64)
            .flat_map(|n| seeded_bytes(seed << 32 | n))
            .collect();
        let choices = &mut Choices::new(&bytes);
        Self {
            operation,
            uses: uses(operation, families, effort, choices),
            rows: rows(operation, effort, choices),
        }
    }

    /// The programs that hold all its cases.
    pub fn programs(&self) -> impl Iterator<Item = Program> {
        self.groups().map(|uses| self.program(uses, &self.rows))
    }

    /// A function for each variant, which takes the operands and returns the results.
    pub fn bare_functions(&self) -> impl Iterator<Item = Function> {
        let params = |types: &[Type]| types.iter().copied().map(AbiParam::new).collect();
        self.uses
            .iter()
            .filter(|usage| usage.constant.is_none())
            .map(move |usage| {
                let (params, returns) = (
                    params(&self.operation.operands),
                    params(&self.operation.results),
                );
                let signature = Signature {
                    params,
                    returns,
                    call_conv: CallConv::SystemV,
                };
                emit::function("operation", signature, |builder, operands| {
                    let results =
                        emit::operation(builder, self.operation, operands, usage.immediates);
                    builder.ins().return_(&results);
                })
            })
    }

    /// Checks every case, and reports one that fails.
    pub fn check(&self, harness: &mut Harness, targets: &[Target]) -> Result<(), Box<Report>> {
        for (uses, program) in self.groups().zip(self.programs()) {
            let Err(fault) = harness.check(&program, targets) else {
                continue;
            };
            let mut shrinker = Shrinker::new(harness, program, fault);
            let mut alone = uses.chunks(1);
            let uses = alone
                .find(|one| shrinker.attempt(self.program(one, &self.rows)))
                .unwrap_or(uses);
            self.rows
                .chunks(1)
                .any(|row| shrinker.attempt(self.program(uses, row)));
            return Err(shrinker.finish());
        }
        Ok(())
    }

    /// The uses of each program. One that traps would hide the others.
    fn groups(&self) -> impl Iterator<Item = &[Use]> {
        self.uses.chunks(if self.operation.opcode.can_trap() {
            1
        } else {
            64
        })
    }

    fn program(&self, uses: &[Use], rows: &[Row]) -> Program {
        let entry = emit::function("entry", Program::entry_signature(), |builder, params| {
            self.emit_loop(builder, uses, params[0], params[1]);
        });
        let mut program = Program {
            functions: vec![entry],
            settings: Vec::new(),
            inputs: Vec::new(),
        };
        let (trapping, quiet): (Vec<Row>, Vec<Row>) = rows.iter().partition(|&&row| {
            self.operation.opcode.can_trap()
                && interpret(&program, &self.memory(uses, &[row]))
                    .result
                    .is_err()
        });
        let spacing = trapping.len().div_ceil(MOST_TRAPPING_ROWS).max(1);
        let batches = trapping.chunks(1).step_by(spacing).chain([&quiet[..]]);
        program.inputs = batches.map(|rows| self.memory(uses, rows)).collect();
        program
    }

    fn memory(&self, uses: &[Use], rows: &[Row]) -> Vec<u8> {
        let cells = |row: &Row| {
            let accessed = self.operation.address_operand().map_or(0, |at| row[at]);
            std::iter::repeat_n([0, accessed], uses.len()).flatten()
        };
        let slots = rows
            .iter()
            .flat_map(|row| row.iter().copied().chain(cells(row)));
        std::iter::once(rows.len() as u128)
            .chain(slots)
            .flat_map(u128::to_le_bytes)
            .collect()
    }

    fn emit_loop(
        &self,
        builder: &mut FunctionBuilder<'_>,
        uses: &[Use],
        memory: Value,
        zero: Value,
    ) {
        let [body, exit] = [(); 2].map(|()| builder.create_block());
        let [row, left] = [(); 2].map(|()| builder.append_block_param(body, I64));
        let count = builder.ins().load(I64, MemFlagsData::trusted(), memory, 0);
        let first = builder.ins().iadd_imm_u(memory, SLOT as i64);
        builder
            .ins()
            .brif(count, body, &[first.into(), count.into()], exit, &[]);

        builder.switch_to_block(body);
        let offset_of_cell = |index| (OPERAND_SLOTS + index * CELL_SLOTS) * SLOT;
        for (index, usage) in uses.iter().enumerate() {
            self.emit_use(builder, usage, row, offset_of_cell(index));
        }
        let next = builder
            .ins()
            .iadd_imm_u(row, offset_of_cell(uses.len()) as i64);
        let left = builder.ins().iadd_imm_s(left, -1);
        builder
            .ins()
            .brif(left, body, &[next.into(), left.into()], exit, &[]);

        builder.switch_to_block(exit);
        builder.ins().return_(&[zero]);
    }

    fn emit_use(&self, builder: &mut FunctionBuilder<'_>, usage: &Use, row: Value, cell: usize) {
        let (operation, flags) = (self.operation, MemFlagsData::trusted());
        let operands = operation
            .operands
            .iter()
            .enumerate()
            .map(|(n, &ty)| match usage.constant {
                _ if operation.address_operand() == Some(n) => {
                    builder.ins().iadd_imm_u(row, (cell + SLOT) as i64)
                }
                Some((at, bits)) if at == n => emit::constant(builder, ty, bits),
                // The rest of the slot becomes dirt in the register's upper bits.
                _ if ty.is_int() && ty.bits() < 64 => {
                    let word = builder.ins().load(I64, flags, row, (n * SLOT) as i32);
                    builder.ins().ireduce(ty, word)
                }
                _ => builder.ins().load(ty, flags, row, (n * SLOT) as i32),
            });
        let operands = operands.collect_vec();
        let results = emit::operation(builder, operation, &operands, usage.immediates);
        for (n, mut result) in results.into_iter().enumerate() {
            if operation.chooses_nan() {
                result = emit::settle_nans(builder, result);
            }
            builder
                .ins()
                .store(flags, result, row, (cell + n * SLOT) as i32);
        }
    }
}

fn uses(
    operation: &Operation,
    families: Families,
    effort: usize,
    choices: &mut Choices<'_>,
) -> Vec<Use> {
    let has_byte_order =
        operation.address_operand().is_some() || operation.opcode == Opcode::Bitcast;
    let orders = [Endianness::Little, Endianness::Big];
    let orders = &orders[..1 + usize::from(has_byte_order && families.contains(Family::BigEndian))];
    let draws = if operation.opcode == Opcode::Shuffle || operation.operands.is_empty() {
        32 * effort
    } else {
        1
    };
    let mut uses = Vec::new();
    for (variant, &order, _) in iproduct!(0..emit::variants(operation), orders, 0..draws) {
        let bits = match (operation.opcode, &operation.results[..]) {
            (Opcode::Shuffle, _) => u128::from_le_bytes(choices.shuffle_mask()),
            (_, &[ty]) if operation.operands.is_empty() => choices.bits(ty),
            _ => 0,
        };
        let flags = MemFlagsData::new().with_endianness(order);
        uses.push(Use {
            immediates: Immediates {
                variant,
                bits,
                flags,
                offset: 0,
            },
            constant: None,
        });
    }

    // Rules have forms for constants, most often for the last operand.
    if let Some(last) = operation
        .operands
        .len()
        .checked_sub(1)
        .filter(|&last| last > 0)
    {
        for _ in 0..2 * effort {
            let at = if choices.percent(25) {
                choices.below(last as u32) as usize
            } else {
                last
            };
            let constant = Some((at, choices.bits(operation.operands[at])));
            let variant = choices.below(emit::variants(operation)) as usize;
            uses.push(Use {
                constant,
                ..uses[variant * orders.len()]
            });
        }
    }
    uses
}

fn rows(operation: &Operation, effort: usize, choices: &mut Choices<'_>) -> Vec<Row> {
    let mut types = operation.operands.clone();
    if let Some(at) = operation.address_operand() {
        types[at] = operation.accessed_type();
    }
    let Some(&first) = types.first() else {
        return vec![Row::default()];
    };
    let (edges, lanes) = (edges::of(first), first.lane_count() as usize);
    let sweep = edges.len().div_ceil(lanes);
    let row = |index: usize| {
        let mut row = Row::default();
        for (n, &ty) in types.iter().enumerate() {
            let bits = match n {
                0 if index < sweep => {
                    bits::from_lanes(ty, |i| edges[(index * lanes + i as usize) % edges.len()])
                }
                1.. if ty == first && choices.percent(12) => row[0],
                _ if choices.percent(60) => bits::from_lanes(ty, |_| choices.pick(edges::of(ty))),
                _ => choices.bits(ty),
            };
            row[n] = bits & bits::ones(ty.bits()) | (u128::MAX / 3).unbounded_shl(ty.bits());
        }
        row
    };
    (0..sweep + 48 * effort).map(row).collect()
}
