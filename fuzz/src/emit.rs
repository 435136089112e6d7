//! Appends operations and constants of any type to a function.

use crate::Operation;
use crate::bits::{self, FloatLayout};
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::immediates::{Ieee16, Ieee32, Ieee64};
use cranelift_codegen::ir::instructions::InstructionFormat as Format;
use cranelift_codegen::ir::{
    AtomicRmwOp, Function, InstBuilder, InstBuilderBase, InstructionData as Data, MemFlagsData,
    Opcode, Signature, TrapCode, Type, UserFuncName, Value, types,
};
use cranelift_codegen::isa::{CallConv, TargetFrontendConfig};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};

/// What an instruction holds beside its operands. Each format reads only what it needs.
#[derive(Clone, Copy)]
pub struct Immediates {
    /// Which condition, lane, atomic operation or trap code: below [`variants`].
    pub variant: u32,
    /// A constant, or the mask of a shuffle.
    pub bits: u128,
    /// The flags of an access or a bit cast.
    pub flags: MemFlagsData,
    /// The offset of an access.
    pub offset: i32,
}

impl Default for Immediates {
    fn default() -> Self {
        Self {
            variant: 0,
            bits: 0,
            flags: MemFlagsData::new(),
            offset: 0,
        }
    }
}

/// How many values [`Immediates::variant`] has for this operation.
pub fn variants(operation: &Operation) -> u32 {
    match operation.opcode.format() {
        Format::IntCompare => IntCC::all().len() as u32,
        Format::FloatCompare => FloatCC::all().len() as u32,
        Format::AtomicRmw => AtomicRmwOp::all().len() as u32,
        Format::BinaryImm8 | Format::TernaryImm8 => operation.controlling.lane_count(),
        Format::CondTrap | Format::IntAddTrap => 3,
        _ => 1,
    }
}

/// Appends an operation, and returns its results.
pub fn operation(
    builder: &mut FunctionBuilder<'_>,
    operation: &Operation,
    operands: &[Value],
    immediates: Immediates,
) -> Vec<Value> {
    let Operation {
        opcode,
        controlling,
        ..
    } = *operation;
    if matches!(
        opcode,
        Opcode::Iconst | Opcode::F16const | Opcode::F32const | Opcode::F64const
    ) || opcode.format() == Format::UnaryConst
    {
        return vec![constant(builder, operation.results[0], immediates.bits)];
    }
    let dfg = &mut builder.func.dfg;
    let flags = dfg.mem_flags.insert_unchecked(immediates.flags);
    let (variant, offset) = (immediates.variant as usize, immediates.offset.into());
    let (imm, code) = (variant as u8, TrapCode::unwrap_user(1 + variant as u8));
    let data = match (opcode.format(), operands) {
        (Format::NullAry, []) => Data::NullAry { opcode },
        (Format::Unary, &[arg]) => Data::Unary { opcode, arg },
        (Format::Binary, &[x, y]) => Data::Binary {
            opcode,
            args: [x, y],
        },
        (Format::Ternary, &[x, y, z]) => Data::Ternary {
            opcode,
            args: [x, y, z],
        },
        (Format::BinaryImm8, &[arg]) => Data::BinaryImm8 { opcode, arg, imm },
        (Format::TernaryImm8, &[x, y]) => Data::TernaryImm8 {
            opcode,
            args: [x, y],
            imm,
        },
        (Format::Shuffle, &[x, y]) => {
            let imm = dfg
                .immediates
                .push(immediates.bits.to_le_bytes()[..].into());
            Data::Shuffle {
                opcode,
                args: [x, y],
                imm,
            }
        }
        (Format::IntCompare, &[x, y]) => Data::IntCompare {
            opcode,
            args: [x, y],
            cond: IntCC::all()[variant],
        },
        (Format::FloatCompare, &[x, y]) => Data::FloatCompare {
            opcode,
            args: [x, y],
            cond: FloatCC::all()[variant],
        },
        (Format::CondTrap, &[arg]) => Data::CondTrap { opcode, arg, code },
        (Format::IntAddTrap, &[x, y]) => Data::IntAddTrap {
            opcode,
            args: [x, y],
            code,
        },
        (Format::Load, &[arg]) => Data::Load {
            opcode,
            arg,
            flags,
            offset,
        },
        (Format::LoadNoOffset, &[arg]) => Data::LoadNoOffset { opcode, arg, flags },
        (Format::Store, &[x, p]) => Data::Store {
            opcode,
            args: [x, p],
            flags,
            offset,
        },
        (Format::StoreNoOffset, &[x, p]) => Data::StoreNoOffset {
            opcode,
            args: [x, p],
            flags,
        },
        (Format::AtomicCas, &[p, e, x]) => Data::AtomicCas {
            opcode,
            args: [p, e, x],
            flags,
        },
        (Format::AtomicRmw, &[p, x]) => Data::AtomicRmw {
            opcode,
            args: [p, x],
            flags,
            op: AtomicRmwOp::all()[variant],
        },
        _ => unreachable!("{operation} with {} operands", operands.len()),
    };
    let (inst, dfg) = builder.ins().build(data, controlling);
    dfg.inst_results(inst).to_vec()
}

/// Appends a constant. Bits beyond the type's are ignored.
pub fn constant(builder: &mut FunctionBuilder<'_>, ty: Type, bits: u128) -> Value {
    let bits = bits & bits::ones(ty.bits());
    match ty {
        types::F16 => builder.ins().f16const(Ieee16::with_bits(bits as u16)),
        types::F32 => builder.ins().f32const(Ieee32::with_bits(bits as u32)),
        types::F64 => builder.ins().f64const(Ieee64::with_bits(bits as u64)),
        types::I128 => {
            let low = constant(builder, types::I64, bits);
            if bits >> 64 == 0 {
                builder.ins().uextend(ty, low)
            } else if bits::signed(bits, 64) == bits.cast_signed() {
                builder.ins().sextend(ty, low)
            } else {
                let high = constant(builder, types::I64, bits >> 64);
                builder.ins().iconcat(low, high)
            }
        }
        _ if ty.is_int() => builder.ins().iconst(ty, bits as i64),
        _ => {
            let bytes = &bits.to_le_bytes()[..ty.bytes() as usize];
            let handle = builder.func.dfg.constants.insert(bytes.into());
            match ty {
                types::F128 => builder.ins().f128const(handle),
                _ => builder.ins().vconst(ty, handle),
            }
        }
    }
}

/// Clears the sign and payload of each NaN, which CLIF leaves open, and keeps its quiet bit.
pub fn settle_nans(builder: &mut FunctionBuilder<'_>, value: Value) -> Value {
    let ty = builder.func.dfg.value_type(value);
    let mask = constant(
        builder,
        ty,
        bits::from_lanes(ty, |_| FloatLayout::of(ty).quiet_nan()),
    );
    let masked = builder.ins().band(value, mask);
    let is_nan = builder.ins().fcmp(FloatCC::Unordered, value, value);
    if ty.is_vector() {
        let is_nan = builder.ins().bitcast(ty, MemFlagsData::new(), is_nan);
        builder.ins().bitselect(is_nan, masked, value)
    } else {
        builder.ins().select(is_nan, masked, value)
    }
}

/// A function whose entry block is ready for `body`, which is given the parameters.
pub fn function(
    name: &str,
    signature: Signature,
    body: impl FnOnce(&mut FunctionBuilder<'_>, &[Value]),
) -> Function {
    let mut function = Function::with_name_signature(UserFuncName::testcase(name), signature);
    let mut context = FunctionBuilderContext::new();
    let mut builder = FunctionBuilder::new(&mut function, &mut context);
    let entry = builder.create_block();
    builder.append_block_params_for_function_params(entry);
    builder.switch_to_block(entry);
    let params = builder.block_params(entry).to_vec();
    body(&mut builder, &params);
    builder.seal_all_blocks();
    builder.finalize(TargetFrontendConfig {
        default_call_conv: CallConv::SystemV,
        pointer_width: target_lexicon::PointerWidth::U64,
        page_size_align_log2: 16,
    });
    function
}

/// Mixes an i64 into a checksum.
pub fn mix(builder: &mut FunctionBuilder<'_>, sum: Value, word: Value) -> Value {
    let rotated = builder.ins().rotl_imm_u(sum, 7);
    builder.ins().iadd(rotated, word)
}
