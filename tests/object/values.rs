//! Random arguments and results, and the CLIF and C that send, record and compare them.
//!
//! Value `n` of a list is sent from `sent[list][n]`, and its receiver records it in `seen[list][n]`.

use crate::toolchain::Project;
use fastrand::Rng;
use powerlift::Cpu;

const SLOT: usize = 208;
const LIST: usize = 32 * SLOT;

const PRELUDE: &str = r#"
    #include "canaries.h"
    #include <stdarg.h>
    typedef int lanes __attribute__((vector_size(16)));
    #ifdef __powerpc64__
    typedef __float128 quad;
    #else
    typedef long double quad;
    #endif
    _Alignas(16) char sent[4][32][208], seen[4][32][208];
    __attribute__((noinline)) static void prepare(unsigned seed) {
        memset(seen, 0, sizeof seen);
        /* Without bit 6 in any byte, no float is a NaN. */
        for (size_t i = 0; i < sizeof sent; i++) ((char *)sent)[i] = (seed = seed * 69069 + 1) >> 24 & 0xbf;
    }
"#;

/// A type in CLIF, with its attribute, and in C.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Kind {
    pub clif: &'static str,
    pub c: &'static str,
    pub size: usize,
}

const fn kind(clif: &'static str, c: &'static str, size: usize) -> Kind {
    Kind { clif, c, size }
}

pub const LONG: Kind = kind("i64", "long", 8);
pub const WIDE: Kind = kind("i128", "__int128", 16);
pub const FLOAT: Kind = kind("f32", "float", 4);
pub const DOUBLE: Kind = kind("f64", "double", 8);
pub const VECTOR: Kind = kind("i32x4", "lanes", 16);

pub const PLAIN: [Kind; 12] = [
    kind("i8 sext", "signed char", 1),
    kind("i8 uext", "unsigned char", 1),
    kind("i16 sext", "short", 2),
    kind("i16 uext", "unsigned short", 2),
    kind("i32 sext", "int", 4),
    kind("i32 uext", "unsigned", 4),
    LONG,
    WIDE,
    FLOAT,
    DOUBLE,
    VECTOR,
    kind("f128", "quad", 16),
];

pub const STRUCTS: [Kind; 7] = [
    kind("i64 sarg(3)", "struct bytes3", 3),
    kind("i64 sarg(8)", "struct bytes8", 8),
    kind("i64 sarg(12)", "struct bytes12", 12),
    kind("i64 sarg(16)", "struct bytes16", 16),
    kind("i64 sarg(24)", "struct bytes24", 24),
    kind("i64 sarg(77)", "struct bytes77", 77),
    kind("i64 sarg(200)", "struct bytes200", 200),
];

impl Kind {
    pub fn is_struct(self) -> bool {
        STRUCTS.contains(&self)
    }

    fn value_type(self) -> &'static str {
        self.clif.split(' ').next().unwrap()
    }

    /// A narrow integer is recorded in 64 bits, since its receiver may rely on the sender for those.
    fn extension(self) -> Option<&'static str> {
        let attribute = self.clif.split(' ').nth(1);
        attribute.filter(|attribute| attribute.ends_with("ext"))
    }
}

/// The arguments or the results of one call. Its CLIF needs [`DECLARATIONS`] and [`ADDRESSES`].
#[derive(Clone, Debug)]
pub struct List {
    pub number: usize,
    pub kinds: Vec<Kind>,
}

pub const DECLARATIONS: &str = "gv0 = symbol %sent
    gv1 = symbol %seen
    fn8 = %clobber() system_v
    fn9 = %memcpy(i64, i64, i64) -> i64 system_v";

pub const ADDRESSES: &str = "v0 = symbol_value.i64 gv0\nv1 = symbol_value.i64 gv1";

impl List {
    /// Up to `most` values. Half are of one kind, so that its registers run out.
    pub fn random(rng: &mut Rng, number: usize, most: usize, kinds: &[Kind]) -> Self {
        let (count, favourite) = (rng.usize(..=most), *rng.choice(kinds).unwrap());
        let favourite = *rng.choice(&[favourite, favourite, DOUBLE]).unwrap();
        let mut kind = || [favourite, *rng.choice(kinds).unwrap()][rng.usize(..2)];
        let kinds = (0..count).map(|_| kind()).collect();
        Self { number, kinds }
    }

    /// A text for each value, from its kind, its CLIF or C name, and its offset in the arrays.
    pub fn each(&self, separator: &str, text: impl Fn(Kind, &str, usize) -> String) -> String {
        let texts = self.kinds.iter().enumerate().map(|(index, &kind)| {
            let name = format!("v{}", 100 * (self.number + 1) + index);
            text(kind, &name, self.number * LIST + index * SLOT)
        });
        texts.collect::<Vec<_>>().join(separator)
    }

    pub fn types(&self) -> String {
        self.each(", ", |kind, _, _| kind.clif.into())
    }

    /// What follows the parameters of a signature with these results.
    pub fn returns(&self) -> String {
        let arrow = if self.kinds.is_empty() { "" } else { "-> " };
        arrow.to_owned() + &self.types()
    }

    pub fn names(&self) -> String {
        self.each(", ", |_, name, _| name.into())
    }

    /// What precedes a call with these results.
    pub fn assigned(&self) -> String {
        self.names() + if self.kinds.is_empty() { "" } else { " =" }
    }

    pub fn parameters(&self) -> String {
        self.each(", ", |kind, name, _| {
            format!("{name}: {}", kind.value_type())
        })
    }

    pub fn load(&self) -> String {
        self.each("\n", |kind, name, at| match kind.is_struct() {
            true => format!("{name}0 = iconst.i64 {at}\n{name} = iadd v0, {name}0"),
            false => format!("{name} = load.{} v0+{at}", kind.value_type()),
        })
    }

    pub fn record(&self) -> String {
        self.each("\n", |kind, name, at| match kind.extension() {
            Some(how) => format!("{name}1 = {how}end.i64 {name}\nstore {name}1, v1+{at}"),
            None if kind.is_struct() => format!(
                "{name}1 = iconst.i64 {at}
                {name}2 = iadd v1, {name}1
                {name}3 = iconst.i64 {}
                {name}4 = call fn9({name}2, {name}, {name}3)",
                kind.size
            ),
            None => format!("store {name}, v1+{at}"),
        })
    }

    pub fn load_in_c(&self) -> String {
        self.each(", ", |kind, _, at| {
            format!("*({} *)((char *)sent + {at})", kind.c)
        })
    }

    pub fn record_in_c(&self) -> String {
        self.each("\n", |kind, name, at| {
            let ty = kind.extension().map_or(kind.c, |_| "long");
            format!("*({ty} *)((char *)seen + {at}) = {name};")
        })
    }

    pub fn compare_in_c(&self, case: usize) -> String {
        self.each("\n", |kind, name, at| {
            let (expected, size) = match kind.extension() {
                Some(_) => (
                    format!("&(long){{*({} *)((char *)sent + {at})}}", kind.c),
                    8,
                ),
                None => (format!("(char *)sent + {at}"), kind.size),
            };
            format!("compare(\"{name} of case {case}\", {expected}, (char *)seen + {at}, {size});")
        })
    }
}

/// A project with `code.o`, `canaries.o`, and a `main.c` that has the arrays, the types and `source`.
pub fn project(cpu: Cpu, object: &[u8], source: &str) -> Project {
    let structs = STRUCTS.map(|kind| format!("{} {{ char bytes[{}]; }};\n", kind.c, kind.size));
    let project = Project::with_canaries(cpu);
    project.add("code.o", object);
    project.add("main.c", [PRELUDE, &structs.concat(), source].concat());
    project
}
