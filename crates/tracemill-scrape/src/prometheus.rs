//! The Prometheus and OpenMetrics text formats.
//!
//! Pages repeat the same series several times a second, so [`parse`] only finds where a series' text ends. A caller
//! looks that text up, and pays for [`Sample::labels`] once. A line that cannot be read costs only that line.

use rustc_hash::FxHashMap;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Type {
    Counter,
    /// Also OpenMetrics' `info` and `stateset`.
    Gauge,
    Histogram,
    GaugeHistogram,
    Summary,
    Unknown,
}

#[derive(Debug, Default)]
pub struct Page<'a> {
    pub samples: Vec<Sample<'a>>,
    /// Lines that are neither blank, a comment nor a sample.
    pub malformed_lines: u64,
    types: FxHashMap<&'a str, Type>,
    helps: FxHashMap<&'a str, &'a str>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Sample<'a> {
    /// The name and the labels, as written.
    pub series: &'a str,
    /// May be infinite or not a number. A timestamp or an exemplar after it is ignored.
    pub value: f64,
}

/// The family that a sample belongs to.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Family<'a> {
    /// As in its `TYPE` line.
    pub name: &'a str,
    pub kind: Type,
    /// What the sample's name adds to the family's, such as `_bucket`.
    pub suffix: &'a str,
}

pub fn parse(text: &str) -> Page<'_> {
    let mut page = Page::default();
    for line in text.trim_start_matches('\u{feff}').lines().map(str::trim_ascii).filter(|line| !line.is_empty()) {
        if let Some(comment) = line.strip_prefix('#') {
            page.declare(comment);
        } else if let Some(sample) = Sample::parse(line) {
            page.samples.push(sample);
        } else {
            page.malformed_lines += 1;
        }
    }
    page
}

impl<'a> Page<'a> {
    fn declare(&mut self, comment: &'a str) {
        let (keyword, rest) = first_word(comment);
        let (name, text) = match rest.strip_prefix('"').and_then(split_quoted) {
            Some((name, text)) => (name, text.trim_ascii_start()),
            None => first_word(rest),
        };
        match (keyword, text) {
            ("HELP", _) => _ = self.helps.insert(name, text),
            ("TYPE", "counter") => _ = self.types.insert(name, Type::Counter),
            ("TYPE", "gauge" | "info" | "stateset") => _ = self.types.insert(name, Type::Gauge),
            ("TYPE", "histogram") => _ = self.types.insert(name, Type::Histogram),
            ("TYPE", "gaugehistogram") => _ = self.types.insert(name, Type::GaugeHistogram),
            ("TYPE", "summary") => _ = self.types.insert(name, Type::Summary),
            ("TYPE", _) => _ = self.types.insert(name, Type::Unknown),
            _ => {}
        }
    }

    /// Tells metrics from other text, in which a line may pass for a sample by chance.
    pub fn looks_like_metrics(&self) -> bool {
        !self.types.is_empty() || self.malformed_lines <= self.samples.len() as u64 / 2
    }

    /// A sample that no `TYPE` line covers is a family of its own, of unknown type.
    pub fn family(&self, sample: &Sample<'a>) -> Family<'a> {
        let name = sample.name();
        let stem = name.rfind('_').map(|at| name.split_at(at));
        let declared = [(name, "")].into_iter().chain(stem).find_map(|(name, suffix)| {
            let kind = *self.types.get(name)?;
            let belongs = matches!(
                (kind, suffix),
                (_, "")
                    | (Type::Counter, "_total" | "_created")
                    | (Type::Gauge, "_info")
                    | (Type::Histogram, "_bucket" | "_sum" | "_count" | "_created")
                    | (Type::GaugeHistogram, "_bucket" | "_gsum" | "_gcount")
                    | (Type::Summary, "_sum" | "_count" | "_created")
            );
            belongs.then_some(Family { name, kind, suffix })
        });
        declared.unwrap_or(Family { name, kind: Type::Unknown, suffix: "" })
    }

    /// Empty for a family without a `HELP` line.
    pub fn help(&self, family: &Family) -> String {
        self.helps.get(family.name).map(|text| unescape(text)).unwrap_or_default()
    }
}

impl<'a> Sample<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let (name, rest) = split_name(line);
        let end = match rest.trim_ascii_start().strip_prefix('{') {
            Some(labels) => line.len() - labels.len() + closing_brace(labels.as_bytes())? + 1,
            None if rest.starts_with([' ', '\t']) => name.len(),
            None => return None,
        };
        let (series, rest) = line.split_at(end);
        let (value, after) = first_word(rest);
        let timestamp = first_word(after).0;
        let ends_well = timestamp.is_empty() || timestamp.starts_with('#') || timestamp.parse::<f64>().is_ok();
        let sample = Self { series, value: value.parse().ok()? };
        let is_named = if name.is_empty() { !sample.name().is_empty() } else { !name.as_bytes()[0].is_ascii_digit() };
        (is_named && ends_well).then_some(sample)
    }

    pub fn name(&self) -> &'a str {
        self.split().0
    }

    /// The name, and what follows it inside the braces. A name with unusual characters stands there too, quoted.
    fn split(&self) -> (&'a str, &'a str) {
        let (name, rest) = split_name(self.series);
        let inner = rest.trim_ascii().strip_prefix('{').and_then(|rest| rest.strip_suffix('}')).unwrap_or_default();
        if !name.is_empty() {
            return (name, inner);
        }
        let quoted = inner.trim_ascii_start().strip_prefix('"').and_then(split_quoted);
        quoted.and_then(|(name, rest)| Some((name, after_comma(rest)?))).unwrap_or_default()
    }

    /// Sorted by name. `None` if they are malformed or a name repeats.
    pub fn labels(&self) -> Option<Vec<(String, String)>> {
        let mut labels = Vec::new();
        let mut rest = self.split().1.trim_ascii_start();
        while !rest.is_empty() {
            let (name, after) = match rest.strip_prefix('"') {
                Some(quoted) => split_quoted(quoted)?,
                None => Some(split_name(rest)).filter(|(name, _)| !name.is_empty())?,
            };
            let quoted = after.trim_ascii_start().strip_prefix('=')?.trim_ascii_start().strip_prefix('"')?;
            let (value, after) = split_quoted(quoted)?;
            labels.push((unescape(name), unescape(value)));
            rest = after_comma(after)?;
        }
        labels.sort_unstable();
        labels.windows(2).all(|pair| pair[0].0 != pair[1].0).then_some(labels)
    }
}

fn first_word(text: &str) -> (&str, &str) {
    let text = text.trim_ascii_start();
    let (word, rest) = text.split_at(text.bytes().position(|byte| byte.is_ascii_whitespace()).unwrap_or(text.len()));
    (word, rest.trim_ascii_start())
}

fn split_name(text: &str) -> (&str, &str) {
    // Dots and dashes are not in the format, but exporters that bridge other systems write them.
    let is_name = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b':' | b'.' | b'-');
    text.split_at(text.bytes().position(|byte| !is_name(byte)).unwrap_or(text.len()))
}

fn after_comma(text: &str) -> Option<&str> {
    let text = text.trim_ascii_start();
    if text.is_empty() { Some(text) } else { text.strip_prefix(',').map(str::trim_ascii_start) }
}

/// Where a string ends, given the bytes after its opening quote.
fn closing_quote(bytes: &[u8]) -> Option<usize> {
    let mut at = 0;
    loop {
        at += memchr::memchr2(b'"', b'\\', bytes.get(at..)?)?;
        if bytes[at] == b'"' {
            return Some(at);
        }
        at += 2;
    }
}

fn split_quoted(text: &str) -> Option<(&str, &str)> {
    closing_quote(text.as_bytes()).map(|at| (&text[..at], &text[at + 1..]))
}

fn closing_brace(bytes: &[u8]) -> Option<usize> {
    let mut at = 0;
    loop {
        at += memchr::memchr2(b'"', b'}', &bytes[at..])?;
        if bytes[at] == b'}' {
            return Some(at);
        }
        at += closing_quote(&bytes[at + 1..])? + 2;
    }
}

fn unescape(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        match (character == '\\').then(|| characters.next()).flatten() {
            None => plain.push(character),
            Some('n') => plain.push('\n'),
            Some(escaped @ ('\\' | '"')) => plain.push(escaped),
            Some(other) => plain.extend(['\\', other]),
        }
    }
    plain
}

#[cfg(test)]
mod tests {
    use rand::seq::IndexedRandom;
    use rand::{RngExt, SeedableRng};

    use super::*;

    fn only(text: &str) -> (String, Vec<(String, String)>, f64) {
        let page = parse(text);
        assert_eq!((page.samples.len(), page.malformed_lines), (1, 0), "{text}");
        let sample = page.samples[0];
        (sample.name().to_owned(), sample.labels().unwrap(), sample.value)
    }

    #[test]
    fn reads_every_spelling_of_a_sample() {
        let labels = vec![("a".to_owned(), "1".to_owned()), ("b".to_owned(), "x}, \"y\"\\\n#é".to_owned())];
        for line in [
            r#"m:n{a="1",b="x}, \"y\"\\\n#é"} 1500"#,
            r#"m:n{b="x}, \"y\"\\\n#é",a="1",} 1.5e+03 1700000000000"#,
            r#"  m:n { a = "1" , b = "x}, \"y\"\\\n#é" }1500.0"#,
            r#"m:n{a="1",b="x}, \"y\"\\\n#é"} +1500 # {trace_id="}"} 0.5 1700000000.1"#,
            r#"{"m:n","a"="1",b="x}, \"y\"\\\n#é"} 1500"#,
        ] {
            assert_eq!(only(&format!("\u{feff}{line}\r\n\n# EOF\n")), ("m:n".to_owned(), labels.clone(), 1500.0));
        }
        assert_eq!(only("up\t-Inf").2, f64::NEG_INFINITY);
        assert!(only("up{} NaN").2.is_nan());
    }

    #[test]
    fn a_bad_line_costs_only_itself() {
        let page = parse("a 1\nb{x=\"1} 2\nc\nd one\n4e 4\n{} 5\nf 1 apple\n{x=\"1\"} 2\ng 7");
        assert_eq!(page.samples.iter().map(Sample::name).collect::<Vec<_>>(), ["a", "g"]);
        assert_eq!(page.malformed_lines, 7);
        for series in ["a{x=1} 1", "a{x=\"1\" y=\"2\"} 1", "a{x=\"1\",x=\"2\"} 1", "a{,} 1"] {
            assert_eq!(parse(series).samples[0].labels(), None, "{series}");
        }
    }

    #[test]
    fn samples_find_their_families_in_both_formats() {
        let page = parse(
            "# TYPE a_total counter\n# HELP a_total Two\\nlines\na_total 1\n# TYPE b counter\nb_total 1\nb_created 1\n\
             # TYPE h histogram\nh_bucket{le=\"1\"} 1\n# TYPE g gauge\ng_count 1\n# TYPE i info\ni_info 1\n",
        );
        let families: Vec<_> = page.samples.iter().map(|sample| page.family(sample)).collect();
        assert_eq!(
            families.iter().map(|family| (family.name, family.kind, family.suffix)).collect::<Vec<_>>(),
            [
                ("a_total", Type::Counter, ""),
                ("b", Type::Counter, "_total"),
                ("b", Type::Counter, "_created"),
                ("h", Type::Histogram, "_bucket"),
                ("g_count", Type::Unknown, ""),
                ("i", Type::Gauge, "_info"),
            ]
        );
        assert_eq!(page.help(&families[0]), "Two\nlines");
    }

    #[test]
    fn other_text_does_not_look_like_metrics() {
        for text in ["[]", "{\"a\": 1}", "<html>\nError 404\n</html>", "OK"] {
            assert!(!parse(text).looks_like_metrics(), "{text}");
        }
        for text in ["", "a 1", "# TYPE a gauge\na one"] {
            assert!(parse(text).looks_like_metrics(), "{text}");
        }
    }

    #[test]
    fn no_text_makes_it_panic() {
        let pieces = [
            "a",
            "é",
            "_sum",
            "{",
            "}",
            "\"",
            "\\",
            "=",
            ",",
            " ",
            " 1",
            "\n",
            "#",
            "# TYPE ",
            "# HELP ",
            "NaN",
            "x=\"y\"",
            " histogram",
            "a{",
            "} 1\n",
        ];
        let mut random = rand_pcg::Pcg64::seed_from_u64(1);
        let mut with_labels = 0;
        for _ in 0..30_000 {
            let text: String = (0..random.random_range(0..16)).map(|_| *pieces.choose(&mut random).unwrap()).collect();
            let page = parse(&text);
            for sample in &page.samples {
                page.help(&page.family(sample));
                assert!(!sample.name().is_empty());
                with_labels += usize::from(sample.labels().is_some_and(|labels| !labels.is_empty()));
            }
        }
        assert!(with_labels > 0);
    }
}
