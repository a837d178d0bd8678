//! A line for each series, for comparing many at a glance.

use super::row::{Row, figure};
use crate::perf::{
    contender::Contender,
    parse::{operator_name, short_size},
};

const LABEL_WIDTH: usize = 56;

pub struct Compact {
    sizes: Vec<usize>,
    rows: Vec<Row>,
    has_header: bool,
}

impl Compact {
    pub fn new(sizes: &[usize]) -> Self {
        Self { sizes: sizes.to_vec(), rows: Vec::new(), has_header: false }
    }

    pub fn add(&mut self, contender: &Contender, row: Row) {
        self.rows.push(row);
        if self.rows.len() < self.sizes.len() {
            return;
        }
        if !std::mem::replace(&mut self.has_header, true) {
            print_line("# us per call", self.sizes.iter().map(|&size| short_size(size)));
        }
        let (rows, series) = (std::mem::take(&mut self.rows), row.case.series);
        let words = [
            Some(format!("{} x{} {}", series.program.name(), series.ranks, series.data_type)),
            series.operator.map(|operator| operator_name(Some(operator)).to_owned()),
            series.root.filter(|&root| root > 0).map(|root| format!("root={root}")),
            Some(if series.replays > 0 { "graph" } else { "eager" }.into()),
            series.registered.then(|| "registered".into()),
            Some(contender.kind().into()),
            Some(contender.settings()).filter(|settings| settings != "default"),
        ];
        let label = words.into_iter().flatten().collect::<Vec<_>>().join(" ");
        let print = |label: &str, value: &dyn Fn(&Row) -> Option<f64>| {
            if rows.iter().any(|row| value(row).is_some()) {
                print_line(label, rows.iter().map(|row| figure(value(row))));
            }
        };
        print(&label, &|row| Some(row.own.micros));
        print("    peer / wccl", &Row::speedup);
        print("    error %", &Row::error_percent);
        print("    host us", &|row| row.own.host_micros);
        print("    product slowdown", &|row| row.own.product_slowdown);
        if rows.iter().any(|row| row.own.wrong > Some(0)) {
            print_line("    WRONG", rows.iter().map(|row| row.own.wrong.unwrap_or(0).to_string()));
        }
    }
}

fn print_line(label: &str, cells: impl Iterator<Item = String>) {
    if label.len() > LABEL_WIDTH {
        println!("{label}");
        return print_line("", cells);
    }
    println!("{label:LABEL_WIDTH$}{}", cells.map(|cell| format!(" {cell:>7}")).collect::<String>());
}
