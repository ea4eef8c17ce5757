//! The closing summary of a run: one screen, with the verdict first.

use std::io;

use tracemill_measure::{Interval, Report, Stat, Warning, one_line};

use super::output;
use super::table::table;

const ROWS: usize = 24;
const COLUMNS: usize = 100;
const ERRORS_SHOWN: usize = 2;

const LATENCIES: [(&str, &str); 4] = [
    ("time_to_first_token", "Time to first token, ms"),
    ("inter_token_latency", "Inter-token latency, ms"),
    ("request_latency", "Request latency, ms"),
    ("output_token_throughput_per_user", "Tokens/s per user"),
];
const RATES: [(&str, &str); 3] = [
    ("output_token_throughput", "Output tokens/s"),
    ("input_token_throughput", "Input tokens/s"),
    ("request_throughput", "Requests/s"),
];

pub(crate) fn print(report: &Report) -> io::Result<()> {
    output::print(&render(report))
}

fn render(report: &Report) -> String {
    let mut lines = wrap(&one_line(&report.verdict()));
    if report.info.simulated {
        lines.push("Simulated engine: these figures describe no real model or GPU.".to_owned());
    }
    lines.extend(wrap(&match report.profiling_ns {
        Some(_) => labelled("Requests", format!("{} in {}", report.requests, window(report))),
        None => labelled("Warmup", report.warmup_requests),
    }));
    lines.extend(report.errors.iter().take(ERRORS_SHOWN).map(|error| cut(&labelled("Error", error))));
    if report.requests.succeeded > 0 {
        lines.push(String::new());
        lines.extend(figures(report).lines().map(str::to_owned));
        lines.push(String::new());
        lines.extend(cache(report));
        lines.extend(client(report));
    }
    lines.push(labelled("Files", one_line(&report.dir.display().to_string())));
    lines.extend(warnings(&report.warnings, ROWS.saturating_sub(lines.len())));
    lines.join("\n")
}

/// Gives as many warnings in full as fit in the rows, and at least one. The others are only named.
fn warnings(warnings: &[Warning], rows: usize) -> Vec<String> {
    let showing = |count: usize| {
        let (shown, named) = warnings.split_at(count);
        let codes: Vec<&str> = named.iter().map(|warning| warning.code.as_str()).collect();
        let others = (!named.is_empty()).then(|| format!("More warnings are in the files: {}", codes.join(", ")));
        let texts = shown.iter().map(|warning| format!("warning: {}", warning.message)).chain(others);
        texts.flat_map(|text| wrap(&one_line(&text))).collect::<Vec<_>>()
    };
    let fitting = (1..=warnings.len().min(rows)).rev().map(showing).find(|lines| lines.len() <= rows);
    fitting.unwrap_or_else(|| showing(warnings.len().min(1)))
}

fn labelled(label: &str, text: impl std::fmt::Display) -> String {
    format!("{label:<10}{text}")
}

fn window(report: &Report) -> String {
    match report.window.drain_seconds {
        ..0.05 => format!("{:.1} s", report.window.seconds),
        drain => format!("{:.1} s ({drain:.1} s drain)", report.window.seconds),
    }
}

fn figures(report: &Report) -> String {
    let stats = [Stat::Avg, Stat::P50, Stat::P90, Stat::P99];
    let row = |(tag, title): (&str, &str), interval_of: Stat| {
        report.metrics.get(tag, Stat::Avg)?;
        let cells = stats.map(|stat| report.metrics.get(tag, stat).map_or_else(String::new, figure));
        let interval = report
            .intervals
            .get(tag, interval_of)
            .map(|Interval { low, high }| format!("{} {} to {}", interval_of.name(), figure(low), figure(high)));
        Some([title.to_owned()].into_iter().chain(cells).chain(interval).collect::<Vec<_>>())
    };
    let rates = RATES.into_iter().filter_map(|metric| row(metric, Stat::Avg));
    let mut rows: Vec<_> = rates.chain(LATENCIES.into_iter().filter_map(|metric| row(metric, Stat::P50))).collect();
    let has_intervals = rows.iter().any(|row| row.len() > 1 + stats.len());
    let headings = [""].into_iter().chain(stats.map(Stat::name)).chain(has_intervals.then_some("95% interval"));
    rows.insert(0, headings.map(str::to_owned).collect());
    table(&rows, 1)
}

fn cache(report: &Report) -> Option<String> {
    let possible = report.cache.possible_percent?;
    let reported = report.cache.reported_percent.map_or_else(
        || "hits not reported by the server".to_owned(),
        |reported| format!("{reported:.1}% of prompt tokens hit"),
    );
    Some(labelled("Cache", format!("{reported}; {possible:.1}% were possible")))
}

fn client(report: &Report) -> Option<String> {
    let lateness = figure(report.client.send_lateness_ms?.get(Stat::P99)?);
    let lag = figure(report.client.read_lag_ms?.get(Stat::P99)?);
    let verdict = if report.client_bound { "fell behind" } else { "kept up" };
    Some(labelled("Client", format!("{verdict}: p99 send lateness {lateness} ms, p99 read lag at most {lag} ms")))
}

/// At least three significant digits, with the thousands set apart.
fn figure(value: f64) -> String {
    match value {
        ..9.995 => format!("{value:.2}"),
        ..99.95 => format!("{value:.1}"),
        _ => indicatif::HumanCount(value.round() as u64).to_string(),
    }
}

fn cut(line: &str) -> String {
    match line.chars().count() > COLUMNS {
        true => line.chars().take(COLUMNS - 3).chain("...".chars()).collect(),
        false => line.to_owned(),
    }
}

/// Breaks a text between words, and indents the lines after the first.
fn wrap(text: &str) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split(' ') {
        match lines.last_mut() {
            Some(line) if line.chars().count() + 1 + word.chars().count() <= COLUMNS => *line += &format!(" {word}"),
            Some(_) => lines.push(format!("  {word}")),
            None => lines.push(word.to_owned()),
        }
    }
    lines
}
