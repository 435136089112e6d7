//! Reads a function's entry and returns, its calls, and the symbols that it names.

use super::Reader;
use crate::graph::{Area, Bound, Kind, Marshal, Node, Operation, Outgoing};
use crate::plan::Role;
use crate::{MAX_ARGUMENTS, Result, refuse};
use cranelift_codegen::ir::{
    self, AbiParam, ArgumentExtension, ArgumentPurpose, ExceptionTableItem, ExternalName,
    GlobalValueData, InstructionData as Data, Opcode, Signature, Value,
};
use cranelift_codegen::isa::CallConv;
use powerlift_isa::mir::{Call, Callee, Clobbers, Handler, NONE, Span, SymbolUse};
use powerlift_isa::types::{F128, I32, I64, byte_count, fixed, is_machine_integer};
use powerlift_isa::{Arch, BareIntegers, Binding, Origin, Placement, RegSet, Symbol, pseudo};

impl<'a> Reader<'a> {
    pub(super) fn symbol(&self, name: &ExternalName) -> Result<SymbolUse> {
        let imported = |symbol| {
            Ok(SymbolUse {
                symbol,
                binding: Binding::Import,
            })
        };
        match *name {
            ExternalName::User(reference) => {
                let ir::UserExternalName { namespace, index } =
                    self.source.params.user_named_funcs()[reference];
                let symbol = Symbol::User { namespace, index };
                Ok(SymbolUse {
                    symbol,
                    binding: (self.scope.binding)(symbol),
                })
            }
            ExternalName::LibCall(call) => imported(Symbol::LibCall(call)),
            ExternalName::KnownSymbol(known) => imported(Symbol::Known(known)),
            ExternalName::TestCase(ref name) => refuse(
                self.graph.origin,
                format!("{name} has not been declared in a module"),
            ),
        }
    }

    pub(super) fn read_symbol(&mut self, opcode: Opcode, global: ir::GlobalValue) -> Result<Node> {
        let GlobalValueData::Symbol { name, offset, .. } = &self.source.global_values[global]
        else {
            return refuse(
                self.graph.origin,
                format!("`{opcode}` needs a symbol, which {global} is not"),
            );
        };
        let used = self.symbol(name)?;
        let address = if opcode == Opcode::TlsValue {
            self.thread_local(used)?
        } else {
            self.graph.address_of(used)
        };
        Ok(self.graph.offset_by(address, offset.bits()))
    }

    fn thread_local(&mut self, used: SymbolUse) -> Result<Node> {
        let settings = &self.graph.target.settings;
        if settings.placement == Placement::Memory {
            return refuse(
                self.graph.origin,
                "`tls_value` needs a linker, and works only in objects",
            );
        } else if !settings.has_thread_locals {
            return refuse(
                self.graph.origin,
                "`tls_value` needs the setting `tls_model=elf_gd`",
            );
        }
        const ADDRESS: &[AbiParam] = &[AbiParam {
            value_type: I64,
            purpose: ArgumentPurpose::Normal,
            extension: ArgumentExtension::None,
        }];
        let marshals = self.graph.lay_out(CallConv::SystemV, &[], ADDRESS, false);
        let mut call = self.graph.prepare_call(
            Callee::ThreadLocal(used),
            CallConv::SystemV,
            marshals,
            &[],
            Node::NONE,
            None,
        );
        if self.graph.target.arch == Arch::Aarch64 {
            // A descriptor's function keeps all but its result.
            let result = self.graph.register_of(&call.results, 0);
            call.bound.clobbers = Clobbers {
                whole: result.into_iter().collect(),
                upper_half: RegSet::EMPTY,
            };
        }
        self.graph.add_bound(call.bound);
        self.graph.receive(&call.results, |_| Node::NONE);
        Ok(self.graph.results.pop().expect("it has a result"))
    }

    #[inline]
    fn lay_out(&mut self, signature: &'a Signature, is_foreign: bool) -> Result<[Marshal<'a>; 2]> {
        let origin = self.graph.origin;
        if signature.call_conv == CallConv::Winch {
            return refuse(origin, "the `winch` convention belongs to another compiler");
        } else if signature.params.len().max(signature.returns.len()) > MAX_ARGUMENTS {
            return refuse(
                origin,
                format!(
                    "a signature has more than the limit of {MAX_ARGUMENTS} arguments or results"
                ),
            );
        }
        for value in signature.params.iter().chain(&signature.returns) {
            if value.value_type.index() > F128.index() {
                self.vector_type(value.value_type)?;
            }
        }
        let marshals = self.graph.lay_out(
            signature.call_conv,
            &signature.params,
            &signature.returns,
            is_foreign,
        );
        if marshals[1].stack_size != 0 && !self.graph.target.settings.allows_return_area {
            return refuse(
                origin,
                "results that do not fit in registers need the setting `enable_multi_ret_implicit_sret`",
            );
        } else if marshals[0].stack_size > crate::MAX_FRAME_SIZE {
            return refuse(origin, "its frame would pass the limit of 1 GiB");
        }
        Ok(marshals)
    }

    /// Refuses to give C a narrow integer that it would expect extended, without knowing how.
    fn check_extensions(
        &self,
        signature: &Signature,
        values: &[AbiParam],
        describe: impl Fn(usize) -> String,
    ) -> Result<()> {
        let target = &self.graph.target;
        if target.arch != Arch::Ppc64
            || signature.call_conv != CallConv::SystemV
            || target.settings.bare_integers != BareIntegers::Refuse
        {
            return Ok(());
        }
        let is_bare = |value: &AbiParam| {
            is_machine_integer(value.value_type)
                && value.value_type != I64
                && value.extension == ArgumentExtension::None
        };
        match values.iter().position(is_bare) {
            None => Ok(()),
            Some(index) => refuse(
                self.graph.origin,
                format!(
                    "{} is an {} with neither `sext` nor `uext`, and C on POWER expects it extended by its signedness; \
                    add one to the signature, or say that all bare integers are signed or unsigned \
                    (`bare_integers` on the builder, `--bare-integers` on the command line)",
                    describe(index + 1),
                    values[index].value_type,
                ),
            ),
        }
    }

    pub(super) fn read_entry(&mut self, block: ir::Block) -> Result<()> {
        let signature = &self.source.signature;
        if self.scope.exported {
            self.check_extensions(signature, &signature.returns, |number| {
                format!("result {number}")
            })?;
        }
        let [arguments, results] = self.lay_out(signature, false)?;
        let frame = &mut self.graph.function.frame;
        frame.convention = signature.call_conv;
        frame.popped = if signature.call_conv == CallConv::Tail {
            arguments.stack_size as u32
        } else {
            0
        };
        self.graph
            .add_bound(Bound::plain(pseudo::op::BIND, Span::default()));
        let return_area = self
            .graph
            .receive(&arguments, |graph| graph.stack_addr(I64, Area::INCOMING, 0));
        self.own_results = Some((results, return_area));
        self.define_results(self.dfg.block_params(block));
        self.source
            .stack_limit
            .map_or(Ok(()), |limit| self.read_stack_limit(limit, &arguments))
    }

    fn define_results(&mut self, values: &[Value]) {
        for (index, &value) in values.iter().enumerate() {
            self.define(value, self.graph.results[index]);
        }
        self.graph.results.clear();
    }

    fn read_stack_limit(
        &mut self,
        mut global: ir::GlobalValue,
        arguments: &Marshal<'_>,
    ) -> Result<()> {
        // The verifier does not check that it is declared.
        let globals = &self.source.global_values;
        while let Some(&GlobalValueData::Load { base, offset, .. }) = globals.get(global) {
            self.graph.function.stack_limit_loads.push(offset.into());
            global = base;
        }
        self.graph.function.stack_limit_loads.reverse();
        let context = self
            .source
            .signature
            .special_param_index(ArgumentPurpose::VMContext);
        let register = context.and_then(|index| self.graph.register_of(arguments, index));
        if register.is_none() || globals.get(global) != Some(&GlobalValueData::VMContext) {
            return refuse(
                Origin::NONE,
                "its `stack_limit` is not a chain of loads from a `vmctx` that arrives in a register",
            );
        }
        self.graph.function.frame.stack_limit = register;
        Ok(())
    }

    /// Calls `with` on the nodes of `values`.
    #[inline]
    fn with_nodes<T>(&mut self, values: &[Value], with: impl FnOnce(&mut Self, &[Node]) -> T) -> T {
        let mut nodes = std::mem::take(&mut self.tables.arguments);
        nodes.clear();
        nodes.extend(values.iter().map(|&value| self.node(value)));
        let made = with(self, &nodes);
        self.tables.arguments = nodes;
        made
    }

    pub(super) fn read_return(&mut self, values: &[Value]) -> Result<()> {
        let (results, area) = self.own_results.expect("the entry is read first");
        let operands = self.with_nodes(values, |this, nodes| {
            this.graph.send(&results, nodes, area, Node::NONE)
        });
        self.graph
            .add_bound(Bound::plain(pseudo::op::LEAVE, operands));
        Ok(())
    }

    #[inline(never)]
    pub(super) fn read_call(&mut self, inst: ir::Inst, data: &Data) -> Result<()> {
        let dfg = self.dfg;
        let signature = &dfg.signatures[dfg.call_signature(inst).expect("it is a call")];
        let declared = match *data {
            Data::Call { func_ref, .. } | Data::TryCall { func_ref, .. } => {
                Some(&dfg.ext_funcs[func_ref])
            }
            _ => None,
        };
        let callee = declared.map_or(Ok(Callee::Indirect), |declared| {
            self.symbol(&declared.name).map(Callee::Direct)
        })?;
        let values = data.arguments(&dfg.value_lists);
        if let (
            Opcode::Call,
            Callee::Direct(SymbolUse {
                symbol: Symbol::LibCall(call),
                ..
            }),
            &[to, operand, length],
        ) = (data.opcode(), callee, values)
        {
            let (nodes, results) = (
                [to, operand, length].map(|value| self.node(value)),
                dfg.inst_results(inst),
            );
            let returns_destination =
                results.len() <= 1 && results.iter().all(|&result| dfg.value_type(result) == I64);
            if returns_destination
                && dfg.user_stack_map_entries(inst).is_none()
                && self.graph.inline_libcall(call, nodes)
            {
                results
                    .iter()
                    .for_each(|&result| self.define(result, nodes[0]));
                return Ok(());
            }
        }

        // `fast` has C's layout and is the default in text, so an import of it may well be C's.
        let may_be_c = signature.call_conv == CallConv::SystemV
            || signature.call_conv == CallConv::Fast && declared.is_some();
        let is_foreign = may_be_c && self.may_be_foreign(callee, signature)?;
        let marshals = self.lay_out(signature, is_foreign)?;
        let is_tail = data.opcode().is_return();
        let own_return_area = self.own_results.map(|(_, area)| area).filter(|_| is_tail);
        let mut call = self.with_nodes(values, |this, nodes| {
            let (address, nodes) = match declared {
                Some(_) => (Node::NONE, nodes),
                None => (this.graph.uextend(I64, nodes[0]), &nodes[1..]),
            };
            this.graph.prepare_call(
                callee,
                signature.call_conv,
                marshals,
                nodes,
                address,
                own_return_area,
            )
        });
        let stack_map = self.read_stack_map(inst)?;
        let record = self.record(&call);
        record.is_patchable = declared.is_some_and(|declared| declared.patchable);
        record.stack_map = stack_map;

        if is_tail {
            (call.bound.op, call.bound.clobbers) = (pseudo::op::TAIL_CALL, Clobbers::default());
        } else if let Some(table) = data.exception_table() {
            self.record(&call).handlers = self.read_handlers(table);
            call.bound.clobbers = self
                .graph
                .target
                .abi()
                .clobbers_on_throw(signature.call_conv);
            let resume = self.graph.function.edges
                [self.graph.function.blocks[self.block].edges.start as usize]
                .to;
            if call.return_area != Node::NONE {
                self.tables.return_areas.push((resume, call.return_area));
            }
        }
        self.graph.add_bound(call.bound);
        if !data.opcode().is_terminator() && !signature.returns.is_empty() {
            self.graph.receive(&call.results, |_| call.return_area);
            self.define_results(dfg.inst_results(inst));
        }
        Ok(())
    }

    fn record(&mut self, call: &Outgoing<'_>) -> &mut Call {
        &mut self.graph.function.calls[call.bound.call as usize]
    }

    /// Whether the callee may be C whose prototype is unknown.
    fn may_be_foreign(&self, callee: Callee, signature: &Signature) -> Result<bool> {
        let name = match callee {
            Callee::Direct(SymbolUse {
                symbol: symbol @ Symbol::User { .. },
                binding: Binding::Import,
            }) => Some(symbol),
            Callee::Indirect => None,
            _ => return Ok(false),
        };
        self.check_extensions(signature, &signature.params, |number| match name {
            Some(symbol) => format!("parameter {number} of `{}`", (self.scope.name)(symbol)),
            None => format!("parameter {number} of a call through a pointer"),
        })?;
        Ok(true)
    }

    /// Offsets count from the first stack slot until the frame is laid out.
    #[inline]
    fn read_stack_map(&mut self, inst: ir::Inst) -> Result<Span> {
        let start = self.graph.function.stack_maps.len();
        for entry in self.dfg.user_stack_map_entries(inst).unwrap_or_default() {
            // The verifier does not look at stack maps.
            let end = i64::from(entry.offset) + byte_count(fixed(entry.ty));
            let slot = self.source.sized_stack_slots.get(entry.slot);
            let Some(slot) = slot.filter(|slot| end <= slot.size.into()) else {
                let (ty, slot, offset) = (entry.ty, entry.slot, entry.offset);
                let message = format!(
                    "the stack map's {ty} at {slot}+{offset} is not inside a declared slot"
                );
                return refuse(self.graph.origin, message);
            };
            if slot.align_shift > 4 {
                return refuse(
                    self.graph.origin,
                    "a slot in a stack map cannot be aligned to more than 16 bytes",
                );
            }
            let offset = self.slot_offset(entry.slot.as_u32() as usize) + i64::from(entry.offset);
            self.graph
                .function
                .stack_maps
                .push((entry.ty, offset as u32));
        }
        Ok(Span::since(start, &self.graph.function.stack_maps))
    }

    fn read_handlers(&mut self, table: ir::ExceptionTable) -> Span {
        let (start, mut edge) = (self.graph.function.handlers.len(), 0);
        for item in self.dfg.exception_tables[table].items() {
            edge += u32::from(!matches!(item, ExceptionTableItem::Context(_)));
            let handler = match item {
                ExceptionTableItem::Tag(tag, _) => Handler::Catch(Some(tag), edge),
                ExceptionTableItem::Default(_) => Handler::Catch(None, edge),
                ExceptionTableItem::Context(value) => {
                    let (context, slot) = (self.node(value), self.graph.temporary_slot(16));
                    self.graph
                        .store(self.graph.type_of(context), context, slot, 0);
                    Handler::Context(self.graph.bits_of(slot) as u32)
                }
            };
            self.graph.function.handlers.push(handler);
        }
        Span::since(start, &self.graph.function.handlers)
    }

    pub(super) fn read_resume(&mut self, call: ir::Inst) -> Result<()> {
        self.graph.origin = Origin::of(call);
        let signature = &self.dfg.signatures[self.dfg.call_signature(call).expect("it is a call")];
        let [_, results] = self.lay_out(signature, false)?;
        let areas = &mut self.tables.return_areas;
        let area = areas
            .iter()
            .rposition(|&(block, _)| block as usize == self.block);
        let area = area.map_or(Node::NONE, |index| areas.remove(index).1);
        self.graph
            .add_bound(Bound::plain(pseudo::op::BIND, Span::default()));
        self.graph.receive(&results, |_| area);
        Ok(())
    }

    pub(super) fn read_handler(&mut self, call: ir::Inst) {
        self.graph.origin = Origin::of(call);
        self.graph.push(Operation::new(Kind::LandingPad, I32, &[]));
        self.graph
            .add_bound(Bound::plain(pseudo::op::BIND, Span::default()));
        for register in self.graph.target.abi().payloads {
            let payload = self
                .graph
                .add_result(I64, register, ArgumentExtension::None);
            self.graph.results.push(payload);
        }
    }

    /// The address of handler `index` of the `try_call` that ends `block`.
    pub(super) fn handler_address(&mut self, block: ir::Block, index: i64) -> Result<Node> {
        if self.tables.positions.is_empty() {
            self.tables.positions.resize(self.dfg.num_blocks(), NONE);
            for (role, position) in self.tables.plan.roles.iter().zip(0..) {
                if let Role::Source(block) = role {
                    self.tables.positions[block.as_u32() as usize] = position;
                }
            }
        }
        let function = &self.graph.function;
        // A call that never runs has no handlers to go to.
        let Some(block) = function
            .blocks
            .get(self.tables.positions[block.as_u32() as usize] as usize)
        else {
            return Ok(self.graph.number(I64, 0));
        };
        let handler = function.edges[block.edges].get((index as usize).wrapping_add(1));
        match handler
            .filter(|edge| matches!(self.tables.plan.roles[edge.to as usize], Role::Handler(_)))
        {
            Some(edge) => Ok(self.graph.block_address(I64, edge.to.into())),
            None => refuse(
                self.graph.origin,
                format!("that block has no handler {index}"),
            ),
        }
    }
}
