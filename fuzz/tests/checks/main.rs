//! Short, seeded runs of everything that the fuzzers check.

mod coverage;
mod differential;
mod encodings;
mod every_opcode;
mod generator;
#[expect(dead_code, reason = "only `declare` is needed")]
#[path = "../../../tests/support/mod.rs"]
mod support;
mod targets;

use powerlift_fuzz::{Families, Generator};
use std::sync::LazyLock;

static GENERATOR: LazyLock<Generator> = LazyLock::new(|| Generator::new(Families::all()));
