//! What each integer opcode does to one lane. Results may have stray upper bits.

use crate::bits::{ones, signed};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{AtomicRmwOp, Opcode, Opcode::*, TrapCode};

/// What `icmp` gives for integers of this width.
pub fn compare(comparison: IntCC, x: u128, y: u128, width: u32) -> bool {
    // Shifted to the top, integers keep their order and lose any bits beyond their width.
    let (x, y) = (x << (128 - width), y << (128 - width));
    let order = match comparison.unsigned() == comparison {
        true => x.cmp(&y),
        false => x.cast_signed().cmp(&y.cast_signed()),
    };
    match comparison.unsigned() {
        IntCC::Equal => order.is_eq(),
        IntCC::NotEqual => order.is_ne(),
        IntCC::UnsignedLessThan => order.is_lt(),
        IntCC::UnsignedLessThanOrEqual => order.is_le(),
        IntCC::UnsignedGreaterThan => order.is_gt(),
        _ => order.is_ge(),
    }
}

/// The nearest signed integer of this width.
pub fn saturate(x: i128, width: u32) -> u128 {
    let most = ones(width - 1).cast_signed();
    x.clamp(!most, most).cast_unsigned()
}

/// The lowest `width` bits, in the other byte order.
pub fn swap_bytes(x: u128, width: u32) -> u128 {
    x.swap_bytes() >> (128 - width)
}

/// The first result, from operands of which the first is `width` bits wide.
pub fn apply(opcode: Opcode, [x, y, z]: [u128; 3], width: u32) -> Result<u128, TrapCode> {
    let (sx, sy) = (signed(x, width), signed(y, width));
    let (amount, unused) = (y as u32 % width, 128 - width);
    let carry = u128::from(z != 0);
    Ok(match opcode {
        Udiv | Sdiv | Urem | Srem if y == 0 => return Err(TrapCode::INTEGER_DIVISION_BY_ZERO),
        Sdiv if x == 1 << (width - 1) && sy == -1 => return Err(TrapCode::INTEGER_OVERFLOW),
        Udiv => x / y,
        Urem => x % y,
        Sdiv => (sx / sy).cast_unsigned(),
        Srem => sx.wrapping_rem(sy).cast_unsigned(),
        Iadd | UaddOverflow | SaddOverflow | UaddOverflowTrap => x.wrapping_add(y),
        Isub | UsubOverflow | SsubOverflow => x.wrapping_sub(y),
        Imul | UmulOverflow | SmulOverflow => x.wrapping_mul(y),
        UaddOverflowCin | SaddOverflowCin => x.wrapping_add(y).wrapping_add(carry),
        UsubOverflowBin | SsubOverflowBin => x.wrapping_sub(y).wrapping_sub(carry),
        Umulhi => high_product(x, y, width, false),
        Smulhi => high_product(x, y, width, true),
        SqmulRoundSat => saturate((sx * sy + (1 << (width - 2))) >> (width - 1), width),
        Ineg => x.wrapping_neg(),
        Iabs => sx.unsigned_abs(),
        Smin => sx.min(sy).cast_unsigned(),
        Smax => sx.max(sy).cast_unsigned(),
        Umin => x.min(y),
        Umax => x.max(y),
        AvgRound => (x + y).div_ceil(2),
        UaddSat => (x + y).min(ones(width)),
        UsubSat => x.saturating_sub(y),
        SaddSat => saturate(sx + sy, width),
        SsubSat => saturate(sx - sy, width),
        Band => x & y,
        Bor => x | y,
        Bxor => x ^ y,
        Bnot => !x,
        Bitselect => x & y | !x & z,
        Blendv if sx < 0 => y,
        Blendv => z,
        Ishl => x << amount,
        Ushr => x >> amount,
        Sshr => (sx >> amount).cast_unsigned(),
        Rotl => x << amount | x.unbounded_shr(width - amount),
        Rotr => x >> amount | x.unbounded_shl(width - amount),
        Bitrev => x.reverse_bits() >> unused,
        Bswap => swap_bytes(x, width),
        Clz => (x.leading_zeros() - unused).into(),
        Cls => ((sx ^ (sx >> 127)).leading_zeros() - unused - 1).into(),
        Ctz => x.trailing_zeros().min(width).into(),
        Popcnt => x.count_ones().into(),
        Bmask => u128::from(x != 0).wrapping_neg(),
        Ireduce | Uextend | Isplit | Splat => x,
        Sextend => sx.cast_unsigned(),
        Iconcat => x | y << width,
        _ => unreachable!("{opcode} is not an integer operation"),
    })
}

/// Whether the true result of an addition, subtraction or multiplication is not `result`.
pub fn overflows(opcode: Opcode, [x, y, z]: [u128; 3], result: u128, width: u32) -> bool {
    let is_negative = |bits| signed(bits, width) < 0;
    match opcode {
        UaddOverflow | UaddOverflowCin | UaddOverflowTrap => result < x || result == x && z != 0,
        UsubOverflow | UsubOverflowBin => x < y || x == y && z != 0,
        SaddOverflow | SaddOverflowCin => is_negative(!(x ^ y) & (x ^ result)),
        SsubOverflow | SsubOverflowBin => is_negative((x ^ y) & (x ^ result)),
        UmulOverflow => high_product(x, y, width, false) != 0,
        SmulOverflow => {
            signed(high_product(x, y, width, true), width) != signed(result, width) >> 127
        }
        _ => unreachable!("{opcode} has no overflow flag"),
    }
}

fn high_product(x: u128, y: u128, width: u32, is_signed: bool) -> u128 {
    let (_, high) = (x << (128 - width)).carrying_mul(y, 0);
    let excess = |x, y| {
        if is_signed && signed(x, width) < 0 {
            y
        } else {
            0
        }
    };
    high.wrapping_sub(excess(x, y)).wrapping_sub(excess(y, x))
}

/// What an `atomic_rmw` leaves in memory.
pub fn modify(op: AtomicRmwOp, old: u128, x: u128, width: u32) -> u128 {
    let opcode = match op {
        AtomicRmwOp::Xchg => return x,
        AtomicRmwOp::Nand => return !(old & x),
        AtomicRmwOp::Add => Iadd,
        AtomicRmwOp::Sub => Isub,
        AtomicRmwOp::And => Band,
        AtomicRmwOp::Or => Bor,
        AtomicRmwOp::Xor => Bxor,
        AtomicRmwOp::Umin => Umin,
        AtomicRmwOp::Umax => Umax,
        AtomicRmwOp::Smin => Smin,
        AtomicRmwOp::Smax => Smax,
    };
    apply(opcode, [old, x, 0], width).expect("none of these traps")
}
