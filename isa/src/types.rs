//! CLIF's types, with sizes that are quick to ask for.

pub use cranelift_codegen::ir::types::*;

/// The type, with a dynamic vector taken at its least size.
#[inline]
pub fn fixed(ty: Type) -> Type {
    if ty.is_dynamic_vector() {
        cranelift_codegen::ir::dynamic_to_fixed(ty)
    } else {
        ty
    }
}

/// The bits in each lane of a type of fixed size.
#[inline]
pub fn bit_count(ty: Type) -> i64 {
    // The low four bits number the lane types, from i8 at 4 to f128 at 12.
    const LOG2: u64 = 0x0007_6547_6543_0000;
    1 << (LOG2 >> (ty.index() % 16 * 4) & 15)
}

/// The lanes in a type of fixed size.
#[inline]
pub fn lane_count(ty: Type) -> i64 {
    1 << (ty.index() / 16 - I8.index() / 16)
}

/// The bytes in a whole value of a type of fixed size.
#[inline]
pub fn byte_count(ty: Type) -> i64 {
    bit_count(ty) / 8 * lane_count(ty)
}

/// Whether the type is one of i8 to i64.
#[inline]
pub fn is_machine_integer(ty: Type) -> bool {
    (I8.index()..=I64.index()).contains(&ty.index())
}

/// What a table's ranges may depend on.
pub(crate) struct Sizes {
    pub(crate) bits: i64,
    pub(crate) bytes: i64,
    pub(crate) lanes: i64,
}

impl Sizes {
    #[inline]
    pub(crate) fn of(ty: Type) -> Self {
        Self {
            bits: bit_count(ty),
            bytes: bit_count(ty) / 8,
            lanes: lane_count(ty),
        }
    }
}

#[test]
fn sizes_agree_with_cranelift() {
    for lane in [I8, I16, I32, I64, I128, F16, F32, F64, F128] {
        for ty in [1, 2, 4, 8, 16, 256].map(|lanes| lane.by(lanes).unwrap()) {
            assert_eq!(bit_count(ty), ty.lane_bits().into());
            assert_eq!(lane_count(ty), ty.lane_count().into());
            assert_eq!(byte_count(ty), ty.bytes().into());
            assert_eq!(is_machine_integer(ty), ty.is_int() && ty != I128);
        }
    }
}
