//! POWER's entry points, prologue and epilogue.
//!
//! ```text
//! mflr r0
//! std r0, 16(r1)
//! stdu r1, -size(r1)
//! std r31, size-8(r1)           and so on, for each saved register
//! ```

use super::{Out, Ppc64, access, keeps_toc, reloads_toc};
use crate::buffer::Label;
use crate::frame::Frame;
use crate::listing::{Item, Reference};
use crate::machine::Machine;
use crate::{EntryPoint, Input, RelocationKind as Kind};
use cranelift_codegen::ir::TrapCode;
use gimli::write::CallFrameInstruction as Rule;
use gimli::{PowerPc64 as Dwarf, Register};
use powerlift_isa::ppc64::*;
use powerlift_isa::{Class, Features, Inst, Origin, PhysReg, Reg, Symbol, Width, pseudo};

/// The bytes below the stack pointer that signal handlers leave alone.
const RED_ZONE: i64 = 288;
const UNROLLED_PROBES: i64 = 3;

/// Each saved register, with its offset from the stack pointer on entry.
fn saves(frame: Frame) -> impl Iterator<Item = (PhysReg, i64)> {
    // The wide ones come first, which keeps them aligned.
    let mut wide = frame.saved_of(Width::Vector);
    let (mut narrow, mut offset) = (frame.saved - wide, 0);
    std::iter::from_fn(move || {
        let register = wide.next().or_else(|| narrow.next())?;
        offset -= i64::from(frame.width_of(register).bytes());
        Some((register, offset))
    })
}

fn dwarf_register(register: PhysReg) -> Register {
    Register(match u16::from(register.number()) {
        number if !register.is_vector() => number,
        float @ ..32 => 32 + float,
        vector => 77 + vector - 32,
    })
}

pub(super) fn lay_out(frame: &mut Frame, input: &Input<'_>) {
    frame.saves_toc = frame.saves_link && input.function.calls.iter().any(reloads_toc);
    let saved = saves(*frame).last().map_or(0, |(_, offset)| -offset);
    let own = (saved + 15) / 16 * 16 + i64::from(input.allocation.spill_size);
    if !frame.saves_link && frame.spills == 0 && own <= RED_ZONE {
        frame.spills = -own;
    } else {
        frame.spills = frame.spills.max(ABI.frame_header.into());
        frame.size = frame.spills + own;
    }
}

pub(super) fn entry(out: &mut Out<'_>) {
    let function = out.function;
    let has_own_address = || {
        function
            .insts
            .iter()
            .any(|inst| inst.op == pseudo::op::BLOCK_ADDRESS)
    };
    let has_data = !(function.pool.is_empty()
        && function.symbols.is_empty()
        && function.table_entries.is_empty());
    out.buffer.output.entry_point = if !keeps_toc(out) {
        if function.calls.is_empty() {
            return;
        }
        EntryPoint::ClobbersToc
    } else if has_data
        || out.has_named_callee()
        || !function.handlers.is_empty()
        || has_own_address()
    {
        let start = out.buffer.new_label();
        out.buffer.bind(start);
        compute_toc(out, start, 0);
        EntryPoint::GlobalAndLocal
    } else {
        return;
    };
    out.buffer.push_data(&[], || Item::LocalEntry);
}

/// Makes r2 from r12, which holds the address of `label`, at `label_offset`.
pub(super) fn compute_toc(out: &mut Out<'_>, label: Label, label_offset: u32) {
    for (inst, kind) in [
        (addis_symbol(TOC, R12), Kind::Ppc64Rel16Ha),
        (addi_symbol(TOC, TOC), Kind::Ppc64Rel16Lo),
    ] {
        out.relocate(
            kind,
            Symbol::Toc,
            (out.buffer.offset() - label_offset).into(),
        );
        out.buffer
            .push(&inst, inst.physical_regs(), Reference::TocFrom(kind, label));
    }
}

pub(super) fn save_toc(out: &mut Out<'_>) {
    if keeps_toc(out) && out.frame.saves_toc {
        out.put(std(TOC, TOC_SLOT, SP));
    }
}

/// Lowers the stack pointer by `size` and stores `back_chain` there, in one step.
pub(super) fn push(out: &mut Out<'_>, back_chain: Reg, size: i64, index: Reg) {
    if Si::new(-size).is_some() {
        out.put(stdu(SP, back_chain, -size, SP));
    } else {
        Ppc64::constant(out, index, -size);
        out.put(stdux(SP, back_chain, SP, index));
    }
}

pub(super) fn prologue(out: &mut Out<'_>) {
    let frame = out.frame;
    if let Some(context) = out.function.frame.stack_limit {
        check_limit(out, context.reg());
    }
    if frame.saves_link {
        out.put(mflr(R0));
        out.put(std(R0, LINK_SLOT, SP));
    }
    match out.target.settings.probe_interval.map(i64::from) {
        Some(interval) if frame.size > interval => push_by_pages(out, interval),
        _ if frame.size != 0 => push(out, SP, frame.size, R12),
        _ => {}
    }
    out.rule(Rule::Cfa(Dwarf::R1, (frame.size + frame.popped) as i32));
    for (register, offset) in saves(frame) {
        access_saved(out, true, register, offset);
    }
    save_toc(out);
    describe_saves(out);
}

/// Makes the frame a page at a time. Each step stores the back chain, which is the probe.
fn push_by_pages(out: &mut Out<'_>, interval: i64) {
    let size = out.frame.size;
    let interval = interval.min(1 << 15);
    let (count, rest) = (size / interval, size % interval);
    out.put(mr(R12, SP));
    out.rule(Rule::CfaRegister(Dwarf::R12));
    if count <= UNROLLED_PROBES {
        (0..count).for_each(|_| push(out, R12, interval, R0));
    } else {
        let again = out.buffer.new_label();
        Ppc64::add_constant(out, R0, SP, -count * interval);
        out.buffer.bind(again);
        push(out, R12, interval, R0);
        out.put(cmpd(SP, R0));
        out.put_near(bc(Sense::CLEAR, CrBit::EQ), again);
    }
    if rest != 0 {
        push(out, R12, rest, R0);
    }
}

fn access_saved(out: &mut Out<'_>, is_store: bool, register: PhysReg, offset: i64) {
    let (width, offset) = (out.frame.width_of(register), out.frame.size + offset);
    // Unwinders read these, so their halves may not be swapped.
    if Class::Altivec.registers().contains(register) && !out.target.has(Features::POWER9) {
        access(
            out,
            if is_store { op::STVX } else { op::LVX },
            register.reg(),
            SP,
            offset,
            R12,
        );
    } else {
        Ppc64::access_stack(out, is_store, register, width, offset);
    }
}

fn describe_saves(out: &mut Out<'_>) {
    if out.frame.saves_link {
        out.rule_saved(Dwarf::LR, LINK_SLOT);
    }
    for (register, offset) in saves(out.frame) {
        out.rule_saved(dwarf_register(register), offset);
    }
}

pub(super) fn describe(out: &mut Out<'_>) {
    out.rule_depth(out.frame.size);
    describe_saves(out);
}

fn check_limit(out: &mut Out<'_>, mut address: Reg) {
    for &offset in &out.function.stack_limit_loads {
        access(out, op::LD, R12, address, offset.into(), R0);
        address = R12;
    }
    let origin = Origin::NONE.with_trap(Some(TrapCode::STACK_OVERFLOW));
    Ppc64::add_constant(out, R0, SP, out.frame.spills.min(-out.frame.size));
    out.put(Inst {
        origin,
        ..td(TrapIf::LLT, R0, address)
    });
}

/// Takes down the frame, and leaves `arguments` bytes for a tail call on the stack.
pub(super) fn epilogue(out: &mut Out<'_>, arguments: u32) {
    let frame = out.frame;
    let depth = if out.is_framed { frame.size } else { 0 };
    if out.is_framed {
        if frame.saves_link {
            access(out, op::LD, R0, SP, depth + LINK_SLOT, R12);
        }
        for (register, offset) in saves(frame) {
            access_saved(out, false, register, offset);
        }
        if frame.saves_link {
            out.put(mtlr(R0));
            out.rule(Rule::Restore(Dwarf::LR));
        }
        // A saved copy stays good in the red zone, unless a tail call's arguments land on it.
        let lost = saves(frame)
            .filter(|&(_, offset)| -offset > RED_ZONE || arguments != 0 || frame.popped != 0);
        lost.for_each(|(register, _)| out.rule(Rule::Restore(dwarf_register(register))));
    }
    let rise = out.lift_arguments(arguments, ABI.frame_header.into(), depth);
    if arguments != 0 {
        // The callee's header takes its back chain from the spare header above the arguments.
        access(out, op::LD, R0, SP, depth + frame.popped, R12);
        access(out, op::STD, R0, SP, rise, R12);
    }
    if rise != 0 {
        Ppc64::add_constant(out, SP, SP, rise);
        out.rule(Rule::CfaOffset(arguments as i32));
    }
}
