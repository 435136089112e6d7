//! What code can refer to outside itself.

use cranelift_codegen::ir::{KnownSymbol, LibCall};

/// The target of a call or a relocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Symbol {
    /// A name of the client's. In a module, namespace 0 is functions and 1 is data.
    User {
        /// The kind of thing named.
        namespace: u32,
        /// Its number.
        index: u32,
    },
    /// One of Cranelift's library calls, which the client names.
    LibCall(LibCall),
    /// A routine of the C runtime that Cranelift has no name for.
    Routine(Routine),
    /// A symbol that the linker defines.
    Known(KnownSymbol),
    /// POWER's `.TOC.`: any address within 2 GiB of the function and what it reaches through r2.
    Toc,
    /// The first byte of this very function, which no other definition can preempt.
    Own,
}

/// Where a symbol is defined, as far as the module knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binding {
    /// In this module, for good.
    Final,
    /// In this module, unless the linker finds another definition.
    Preemptible,
    /// Elsewhere, perhaps in C.
    Import,
}

#[cfg(target_arch = "powerpc64")]
macro_rules! last {
    ($only:literal) => {
        $only
    };
    ($first:literal $last:literal) => {
        $last
    };
}

macro_rules! routines {
    ($($variant:ident $name:literal $($power_name:literal)?: $doc:literal,)*) => {
        /// A routine of libgcc, compiler-rt or libm, called with the C convention.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Routine {
            $(#[doc = $doc] $variant,)*
        }

        impl Routine {
            /// Every routine.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// Its symbol. POWER spells binary128 `kf`, since `tf` is its double-double.
            pub fn name(self, arch: crate::Arch) -> &'static str {
                let names: &[&str] = match self {
                    $(Self::$variant => &[$name $(, $power_name)?],)*
                };
                match arch {
                    crate::Arch::Aarch64 => names[0],
                    crate::Arch::Ppc64 => names[names.len() - 1],
                }
            }

            /// Its address in this process, if that is one with glibc on POWER or AArch64.
            ///
            /// `dlsym` is not enough, since POWER's shared libgcc lacks the binary128 routines.
            pub fn host_address(self) -> Option<*const u8> {
                cfg_select! {
                    all(
                        target_env = "gnu",
                        target_endian = "little",
                        any(target_arch = "aarch64", target_arch = "powerpc64")
                    ) => Some(match self {
                        $(Self::$variant => {
                            unsafe extern "C" {
                                #[cfg_attr(target_arch = "aarch64", link_name = $name)]
                                #[cfg_attr(target_arch = "powerpc64", link_name = last!($name $($power_name)?))]
                                fn routine();
                            }
                            routine as *const u8
                        })*
                    }),
                    _ => None,
                }
            }
        }
    };
}

routines! {
    SdivI128 "__divti3": "`(i128, i128) -> i128`",
    UdivI128 "__udivti3": "`(u128, u128) -> u128`",
    SremI128 "__modti3": "`(i128, i128) -> i128`",
    UremI128 "__umodti3": "`(u128, u128) -> u128`",
    I128ToF32 "__floattisf": "`(i128) -> f32`",
    U128ToF32 "__floatuntisf": "`(u128) -> f32`",
    I128ToF64 "__floattidf": "`(i128) -> f64`",
    U128ToF64 "__floatuntidf": "`(u128) -> f64`",
    I128ToF128 "__floattitf" "__floattikf": "`(i128) -> f128`",
    U128ToF128 "__floatuntitf" "__floatuntikf": "`(u128) -> f128`",
    I64ToF128 "__floatditf" "__floatdikf": "`(i64) -> f128`",
    U64ToF128 "__floatunditf" "__floatundikf": "`(u64) -> f128`",
    F64ToI128 "__fixdfti": "`(f64) -> i128`, for values in range",
    F64ToU128 "__fixunsdfti": "`(f64) -> u128`, for values in range",
    F128ToI128 "__fixtfti" "__fixkfti": "`(f128) -> i128`, for values in range",
    F128ToU128 "__fixunstfti" "__fixunskfti": "`(f128) -> u128`, for values in range",
    F128ToI64 "__fixtfdi" "__fixkfdi": "`(f128) -> i64`, for values in range",
    F128ToU64 "__fixunstfdi" "__fixunskfdi": "`(f128) -> u64`, for values in range",
    F64ToF128 "__extenddftf2" "__extenddfkf2": "`(f64) -> f128`",
    F128ToF64 "__trunctfdf2" "__trunckfdf2": "`(f128) -> f64`",
    F128ToF32 "__trunctfsf2" "__trunckfsf2": "`(f128) -> f32`",
    AddF128 "__addtf3" "__addkf3": "`(f128, f128) -> f128`",
    SubF128 "__subtf3" "__subkf3": "`(f128, f128) -> f128`",
    MulF128 "__multf3" "__mulkf3": "`(f128, f128) -> f128`",
    DivF128 "__divtf3" "__divkf3": "`(f128, f128) -> f128`",
    LeF128 "__letf2" "__lekf2": "`(f128, f128) -> i32`: below, at or above 0 as the operands compare; above for a NaN",
    UnorderedF128 "__unordtf2" "__unordkf2": "`(f128, f128) -> i32`: not 0 if either is a NaN",
    SqrtF128 "sqrtf128": "`(f128) -> f128`",
    FmaF128 "fmaf128": "`(f128, f128, f128) -> f128`",
    CeilF128 "ceilf128": "`(f128) -> f128`",
    FloorF128 "floorf128": "`(f128) -> f128`",
    TruncF128 "truncf128": "`(f128) -> f128`",
    NearestF128 "roundevenf128": "`(f128) -> f128`",
}
