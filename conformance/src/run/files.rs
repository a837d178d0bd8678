//! The JSON and JUnit reports.

use serde_json::{Value, json};

use super::results::Results;
use crate::suite::verdict::Verdict;

pub fn json(results: &Results) -> String {
    let cases = results.cases.iter().map(|(case, outcome)| {
        let mut fields = json!({
            "name": case.to_string(),
            "verdict": outcome.verdict.name(),
            "error": outcome.error,
            "reference_error": outcome.reference_error,
            "seconds": outcome.seconds,
        });
        if outcome.verdict >= Verdict::Skipped {
            fields["message"] = json!(outcome.message);
            fields["rerun"] = json!(results.rerun(case));
        }
        fields
    });
    let counts = Verdict::ALL.map(|verdict| (verdict.name(), results.count(verdict)));
    let report = json!({
        "library": results.library,
        "reference": results.reference,
        "backend": results.backend.to_string(),
        "seed": results.seed,
        "counts": Value::from_iter(counts),
        "cases": Value::from_iter(cases),
    });
    format!("{report:#}\n")
}

pub fn junit(results: &Results) -> String {
    let escape = |text: &str| {
        let text = text.replace(char::is_control, " ").replace('&', "&amp;");
        text.replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
    };
    let mut xml = format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuite name=\"wccl-conformance\" \
         tests=\"{}\" failures=\"{}\" errors=\"{}\" skipped=\"{}\" time=\"{:.3}\">\n",
        results.cases.len(),
        results.count(Verdict::Failed),
        results.count(Verdict::Broke) + results.count(Verdict::NotRun),
        results.count(Verdict::Skipped),
        results.started.elapsed().as_secs_f64(),
    );
    for (case, outcome) in &results.cases {
        let (class, time) = (case.work.operation, outcome.seconds);
        xml += &format!(r#"  <testcase classname="{class}" name="{case}" time="{time:.6}""#);
        let element = match outcome.verdict {
            Verdict::Identical | Verdict::Bounded | Verdict::Overflowed => {
                xml += "/>\n";
                continue;
            }
            Verdict::Skipped => "skipped",
            Verdict::Failed => "failure",
            Verdict::Broke | Verdict::NotRun => "error",
        };
        let (message, rerun) = (escape(&outcome.message), escape(&results.rerun(case)));
        xml += &format!("><{element} message=\"{message}\">{rerun}</{element}></testcase>\n");
    }
    xml + "</testsuite>\n"
}
