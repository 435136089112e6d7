//! Random instructions, and what `llvm-mc` makes of assembly text.

use fastrand::Rng;
use itertools::Itertools;
use powerlift_isa::{Arch, Class, Cpu, Field, Inst, Op, PhysReg, Piece, Reg, Type};
use std::fs;
use std::process::Command;

/// Each machine's rows, with each of their types, and the oldest CPU that has that form.
pub fn forms() -> impl Iterator<Item = (Op, Type, Cpu)> {
    let rows = Op::all().filter_map(|op| Some((op, op.row().syntax.arch?)));
    rows.flat_map(|(op, arch)| {
        op.row().syntax.types.all.iter().map(move |&ty| {
            let first = (arch.cpus()).find(|cpu| cpu.features().contains(op.features(ty)));
            (op, ty, first.expect("some CPU has it"))
        })
    })
}

/// An instruction with random registers. Samples 0 and 1 have the ends of each immediate's range.
pub fn sample(op: Op, ty: Type, number: usize, rng: &mut Rng) -> Inst {
    let row = op.row();
    let mut regs = [Reg::UNUSED; 4];
    for index in (0..usize::from(row.count)).rev() {
        let operand = row.operands[index];
        // Assemblers refuse some repeated registers, and a zero base that is updated.
        let is_updated = row
            .operands
            .iter()
            .any(|def| usize::from(def.tie) == index && index != 0);
        let choices = (operand.class.registers())
            .filter(|register| !regs[index + 1..row.count.into()].contains(&register.reg()))
            .filter(|&register| {
                !(is_updated && operand.class == Class::GprOrZero && register == PhysReg::BASE_ZERO)
            });
        regs[index] = match operand.tie {
            0 => rng.choice(choices.collect::<Vec<_>>()).unwrap().reg(),
            tie => regs[usize::from(tie)],
        };
    }
    let mut bits = row.syntax.types.encode(ty);
    for field in immediates(op) {
        bits |= field.encode(value(field, ty, number, rng), ty).unwrap();
    }
    Inst::new(op, ty, bits, regs)
}

fn value(field: &Field, ty: Type, number: usize, rng: &mut Rng) -> i64 {
    loop {
        let candidate = match field.ends(ty) {
            Some(ends) if number < 2 => return ends[number],
            Some([low, high]) => Some(rng.i64(low..=high)),
            None => field.decode(rng.u64(..), ty),
        };
        if let Some(value) = candidate.filter(|&value| field.encode(value, ty).is_some()) {
            return value;
        }
    }
}

/// The fields of a row that hold numbers.
pub fn immediates(op: Op) -> impl Iterator<Item = &'static Field> {
    op.row()
        .syntax
        .template
        .iter()
        .filter_map(|piece| match piece {
            Piece::Immediate(field) => Some(*field),
            _ => None,
        })
}

/// The instruction's text and encoding, with a label at a random distance.
fn text_and_encoding(inst: &Inst, rng: &mut Rng) -> (String, u64) {
    let encoding = inst.encode(inst.physical_regs());
    let Some((position, width)) = inst.row().reach else {
        return (inst.text("0"), encoding);
    };
    let words = rng.i64(-(1 << (width - 1))..1 << (width - 1));
    let distance = (words as u64 & ((1 << width) - 1)) << position;
    (
        inst.text(&format!(".+({})", 4 * words)),
        encoding | distance,
    )
}

/// The code that `llvm-mc`, restricted to `cpu`, makes of `source`.
pub(crate) fn assemble(cpu: Cpu, source: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().expect("a temporary folder");
    let header = match cpu.arch() {
        Arch::Ppc64 => ".abiversion 2\n",
        Arch::Aarch64 => "",
    };
    fs::write(folder.path().join("code.s"), [header, source].concat()).expect("room for the text");
    let (triple, model) = (cpu.arch().triple(), cpu.name().replace("power", "pwr"));
    for step in [
        &format!("llvm-mc-22 -triple={triple} -mcpu={model} -filetype=obj code.s -o code.o"),
        "llvm-objcopy-22 -O binary -j .text code.o code.bin",
    ] {
        let words = step.split(' ').collect_vec();
        let mut command = Command::new(words[0]);
        let output = command.args(&words[1..]).current_dir(&folder).output();
        let output = output.expect(words[0]);
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{errors}");
    }
    fs::read(folder.path().join("code.bin")).expect("the code was written")
}

/// Panics, with a line for each row at fault, unless `llvm-mc` encodes the samples as we do.
pub fn assert_encodings(cpu: Cpu, samples: &[Inst], rng: &mut Rng) {
    let ours = (samples.iter().map(|inst| text_and_encoding(inst, rng))).collect_vec();
    let source: String = (ours.iter())
        .map(|(text, _)| text.replace(';', "\n") + "\n.p2align 3\n")
        .collect();
    let code = assemble(cpu, &source);
    let assembled = code.as_chunks().0.iter().copied().map(u64::from_le_bytes);
    let mut wrong = Vec::new();
    for ((inst, (text, ours)), words) in samples.iter().zip(ours).zip_eq(assembled) {
        let theirs = match inst.row().words {
            1 => words & 0xffff_ffff,
            _ => words.rotate_left(32),
        };
        if theirs != ours {
            wrong.push((inst.op, text, theirs ^ ours ^ inst.row().encoding));
        }
    }
    let lines = (wrong.iter().dedup_by(|one, other| one.0 == other.0))
        .map(|(op, text, implied)| format!("{op:?}: `{text}` implies the encoding {implied:08x}"));
    assert!(wrong.is_empty(), "on {cpu}:\n{}", lines.format("\n"));
}
