//! Atomics: under contention, and in what QEMU cannot show of them.

use crate::toolchain::Project;
use crate::{emit, module};
use powerlift::{Arch, Cpu};

const ROUNDS: u128 = 20_000;
const STEP: u128 = 0x0123_4567_89ab_cdef_fedc_ba98_7654_3211;

/// Each width has its place in 32 bytes, beside the others: a byte too many spoils a neighbour.
const CELLS: [(usize, usize); 5] = [(128, 0), (64, 16), (32, 24), (16, 28), (8, 31)];

/// Adds `v1` to the cell at `v0` twice: by `atomic_rmw`, and in a loop around `atomic_cas`.
fn adder(bits: usize) -> String {
    format!(
        "function %add{bits}(i64, i64) system_v {{
        block0(v0: i64, v1: i64):
            v2 = load.i{bits} v1
            v3 = atomic_rmw.i{bits} add v0, v2
            v4 = atomic_load.i{bits} v0
            jump block1(v4)
        block1(v5: i{bits}):
            v6 = iadd v5, v2
            v7 = atomic_cas v0, v5, v6
            v8 = icmp eq v7, v5
            brif v8, block2, block1(v7)
        block2:
            return
        }}\n"
    )
}

#[test]
fn contended_atomics_of_each_width_reach_the_exact_total() {
    // In Debian 12's QEMU, `stqcx.` never succeeds, so POWER leaves out 128 bits.
    (Cpu::ALL.into_iter())
        .for_each(|cpu| contend(cpu, &CELLS[usize::from(cpu.arch() == Arch::Ppc64)..]));
}

fn contend(cpu: Cpu, cells: &[(usize, usize)]) {
    let clif: String = cells.iter().map(|&(bits, _)| adder(bits)).collect();
    let call = |(bits, at): &(usize, usize)| {
        format!("void add{bits}(void *, void *); add{bits}(cells + {at}, step);\n")
    };
    let main = format!(
        r#"#include <pthread.h>
        #include <stdio.h>
        _Alignas(16) unsigned char cells[32], step[] = {{{step}}};
        pthread_barrier_t start;
        void *work(void *unused) {{
            pthread_barrier_wait(&start);
            for (int i = 0; i < {ROUNDS}; i++) {{ {calls} }}
            return 0;
        }}
        int main(void) {{
            pthread_t threads[4];
            pthread_barrier_init(&start, 0, 4);
            for (int i = 0; i < 4; i++) pthread_create(&threads[i], 0, work, 0);
            for (int i = 0; i < 4; i++) pthread_join(threads[i], 0);
            for (int i = 0; i < 32; i++) printf("%d ", cells[i]);
        }}"#,
        step = STEP.to_le_bytes().map(|byte| byte.to_string()).join(", "),
        calls = cells.iter().map(call).collect::<String>(),
    );
    let (total, mut expected) = (STEP.wrapping_mul(4 * 2 * ROUNDS).to_le_bytes(), [0; 32]);
    for &(bits, at) in cells {
        expected[at..][..bits / 8].copy_from_slice(&total[..bits / 8]);
    }
    let project = Project::new(cpu);
    project.add("code.o", emit(module(cpu), &clif));
    project.add("main.c", &main);
    let printed = project.gcc("-static -pthread main.c code.o").run();
    assert_eq!(
        printed,
        expected.map(|byte| format!("{byte} ")).concat(),
        "{cpu}"
    );
}

/// Each operation on an address `v0` and a value `v1`, and the same in C, of `at` and `x`.
const OPERATIONS: [(&str, &str); 6] = [
    ("v2 = atomic_load.$ v0", "x = __atomic_load_n(at, ORDER)"),
    (
        "atomic_store v1, v0\nv2 -> v1",
        "__atomic_store_n(at, x, ORDER)",
    ),
    ("fence\nv2 -> v1", "__atomic_thread_fence(ORDER)"),
    (
        "v2 = atomic_rmw.$ add v0, v1",
        "x = __atomic_fetch_add(at, x, ORDER)",
    ),
    (
        "v2 = atomic_rmw.$ xchg v0, v1",
        "x = __atomic_exchange_n(at, x, ORDER)",
    ),
    (
        "v2 = atomic_cas v0, v1, v1",
        "__atomic_compare_exchange_n(at, &x, x, 0, ORDER, ORDER)",
    ),
];

fn reserves(mnemonic: &str) -> bool {
    mnemonic.ends_with("arx") || mnemonic.starts_with("ldax")
}

fn stores_conditionally(mnemonic: &str) -> bool {
    mnemonic.ends_with("cx.") || mnemonic.starts_with("stlx")
}

/// A project whose `code.o` has each operation at these widths, with more values live than registers.
fn under_pressure(cpu: Cpu, widths: &[usize]) -> Project {
    let each = |line: fn(usize) -> String| (10..50).map(line).collect::<String>();
    let loads = each(|n| format!("v{n} = load.i64 v0+{}\n", 16 * n));
    let stores = each(|n| format!("store v{n}, v0+{}\n", 16 * n + 8));
    let mut clif = String::new();
    for bits in widths {
        for (number, (operation, _)) in OPERATIONS.iter().enumerate() {
            let body = format!("{loads}{operation}\n{stores}return v2");
            clif += &format!(
                "function %f{bits}_{number}(i64, $) -> $ {{\nblock0(v0: i64, v1: $):\n{body}\n}}\n"
            )
            .replace('$', &format!("i{bits}"));
        }
    }
    let project = Project::new(cpu);
    project.add("code.o", emit(module(cpu), &clif));
    project
}

#[test]
fn barriers_are_those_of_gcc() {
    let orders = |mnemonic: &String| {
        let ordered = ["dmb", "ldar", "stlr", "ldaddal", "swpal", "casal"];
        (ordered.iter().any(|start| mnemonic.starts_with(start)) || mnemonic.ends_with("sync"))
            || (reserves(mnemonic) || stores_conditionally(mnemonic))
    };
    let widths = [8, 16, 32, 64];
    let mut source = String::from("#include <stdint.h>\n#define ORDER __ATOMIC_SEQ_CST\n");
    for bits in widths {
        for (number, (_, operation)) in OPERATIONS.iter().enumerate() {
            let ty = format!("uint{bits}_t");
            source +=
                &format!("{ty} f{bits}_{number}({ty} *at, {ty} x) {{ {operation}; return x; }}\n");
        }
    }
    for (cpu, options) in [
        (Cpu::Power8, ""),
        (Cpu::Generic, "-mno-outline-atomics"),
        (Cpu::NeoverseN1, "-mcpu=neoverse-n1"),
    ] {
        let project = under_pressure(cpu, &widths);
        project.add("gcc.c", &source);
        project.gcc(&format!(
            "{options} -fno-toplevel-reorder -fno-ipa-icf -c gcc.c"
        ));
        let [mut ours, mut theirs] = ["code.o", "gcc.o"].map(|object| project.mnemonics(object));
        ours.retain(orders);
        theirs.retain(orders);
        assert!(ours.len() >= widths.len() * OPERATIONS.len());
        assert_eq!(ours, theirs, "{cpu}");
    }
}

#[test]
fn nothing_is_spilled_or_reloaded_while_a_reservation_is_held() {
    for cpu in [Cpu::Power8, Cpu::Generic] {
        let mnemonics = under_pressure(cpu, &[8, 16, 32, 64, 128]).mnemonics("code.o");
        let starts = (0..mnemonics.len()).filter(|&at| reserves(&mnemonics[at]));
        assert!(starts.clone().count() >= 15);
        for start in starts {
            let mut after = mnemonics[start..]
                .iter()
                .filter(|mnemonic| !reserves(mnemonic));
            let access =
                after.find(|mnemonic| mnemonic.starts_with("ld") || mnemonic.starts_with("st"));
            assert!(stores_conditionally(access.unwrap()), "{cpu}: {access:?}");
        }
    }
}
