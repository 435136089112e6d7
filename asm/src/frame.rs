//! What a function's frame holds, and the unwind rules that both targets share.
//!
//! From the stack pointer up: outgoing arguments, stack slots, spill slots, saved registers.

use crate::Input;
use crate::emitter::Emitter;
use crate::machine::Machine;
use gimli::write::CallFrameInstruction;
use powerlift_isa::mir::Callee;
use powerlift_isa::{PhysReg, RegSet, Width, pseudo};

#[derive(Clone, Copy, Default)]
pub(crate) struct Frame {
    /// Whether there is anything for a prologue to do.
    pub(crate) exists: bool,
    /// Whether the link register is overwritten or looked for.
    pub(crate) saves_link: bool,
    /// On POWER, whether a call needs the TOC pointer kept in the frame.
    pub(crate) saves_toc: bool,
    /// How far the prologue lowers the stack pointer.
    pub(crate) size: i64,
    /// Where the spill slots start, from the stack pointer.
    pub(crate) spills: i64,
    /// The registers that the prologue saves.
    pub(crate) saved: RegSet,
    /// Those of them whose float half is enough.
    halves: RegSet,
    /// The bytes of arguments that are gone after the return. The unwinder's frame address is above them.
    pub(crate) popped: i64,
}

impl Frame {
    pub(crate) fn new<M: Machine>(input: &Input<'_>) -> Self {
        let (function, written) = (input.function, input.allocation.written);
        let needs = &function.frame;
        let file = input.target.register_file(needs.convention);
        let halves = input.target.abi().clobbers(needs.convention).upper_half;
        let saved =
            ((written.whole | (written.upper_half - halves)) & file.allocatable) - file.volatile;
        let tail_calls = (function
            .blocks
            .iter()
            .filter(|block| block.edges.is_empty()))
        .map(|block| &function.insts[block.insts.end as usize - 1])
        .filter(|last| last.op == pseudo::op::TAIL_CALL);
        let saves_link = needs.is_inspected
            || input.target.settings.preserves_frame_pointers
            || !function.calls.is_empty() && function.calls.len() > tail_calls.count();
        let mut frame = Self {
            exists: saves_link
                || !saved.is_empty()
                || needs.fixed_size + input.allocation.spill_size != 0,
            saves_link,
            saves_toc: false,
            size: 0,
            spills: needs.fixed_size.into(),
            saved,
            halves,
            popped: needs.popped.into(),
        };
        if frame.exists {
            M::lay_out(&mut frame, input);
        }
        frame
    }

    /// How much of a saved register is saved.
    pub(crate) fn width_of(&self, register: PhysReg) -> Width {
        match register.is_vector() {
            false => Width::Integer,
            true if self.halves.contains(register) => Width::Float,
            true => Width::Vector,
        }
    }

    /// The saved registers of one width.
    pub(crate) fn saved_of(&self, width: Width) -> RegSet {
        match width {
            Width::Integer => self.saved & width.bank(),
            Width::Float => self.saved & self.halves,
            Width::Vector => (self.saved & width.bank()) - self.halves,
        }
    }
}

impl<M: Machine> Emitter<'_, M> {
    /// Adds an unwind rule that holds from here on.
    #[inline]
    pub(crate) fn rule(&mut self, rule: CallFrameInstruction) {
        if self.target.settings.has_unwind_info {
            let offset = self.buffer.offset();
            self.buffer.output.unwind.push((offset, rule));
            self.buffer.fusable = None;
        }
    }

    /// Says that `register` is saved at `offset` from the stack pointer's value on entry.
    pub(crate) fn rule_saved(&mut self, register: gimli::Register, offset: i64) {
        self.rule(CallFrameInstruction::Offset(
            register,
            (offset - self.frame.popped) as i32,
        ));
    }

    /// Says that the stack pointer is `depth` below its value on entry.
    pub(crate) fn rule_depth(&mut self, depth: i64) {
        self.rule(CallFrameInstruction::CfaOffset(
            (depth + self.frame.popped) as i32,
        ));
    }

    /// Whether any call's target, or anything else, is named by a symbol.
    pub(crate) fn has_named_callee(&self) -> bool {
        (self.function.calls.iter()).any(|call| !matches!(call.callee, Callee::Indirect))
    }

    /// Moves a tail call's stack arguments to where the callee expects them, above the frame.
    ///
    /// They start `skipped` bytes into the outgoing area. Returns how far the stack pointer must rise.
    pub(crate) fn lift_arguments(&mut self, popped: u32, skipped: i64, depth: i64) -> i64 {
        let rise = depth + self.frame.popped - i64::from(popped);
        let scratch = self.target.abi().scratch[0];
        for offset in (skipped / 8..i64::from(popped) / 8)
            .rev()
            .map(|word| 8 * word)
        {
            M::access_stack(self, false, scratch, Width::Integer, offset);
            M::access_stack(self, true, scratch, Width::Integer, offset + rise);
        }
        rise
    }
}
