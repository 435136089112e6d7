//! Every row encodes as `llvm-mc` does, for the oldest CPU that has it.

use fastrand::Rng;
use itertools::iproduct;
use powerlift_fuzz::encoding::{assert_encodings, forms, immediates, sample};
use powerlift_isa::{Cpu, Op, aarch64, ppc64, types};

const RANDOM_SAMPLES: usize = 40;

#[test]
fn every_row_encodes_as_llvm_does() {
    let rng = &mut Rng::with_seed(1);
    for cpu in Cpu::ALL {
        let own = forms().filter(|form| form.2 == cpu);
        let samples: Vec<_> = iproduct!(own, 0..2 + RANDOM_SAMPLES)
            .map(|((op, ty, _), number)| sample(op, ty, number, rng))
            .collect();
        assert_encodings(cpu, &samples, rng);
    }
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
