//! Every row encodes as `llvm-mc` does, for the oldest CPU that has it.

use fastrand::Rng;
use powerlift_isa::{
    Arch, Class, Cpu, Field, Inst, Op, PhysReg, Piece, Reg, Type, aarch64, ppc64, types,
};
use std::fs;
use std::process::Command;

const RANDOM_SAMPLES: usize = 40;

/// An instruction with random registers. Samples 0 and 1 have the ends of each immediate's range.
fn sample(op: Op, ty: Type, number: usize, rng: &mut Rng) -> Inst {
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

fn immediates(op: Op) -> impl Iterator<Item = &'static Field> {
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

/// The words of each line, which starts at a multiple of 8 bytes.
fn assemble(cpu: Cpu, lines: &[&str]) -> Vec<[u32; 2]> {
    let folder = tempfile::tempdir().unwrap();
    let source: String = lines
        .iter()
        .map(|line| format!("{}\n.p2align 3\n", line.replace(';', "\n")))
        .collect();
    fs::write(folder.path().join("rows.s"), source).unwrap();
    let cpu_name = cpu.name().replace("power", "pwr");
    let steps = [
        format!(
            "llvm-mc-22 -triple={} -mcpu={cpu_name} -filetype=obj rows.s -o rows.o",
            cpu.arch().triple()
        ),
        "llvm-objcopy-22 -O binary -j .text rows.o rows.bin".to_owned(),
    ];
    for step in steps {
        let words: Vec<_> = step.split(' ').collect();
        let output = Command::new(words[0])
            .args(&words[1..])
            .current_dir(&folder)
            .output()
            .expect(words[0]);
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
    }
    let bytes = fs::read(folder.path().join("rows.bin")).unwrap();
    let words: Vec<_> = bytes
        .as_chunks()
        .0
        .iter()
        .map(|word| u32::from_le_bytes(*word))
        .collect();
    words.as_chunks().0.to_vec()
}

fn first_cpu(op: Op, ty: Type) -> Option<Cpu> {
    let mut cpus = op.row().syntax.arch.map(Arch::cpus)?;
    Some(
        cpus.find(|cpu| cpu.features().contains(op.features(ty)))
            .expect("some CPU has it"),
    )
}

#[test]
fn every_row_encodes_as_llvm_does() {
    let mut rng = Rng::with_seed(1);
    let mut wrong = Vec::new();
    for cpu in Cpu::ALL {
        let mut samples = Vec::new();
        for op in Op::all() {
            let types = op.row().syntax.types.all.iter();
            for &ty in types.filter(|&&ty| first_cpu(op, ty) == Some(cpu)) {
                for number in 0..2 + RANDOM_SAMPLES {
                    let inst = sample(op, ty, number, &mut rng);
                    samples.push((op, text_and_encoding(&inst, &mut rng)));
                }
            }
        }
        let lines: Vec<_> = samples.iter().map(|(_, (text, _))| text.as_str()).collect();
        let assembled = assemble(cpu, &lines);
        assert_eq!(assembled.len(), samples.len());
        for ((op, (text, ours)), [first, second]) in samples.iter().zip(assembled) {
            let theirs = match op.row().words {
                1 => u64::from(first),
                _ => u64::from(first) << 32 | u64::from(second),
            };
            if theirs != *ours {
                let implied = theirs ^ ours ^ op.row().encoding;
                wrong.push((
                    *op,
                    format!(
                        "{} {op:?}: `{text}` implies the encoding {implied:08x}",
                        cpu.arch()
                    ),
                ));
            }
        }
    }
    wrong.dedup_by_key(|(op, _)| *op);
    let messages: Vec<_> = wrong.into_iter().map(|(_, message)| message).collect();
    assert!(messages.is_empty(), "\n{}", messages.join("\n"));
}

#[test]
fn a_number_past_either_end_of_a_range_has_no_encoding() {
    for op in Op::all() {
        for (field, &ty) in
            immediates(op).flat_map(|f| op.row().syntax.types.all.iter().map(move |ty| (f, ty)))
        {
            let Some([low, high]) = field.ends(ty) else {
                continue;
            };
            for outside in [
                low.checked_sub(1),
                high.checked_add(1),
                high.checked_add(1 << 32),
            ] {
                assert_eq!(
                    outside.and_then(|value| field.encode(value, ty)),
                    None,
                    "{op:?}"
                );
            }
        }
    }
    assert_eq!(ppc64::Si::new(0x8000), None);
    assert_eq!(aarch64::Arith::new(types::I64, 0x1001), None);
    assert_eq!(aarch64::Logical::new(types::I64, 0b101), None);
}

#[test]
#[should_panic = "the immediate fits its field"]
fn a_constructor_refuses_a_misaligned_displacement() {
    ppc64::ld(ppc64::R0, 6, ppc64::SP);
}
