//! Structured control flow. Blocks have no parameters, and at most one result.

use super::function::Translator;
use super::value_type;
use anyhow::{Result, bail};
use cranelift_codegen::ir::{Block, BlockArg, InstBuilder, JumpTableData, TrapCode, Type};
use itertools::Itertools;
use wasmparser::{BlockType, Operator};

const UNREACHABLE: TrapCode = TrapCode::unwrap_user(1);

/// An open `block`, `loop` or `if`.
pub(super) struct Frame {
    /// Where a branch to it goes: a loop's head, or what follows any other construct.
    target: Block,
    is_loop: bool,
    is_targeted: bool,
    /// The `else` arm of an `if`, until it begins.
    otherwise: Option<Block>,
    stack_height: usize,
}

impl Translator<'_, '_> {
    pub fn begin_function(&mut self) {
        self.open(self.return_type(), false, None);
    }

    fn return_type(&self) -> Option<Type> {
        Some(self.builder.func.signature.returns.first()?.value_type)
    }

    /// Translates the operators that transfer control, and passes the rest on.
    pub fn control(&mut self, operator: &Operator<'_>) -> Result<()> {
        match *operator {
            Operator::Block { blockty } => _ = self.open(result_type(blockty)?, false, None),
            Operator::Loop { .. } => {
                let head = self.open(None, true, None);
                self.builder.ins().jump(head, &[]);
                self.builder.switch_to_block(head);
            }
            Operator::If { blockty } => {
                let (condition, otherwise) = (self.pop(), self.builder.create_block());
                let then = self.builder.create_block();
                self.builder
                    .ins()
                    .brif(condition, then, &[], otherwise, &[]);
                self.begin(then);
                self.open(result_type(blockty)?, false, Some(otherwise));
            }
            Operator::Else => self.begin_else(),
            Operator::End => self.end(),
            Operator::Br { relative_depth } => self.jump(relative_depth),
            Operator::BrIf { relative_depth } => {
                let (condition, next) = (self.pop(), self.builder.create_block());
                let (target, arguments) = self.edge(relative_depth);
                self.builder
                    .ins()
                    .brif(condition, target, &arguments, next, &[]);
                self.begin(next);
            }
            Operator::BrTable { ref targets } => {
                let index = self.pop();
                let depths = std::iter::once(Ok(targets.default())).chain(targets.targets());
                let calls = depths.map_ok(|depth| {
                    let (target, arguments) = self.edge(depth);
                    self.builder.func.dfg.block_call(target, &arguments)
                });
                let calls: Vec<_> = calls.try_collect()?;
                let table = self
                    .builder
                    .create_jump_table(JumpTableData::new(calls[0], &calls[1..]));
                self.builder.ins().br_table(index, table);
                self.dead_depth = Some(0);
            }
            Operator::Return => self.leave(),
            Operator::Unreachable => {
                self.builder.ins().trap(UNREACHABLE);
                self.dead_depth = Some(0);
            }
            _ => return self.access(operator),
        }
        Ok(())
    }

    /// Follows the nesting of dead code, up to where it ends.
    pub fn skip(&mut self, operator: &Operator<'_>, depth: u32) {
        match (operator, depth) {
            (Operator::Block { .. } | Operator::Loop { .. } | Operator::If { .. }, _) => {
                self.dead_depth = Some(depth + 1)
            }
            (Operator::Else, 0) => self.begin_else(),
            (Operator::End, 0) => self.end(),
            (Operator::End, _) => self.dead_depth = Some(depth - 1),
            _ => {}
        }
    }

    fn open(&mut self, result: Option<Type>, is_loop: bool, otherwise: Option<Block>) -> Block {
        let target = self.builder.create_block();
        if let Some(ty) = result {
            self.builder.append_block_param(target, ty);
        }
        self.frames.push(Frame {
            target,
            is_loop,
            is_targeted: false,
            otherwise,
            stack_height: self.stack.len(),
        });
        target
    }

    /// Goes on in a block whose predecessors are all known.
    fn begin(&mut self, block: Block) {
        self.builder.switch_to_block(block);
        self.builder.seal_block(block);
        self.dead_depth = None;
    }

    fn begin_else(&mut self) {
        let frame = self.frames.last_mut().expect("a frame is open");
        let Some(otherwise) = frame.otherwise.take() else {
            return;
        };
        let height = frame.stack_height;
        if self.dead_depth.is_none() {
            self.jump(0);
        }
        self.stack.truncate(height);
        self.begin(otherwise);
    }

    fn end(&mut self) {
        self.begin_else();
        let innermost = self.frames.last().expect("a frame is open");
        let joins = innermost.is_targeted && !innermost.is_loop;
        if joins && self.dead_depth.is_none() {
            self.jump(0);
        }
        let frame = self.frames.pop().expect("a frame is open");
        if frame.is_loop {
            self.builder.seal_block(frame.target);
        } else if joins {
            self.stack.truncate(frame.stack_height);
            self.stack.extend(self.builder.block_params(frame.target));
            self.begin(frame.target);
        }
        if self.frames.is_empty() && self.dead_depth.is_none() {
            self.leave();
        }
    }

    /// The target of a branch, and the result that it carries.
    fn edge(&mut self, depth: u32) -> (Block, Vec<BlockArg>) {
        let frame = self
            .frames
            .iter_mut()
            .nth_back(depth as usize)
            .expect("the module is valid");
        frame.is_targeted = true;
        let (target, is_loop) = (frame.target, frame.is_loop);
        // A loop's head has only the parameters that the builder adds for variables.
        let parameter = self
            .builder
            .block_params(target)
            .first()
            .copied()
            .filter(|_| !is_loop);
        let result = parameter.map(|parameter| {
            self.cast(
                *self.stack.last().expect("the module is valid"),
                self.type_of(parameter),
            )
            .into()
        });
        (target, result.into_iter().collect())
    }

    fn jump(&mut self, depth: u32) {
        let (target, arguments) = self.edge(depth);
        self.builder.ins().jump(target, &arguments);
        self.dead_depth = Some(0);
    }

    fn leave(&mut self) {
        let result = self.return_type().map(|ty| self.pop_as(ty));
        self.builder.ins().return_(result.as_slice());
        self.dead_depth = Some(0);
    }
}

fn result_type(ty: BlockType) -> Result<Option<Type>> {
    match ty {
        BlockType::Empty => Ok(None),
        BlockType::Type(ty) => Ok(Some(value_type(ty))),
        BlockType::FuncType(_) => bail!("a block with parameters or several results"),
    }
}
