//! Instructions that both targets share.

include!(concat!(env!("OUT_DIR"), "/pseudo.rs"));

pub(crate) const ARCH: Option<crate::Arch> = None;

pub(crate) mod syntax {
    use crate::{PhysReg, Type};

    pub(crate) fn virtual_register(register: PhysReg, _: Type, _: u64) -> String {
        format!("{register:?}")
    }
}
