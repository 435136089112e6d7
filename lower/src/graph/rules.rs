//! The compiled rules that both targets share.
#![allow(
    clippy::all,
    dead_code,
    unused,
    unreachable_patterns,
    irrefutable_let_patterns
)]

use super::terms::prelude::*;

type Context = super::Graph;

include!(concat!(env!("OUT_DIR"), "/shared.rs"));
