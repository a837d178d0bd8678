//! The JSON and JUnit reports.

use super::report::Results;
use crate::suite::verdict::Verdict;

pub fn json(results: &Results) -> String {
    let string = |text: &str| {
        let escaped = text.replace('\\', r"\\").replace('"', r#"\""#);
        format!("\"{}\"", escaped.replace(char::is_control, " "))
    };
    let number = |value: Option<f64>| {
        value.filter(|value| value.is_finite()).map_or("null".into(), |value| format!("{value:.6}"))
    };
    let cases = results.cases.iter().map(|(case, outcome)| {
        let mut fields = format!(
            r#""name": "{case}", "verdict": "{}", "error": {}, "reference_error": {}, "seconds": {}"#,
            outcome.verdict.name(),
            number(Some(outcome.error)),
            number(outcome.reference_error),
            number(Some(outcome.seconds)),
        );
        if outcome.verdict >= Verdict::Skipped {
            let (message, rerun) = (string(&outcome.message), string(&results.rerun(case)));
            fields += &format!(r#", "message": {message}, "rerun": {rerun}"#);
        }
        format!("    {{{fields}}}")
    });
    let counts = Verdict::ALL.map(|it| format!(r#""{}": {}"#, it.name(), results.count(it)));
    let fields = [
        format!(r#""library": {}"#, string(&results.library)),
        format!(r#""reference": {}"#, results.reference.as_deref().map_or("null".into(), string)),
        format!(r#""backend": "{}", "seed": {}"#, results.backend, results.seed),
        format!(r#""counts": {{{}}}"#, counts.join(", ")),
        format!("\"cases\": [\n{}\n  ]", Vec::from_iter(cases).join(",\n")),
    ];
    format!("{{\n  {}\n}}\n", fields.join(",\n  "))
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
