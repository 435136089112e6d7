//! Branches, jump tables, traps and irreducible control flow.

use super::function::{Body, MOST_REPEATS};
use crate::reference::compare;
use cranelift_codegen::ir::condcodes::CondCode;
use cranelift_codegen::ir::{
    Block, InstBuilder, JumpTableData, MemFlagsData, TrapCode, Value, types::*,
};

impl Body<'_, '_, '_> {
    /// A block that is now and then cold.
    pub fn block(&mut self) -> Block {
        let block = self.builder.create_block();
        if self.choices.percent(6) {
            self.builder.set_cold_block(block);
        }
        block
    }

    pub fn jump(&mut self, target: Block) {
        self.builder.ins().jump(target, &[]);
    }

    /// Ends the block with a branch that goes to `taken` if `condition` holds.
    pub fn branch(&mut self, condition: Value, taken: Block, other: Block) {
        self.builder.ins().brif(condition, taken, &[], other, &[]);
    }

    /// Fills `block` with statements, and goes on to `next`.
    pub fn arm(&mut self, block: Block, next: Block) {
        self.builder.switch_to_block(block);
        self.scoped(Self::statements);
        self.jump(next);
    }

    pub fn if_else(&mut self) {
        let condition = self.condition();
        let (then, join) = (self.block(), self.block());
        let other = if self.choices.percent(50) {
            self.block()
        } else {
            join
        };
        let (taken, not_taken) = self.choices.pick(&[(then, other), (other, then)]);
        self.branch(condition, taken, not_taken);
        self.arm(then, join);
        if other != join {
            self.arm(other, join);
        }
        self.builder.switch_to_block(join);
    }

    pub fn switch(&mut self) {
        let join = self.block();
        let arms: Vec<Block> = (0..=self.choices.below(4)).map(|_| self.block()).collect();
        self.branch_by_table(&[&arms[..], &[join]].concat());
        for (index, &arm) in arms.iter().enumerate() {
            let falls_through = self.choices.percent(25);
            self.arm(
                arm,
                arms.get(index + 1)
                    .copied()
                    .filter(|_| falls_through)
                    .unwrap_or(join),
            );
        }
        self.builder.switch_to_block(join);
    }

    /// Ends the block with a jump table that has each of `targets`, and some of them again.
    fn branch_by_table(&mut self, targets: &[Block]) {
        let mut entries = targets.to_vec();
        entries.extend(self.choices.list(60, 12, |choices| choices.pick(targets)));
        let mut index = self.value(I32, 1);
        if self.choices.percent(85) {
            let mask = entries.len().next_power_of_two() - 1;
            index = self.builder.ins().band_imm_u(index, mask as i64);
        }
        let calls: Vec<_> = entries
            .iter()
            .map(|&b| self.builder.func.dfg.block_call(b, &[]))
            .collect();
        let table = self
            .builder
            .create_jump_table(JumpTableData::new(calls[0], &calls[1..]));
        self.builder.ins().br_table(index, table);
    }

    /// Blocks that jump among each other at will until their fuel is gone, entered at two.
    pub fn tangle(&mut self) {
        let steps = (1 + self.choices.below(10)).min(MOST_REPEATS / self.repeats);
        let fuel = self.builder.declare_var(I32);
        let initial = self.known(I32, steps.into());
        self.builder.def_var(fuel, initial);
        let blocks: Vec<Block> = (0..2 + self.choices.below(3))
            .map(|_| self.block())
            .collect();
        let exit = self.block();
        let condition = self.condition();
        self.branch(condition, blocks[0], blocks[1]);
        for (index, &block) in blocks.iter().enumerate() {
            self.builder.switch_to_block(block);
            self.scoped(|body| {
                body.repeats *= steps;
                body.statements();
                let left = body.builder.use_var(fuel);
                let left = body.builder.ins().iadd_imm_s(left, -1);
                body.builder.def_var(fuel, left);
                let onward = body.block();
                body.branch(left, onward, exit);
                body.builder.switch_to_block(onward);
                if body.choices.percent(25) {
                    body.branch_by_table(&blocks);
                } else {
                    let (condition, any) = (body.condition(), body.choices.pick(&blocks));
                    body.branch(condition, any, blocks[(index + 1) % blocks.len()]);
                }
            });
        }
        self.builder.switch_to_block(exit);
    }

    /// Goes on in a new block unless `condition` holds. If it does, `exit` ends another block.
    pub fn exit_if(&mut self, condition: Value, exit: impl FnOnce(&mut Self)) {
        let (leaving, staying) = (self.block(), self.block());
        self.branch(condition, leaving, staying);
        self.builder.switch_to_block(leaving);
        self.scoped(exit);
        self.builder.switch_to_block(staying);
    }

    pub fn early_return(&mut self) {
        let condition = self.rare_condition(true);
        self.exit_if(condition, Self::leave);
    }

    pub fn maybe_trap(&mut self) {
        let code = TrapCode::unwrap_user(1 + self.choices.below(200) as u8);
        let kind = self.choices.below(4);
        let condition = self.rare_condition(kind != 0);
        match kind {
            0 => _ = self.builder.ins().trapz(condition, code),
            1 => _ = self.builder.ins().trapnz(condition, code),
            2 => self.exit_if(condition, |body| _ = body.builder.ins().trap(code)),
            _ => self.faulting_access(condition, MemFlagsData::new().with_trap_code(Some(code))),
        }
    }

    /// A condition of any shape that is seldom `seldom`.
    fn rare_condition(&mut self, seldom: bool) -> Value {
        if self.choices.percent(15) {
            return self.condition();
        }
        let ty = self.integer_type();
        let [x, y] = [(); 2].map(|()| self.choices.bits(ty));
        let mut comparison = self.any_comparison();
        if compare(comparison, x, y, ty.bits()) == seldom {
            comparison = comparison.complement();
        }
        let (x, y) = (self.hidden(ty, x), self.known(ty, y));
        self.builder.ins().icmp(comparison, x, y)
    }
}
