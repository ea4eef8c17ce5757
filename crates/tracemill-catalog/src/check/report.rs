//! Findings, and the three ways to print them.

use std::fmt;

use serde_json::{Value, json};

use crate::fault::Fault;
use crate::settings::Severity;

#[derive(Clone, Debug)]
pub struct Finding {
    pub rule: &'static str,
    pub severity: Severity,
    pub fault: Fault,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}[{}]: {}", self.severity.name(), self.rule, self.fault)
    }
}

#[derive(Debug, Default)]
pub struct Report {
    /// By file and line.
    pub findings: Vec<Finding>,
    /// How many more the base of a change already had.
    pub inherited: usize,
}

impl Report {
    pub fn count(&self, severity: Severity) -> usize {
        self.findings.iter().filter(|finding| finding.severity == severity).count()
    }

    pub fn to_text(&self) -> String {
        crate::words::join(&self.findings, "\n\n")
    }

    pub fn to_json(&self) -> Value {
        let findings = self.findings.iter().map(|Finding { rule, severity, fault }| {
            json!({
                "rule": rule, "severity": severity.name(), "file": fault.place.file(), "line": fault.place.line,
                "message": fault.message, "excerpt": fault.place.excerpt(), "fix": fault.fix,
            })
        });
        json!({"findings": findings.collect::<Value>()})
    }

    /// Workflow commands that GitHub shows beside the lines. `prefix` leads from the repository's top to the catalog.
    pub fn to_annotations(&self, prefix: &str) -> String {
        // Escaped, so that no text from a file can start a command of its own.
        let data = |text: &str| text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A");
        let property = |text: &str| data(text).replace(':', "%3A").replace(',', "%2C");
        let lines = self.findings.iter().map(|Finding { rule, severity, fault }| {
            let (file, line) = (property(&format!("{prefix}{}", fault.place.file())), fault.place.line);
            let related = fault.related.as_ref().map_or_else(String::new, |place| format!("\nsee: {prefix}{place}"));
            let text = data(&format!("{}{related}\nfix: {}", fault.message, fault.fix));
            format!("::{} file={file},line={line},title={rule}::{text}", severity.name())
        });
        crate::words::join(lines, "\n")
    }
}
