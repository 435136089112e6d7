//! A small language of floats, variables and loops on the JIT, with a vector kernel.
//!
//! ```text
//! cargo run --example calculator -- '(do (set x 1) (times 10 (set x (* x 2))) (+ x (sum)))'
//! ```
//!
//! `(sum)` adds the numbers from 1 to 100, which the host passes in, two at a time.

use anyhow::{Context, Result, bail, ensure};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{F64, F64X2, I64};
use cranelift_codegen::ir::{AbiParam, InstBuilder, MemFlagsData, Value};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext, Variable};
use cranelift_module::{Module, default_libcall_names};
use powerlift::jit::{JITBuilder, JITModule};
use std::collections::HashMap;

/// Compiles a program as it reads it.
struct Translator<'a> {
    builder: FunctionBuilder<'a>,
    tokens: std::iter::Peekable<std::str::SplitWhitespace<'a>>,
    variables: HashMap<&'a str, Variable>,
    pairs: Value,
    pair_count: Value,
}

impl<'a> Translator<'a> {
    fn token(&mut self) -> Result<&'a str> {
        self.tokens.next().context("the program ends early")
    }

    fn expression(&mut self) -> Result<Value> {
        let token = self.token()?;
        if token == "(" {
            let value = self.form()?;
            ensure!(self.token()? == ")", "expected )");
            return Ok(value);
        }
        match (token.parse::<f64>(), self.variables.get(token)) {
            (Ok(number), _) => Ok(self.builder.ins().f64const(number)),
            (_, Some(&variable)) => Ok(self.builder.use_var(variable)),
            _ => bail!("{token} is not set"),
        }
    }

    fn form(&mut self) -> Result<Value> {
        match self.token()? {
            operator @ ("+" | "-" | "*" | "/") => {
                let (x, y) = (self.expression()?, self.expression()?);
                Ok(match operator {
                    "+" => self.builder.ins().fadd(x, y),
                    "-" => self.builder.ins().fsub(x, y),
                    "*" => self.builder.ins().fmul(x, y),
                    _ => self.builder.ins().fdiv(x, y),
                })
            }
            "set" => {
                let (name, value) = (self.token()?, self.expression()?);
                let entry = self.variables.entry(name);
                let variable = *entry.or_insert_with(|| self.builder.declare_var(F64));
                self.builder.def_var(variable, value);
                Ok(value)
            }
            "do" => {
                let mut value = self.expression()?;
                while self.tokens.peek() != Some(&")") {
                    value = self.expression()?;
                }
                Ok(value)
            }
            "times" => {
                let times = self.expression()?;
                let count = self.builder.ins().fcvt_to_sint_sat(I64, times);
                self.repeat(count, |this, _| this.expression().map(drop))?;
                Ok(times)
            }
            "sum" => self.vector_sum(),
            other => bail!("{other} is not an operator"),
        }
    }

    /// Runs `body` with each index below `count`.
    fn repeat(
        &mut self,
        count: Value,
        body: impl FnOnce(&mut Self, Value) -> Result<()>,
    ) -> Result<()> {
        let [head, inside, after] = [(); 3].map(|()| self.builder.create_block());
        let index = self.builder.append_block_param(head, I64);
        let [zero, one] = [0, 1].map(|number| self.builder.ins().iconst(I64, number));
        self.builder.ins().jump(head, &[zero.into()]);
        self.builder.switch_to_block(head);
        let more = self.builder.ins().icmp(IntCC::SignedLessThan, index, count);
        self.builder.ins().brif(more, inside, &[], after, &[]);
        self.builder.switch_to_block(inside);
        body(self, index)?;
        let next = self.builder.ins().iadd(index, one);
        self.builder.ins().jump(head, &[next.into()]);
        self.builder.switch_to_block(after);
        Ok(())
    }

    fn vector_sum(&mut self) -> Result<Value> {
        let totals = self.builder.declare_var(F64X2);
        let zero = self.builder.ins().f64const(0.0);
        let zeros = self.builder.ins().splat(F64X2, zero);
        self.builder.def_var(totals, zeros);
        self.repeat(self.pair_count, |Self { builder, pairs, .. }, index| {
            let size = builder.ins().iconst(I64, 16);
            let offset = builder.ins().imul(index, size);
            let address = builder.ins().iadd(*pairs, offset);
            let pair = builder.ins().load(F64X2, MemFlagsData::new(), address, 0);
            let old = builder.use_var(totals);
            let new = builder.ins().fadd(old, pair);
            builder.def_var(totals, new);
            Ok(())
        })?;
        let totals = self.builder.use_var(totals);
        let [low, high] = [0, 1].map(|lane| self.builder.ins().extractlane(totals, lane));
        Ok(self.builder.ins().fadd(low, high))
    }
}

fn evaluate(program: &str, pairs: &[[f64; 2]]) -> Result<f64> {
    let mut module = JITModule::new(JITBuilder::new(default_libcall_names())?);
    let mut ctx = module.make_context();
    ctx.func.signature.params = vec![AbiParam::new(I64); 2];
    ctx.func.signature.returns = vec![AbiParam::new(F64)];

    let mut scratch = FunctionBuilderContext::new();
    let mut builder = FunctionBuilder::new(&mut ctx.func, &mut scratch);
    let entry = builder.create_block();
    builder.append_block_params_for_function_params(entry);
    builder.switch_to_block(entry);
    let spaced = program.replace('(', " ( ").replace(')', " ) ");
    let mut translator = Translator {
        pairs: builder.block_params(entry)[0],
        pair_count: builder.block_params(entry)[1],
        builder,
        tokens: spaced.split_whitespace().peekable(),
        variables: HashMap::new(),
    };
    let result = translator.expression()?;
    ensure!(
        translator.tokens.next().is_none(),
        "text follows the program"
    );
    translator.builder.ins().return_(&[result]);
    translator.builder.seal_all_blocks();
    translator.builder.finalize(module.target_config());

    let id = module.declare_anonymous_function(&ctx.func.signature)?;
    module.define_function(id, &mut ctx)?;
    module.finalize_definitions()?;
    // SAFETY: this is the signature from above.
    let run: extern "C" fn(*const [f64; 2], usize) -> f64 =
        unsafe { std::mem::transmute(module.get_finalized_function(id)) };
    Ok(run(pairs.as_ptr(), pairs.len()))
}

fn main() -> Result<()> {
    let example = "(do (set x 1) (times 10 (set x (* x 2))) (+ x (sum)))";
    let program = std::env::args().nth(1).unwrap_or(example.to_owned());
    let numbers: Vec<_> = (1..=100).map(f64::from).collect();
    println!("{program} = {}", evaluate(&program, numbers.as_chunks().0)?);
    Ok(())
}

#[test]
fn loops_and_vectors_compute() {
    let newton = "(do (set x 1) (times 20 (set x (/ (+ x (/ 49 x)) 2))) (- x (sum)))";
    assert_eq!(evaluate(newton, &[[1.0, 2.0], [0.5, 0.25]]).unwrap(), 3.25);
    assert_eq!(
        evaluate("(+ 1 y)", &[]).unwrap_err().to_string(),
        "y is not set"
    );
}
