//! Every measurement in one document, for scripts.

use super::row::{Joining, Row};
use crate::perf::{contender::Contender, crew::Seat, parse::operator_name};
use serde_json::{Map, Value, json};

pub struct Document {
    fields: Map<String, Value>,
    joins: Vec<Value>,
    results: Vec<Value>,
}

impl Document {
    pub fn new() -> Self {
        let mut document = Self { fields: Map::new(), joins: Vec::new(), results: Vec::new() };
        let arguments: Vec<_> =
            std::env::args_os().skip(1).map(|a| a.to_string_lossy().into_owned()).collect();
        document.note("command", &format!("wccl {}", arguments.join(" ")));
        document
    }

    pub fn note(&mut self, name: &str, text: &str) {
        self.fields.insert(name.into(), text.into());
    }

    pub fn joined(&mut self, contender: &Contender, seat: &Seat, joining: &Joining) {
        self.joins.push(json!({
            "library": contender.kind(),
            "settings": contender.settings(),
            "ranks": seat.ranks,
            "ranks_per_device": seat.sharing,
            "links": joining.links,
            "time_ms": rounded(joining.millis),
            "gpu_mib_per_rank": joining.mebibytes.map(rounded),
        }));
    }

    pub fn add(&mut self, contender: &Contender, row: &Row) {
        let series = row.case.series;
        self.results.push(json!({
            "library": contender.kind(),
            "settings": contender.settings(),
            "program": series.program.name(),
            "ranks": series.ranks,
            "type": series.data_type.name(),
            "op": operator_name(series.operator),
            "root": series.root,
            "graph": series.replays > 0,
            "registered": series.registered,
            "width": series.width,
            "experts": series.experts.map(|[count, _]| count),
            "top_k": series.experts.map(|[_, top_k]| top_k),
            "in_place": row.case.in_place,
            "size": row.case.size,
            "bytes": row.case.bytes(),
            "count": row.case.count(),
            "time_us": rounded(row.own.micros),
            "host_us": row.own.host_micros.map(rounded),
            "algbw": rounded(row.algorithm_bandwidth()),
            "busbw": rounded(row.bus_bandwidth()),
            "wrong": row.own.wrong,
            "error_percent": row.error_percent().map(rounded),
            "product_slowdown": row.own.product_slowdown.map(rounded),
            "peer_us": row.peer.map(|peer| rounded(peer.micros)),
            "ratio": row.speedup().map(rounded),
            "copy_us": row.copy.map(|copy| rounded(copy.micros)),
        }));
    }

    pub fn print(mut self, wrong: Option<u64>) {
        self.fields.insert("wrong".into(), wrong.into());
        self.fields.insert("joins".into(), self.joins.into());
        self.fields.insert("results".into(), self.results.into());
        println!("{}", Value::Object(self.fields));
    }
}

fn rounded(value: f64) -> f64 {
    (value * 1e4).round() / 1e4
}
