//! The doctor's report: printed as it grows, or as JSON at the end.

use serde_json::{Map, Value, json};
use std::fmt::Display;

pub struct Findings {
    as_json: bool,
    section: &'static str,
    entries: Vec<Value>,
    attached: Map<String, Value>,
    problems: usize,
}

impl Findings {
    pub fn new(as_json: bool) -> Self {
        Self { as_json, section: "", entries: Vec::new(), attached: Map::new(), problems: 0 }
    }

    pub fn section(&mut self, name: &'static str) {
        self.section = name;
        if !self.as_json {
            println!("{name}");
        }
    }

    pub fn fact(&mut self, subject: impl Display, text: impl Display) {
        self.add("", &subject, &text, None);
    }

    pub fn passed(&mut self, subject: impl Display, text: impl Display) {
        self.add("ok", &subject, &text, None);
    }

    /// wccl works, but could do better.
    pub fn warning(&mut self, subject: impl Display, text: impl Display, advice: &str) {
        self.add("warning", &subject, &text, Some(advice));
    }

    pub fn problem(&mut self, subject: impl Display, text: impl Display, advice: &str) {
        self.problems += 1;
        self.add("problem", &subject, &text, Some(advice));
    }

    /// Data that only the JSON form carries.
    pub fn attach(&mut self, name: &str, value: Value) {
        self.attached.insert(name.into(), value);
    }

    /// Returns whether there was no problem.
    pub fn finish(mut self) -> bool {
        let is_healthy = self.problems == 0;
        if self.as_json {
            self.attached.insert("healthy".into(), is_healthy.into());
            self.attached.insert("findings".into(), self.entries.into());
            println!("{:#}", Value::Object(self.attached));
        } else if is_healthy {
            println!("No problems found.");
        } else {
            println!("Problems found: {}.", self.problems);
        }
        is_healthy
    }

    fn add(
        &mut self,
        status: &str,
        subject: &dyn Display,
        text: &dyn Display,
        advice: Option<&str>,
    ) {
        let (subject, text) = (subject.to_string(), text.to_string());
        if !self.as_json {
            println!("  {status:7} {subject}: {text}");
            advice.into_iter().for_each(|advice| println!("  {:7} -> {advice}", ""));
        }
        let status = if status.is_empty() { "info" } else { status };
        self.entries.push(json!({
            "section": self.section, "status": status, "subject": subject, "text": text, "advice": advice,
        }));
    }
}
