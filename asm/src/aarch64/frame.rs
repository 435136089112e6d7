//! AArch64's prologue and epilogue.
//!
//! ```text
//! stp x29, x30, [sp, #-16]!
//! mov x29, sp
//! stp x27, x28, [sp, #-16]!     and so on, for each pair
//! sub sp, sp, #locals
//! ```

use super::{Aarch64, Out, memory_type};
use crate::Input;
use crate::frame::Frame;
use crate::machine::Machine;
use cranelift_codegen::ir::TrapCode;
use cranelift_codegen::isa::CallConv;
use gimli::write::CallFrameInstruction as Rule;
use gimli::{AArch64 as Dwarf, Register};
use powerlift_isa::aarch64::*;
use powerlift_isa::types::I64;
use powerlift_isa::{Address, Inst, Origin, PhysReg, Reg, SigningKey, Width};

const RECORD_SIZE: i64 = 16;
const UNROLLED_PROBES: i64 = 3;

/// One or two registers that are saved together.
#[derive(Clone, Copy)]
struct Saved {
    first: PhysReg,
    second: Option<PhysReg>,
    width: Width,
    /// Where the first is, from the stack pointer on entry.
    offset: i64,
}

impl Saved {
    const fn size(width: Width) -> i64 {
        2 * width.bytes() as i64
    }

    fn access(&self, is_push: bool) -> Inst {
        let (ty, size) = (memory_type(self.width), Self::size(self.width));
        let (first, second) = (self.first.reg(), self.second.map(PhysReg::reg));
        match (is_push, second, self.width == Width::Integer) {
            (true, Some(second), true) => push_pair(SP, ty, first, second, SP, -size),
            (true, Some(second), false) => fpush_pair(SP, ty, first, second, SP, -size),
            (true, None, true) => push(SP, ty, first, SP, -size),
            (true, None, false) => fpush(SP, ty, first, SP, -size),
            (false, Some(second), true) => pop_pair(first, second, SP, ty, SP, size),
            (false, Some(second), false) => fpop_pair(first, second, SP, ty, SP, size),
            (false, None, true) => pop(first, SP, ty, SP, size),
            (false, None, false) => fpop(first, SP, ty, SP, size),
        }
    }

    fn registers(&self) -> impl Iterator<Item = (Register, i64)> + use<> {
        let second = self
            .second
            .map(|second| (second, self.offset + i64::from(self.width.bytes())));
        // DWARF numbers the registers as we do.
        std::iter::once((self.first, self.offset))
            .chain(second)
            .map(|(register, offset)| (Register(register.0.into()), offset))
    }
}

/// The saves in the order of the prologue.
fn saves(frame: Frame) -> impl DoubleEndedIterator<Item = Saved> + Clone {
    let widths = [Width::Integer, Width::Float, Width::Vector];
    let pairs = move |width| frame.saved_of(width).size().div_ceil(2) as usize;
    widths.into_iter().flat_map(move |width| {
        let earlier = widths[..width as usize].iter();
        let above: i64 = earlier
            .map(|&width| pairs(width) as i64 * Saved::size(width))
            .sum();
        (0..pairs(width)).map(move |pair| {
            let mut registers = frame.saved_of(width).skip(2 * pair);
            Saved {
                first: registers.next().unwrap_or_default(),
                second: registers.next(),
                width,
                offset: -RECORD_SIZE - above - (pair as i64 + 1) * Saved::size(width),
            }
        })
    })
}

/// The bytes that the pushes take.
fn pushed_size(frame: Frame) -> i64 {
    saves(frame)
        .next_back()
        .map_or(RECORD_SIZE, |last| -last.offset)
}

pub(super) fn lay_out(frame: &mut Frame, input: &Input<'_>) {
    frame.size = pushed_size(*frame) + frame.spills + i64::from(input.allocation.spill_size);
}

/// The hints that sign and check the return address, if this function does so.
fn signing(out: &Out<'_>) -> Option<(Sign, Authenticate)> {
    let settings = &out.target.settings;
    let key = settings
        .signing_key
        .filter(|_| out.frame.exists || settings.signs_leaves)?;
    // A tail call may leave with another stack pointer, so that cannot be the modifier.
    Some(
        match (key, out.function.frame.convention == CallConv::Tail) {
            (SigningKey::A, true) => (Sign::A_ZERO, Authenticate::A_ZERO),
            (SigningKey::A, false) => (Sign::A_SP, Authenticate::A_SP),
            (SigningKey::B, true) => (Sign::B_ZERO, Authenticate::B_ZERO),
            (SigningKey::B, false) => (Sign::B_SP, Authenticate::B_SP),
        },
    )
}

pub(super) fn entry(out: &mut Out<'_>) {
    let sign = signing(out).map(|(sign, _)| sign);
    // Signing with the stack pointer is a landing place in itself.
    if out.target.settings.uses_bti && !matches!(sign, Some(Sign::A_SP | Sign::B_SP)) {
        out.put(bti_c());
    }
    if let Some(sign) = sign {
        out.put(pac(sign));
        out.rule(Rule::NegateRaState);
    }
}

pub(super) fn prologue(out: &mut Out<'_>) {
    let frame = out.frame;
    if let Some(context) = out.function.frame.stack_limit {
        check_limit(out, context.reg());
    }
    out.put(push_pair(SP, I64, FP, LR, SP, -RECORD_SIZE));
    out.rule_depth(RECORD_SIZE);
    describe_record(out);
    out.put(addi(FP, I64, SP, Arith::known(I64, 0)));
    out.rule(Rule::CfaRegister(Dwarf::X29));
    saves(frame).for_each(|saved| out.put(saved.access(true)));
    describe_saves(out);
    let locals = frame.size - pushed_size(frame);
    probe(out, locals);
    Aarch64::add_constant(out, SP, SP, -locals);
}

fn describe_record(out: &mut Out<'_>) {
    out.rule_saved(Dwarf::X29, -RECORD_SIZE);
    out.rule_saved(Dwarf::X30, -RECORD_SIZE + 8);
}

fn describe_saves(out: &mut Out<'_>) {
    for (register, offset) in saves(out.frame).flat_map(|saved| saved.registers()) {
        out.rule_saved(register, offset);
    }
}

pub(super) fn describe(out: &mut Out<'_>) {
    out.rule(Rule::Cfa(
        Dwarf::X29,
        (RECORD_SIZE + out.frame.popped) as i32,
    ));
    describe_record(out);
    describe_saves(out);
}

fn check_limit(out: &mut Out<'_>, mut address: Reg) {
    for &offset in &out.function.stack_limit_loads {
        let load = |address| op::LDR.access(I64, X16, address, Default::default());
        let inst = load(Address::Displaced(address, offset.into())).or_else(|| {
            Aarch64::constant(out, X17, offset.into());
            load(Address::Indexed(address, X17, index_mode(None, false)))
        });
        out.put(inst.expect("every access has an indexed form"));
        address = X16;
    }
    let overflow = out.trap_label(Origin::NONE.with_trap(Some(TrapCode::STACK_OVERFLOW)));
    // A limit near the top of the address space asks for a trap, and adding to it could wrap.
    let sizes = [0, out.frame.size]
        .into_iter()
        .skip(usize::from(out.frame.size < 32 << 10));
    for size in sizes {
        Aarch64::add_constant(out, X16, address, size);
        out.put(cmp_sp(X16));
        out.branch(b_cond(Cond::LO), Default::default(), overflow);
        address = X16;
    }
}

/// Touches each page of the next `size` bytes of stack, from the top down.
fn probe(out: &mut Out<'_>, size: i64) {
    let interval = out.target.settings.probe_interval.map(i64::from);
    let Some(interval) = interval.filter(|&interval| size >= interval) else {
        return;
    };
    let count = size / interval;
    let step = |out: &mut Out<'_>| {
        Aarch64::add_constant(out, SP, SP, -interval);
        out.put(str(I64, ZR, SP, 0));
    };
    if count <= UNROLLED_PROBES {
        (0..count).for_each(|_| step(out));
    } else {
        let again = out.buffer.new_label();
        Aarch64::add_constant(out, X16, SP, -count * interval);
        out.buffer.bind(again);
        step(out);
        out.put(cmp_sp(X16));
        out.put_near(b_cond(Cond::NE), again);
    }
    Aarch64::add_constant(out, SP, SP, count * interval);
}

/// Takes down the frame, and leaves `arguments` bytes for a tail call on the stack.
pub(super) fn epilogue(out: &mut Out<'_>, arguments: u32) {
    let frame = out.frame;
    let rise = if !out.is_framed {
        frame.popped
    } else if arguments == 0 {
        Aarch64::add_constant(out, SP, SP, frame.size - pushed_size(frame));
        for saved in saves(frame).rev() {
            out.put(saved.access(false));
            saved
                .registers()
                .for_each(|(register, _)| out.rule(Rule::Restore(register)));
        }
        out.put(pop_pair(FP, LR, SP, I64, SP, RECORD_SIZE));
        forget_record(out, 0);
        frame.popped
    } else {
        // The arguments may land on the saved registers, so those go first, and the stack pointer last.
        for saved in saves(frame) {
            for (register, offset) in saved.registers() {
                Aarch64::access_stack(
                    out,
                    false,
                    PhysReg(register.0 as u8),
                    saved.width,
                    frame.size + offset,
                );
            }
        }
        out.put(ldp(FP, LR, I64, FP, 0));
        forget_record(out, frame.size);
        saves(frame)
            .flat_map(|saved| saved.registers())
            .for_each(|(register, _)| out.rule(Rule::Restore(register)));
        out.lift_arguments(arguments, 0, frame.size)
    };
    if rise != 0 {
        Aarch64::add_constant(out, SP, SP, rise);
        out.rule(Rule::CfaOffset(arguments as i32));
    }
    if let Some((_, authenticate)) = signing(out) {
        out.put(aut(authenticate));
        out.rule(Rule::NegateRaState);
    }
}

fn forget_record(out: &mut Out<'_>, depth: i64) {
    out.rule(Rule::Cfa(Dwarf::SP, (depth + out.frame.popped) as i32));
    out.rule(Rule::Restore(Dwarf::X29));
    out.rule(Rule::Restore(Dwarf::X30));
}
