//! What the assembler asks of a target.

use crate::buffer::Label;
use crate::emitter::Emitter;
use crate::frame::Frame;
use powerlift_isa::mir::{Call, SymbolUse};
use powerlift_isa::{Inst, PhysReg, Reg, Type, Width};

/// A target's sequences. They may use its two scratch registers, and leave the flags alone unless
/// they end a block or are part of a call.
pub(crate) trait Machine: Sized {
    /// Whether [`fuse`](Self::fuse) ever succeeds.
    const FUSES: bool = false;

    fn jump() -> Inst;
    fn trap() -> Inst;
    fn nop() -> Inst;
    /// One instruction that does the work of two neighbouring accesses.
    fn fuse(_first: &Inst, _second: &Inst) -> Option<Inst> {
        None
    }

    /// Gives the frame its size and offsets, once it knows what it saves.
    fn lay_out(frame: &mut Frame, input: &crate::Input<'_>);
    /// What comes first, whether or not the frame is made there.
    fn entry(out: &mut Emitter<'_, Self>);
    fn prologue(out: &mut Emitter<'_, Self>);
    /// Tells unwinders the state after the prologue.
    fn describe_frame(out: &mut Emitter<'_, Self>);
    /// Returns, or goes to `tail_call`, and takes down the frame if there is one here.
    fn leave(out: &mut Emitter<'_, Self>, tail_call: Option<&Call>);
    /// Makes the call, and calls [`Emitter::returned`] where it returns to.
    fn call(out: &mut Emitter<'_, Self>, call: &Call);
    /// What a place needs that is reached by an indirect branch.
    fn branch_target(_out: &mut Emitter<'_, Self>) {}
    fn landing_pad(out: &mut Emitter<'_, Self>);
    /// Jumps by entry `index` of the `length` that follow, or else to `default`. Binds `table`, their base.
    fn jump_table(
        out: &mut Emitter<'_, Self>,
        index: Reg,
        length: i64,
        table: Label,
        default: Label,
    );

    fn copy(to: PhysReg, from: PhysReg, width: Width) -> Inst;
    /// Loads or stores at an offset from the stack pointer. It keeps the first scratch register.
    fn access_stack(
        out: &mut Emitter<'_, Self>,
        is_store: bool,
        value: PhysReg,
        width: Width,
        offset: i64,
    );
    fn constant(out: &mut Emitter<'_, Self>, to: Reg, value: i64);
    fn add_constant(out: &mut Emitter<'_, Self>, to: Reg, from: Reg, value: i64);
    fn pool_load(out: &mut Emitter<'_, Self>, to: Reg, ty: Type, index: usize);
    fn symbol_address(out: &mut Emitter<'_, Self>, to: Reg, symbol: SymbolUse, index: usize);
    fn label_address(out: &mut Emitter<'_, Self>, to: Reg, label: Label);
    fn return_address(out: &mut Emitter<'_, Self>, to: Reg);
}
