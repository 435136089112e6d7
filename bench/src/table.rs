//! Markdown tables, printed a row at a time, since a row can take a while.

use anstream::println;
use itertools::Itertools;

const FIRST_COLUMN_WIDTH: usize = 36;
const LEAST_WIDTH: usize = 8;

pub struct Table {
    widths: Vec<usize>,
}

impl Table {
    pub fn new(title: &str, headings: impl IntoIterator<Item = impl ToString>) -> Self {
        let headings = headings
            .into_iter()
            .map(|heading| heading.to_string())
            .collect_vec();
        let mut widths = headings
            .iter()
            .map(|heading| heading.len().max(LEAST_WIDTH))
            .collect_vec();
        widths[0] = FIRST_COLUMN_WIDTH;
        let table = Self { widths };
        println!("\n{title}\n");
        table.row(&headings[0], &headings[1..]);
        let rules = table.widths[1..]
            .iter()
            .map(|&width| format!("{:->width$}", ":"));
        table.row(&"-".repeat(FIRST_COLUMN_WIDTH), rules);
        table
    }

    pub fn row(&self, name: &str, cells: impl IntoIterator<Item = impl ToString>) {
        let cells = cells.into_iter().zip(&self.widths[1..]);
        let cells = cells.map(|(cell, &width)| format!("{:>width$}", cell.to_string()));
        println!("| {name:FIRST_COLUMN_WIDTH$} | {} |", cells.format(" | "));
    }
}

pub fn geometric_mean(ratios: &[f64]) -> f64 {
    (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp()
}
