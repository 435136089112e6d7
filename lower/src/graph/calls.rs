//! Moves values to and from the places that a calling convention gives them.

use super::{Area, Graph, Kind, Node, Operation};
use cranelift_codegen::ir::{AbiParam, ArgumentExtension, ArgumentPurpose};
use cranelift_codegen::isa::CallConv;
use powerlift_isa::mir::{Call, Callee, Clobbers, NONE, Span, SymbolUse};
use powerlift_isa::types::{I64, I64X2, I128, byte_count, fixed, is_machine_integer};
use powerlift_isa::{
    Arch, BareIntegers, Binding, Layout, Location, Op, Part, Passing, PhysReg, Routine, Symbol,
    Type, pseudo,
};

/// An instruction with operands in fixed registers. A `result` node follows it for each that it defines.
#[derive(Clone, Copy)]
pub(crate) struct Bound {
    pub(crate) op: Op,
    pub(crate) operands: Span,
    pub(crate) results: Span,
    pub(crate) clobbers: Clobbers,
    pub(crate) call: u32,
}

/// The arguments or the results of a signature, and their places.
#[derive(Clone, Copy)]
pub(crate) struct Marshal<'a> {
    pub(crate) values: &'a [AbiParam],
    parts: Span,
    pub(crate) stack_size: u64,
}

/// A call whose arguments are in place.
#[derive(Clone, Copy)]
pub(crate) struct Outgoing<'a> {
    pub(crate) bound: Bound,
    pub(crate) results: Marshal<'a>,
    pub(crate) return_area: Node,
}

impl Graph {
    /// Finds places for a signature's arguments and results. They are valid until the next signature's.
    pub(crate) fn lay_out<'a>(
        &mut self,
        convention: CallConv,
        arguments: &'a [AbiParam],
        results: &'a [AbiParam],
        is_foreign: bool,
    ) -> [Marshal<'a>; 2] {
        let abi = self.target.abi();
        let mut marshal = |values: &'a [AbiParam], is_results, has_return_area| {
            let start = self.parts.len();
            let mut layout = Layout {
                convention,
                is_results,
                has_return_area,
                is_foreign: is_foreign && !is_results,
                parts: &mut self.parts,
                stack_size: 0,
            };
            if !values.is_empty() || has_return_area || layout.is_foreign {
                abi.lay_out(&mut layout, values);
            }
            let stack_size = layout.stack_size;
            Marshal {
                values,
                parts: Span::since(start, &self.parts),
                stack_size,
            }
        };
        let results = marshal(results, true, false);
        [marshal(arguments, false, results.stack_size != 0), results]
    }

    /// Forgets every layout.
    pub(crate) fn clear_layouts(&mut self) {
        self.parts.clear();
    }

    /// The register of a whole argument, if it has one.
    pub(crate) fn register_of(&self, marshal: &Marshal<'_>, index: usize) -> Option<PhysReg> {
        self.parts[marshal.parts]
            .iter()
            .find_map(|part| match *part {
                Part {
                    value,
                    passing: Passing::Whole,
                    location: Location::Register(register),
                } if value as usize == index => Some(register),
                _ => None,
            })
    }

    /// Stores what goes on the stack, from `stack`, and returns the operands for the rest.
    pub(crate) fn send(
        &mut self,
        marshal: &Marshal<'_>,
        values: &[Node],
        stack: Node,
        return_area: Node,
    ) -> Span {
        // A struct's copy may be a call, which has operands of its own.
        let first = self.results.len();
        for at in marshal.parts.range() {
            let part = self.parts[at];
            let node = match part.passing {
                Passing::ReturnArea => return_area,
                _ => self.piece(
                    part,
                    &marshal.values[part.value as usize],
                    values[part.value as usize],
                    stack,
                ),
            };
            match part.location {
                Location::Register(_) => self.results.push(node),
                Location::Stack(_) if node == Node::NONE => {}
                Location::Stack(offset) => {
                    _ = self.store(self.type_of(node), node, stack, offset.into())
                }
            }
        }
        let (start, mut next) = (self.operands.len(), first);
        for at in marshal.parts.range() {
            if let Location::Register(register) = self.parts[at].location {
                self.add_operand(self.results[next], register);
                next += 1;
            }
        }
        self.results.truncate(first);
        Span::since(start, &self.operands)
    }

    #[inline]
    pub(crate) fn add_operand(&mut self, node: Node, register: PhysReg) {
        self[node].uses += 1;
        self.operands.push((node, register));
    }

    /// What goes in the part's place, or none if that has been filled already.
    #[inline]
    fn piece(&mut self, part: Part, parameter: &AbiParam, value: Node, stack: Node) -> Node {
        let ty = self.type_of(value);
        let size = match parameter.purpose {
            ArgumentPurpose::StructArgument(size) => i64::from(size),
            _ => 0,
        };
        match (part.passing, part.location) {
            (Passing::Whole, _) if ty != I64 && is_machine_integer(ty) => {
                match self.extension_of(parameter) {
                    ArgumentExtension::Uext => self.uextend(I64, value),
                    ArgumentExtension::Sext => self.sextend(I64, value),
                    ArgumentExtension::None => value,
                }
            }
            (Passing::Bits, Location::Register(_)) => self.bitcast(integer_of_size(ty), value),
            (Passing::Half(half), _) if ty == I128 => {
                self[value].operation.operands[usize::from(half)]
            }
            (Passing::Half(half), _) => {
                let lanes = self.bitcast(I64X2, value);
                self.extractlane(I64, lanes, half.into())
            }
            (Passing::StructWord(offset), _) if i64::from(offset) + 8 <= size => {
                self.load(I64, value, offset.into())
            }
            (Passing::StructWord(offset), _) => {
                let (word, rest) = (self.temporary_slot(8), self.offset_by(value, offset.into()));
                self.copy_memory(word, rest, size - i64::from(offset), false);
                self.load(I64, word, 0)
            }
            (Passing::StructRest(offset), Location::Stack(at)) => {
                let (to, rest) = (
                    self.offset_by(stack, at.into()),
                    self.offset_by(value, offset.into()),
                );
                self.copy_memory(to, rest, size - i64::from(offset), false);
                Node::NONE
            }
            (Passing::StructCopy, _) => {
                let copy = self.temporary_slot(size);
                self.copy_memory(copy, value, size, false);
                copy
            }
            _ => value,
        }
    }

    fn extension_of(&self, parameter: &AbiParam) -> ArgumentExtension {
        match (parameter.extension, self.target.settings.bare_integers) {
            (ArgumentExtension::None, BareIntegers::Signed) if self.target.arch == Arch::Ppc64 => {
                ArgumentExtension::Sext
            }
            (ArgumentExtension::None, BareIntegers::Unsigned)
                if self.target.arch == Arch::Ppc64 =>
            {
                ArgumentExtension::Uext
            }
            (declared, _) => declared,
        }
    }

    pub(crate) fn offset_by(&mut self, address: Node, offset: i64) -> Node {
        let offset = self.number(I64, offset);
        self.iadd(I64, address, offset)
    }

    /// Adds the node for `bound`.
    pub(crate) fn add_bound(&mut self, bound: Bound) {
        self.bounds.push(bound);
        self.push(Operation::new(Kind::Bound, I64, &[]).with_bits(self.bounds.len() as i64 - 1));
        if bound.op == pseudo::op::CALL {
            // Making a value again is cheaper than keeping it across a call.
            self.reusable_from = self.next();
        }
    }

    /// Adds a result to the latest bound node, which only its other results may follow.
    pub(crate) fn add_result(
        &mut self,
        ty: Type,
        register: PhysReg,
        extension: ArgumentExtension,
    ) -> Node {
        let results = &mut self
            .bounds
            .last_mut()
            .expect("there is a bound node")
            .results;
        if results.is_empty() {
            results.start = self.result_registers.len() as u32;
        }
        self.result_registers.push(register);
        results.end = self.result_registers.len() as u32;
        // AAPCS64 leaves the upper bits to the receiver.
        let trusted = if self.target.arch == Arch::Ppc64 {
            extension
        } else {
            ArgumentExtension::None
        };
        self.push(Operation::new(Kind::Result, ty, &[]).with_lane(trusted as i64))
    }

    /// Takes values from the latest bound node and from the stack, and adds them to `self.results`.
    ///
    /// Returns the address of the return area, if that is among them.
    pub(crate) fn receive(
        &mut self,
        marshal: &Marshal<'_>,
        stack: impl Fn(&mut Self) -> Node,
    ) -> Node {
        let mut register_node = self.next();
        let type_of = |part: Part| match part.passing {
            Passing::Whole | Passing::Packed => {
                fixed(marshal.values[part.value as usize].value_type)
            }
            Passing::Bits if matches!(part.location, Location::Stack(_)) => {
                fixed(marshal.values[part.value as usize].value_type)
            }
            Passing::Bits => integer_of_size(fixed(marshal.values[part.value as usize].value_type)),
            _ => I64,
        };
        for at in marshal.parts.range() {
            let part = self.parts[at];
            if let Location::Register(register) = part.location {
                let declared = marshal
                    .values
                    .get(part.value as usize)
                    .filter(|_| part.passing == Passing::Whole);
                self.add_result(
                    type_of(part),
                    register,
                    declared.map_or(ArgumentExtension::None, |value| value.extension),
                );
            }
        }

        let (first, mut return_area) = (self.results.len(), Node::NONE);
        self.results
            .resize(first + marshal.values.len(), Node::NONE);
        for at in marshal.parts.range() {
            let part = self.parts[at];
            let node = match (part.location, part.passing) {
                (Location::Register(_), _) => {
                    register_node += 1;
                    Node(register_node - 1)
                }
                (Location::Stack(offset), Passing::StructRest(skipped)) => {
                    let base = stack(self);
                    self.offset_by(base, i64::from(offset) - i64::from(skipped))
                }
                (Location::Stack(offset), _) => {
                    let base = stack(self);
                    self.load(type_of(part), base, offset.into())
                }
            };
            if part.passing == Passing::ReturnArea {
                return_area = node;
            } else {
                let index = part.value as usize;
                self.results[first + index] = self.assemble(
                    part,
                    &marshal.values[index],
                    self.results[first + index],
                    node,
                );
            }
        }
        // An empty struct has no parts, but it has an address.
        for index in first..self.results.len() {
            if self.results[index] == Node::NONE {
                self.results[index] = self.temporary_slot(0);
            }
        }
        return_area
    }

    /// A value after one more of its parts has arrived.
    #[inline]
    fn assemble(&mut self, part: Part, parameter: &AbiParam, so_far: Node, piece: Node) -> Node {
        match (part.passing, parameter.purpose) {
            (Passing::Bits, _) => self.bitcast(fixed(parameter.value_type), piece),
            (Passing::Half(1), _) => self.iconcat(I128, so_far, piece),
            (Passing::StructWord(offset), ArgumentPurpose::StructArgument(size)) => {
                let home = if offset == 0 {
                    self.temporary_slot(size.next_multiple_of(8).into())
                } else {
                    so_far
                };
                self.store(I64, piece, home, offset.into());
                home
            }
            // The words that came in registers join the rest.
            (Passing::StructRest(skipped @ 1..), _) => {
                self.copy_memory(piece, so_far, skipped.into(), false);
                piece
            }
            _ => piece,
        }
    }

    /// Puts the arguments of a call in place. An indirect one goes to `address`.
    pub(crate) fn prepare_call<'a>(
        &mut self,
        callee: Callee,
        convention: CallConv,
        [arguments, results]: [Marshal<'a>; 2],
        values: &[Node],
        address: Node,
        own_return_area: Option<Node>,
    ) -> Outgoing<'a> {
        let abi = self.target.abi();
        let popped = if convention == CallConv::Tail {
            arguments.stack_size
        } else {
            0
        };
        let spare_header = if popped == 0 { 0 } else { abi.frame_header };
        self.outgoing_size = self
            .outgoing_size
            .max(arguments.stack_size + u64::from(spare_header));
        let return_area = match own_return_area {
            Some(own) => own,
            None if results.stack_size != 0 => self.temporary_slot(results.stack_size as i64),
            None => Node::NONE,
        };
        let stack = if arguments.stack_size == 0 {
            Node::NONE
        } else {
            self.stack_addr(I64, Area::OUTGOING, 0)
        };
        let mut operands = self.send(&arguments, values, stack, return_area);
        if address != Node::NONE {
            self.add_operand(address, abi.callee);
            operands.end += 1;
        }
        self.function.calls.push(Call {
            callee,
            convention,
            popped: popped as u32,
            is_patchable: false,
            handlers: Span::default(),
            stack_map: Span::default(),
        });
        let bound = Bound {
            op: pseudo::op::CALL,
            operands,
            results: Span::default(),
            clobbers: abi.clobbers(convention),
            call: self.function.calls.len() as u32 - 1,
        };
        Outgoing {
            bound,
            results,
            return_area,
        }
    }

    /// Calls a function of the C runtime whose prototype is known.
    pub(crate) fn call_runtime(&mut self, symbol: Symbol, result: Type, values: &[Node]) -> Node {
        let parameters: [AbiParam; 3] = std::array::from_fn(|index| AbiParam {
            // Only narrow integers heed it.
            extension: ArgumentExtension::Sext,
            ..AbiParam::new(self.type_of(values[index.min(values.len() - 1)]))
        });
        let results = [AbiParam::new(result)];
        let marshals = self.lay_out(
            CallConv::SystemV,
            &parameters[..values.len()],
            &results,
            false,
        );
        let callee = Callee::Direct(SymbolUse {
            symbol,
            binding: Binding::Import,
        });
        let call = self.trapping(None, |graph| {
            graph.prepare_call(
                callee,
                CallConv::SystemV,
                marshals,
                values,
                Node::NONE,
                None,
            )
        });
        self.add_bound(call.bound);
        self.receive(&call.results, |_| Node::NONE);
        self.results.pop().expect("it has a result")
    }

    #[allow(dead_code)]
    pub(super) fn call1(&mut self, routine: Routine, result: Type, x: Node) -> Node {
        self.call_runtime(Symbol::Routine(routine), result, &[x])
    }

    pub(super) fn call2(&mut self, routine: Routine, result: Type, x: Node, y: Node) -> Node {
        self.call_runtime(Symbol::Routine(routine), result, &[x, y])
    }

    pub(super) fn call3(
        &mut self,
        routine: Routine,
        result: Type,
        x: Node,
        y: Node,
        z: Node,
    ) -> Node {
        self.call_runtime(Symbol::Routine(routine), result, &[x, y, z])
    }
}

impl Bound {
    /// One that is no call, and clobbers nothing.
    pub(crate) fn plain(op: Op, operands: Span) -> Self {
        Self {
            op,
            operands,
            results: Span::default(),
            clobbers: Clobbers::default(),
            call: NONE,
        }
    }
}

fn integer_of_size(ty: Type) -> Type {
    Type::int_with_byte_size(byte_count(ty) as u16).expect("sizes are powers of two")
}
