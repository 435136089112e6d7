//! The parts of CLIF that can be fuzzed apart.

use cranelift_codegen::ir::{Type, types};
use enumset::{EnumSet, EnumSetType, enum_set};

/// A part of CLIF. An operation needs the families of all its types.
#[derive(Debug, EnumSetType, clap::ValueEnum)]
pub enum Family {
    /// Integers up to 64 bits, f32, f64, memory, control flow and traps. Always enabled.
    Scalar,
    /// 128-bit integers.
    I128,
    /// Calls in `system_v`, `fast`, `tail` and `windows_fastcall`.
    Calls,
    /// `return_call` and `return_call_indirect`.
    TailCalls,
    /// `try_call` and `try_call_indirect`.
    Exceptions,
    /// `Memset`, `Memcpy` and `Memmove`.
    Bulk,
    /// `preserve_all`, `apple_aarch64`, struct arguments and returns, and stack maps.
    Conventions,
    /// Big-endian accesses and bit casts.
    BigEndian,
    /// 128-bit vectors.
    Vectors,
    /// Vectors of 64 bits and fewer.
    NarrowVectors,
    /// Atomic accesses and fences.
    Atomics,
    /// Half-precision floats.
    F16,
    /// Quad-precision floats.
    F128,
}

/// The families that a program may use.
pub type Families = EnumSet<Family>;

impl Family {
    /// What Cranelift's x86-64 back end has little of, or compiles as if it were something else.
    pub const UNCOMMON: Families =
        enum_set!(Self::NarrowVectors | Self::F16 | Self::F128 | Self::BigEndian);

    /// What a value of this type needs.
    pub fn of_type(ty: Type) -> Families {
        let lane = match ty.lane_type() {
            types::I128 => Self::I128,
            types::F16 => Self::F16,
            types::F128 => Self::F128,
            _ => Self::Scalar,
        };
        let shape = match (ty.is_vector(), ty.bits()) {
            (false, _) => Self::Scalar,
            (true, 128) => Self::Vectors,
            (true, _) => Self::NarrowVectors,
        };
        lane | shape
    }
}
