//! The checker accepts an allocation that was written out, and rejects each way of spoiling it.

use powerlift_isa::mir::{Binding, Block, Clobbers, Edge, Function, NONE, Span};
use powerlift_isa::{
    Allocation, Inst, Move, PhysReg, Place, Reg, RegSet, RegisterFile, Width, ppc64, pseudo,
};
use powerlift_regalloc::check;

const R: fn(u8) -> PhysReg = PhysReg::gpr;
const V14: PhysReg = PhysReg::vector(14);

fn span(start: u32, end: u32) -> Span {
    Span { start, end }
}

fn copy(from: Place, to: Place, width: Width) -> Move {
    Move { from, to, width }
}

/// ```text
/// block0:     0  bind () -> (a in r3, vector in v14)
///             1  jump block1(a)
/// block1(b):  2  c = addi b, 1
///             3  call (c in r3), which overwrites r3 and half of v14
///             4  bc block1(c), block2
/// block2:     5  leave (a in r3, vector in v14)
/// ```
fn function() -> Function {
    let mut function = Function::default();
    function.clear();
    let widths = [
        Width::Integer,
        Width::Vector,
        Width::Integer,
        Width::Integer,
    ];
    function.widths.extend(widths);
    let [a, vector, b, c] = [0, 1, 2, 3].map(|number| Reg(Reg::FIRST_VIRTUAL.0 + number));
    function.insts = vec![
        pseudo::bind(0),
        pseudo::jump(),
        ppc64::addi(c, b, ppc64::Si::known(1)),
        pseudo::call(1),
        ppc64::bc(ppc64::Sense::SET, ppc64::CrBit::EQ),
        pseudo::leave(2),
    ];
    function.bound = vec![(a, R(3)), (vector, V14), (c, R(3))];
    let overwritten = Clobbers {
        whole: RegSet::of(R(3)),
        upper_half: RegSet::of(V14),
    };
    let bindings = [
        (span(0, 0), span(0, 2), Clobbers::default()),
        (span(2, 3), span(0, 0), overwritten),
        (span(0, 2), span(0, 0), Clobbers::default()),
    ];
    function.bindings = Vec::from(bindings.map(|(uses, defs, clobbers)| Binding {
        uses,
        defs,
        clobbers,
        call: NONE,
    }));
    let blocks = [
        (span(0, 2), span(a.0, a.0), span(0, 1)),
        (span(2, 5), span(b.0, c.0), span(1, 3)),
        (span(5, 6), span(c.0 + 1, c.0 + 1), span(3, 3)),
    ];
    function.blocks = Vec::from(blocks.map(|(insts, parameters, edges)| Block {
        insts,
        parameters,
        edges,
        ..Block::default()
    }));
    function.arguments = vec![a, c];
    let edges = [(1, span(0, 1)), (1, span(1, 2)), (2, span(2, 2))];
    function.edges = Vec::from(edges.map(|(to, arguments)| Edge {
        to,
        arguments,
        ..Edge::default()
    }));
    function
}

/// `a` waits in slot 16 and `vector` in slot 0. `b` is in r3, and `c` in r14.
fn allocation() -> Allocation {
    use Place::{Register, Slot};
    let mut registers = vec![[R(0); 4]; 6];
    registers[2] = [R(14), R(3), R(0), R(0)];
    let pass_c = copy(Register(R(14)), Register(R(3)), Width::Integer);
    Allocation {
        registers,
        moves: vec![
            (1, copy(Register(R(3)), Slot(16), Width::Integer)),
            (1, copy(Register(V14), Slot(0), Width::Vector)),
            (3, pass_c),
            (5, copy(Slot(16), Register(R(3)), Width::Integer)),
            (5, copy(Slot(0), Register(V14), Width::Vector)),
        ],
        edges: vec![span(0, 0), span(0, 1), span(1, 1)],
        edge_moves: vec![pass_c],
        spill_size: 32,
        written: Clobbers {
            whole: RegSet::of(R(14)).with(V14),
            upper_half: RegSet::of(V14),
        },
    }
}

fn file() -> RegisterFile {
    RegisterFile {
        allocatable: RegSet::gprs(0, 14).with(V14),
        volatile: RegSet::gprs(0, 4),
        ..RegisterFile::default()
    }
}

/// Expects a violation at `position` that mentions `cause`.
#[track_caller]
fn assert_rejected(
    position: usize,
    cause: &str,
    spoil: impl FnOnce(&mut Function, &mut Allocation),
) {
    let (mut function, mut allocation) = (function(), allocation());
    spoil(&mut function, &mut allocation);
    let violation = check(&function, &file(), &allocation).unwrap_err();
    let is_expected = violation.position == position && violation.cause.contains(cause);
    assert!(is_expected, "{violation}");
}

#[test]
fn the_right_allocation_is_accepted() {
    assert_eq!(check(&function(), &file(), &allocation()), Ok(()));
}

#[test]
fn every_move_is_needed() {
    for (index, position) in [5, 5, 3, 5, 5].into_iter().enumerate() {
        assert_rejected(position, "does not hold", |_, a| _ = a.moves.remove(index));
    }
    assert_rejected(2, "does not hold", |_, a| a.edges[1] = span(0, 0));
}

#[test]
fn an_operand_must_be_where_its_value_is_and_in_its_class() {
    assert_rejected(2, "does not hold", |_, a| a.registers[2][1] = R(4));
    assert_rejected(2, "cannot have", |_, a| a.registers[2][1] = R(0));
    assert_rejected(2, "cannot have", |_, a| a.registers[2][0] = V14);
}

#[test]
fn tied_operands_must_share_a_register() {
    assert_rejected(2, "cannot have", |function, allocation| {
        let [c, b, ..] = function.insts[2].regs;
        let regs = [c, b, b, Reg::UNUSED];
        function.insts[2] = Inst {
            op: ppc64::op::STDU,
            regs,
            ..function.insts[2]
        };
        allocation.registers[2][2] = R(3);
    });
}

#[test]
fn a_value_from_the_first_trip_of_a_loop_is_stale() {
    // On the first trip `b` is `a`.
    let load_a = copy(Place::Slot(16), Place::Register(R(3)), Width::Integer);
    assert_rejected(2, "does not hold", |_, a| a.moves.insert(2, (2, load_a)));
}

#[test]
fn slots_must_be_whole_apart_and_inside_the_frame() {
    assert_rejected(5, "does not hold", |_, a| a.moves[1].1.width = Width::Float);
    assert_rejected(5, "does not hold", |_, a| {
        (a.moves[0].1.to, a.moves[3].1.from) = (Place::Slot(8), Place::Slot(8));
    });
    assert_rejected(1, "misplaced", |_, a| a.moves[1].1.to = Place::Slot(8));
    assert_rejected(1, "misplaced", |_, a| a.spill_size = 16);
}

#[test]
fn only_declared_registers_may_be_written() {
    assert_rejected(2, "may not be written", |_, a| {
        a.written.whole = RegSet::of(V14)
    });
    assert_rejected(2, "may not be written", |_, a| a.registers[2][0] = R(15));
}

#[test]
fn only_a_constant_can_be_recomputed() {
    assert_rejected(3, "cannot be repeated", |_, a| {
        a.moves[2].1.from = Place::Recomputed(2)
    });
}
