//! Adds the checks that let another thread interrupt running code.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{AbiParam, Function, InstBuilder, MemFlagsData, Signature};
use cranelift_codegen::isa::CallConv;

/// Tests the flag at `address` on entry and in every cycle, and calls the handler after it if it is set.
pub(crate) fn insert_checks(function: &mut Function, address: u64) {
    // Every cycle has an edge to a block that does not come later.
    let (mut seen, mut checked) = (EntitySet::new(), EntitySet::new());
    checked.extend(function.layout.entry_block());
    for block in function.layout.blocks() {
        seen.insert(block);
        checked.extend(
            function
                .block_successors(block)
                .filter(|&successor| seen.contains(successor)),
        );
    }

    let mut signature = Signature::new(CallConv::SystemV);
    signature.params.push(AbiParam::new(I64));
    let signature = function.import_signature(signature);
    let mut cursor = FuncCursor::new(function);
    for block in checked.iter() {
        let [rest, handling] = [(); 2].map(|()| cursor.func.dfg.make_block());
        let layout = &mut cursor.func.layout;
        let Some(first) = layout.first_inst(block) else {
            continue;
        };
        layout.split_block(rest, first);
        layout.append_block(handling);
        layout.set_cold(handling);

        cursor.goto_bottom(block);
        let words = cursor.ins().iconst(I64, address as i64);
        let flag = cursor.ins().load(I64, MemFlagsData::trusted(), words, 0);
        cursor.ins().brif(flag, handling, &[], rest, &[]);
        cursor.goto_bottom(handling);
        let handler = cursor.ins().load(I64, MemFlagsData::trusted(), words, 8);
        cursor.ins().call_indirect(signature, handler, &[words]);
        cursor.ins().jump(rest, &[]);
    }
}
