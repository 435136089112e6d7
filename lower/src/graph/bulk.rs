//! Fills and copies memory of a constant length, without a call.

use super::{Graph, Node};
use cranelift_codegen::ir::LibCall;
use cranelift_codegen::ir::condcodes::IntCC;
use powerlift_isa::types::{I8, I8X16, I16, I32, I64, I128, byte_count};
use powerlift_isa::{Symbol, Type};

/// The bytes that one trip of a `fill_loop` stores.
pub(crate) const FILL_CHUNK: i64 = 128;
/// The bytes that one trip of a `copy_loop` loads, and then stores.
pub(crate) const COPY_CHUNK: i64 = 64;
/// Up to this length there is no loop.
const STRAIGHT_LIMIT: i64 = 128;
/// Past this length the C library does better.
const INLINE_LIMIT: i64 = 64 << 10;

/// Accesses that cover `length` bytes. The last may overlap the one before it.
fn pieces(length: i64) -> impl Iterator<Item = (Type, i64)> {
    let widest = [I8X16, I64, I32, I16, I8]
        .into_iter()
        .find(|&ty| byte_count(ty) <= length);
    widest.into_iter().flat_map(move |ty| {
        let (size, rest) = (byte_count(ty), length % byte_count(ty));
        let last = [I8, I16, I32, I64, I8X16]
            .into_iter()
            .find(|&ty| rest != 0 && byte_count(ty) >= rest);
        let whole = (0..length / size).map(move |index| (ty, index * size));
        whole.chain(last.map(|ty| (ty, length - byte_count(ty))))
    })
}

impl Graph {
    /// Does what a call of `Memset`, `Memcpy` or `Memmove` would, if that is better done in line.
    pub(crate) fn inline_libcall(
        &mut self,
        call: LibCall,
        [to, operand, length]: [Node; 3],
    ) -> bool {
        let length = self
            .unsigned_constant(length)
            .filter(|length| (0..=INLINE_LIMIT).contains(length));
        let Some(length) = length.filter(|_| self.type_of(to) == I64) else {
            return false;
        };
        match call {
            LibCall::Memset if self.type_of(operand).is_int() => {
                self.fill_memory(to, operand, length)
            }
            LibCall::Memcpy | LibCall::Memmove if self.type_of(operand) == I64 => {
                self.copy_memory(to, operand, length, call == LibCall::Memmove)
            }
            _ => return false,
        }
        true
    }

    fn fill_memory(&mut self, to: Node, value: Node, length: i64) {
        let byte = self.ireduce(I8, value);
        let looped = if length > STRAIGHT_LIMIT {
            length / FILL_CHUNK * FILL_CHUNK
        } else {
            0
        };
        if looped != 0 {
            let (pattern, count) = (
                self.repeated(I8X16, byte),
                self.number(I64, looped / FILL_CHUNK),
            );
            self.fill_loop(I64, to, pattern, count);
        }
        let mut pattern = Node::NONE;
        for (ty, offset) in pieces(length - looped) {
            if pattern == Node::NONE || self.type_of(pattern) != ty {
                pattern = self.repeated(ty, byte);
            }
            self.store(ty, pattern, to, looped + offset);
        }
    }

    fn repeated(&mut self, ty: Type, byte: Node) -> Node {
        match (ty, self.unsigned_constant(byte)) {
            (I8X16, Some(constant)) => self.const128(ty, u128::from_le_bytes([constant as u8; 16])),
            (I8X16, None) => self.splat(ty, byte),
            _ => {
                let (wide, ones) = (
                    self.uextend(ty, byte),
                    self.number(ty, 0x0101_0101_0101_0101),
                );
                self.imul(ty, wide, ones)
            }
        }
    }

    pub(crate) fn copy_memory(
        &mut self,
        mut to: Node,
        mut from: Node,
        length: i64,
        may_overlap: bool,
    ) {
        let mut rest = length;
        if length > INLINE_LIMIT {
            let length = self.number(I64, length);
            self.call_runtime(Symbol::LibCall(LibCall::Memcpy), I64, &[to, from, length]);
            return;
        } else if length > STRAIGHT_LIMIT {
            rest = length % COPY_CHUNK;
            // Where the loop starts, its step, and where the rest is: from the bottom up, or the top down.
            let upwards = [0, COPY_CHUNK, length - rest].map(|value| self.number(I64, value));
            let [start, step, tail] = if may_overlap {
                let (distance, limit) = (self.isub(I64, to, from), self.number(I64, length));
                let is_ahead = self.icmp(I8, IntCC::UnsignedLessThan, distance, limit);
                let downwards =
                    [length - COPY_CHUNK, -COPY_CHUNK, 0].map(|value| self.number(I64, value));
                std::array::from_fn(|index| {
                    self.select(I64, is_ahead, downwards[index], upwards[index])
                })
            } else {
                upwards
            };
            let [first_to, first_from] = [to, from].map(|address| self.iadd(I64, address, start));
            let (addresses, count) = (
                self.iconcat(I128, first_to, first_from),
                self.number(I64, length / COPY_CHUNK),
            );
            self.copy_loop(I64, addresses, step, count);
            [to, from] = [to, from].map(|address| self.iadd(I64, address, tail));
        }
        // Every load comes before any store, which makes an overlap harmless.
        let mut loaded = [Node::NONE; (STRAIGHT_LIMIT / 16) as usize];
        for ((ty, offset), node) in pieces(rest).zip(&mut loaded) {
            *node = self.load(ty, from, offset);
        }
        for ((ty, offset), node) in pieces(rest).zip(loaded) {
            self.store(ty, node, to, offset);
        }
    }
}
