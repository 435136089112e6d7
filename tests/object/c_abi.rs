//! Calls between our code and GCC's and clang's, in both directions, with canaries.

use crate::values::*;
use crate::{emit, module};
use fastrand::Rng;
use powerlift::Cpu;

/// C calls `ours`, which calls `theirs` with values of the same types and returns the same type.
#[derive(Debug)]
struct Case {
    arguments: Vec<Kind>,
    result: Option<Kind>,
    /// How many parameters `theirs` declares, if it is variadic.
    declared: Option<usize>,
}

impl Case {
    fn new(arguments: Vec<Kind>) -> Self {
        Self {
            arguments,
            result: Some(LONG),
            declared: None,
        }
    }

    fn random(rng: &mut Rng) -> Self {
        let is_variadic = rng.u8(..4) == 0;
        let mut kinds = [&PLAIN[..], &PLAIN, &STRUCTS].concat();
        // C promotes these among variable arguments.
        kinds.retain(|&kind| !is_variadic || kind.is_struct() || kind.size >= 4 && kind != FLOAT);
        let arguments = List::random(rng, 0, 24, &kinds).kinds;
        let results = [&PLAIN[..], &STRUCTS[4..]].concat();
        Self {
            result: results.get(rng.usize(..=results.len())).copied(),
            declared: (is_variadic && !arguments.is_empty()).then(|| rng.usize(..3) + 1),
            arguments,
        }
    }

    /// The arguments of `ours` and of `theirs`, and the results of `theirs` and of `ours`.
    fn lists(&self) -> [List; 4] {
        let (arguments, results) = (&self.arguments[..], self.result.as_slice());
        let kinds = [arguments, arguments, results, results];
        std::array::from_fn(|number| List {
            number,
            kinds: kinds[number].to_vec(),
        })
    }

    fn clif(&self, number: usize) -> String {
        let [mut incoming, mut outgoing, mut received, mut returned] = self.lists();
        let (record, load) = (incoming.record(), outgoing.load());
        let mut body = format!("{load}\n");
        let mut pointer = String::new();
        // A large struct is returned through a pointer, which is the last parameter here.
        if let Some(result) = self.result.filter(|result| result.is_struct()) {
            let at = |list: &List| list.each("", |_, _, at| at.to_string());
            body += &format!("v2 = iconst.i64 {}\nv3 = iadd v1, v2\n", at(&received));
            pointer = format!(
                "v4 = iconst.i64 {}\nv5 = iadd v0, v4\nv6 = iconst.i64 {}\nv7 = call fn9(v{}, v5, v6)",
                at(&returned),
                result.size,
                100 + incoming.kinds.len(),
            );
            body += &format!("v{} -> v3\n", 200 + outgoing.kinds.len());
            for list in [&mut incoming, &mut outgoing] {
                let clif = "i64 sret";
                list.kinds.push(Kind { clif, ..LONG });
            }
            received.kinds.clear();
            returned.kinds.clear();
        }
        format!(
            "function %ours{number}({types}) {returns} system_v {{
                {DECLARATIONS}
                fn0 = %theirs{number}({types}) {returns} system_v
            block0({parameters}):
                {ADDRESSES}
                {body}
                {assigned} call fn0({names})
                {record}
                {record_results}
                {pointer}
                {load_results}
                return {results}
            }}\n",
            types = incoming.types(),
            returns = returned.returns(),
            parameters = incoming.parameters(),
            assigned = received.assigned(),
            names = outgoing.names(),
            record_results = received.record(),
            load_results = returned.load(),
            results = returned.names(),
        )
    }

    fn c(&self, number: usize) -> String {
        let lists = self.lists();
        let [incoming, outgoing, received, returned] = &lists;
        let result = self.result.map_or("void", |result| result.c);
        let all = outgoing.each(",", |kind, name, _| format!("{} {name}", kind.c));
        let (mut parameters, mut rest) = (all.clone(), String::new());
        if let Some(count) = self.declared {
            let each: Vec<_> = all.split(',').collect();
            let (fixed, variable) = each.split_at(count.min(each.len()));
            parameters = fixed.join(", ") + ", ...";
            rest = format!("va_list rest; va_start(rest, v{});", 199 + fixed.len());
            for (declaration, kind) in variable.iter().zip(&self.arguments[fixed.len()..]) {
                rest += &format!("{declaration} = va_arg(rest, {});\n", kind.c);
            }
        }
        format!(
            "{result} ours{number}({all});
            {result} theirs{number}({parameters}) {{
                {rest}
                {record}
                clobber();
                return {load_result};
            }}
            static void case{number}(void) {{
                prepare({number});
                {declare_result} GUARDED(ours{number})({load});
                {record_result}
                CHECK_CANARIES(\"case {number}\");
                {compare}
            }}\n",
            record = outgoing.record_in_c(),
            load_result = received.load_in_c(),
            declare_result = returned.each("", |kind, name, _| format!("{} {name} =", kind.c)),
            load = incoming.load_in_c(),
            record_result = returned.record_in_c(),
            compare = lists.each_ref().map(|l| l.compare_in_c(number)).concat(),
        )
    }
}

fn check(cpu: Cpu, cases: &[Case]) {
    let each = |text: &dyn Fn(&Case, usize) -> String| -> String {
        let numbered = cases.iter().zip(0..);
        numbered.map(|(case, number)| text(case, number)).collect()
    };
    let calls = each(&|_, number| format!("case{number}();"));
    let source = format!("{} int main(void) {{ {calls} }}", each(&Case::c));
    let project = project(cpu, &emit(module(cpu), &each(&Case::clif)), &source);
    project.gcc("-O1 -fno-strict-aliasing -c main.c -o gcc.o");
    project.clang("-O1 -fno-strict-aliasing -c main.c -o clang.o");
    for compiler in ["gcc", "clang"] {
        project.gcc(&format!("-static {compiler}.o canaries.o code.o"));
        let printed = project.run();
        let described = each(
            &|case, number| match printed.contains(&format!("case {number} ")) {
                true => format!("case {number}: {case:?}\n"),
                false => String::new(),
            },
        );
        assert!(
            printed.is_empty(),
            "{cpu}, {compiler}:\n{printed}{described}"
        );
    }
}

#[test]
fn random_signatures_agree_with_gcc_and_clang() {
    for (cpu, seed) in [Cpu::Power8, Cpu::Power9, Cpu::Power10, Cpu::Generic]
        .into_iter()
        .zip(0..)
    {
        let rng = &mut Rng::with_seed(seed);
        check(cpu, &[(); 32].map(|()| Case::random(rng)));
    }
}

/// Floats use up slots and overflow into them. Vectors align to an even slot, and i128 does not.
#[test]
fn the_corners_of_elf_v2_agree_with_gcc_and_clang() {
    let [byte, word] = [PLAIN[0], PLAIN[5]];
    let cases = [
        [[DOUBLE, FLOAT]; 8].concat(),
        [[FLOAT, LONG, DOUBLE, byte, DOUBLE, FLOAT, word]; 4].concat(),
        vec![LONG, WIDE, VECTOR, LONG, WIDE, word, WIDE, VECTOR, byte],
        [[LONG, VECTOR]; 14].concat(),
        vec![DOUBLE, FLOAT, STRUCTS[6], LONG],
    ];
    let cases = cases.map(Case::new);
    for cpu in [Cpu::Power8, Cpu::Generic] {
        check(cpu, &cases);
    }
}

/// 30 values of each kind stay live across a callee that overwrites all it may.
#[test]
fn callee_saved_registers_survive_and_no_others_are_trusted() {
    let lists = [LONG, DOUBLE, VECTOR].into_iter().zip(0..);
    let lists: Vec<_> = (lists.map(|(kind, number)| (vec![kind; 30], number)))
        .map(|(kinds, number)| List { number, kinds })
        .collect();
    let each = |text: fn(&List) -> String| lists.iter().map(text).collect::<Vec<_>>().join("\n");
    let clif = format!(
        "function %busy() system_v {{
            {DECLARATIONS}
        block0:
            {ADDRESSES}
            {}
            call fn8()
            {}
            return
        }}",
        each(List::load),
        each(List::record),
    );
    let source = format!(
        r#"void busy(void);
        int main(void) {{ prepare(1); GUARDED(busy)(); CHECK_CANARIES("busy"); {} }}"#,
        each(|list| list.compare_in_c(0))
    );
    for cpu in Cpu::ALL {
        let project = project(cpu, &emit(module(cpu), &clif), &source);
        assert_eq!(project.run_with_canaries(), "", "{cpu}");
    }
}
