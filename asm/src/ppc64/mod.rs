//! POWER's sequences.
//!
//! Before POWER10, code finds its own data and the GOT from the TOC pointer. POWER10 code is
//! PC-relative, and keeps no TOC pointer.

mod frame;

use crate::buffer::Label;
use crate::emitter::Emitter;
use crate::frame::Frame;
use crate::listing::Reference;
use crate::machine::Machine;
use crate::{Input, RelocationKind as Kind};
use cranelift_codegen::ir::LibCall;
use cranelift_codegen::isa::CallConv;
use gimli::write::CallFrameInstruction as Rule;
use powerlift_isa::mir::{Call, Callee, SymbolUse};
use powerlift_isa::ppc64::*;
use powerlift_isa::types::{F64, I64};
use powerlift_isa::{
    Address, Binding, Class, Features, Inst, Op, PhysReg, Placement, Reg, Symbol, Type, Width,
};

pub(crate) struct Ppc64;

type Out<'a> = Emitter<'a, Ppc64>;

const R3: Reg = PhysReg::gpr(3).reg();

fn keeps_toc(out: &Out<'_>) -> bool {
    !out.target.has(Features::POWER10)
}

fn call_kind(out: &Out<'_>) -> Kind {
    if keeps_toc(out) {
        Kind::Ppc64Rel24
    } else {
        Kind::Ppc64Rel24NoToc
    }
}

/// Whether the linker leaves a branch to this symbol as it is.
fn is_local(out: &Out<'_>, used: SymbolUse) -> bool {
    out.target.settings.placement == Placement::Object && used.binding == Binding::Final
}

/// Whether the caller reloads r2 after the call, rather than leave that to the linker.
fn reloads_toc(call: &Call) -> bool {
    matches!(call.callee, Callee::Indirect) || call.convention == CallConv::Tail
}

/// Loads or stores at any offset. It needs `index` for one that does not fit.
fn access(out: &mut Out<'_>, op: Op, value: Reg, base: Reg, offset: i64, index: Reg) {
    let features = out.target.features;
    let at = |address| op.access(I64, value, address, features);
    let inst = at(Address::Displaced(base, offset)).or_else(|| {
        Ppc64::constant(out, index, offset);
        at(Address::Indexed(base, index, 0))
    });
    out.put(inst.expect("every access has an indexed form"));
}

impl Machine for Ppc64 {
    fn jump() -> Inst {
        b()
    }

    fn trap() -> Inst {
        trap()
    }

    fn nop() -> Inst {
        nop()
    }

    fn lay_out(frame: &mut Frame, input: &Input<'_>) {
        frame::lay_out(frame, input);
    }

    fn entry(out: &mut Out<'_>) {
        frame::entry(out);
    }

    fn prologue(out: &mut Out<'_>) {
        frame::prologue(out);
    }

    fn describe_frame(out: &mut Out<'_>) {
        frame::describe(out);
    }

    fn leave(out: &mut Out<'_>, tail_call: Option<&Call>) {
        frame::epilogue(out, tail_call.map_or(0, |call| call.popped));
        match tail_call.map(|call| call.callee) {
            None => return out.put(blr()),
            Some(Callee::Direct(used))
                if is_local(out, used) || out.target.settings.placement == Placement::Memory =>
            {
                return out.put_relocated(b(), call_kind(out), used.symbol);
            }
            // A linker's stub would save r2 in a frame that is not there.
            Some(Callee::Direct(used)) => Self::symbol_address(out, R12, used, 0),
            Some(_) => out.put(mr(R12, ABI.callee.reg())),
        }
        out.put(mtctr(R12));
        out.put(bctr());
    }

    fn call(out: &mut Out<'_>, call: &Call) {
        let popped = i64::from(call.popped);
        if popped != 0 {
            // The callee returns with the stack pointer on this spare header.
            out.put(ld(R0, 0, SP));
            access(out, op::STD, R0, SP, popped, R12);
            if keeps_toc(out) {
                access(out, op::STD, TOC, SP, popped + TOC_SLOT, R12);
            }
        }
        let has_nop = match call.callee {
            Callee::Direct(used) => {
                out.put_relocated(bl(), call_kind(out), used.symbol);
                let is_linked = out.target.settings.placement == Placement::Object;
                keeps_toc(out) && !is_local(out, used) && (is_linked || !reloads_toc(call))
            }
            Callee::Indirect => {
                [mtctr(ABI.callee.reg()), mr(R12, ABI.callee.reg()), bctrl()]
                    .into_iter()
                    .for_each(|inst| out.put(inst));
                false
            }
            Callee::ThreadLocal(used) => return thread_local(out, used.symbol),
        };
        out.returned(call);
        if popped != 0 && out.target.settings.has_unwind_info {
            // An unwinder comes from the callee with the arguments popped, and looks inside the call.
            let rule = Rule::CfaOffset((out.frame.size + out.frame.popped - popped) as i32);
            let inside = out.buffer.offset() - 2;
            out.buffer.output.unwind.push((inside, rule));
        }
        if has_nop {
            out.put(nop());
        }
        if keeps_toc(out) && reloads_toc(call) {
            out.put(ld(TOC, TOC_SLOT, SP));
        }
        if popped != 0 {
            out.put(ld(R0, 0, SP));
            frame::push(out, R0, popped, R12);
            out.rule_depth(out.frame.size);
            frame::save_toc(out);
        }
    }

    /// The callee may have overwritten the frame's header, and no unwinder restores r2.
    fn landing_pad(out: &mut Out<'_>) {
        Self::add_constant(out, R0, SP, out.frame.size);
        out.put(std(R0, 0, SP));
        if keeps_toc(out) {
            out.put(bcl_next());
            let here = out.buffer.new_label();
            out.buffer.bind(here);
            let start = out.buffer.offset();
            out.put(mflr(R12));
            frame::compute_toc(out, here, start);
            frame::save_toc(out);
        }
    }

    fn jump_table(out: &mut Out<'_>, index: Reg, length: i64, table: Label, default: Label) {
        match Ui::new(length) {
            Some(length) => out.put(cmplwi(index, length)),
            None => {
                Self::constant(out, R0, length);
                out.put(cmplw(index, R0));
            }
        }
        out.branch(bc(Sense::CLEAR, CrBit::LT), Default::default(), default);
        out.put(rldic(R0, index, 2, 30));
        Self::label_address(out, R12, table);
        for inst in [lwax(R0, R12, R0), add(R0, R0, R12), mtctr(R0), bctr()] {
            out.put(inst);
        }
        out.buffer.bind(table);
    }

    #[inline]
    fn copy(to: PhysReg, from: PhysReg, width: Width) -> Inst {
        match width {
            Width::Integer => mr(to.reg(), from.reg()),
            _ => xxmr(to.reg(), from.reg()),
        }
    }

    fn access_stack(out: &mut Out<'_>, is_store: bool, value: PhysReg, width: Width, offset: i64) {
        let [load, store] = match width {
            Width::Integer => [op::LD, op::STD],
            Width::Float => [op::LFD, op::STFD],
            Width::Vector if out.target.has(Features::POWER9) => [op::LXV, op::STXV],
            // Both swap the halves, which nothing else sees.
            Width::Vector => [op::LXVD2X, op::STXVD2X],
        };
        access(
            out,
            if is_store { store } else { load },
            value.reg(),
            SP,
            offset,
            R12,
        );
    }

    #[inline]
    fn constant(out: &mut Out<'_>, to: Reg, value: i64) {
        load_constant(to, value, out.target.features, &mut |inst| out.put(inst));
    }

    fn add_constant(out: &mut Out<'_>, to: Reg, from: Reg, value: i64) {
        match Si::new(value) {
            Some(_) if value == 0 && to == from => {}
            Some(small) => out.put(addi(to, from, small)),
            None => {
                Self::constant(out, R0, value);
                out.put(add(to, from, R0));
            }
        }
    }

    fn pool_load(out: &mut Out<'_>, to: Reg, ty: Type, index: usize) {
        let label = out.pool_label(index);
        let is_float_register = Class::Vector32.registers().contains(to.physical());
        match (ty == F64, keeps_toc(out)) {
            (false, false) => out.put_own(plxv_symbol(to), Kind::Ppc64Pcrel34, label),
            (true, false) if is_float_register => {
                out.put_own(plfd_symbol(to), Kind::Ppc64Pcrel34, label)
            }
            (true, true) if is_float_register => {
                out.put_own(addis_symbol(R12, TOC), Kind::Ppc64Toc16Ha, label);
                out.put_own(lfd_symbol(to, R12), Kind::Ppc64Toc16Lo, label);
            }
            (is_float, _) => {
                Self::label_address(out, R12, label);
                match (is_float, out.target.has(Features::POWER9)) {
                    (true, _) => out.put(lxsdx(to, ZERO, R12)),
                    (false, true) => out.put(lxvx(to, ZERO, R12)),
                    // The selector has stored it with its halves swapped.
                    (false, false) => out.put(lxvd2x(to, ZERO, R12)),
                }
            }
        }
    }

    fn symbol_address(out: &mut Out<'_>, to: Reg, used: SymbolUse, index: usize) {
        let symbol = used.symbol;
        // r0 cannot be the base of the second instruction.
        let base = if to == R0 { R12 } else { to };
        match (
            out.target.settings.placement,
            used.binding == Binding::Final,
            keeps_toc(out),
        ) {
            (Placement::Memory, _, _) => {
                Self::label_address(out, base, out.symbol_label(index));
                out.put(ld(to, 0, base));
            }
            (_, true, false) => out.put_relocated(pla_symbol(to), Kind::Ppc64Pcrel34, symbol),
            (_, false, false) => out.put_relocated(pld_symbol(to), Kind::Ppc64GotPcrel34, symbol),
            (_, true, true) => {
                out.put_relocated(addis_symbol(base, TOC), Kind::Ppc64Toc16Ha, symbol);
                out.put_relocated(addi_symbol(to, base), Kind::Ppc64Toc16Lo, symbol);
            }
            (_, false, true) => {
                out.put_relocated(addis_symbol(base, TOC), Kind::Ppc64Got16Ha, symbol);
                out.put_relocated(ld_symbol(to, base), Kind::Ppc64Got16LoDs, symbol);
            }
        }
    }

    fn label_address(out: &mut Out<'_>, to: Reg, label: Label) {
        if keeps_toc(out) {
            let base = if to == R0 { R12 } else { to };
            out.put_own(addis_symbol(base, TOC), Kind::Ppc64Toc16Ha, label);
            out.put_own(addi_symbol(to, base), Kind::Ppc64Toc16Lo, label);
        } else {
            out.put_own(pla_symbol(to), Kind::Ppc64Pcrel34, label);
        }
    }

    fn return_address(out: &mut Out<'_>, to: Reg) {
        access(out, op::LD, to, SP, out.frame.size + LINK_SLOT, R12);
    }
}

/// Leaves in r3 the address of a thread-local variable, by the general-dynamic model.
fn thread_local(out: &mut Out<'_>, symbol: Symbol) {
    if keeps_toc(out) {
        out.put_relocated(addis_symbol(R3, TOC), Kind::Ppc64GotTlsGd16Ha, symbol);
        out.put_relocated(addi_symbol(R3, R3), Kind::Ppc64GotTlsGd16Lo, symbol);
    } else {
        out.put_relocated(pla_symbol(R3), Kind::Ppc64GotTlsGdPcrel34, symbol);
    }
    let kind = call_kind(out);
    out.relocate(Kind::Ppc64TlsGd, symbol, 0);
    out.relocate(kind, Symbol::LibCall(LibCall::ElfTlsGetAddr), 0);
    out.buffer.push(
        &bl(),
        Default::default(),
        Reference::ThreadLocalCall(kind, symbol),
    );
    if keeps_toc(out) {
        out.put(nop());
    }
}
