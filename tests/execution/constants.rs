//! Constants, which take up to five instructions.

use crate::{call, lines};
use powerlift_runner::on_every_target;

#[test]
fn any_four_halfwords_make_their_constant() {
    let choices = |at: usize| [0, 0xffff, 0x1234 + at as i64, 0x8765 + at as i64];
    let halfword = |number: usize, at: usize| choices(at)[number >> (2 * at) & 3] << (16 * at);
    let constant = |number| (0..4).fold(0, |value, at| value | halfword(number, at));
    let clif = lines(0..256, |number| {
        format!(
            "function %f{number}(i64) -> i64 {{
            block0(v0: i64):
                v1 = iconst.i64 {}
                v2 = bxor v0, v1
                v3 = iadd v2, v1
                v4 = band v0, v1
                v5 = imul v3, v1
                v6 = bor v5, v1
                v7 = iadd v6, v4
                v8 = iadd v7, v5
                return v8
            }}",
            constant(number)
        )
    });
    let x = 0x5a5a_1357_a5a5_9bdf_i64;
    on_every_target(&clif, |runner, program| {
        for (number, c) in (0..256).map(constant).enumerate() {
            let product = (x ^ c).wrapping_add(c).wrapping_mul(c);
            let expected = (product | c).wrapping_add(x & c).wrapping_add(product);
            let result = call(runner, program, &format!("f{number}"), &[x]);
            assert_eq!(result, expected, "{c:#x}");
        }
    });
}
