//! Powerlift's description of POWER and AArch64, and its machine IR.

pub mod aarch64;
mod abi;
mod access;
mod allocation;
mod cpu;
mod field;
mod inst;
pub mod mir;
pub mod ppc64;
pub mod pseudo;
mod register;
mod row;
mod symbol;
mod target;
pub mod types;
mod unbranched;

pub use abi::{Abi, Layout, Location, Part, Passing};
pub use access::Address;
pub use allocation::{Allocation, Move, Place, RegisterFile};
pub use cpu::{Arch, Cpu, Features};
pub use field::{Field, Types};
pub use inst::{Inst, Origin};
pub use register::{Class, PhysReg, Reg, RegSet, Width};
pub use row::{Effects, Op, Operand, Piece, Row, Syntax};
pub use symbol::{Binding, Routine, Symbol};
pub use target::{BareIntegers, Placement, Settings, SigningKey, Target};
pub use types::Type;
pub use unbranched::PushIf;
