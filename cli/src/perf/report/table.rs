//! The table of nccl-tests, with our comparisons in further columns.

use super::row::{Row, figure};
use crate::perf::{
    contender::Contender,
    options::Options,
    parse::{operator_name, type_name},
};

/// A further column: its title, its unit, and its value from a size's rows.
type Column = (&'static str, &'static str, fn(&[Row]) -> Option<f64>);

pub struct Table {
    placements: usize,
    columns: Vec<Column>,
    title: String,
}

impl Table {
    pub fn new(options: &Options) -> Self {
        let (against, placements) = (options.against.is_some(), options.placements().len());
        let compresses = options.variants.iter().any(|variant| {
            variant
                .config
                .resolved()
                .is_ok_and(|config| config.compress > Some(wccl::Compression::Off))
        });
        let all: [(bool, Column); 10] = [
            (compresses, ("error", "(%)", |rows| rows[0].error_percent())),
            (against, ("peer", "(us)", |rows| Some(rows[0].peer?.micros))),
            (against, ("ratio", "", |rows| rows[0].speedup())),
            (against && placements > 1, ("peer-in", "(us)", |rows| Some(rows[1].peer?.micros))),
            (against && placements > 1, ("ratio-in", "", |rows| rows[1].speedup())),
            (against, ("host", "(us)", |rows| rows[0].own.host_micros)),
            (against, ("peer-host", "(us)", |rows| rows[0].peer?.host_micros)),
            (options.copy, ("copy", "(us)", |rows| Some(rows[0].copy?.micros))),
            (options.alongside, ("product", "(x)", |rows| rows[0].own.product_slowdown)),
            (
                options.alongside && against,
                ("peer-prod", "(x)", |rows| rows[0].peer?.product_slowdown),
            ),
        ];
        let columns =
            all.into_iter().filter_map(|(wanted, column)| wanted.then_some(column)).collect();
        Self { placements, columns, title: String::new() }
    }

    pub fn print(&mut self, contender: &Contender, rows: &[Row]) {
        let (Contender::Wccl(variant), case) = (contender, rows[0].case) else { return };
        let series = case.series;
        let title = format!(
            "{}, {} ranks, {}, {} buffers, settings: {}",
            series.program.name(),
            series.ranks,
            if series.replays > 0 { "in graphs" } else { "eager" },
            if series.registered { "registered" } else { "ordinary" },
            variant.label,
        );
        if title != self.title {
            self.title = title;
            self.print_header();
        }
        let placement = |row: &Row| {
            let wrong = row.own.wrong.map_or("N/A".into(), |wrong| wrong.to_string());
            let (algorithm, bus) = (row.algorithm_bandwidth(), row.bus_bandwidth());
            format!("  {:>7}  {algorithm:6.2}  {bus:6.2}  {wrong:>5}", figure(Some(row.own.micros)))
        };
        println!(
            "{:12}  {:12}  {:>8}  {:>6}  {:6}{}{}",
            case.bytes(),
            case.count(),
            type_name(series.data_type),
            operator_name(series.operator),
            series.root.map_or(-1, |root| root as i64),
            rows.iter().map(placement).collect::<String>(),
            self.further(|column| figure(column.2(rows))),
        );
    }

    fn further(&self, text: impl Fn(&Column) -> String) -> String {
        self.columns.iter().map(|column| format!(" {:>9}", text(column))).collect()
    }

    fn print_header(&self) {
        let places =
            ["out-of-place", "in-place"][..self.placements].iter().map(|p| format!("{p:^32}"));
        let names = "     time   algbw   busbw #wrong".repeat(self.placements);
        let units = "     (us)  (GB/s)  (GB/s)       ".repeat(self.placements);
        let lines = [
            format!("\n# {}", self.title),
            format!("{:53}{}", "", places.collect::<String>()),
            format!(
                "       size         count      type   redop    root{names}{}",
                self.further(|c| c.0.into())
            ),
            format!("{:51}{units}{}", "        (B)    (elements)", self.further(|c| c.1.into())),
        ];
        lines.iter().for_each(|line| println!("#{}", line.trim_end()));
    }
}
