//! AArch64's sequences.

mod frame;

use crate::buffer::Label;
use crate::emitter::Emitter;
use crate::frame::Frame;
use crate::listing::Item;
use crate::machine::Machine;
use crate::{Input, RelocationKind as Kind};
use powerlift_isa::aarch64::*;
use powerlift_isa::mir::{Call, Callee, SymbolUse};
use powerlift_isa::types::{F64, F128, I32, I64, byte_count};
use powerlift_isa::{Address, Binding, Inst, PhysReg, Placement, Reg, Symbol, Type, Width};

pub(crate) struct Aarch64;

type Out<'a> = Emitter<'a, Aarch64>;

const X0: Reg = PhysReg::gpr(0).reg();

/// The type that moves a value of `width` through memory.
const fn memory_type(width: Width) -> Type {
    match width {
        Width::Integer => I64,
        Width::Float => F64,
        Width::Vector => F128,
    }
}

impl Machine for Aarch64 {
    const FUSES: bool = true;

    fn jump() -> Inst {
        b()
    }

    fn trap() -> Inst {
        udf()
    }

    fn nop() -> Inst {
        nop()
    }

    #[inline]
    fn fuse(first: &Inst, second: &Inst) -> Option<Inst> {
        let (ty, base) = (first.ty, first.regs[1]);
        let is_load = matches!(first.op, op::LDR | op::FLDR);
        // A pair of stores that faults may have made either, both or neither.
        let is_unordered = first.origin.trap() == second.origin.trap()
            && (is_load || first.origin.trap().is_none());
        if (first.op, ty, base) != (second.op, second.ty, second.regs[1])
            || byte_count(ty) < 4
            || !is_unordered
        {
            return None;
        }
        let position = |inst: &Inst| (inst.bits >> 10 & 0xfff) as i64;
        let (low, high) = match position(second) - position(first) {
            1 => (first, second),
            -1 => (second, first),
            _ => return None,
        };
        let (one, other, offset) = (low.regs[0], high.regs[0], position(low) * byte_count(ty));
        if position(low) > 63 || is_load && (one == other || first.regs[0] == base) {
            return None;
        }
        match first.op {
            op::LDR => Some(ldp(one, other, ty, base, offset)),
            op::STR => Some(stp(ty, one, other, base, offset)),
            op::FLDR => Some(fldp(one, other, ty, base, offset)),
            op::FSTR => Some(fstp(ty, one, other, base, offset)),
            _ => None,
        }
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
        let callee = ABI.callee.reg();
        match tail_call.map(|call| call.callee) {
            None => out.put(ret()),
            Some(Callee::Direct(used)) => out.put_relocated(b(), Kind::Aarch64Jump26, used.symbol),
            // Only a jump through x16 or x17 may land on `bti c`.
            Some(_) if out.target.settings.uses_bti => [mov(X16, I64, callee), br(X16)]
                .into_iter()
                .for_each(|inst| out.put(inst)),
            Some(_) => out.put(br(callee)),
        }
    }

    fn call(out: &mut Out<'_>, call: &Call) {
        match call.callee {
            Callee::Direct(used) => out.put_relocated(bl(), Kind::Aarch64Call26, used.symbol),
            Callee::Indirect => out.put(blr(ABI.callee.reg())),
            Callee::ThreadLocal(used) => return thread_local(out, used.symbol),
        }
        out.returned(call);
        Self::add_constant(out, SP, SP, -i64::from(call.popped));
    }

    fn branch_target(out: &mut Out<'_>) {
        if out.target.settings.uses_bti {
            out.put(bti_j());
        }
    }

    fn landing_pad(out: &mut Out<'_>) {
        Self::branch_target(out);
    }

    /// The index is clamped with no branch, so speculation cannot read past the table either.
    fn jump_table(out: &mut Out<'_>, index: Reg, length: i64, table: Label, default: Label) {
        match Arith::new(I32, length) {
            Some(length) => out.put(cmpi(I32, index, length)),
            None => {
                Self::constant(out, X17, length);
                out.put(cmp(I32, index, X17));
            }
        }
        out.put(csinc(X17, I32, ZR, index, Cond::HS));
        if out.target.settings.uses_speculation_barriers {
            out.put(csdb());
        }
        out.put_near(adr(X16), table);
        out.put(ldrs_indexed(X17, I32, X16, X17, index_mode(None, true)));
        out.put(add(X16, I64, X16, X17));
        out.put(br(X16));
        out.buffer.bind(table);
        out.buffer.push_entry(default, table);
    }

    #[inline]
    fn copy(to: PhysReg, from: PhysReg, width: Width) -> Inst {
        match width {
            Width::Integer => mov(to.reg(), I64, from.reg()),
            Width::Float => fmov(to.reg(), F64, from.reg()),
            Width::Vector => vmov(to.reg(), from.reg()),
        }
    }

    fn access_stack(out: &mut Out<'_>, is_store: bool, value: PhysReg, width: Width, offset: i64) {
        let op = [[op::LDR, op::FLDR], [op::STR, op::FSTR]][usize::from(is_store)]
            [usize::from(value.is_vector())];
        let access =
            |address| op.access(memory_type(width), value.reg(), address, Default::default());
        let inst = access(Address::Displaced(SP, offset)).or_else(|| {
            Self::constant(out, X16, offset);
            access(Address::Indexed(SP, X16, index_mode(None, false)))
        });
        out.put(inst.expect("every access has an indexed form"));
    }

    #[inline]
    fn constant(out: &mut Out<'_>, to: Reg, value: i64) {
        load_constant(to, value, &mut |inst| out.put(inst));
    }

    fn add_constant(out: &mut Out<'_>, to: Reg, mut from: Reg, value: i64) {
        let step = if value < 0 { subi } else { addi };
        let size = value.abs();
        if size >> 24 != 0 {
            Self::constant(out, X17, size);
            let step = if value < 0 {
                sub_extended
            } else {
                add_extended
            };
            return out.put(step(to, I64, from, X17, Extend::UXTW, 0));
        }
        for part in [size & !0xfff, size & 0xfff] {
            if part != 0 || part == size && from != to {
                out.put(step(to, I64, from, Arith::known(I64, part)));
                from = to;
            }
        }
    }

    fn pool_load(out: &mut Out<'_>, to: Reg, ty: Type, index: usize) {
        let load = fldr_literal(to, if byte_count(ty) == 16 { F128 } else { F64 });
        let constant = out.function.pool[index];
        load_literal(out, load, out.pool_label(index), |out| {
            out.put_constant(constant, 16)
        });
    }

    fn symbol_address(out: &mut Out<'_>, to: Reg, used: SymbolUse, index: usize) {
        if out.target.settings.placement == Placement::Memory {
            load_literal(out, ldr_literal(to), out.symbol_label(index), |out| {
                out.put_address(used.symbol)
            });
        } else if used.binding == Binding::Final {
            out.put_relocated(adrp(to), Kind::Aarch64Page21, used.symbol);
            out.put_relocated(add_symbol(to, to), Kind::Aarch64AddLo12, used.symbol);
        } else {
            out.put_relocated(adrp(to), Kind::Aarch64GotPage21, used.symbol);
            out.put_relocated(ldr_symbol(to, to), Kind::Aarch64GotLo12, used.symbol);
        }
    }

    fn label_address(out: &mut Out<'_>, to: Reg, label: Label) {
        if let Some(site) = out.buffer.short_site() {
            return out
                .buffer
                .push_to_label(&adr(to), adr(to).physical_regs(), label, site);
        }
        let (distance, after) = (out.buffer.new_label(), out.buffer.new_label());
        out.put_near(adr(X16), distance);
        out.put(ldrs(to, I32, X16, 0));
        out.put(add(to, I64, to, X16));
        out.put_near(b(), after);
        out.buffer.bind(distance);
        out.buffer.push_entry(label, distance);
        out.buffer.bind(after);
    }

    fn return_address(out: &mut Out<'_>, to: Reg) {
        if out.target.settings.signing_key.is_none() {
            return out.put(ldr(to, I64, FP, 8));
        }
        for inst in [ldr(LR, I64, FP, 8), xpaclri(), mov(to, I64, LR)] {
            out.put(inst);
        }
    }
}

/// Loads from the pool, or if that is too far, from a copy that `put_data` makes on the spot.
fn load_literal(out: &mut Out<'_>, load: Inst, label: Label, put_data: impl FnOnce(&mut Out<'_>)) {
    if let Some(site) = out.buffer.short_site() {
        return out
            .buffer
            .push_to_label(&load, load.physical_regs(), label, site);
    }
    let (copy, after) = (out.buffer.new_label(), out.buffer.new_label());
    out.put_near(load, copy);
    out.put_near(b(), after);
    out.align_data(8);
    out.buffer.bind(copy);
    put_data(out);
    out.buffer.bind(after);
}

/// Leaves in x0 the address of a thread-local variable, by its descriptor.
fn thread_local(out: &mut Out<'_>, symbol: Symbol) {
    out.put_relocated(adrp(X0), Kind::Aarch64TlsDescPage21, symbol);
    out.put_relocated(ldr_symbol(X16, X0), Kind::Aarch64TlsDescLoadLo12, symbol);
    out.put_relocated(add_symbol(X0, X0), Kind::Aarch64TlsDescAddLo12, symbol);
    out.relocate(Kind::Aarch64TlsDescCall, symbol, 0);
    out.buffer.push_data(&[], || Item::DescriptorCall(symbol));
    out.put(blr(X16));
    out.put(thread_pointer(X16));
    out.put(add(X0, I64, X16, X0));
}
