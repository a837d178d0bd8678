//! Collects what rank 0 learns, and prints it in the form asked for.

mod compact;
mod json;
mod row;
mod table;

use super::{
    contender::Contender, crew::Seat, measure::Measurement, options::Options, program::Case,
};
pub use row::Joining;
use row::Row;
use std::{collections::HashMap, fmt};
use wccl::progress;

enum Form {
    Table(table::Table),
    Compact(compact::Compact),
    Json(json::Document),
    /// Another process prints.
    Silent,
}

pub struct Report {
    form: Form,
    peers: HashMap<Case, Measurement>,
    copies: HashMap<Case, Measurement>,
    wrong: u64,
    checked: bool,
    bus_bandwidths: Vec<f64>,
}

impl Report {
    pub fn new(options: &Options, sizes: &[usize], prints: bool) -> Self {
        let form = match options {
            _ if !prints => Form::Silent,
            Options { json: true, .. } => Form::Json(json::Document::new()),
            Options { compact: true, .. } => Form::Compact(compact::Compact::new(sizes)),
            _ => Form::Table(table::Table::new(options)),
        };
        let (peers, copies, bus_bandwidths) = Default::default();
        Self { form, peers, copies, wrong: 0, checked: options.check > 0, bus_bandwidths }
    }

    /// Says what comes next. The line stays until there is a result.
    pub fn starting(&self, (done, total): (usize, usize), task: fmt::Arguments<'_>) {
        if !matches!(self.form, Form::Silent) {
            progress::show(done, total, task);
        }
    }

    fn erase_progress(&self) {
        if !matches!(self.form, Form::Silent) {
            progress::erase();
        }
    }

    /// A fact about the whole run.
    pub fn note(&mut self, name: &str, text: &str) {
        match &mut self.form {
            Form::Table(_) | Form::Compact(_) => println!("# {name}: {text}"),
            Form::Json(document) => document.note(name, text),
            Form::Silent => {}
        }
    }

    pub fn joined(&mut self, contender: &Contender, seat: &Seat, joining: &Joining) {
        self.erase_progress();
        let (kind, settings, ranks) = (contender.kind(), contender.settings(), seat.ranks);
        match &mut self.form {
            Form::Table(_) | Form::Compact(_) => {
                let links = joining.links.as_ref().filter(|links| !links.is_empty());
                let links = links.map_or(String::new(), |links| format!(" over {links}"));
                let memory =
                    joining.mebibytes.map(|taken| format!(", {taken:.0} MiB of GPU memory each"));
                let (millis, memory) = (joining.millis, memory.unwrap_or_default());
                let sharing = match seat.sharing {
                    sharing @ 2.. if !seat.device.is_cpu() => format!(" ({sharing} share a GPU)"),
                    _ => String::new(),
                };
                println!(
                    "# {kind} {settings}: {ranks} ranks{sharing} joined{links} in {millis:.0} ms{memory}"
                );
            }
            Form::Json(document) => document.joined(contender, seat, joining),
            Form::Silent => {}
        }
    }

    /// One size: out of place, and then perhaps in place.
    pub fn measured(&mut self, contender: &Contender, results: &[(Case, Measurement)]) {
        self.erase_progress();
        let rows: Vec<_> =
            results.iter().map(|&(case, own)| self.row(contender, case, own)).collect();
        match &mut self.form {
            Form::Table(table) => table.print(contender, &rows),
            Form::Compact(compact) => compact.add(contender, rows[0]),
            Form::Json(document) => rows.iter().for_each(|row| document.add(contender, row)),
            Form::Silent => {}
        }
    }

    /// Returns whether every value of wccl's was right.
    pub fn finish(self) -> bool {
        self.erase_progress();
        let verdict = match (self.checked, self.wrong) {
            (false, _) => "N/A (not checked)".to_owned(),
            (true, 0) => "0 OK".to_owned(),
            (true, wrong) => format!("{wrong} FAILED"),
        };
        let mean = self.bus_bandwidths.iter().sum::<f64>() / self.bus_bandwidths.len() as f64;
        match self.form {
            Form::Table(_) => println!(
                "# Out of bounds values : {verdict}\n# Avg bus bandwidth    : {mean:.4}\n#"
            ),
            Form::Compact(_) => println!("# Out of bounds values : {verdict}"),
            Form::Json(document) => document.print(self.checked.then_some(self.wrong)),
            Form::Silent => {}
        }
        self.wrong == 0
    }

    fn row(&mut self, contender: &Contender, case: Case, own: Measurement) -> Row {
        let (mut row, wrong) = (Row { case, own, peer: None, copy: None }, own.wrong.unwrap_or(0));
        match contender {
            Contender::Copy => drop(self.copies.insert(case, own)),
            Contender::Peer { .. } if wrong > 0 => {
                eprintln!(
                    "wccl: the other library got {wrong} values wrong and is not compared in {case:?}"
                );
            }
            Contender::Peer { .. } => {
                let best = self.peers.entry(case).or_insert(own);
                *best = if own.micros < best.micros { own } else { *best };
            }
            Contender::Wccl(_) => {
                (row.peer, row.copy) =
                    (self.peers.get(&case).copied(), self.copies.get(&case).copied());
                self.wrong += wrong;
                self.bus_bandwidths.push(row.bus_bandwidth());
            }
        }
        row
    }
}
