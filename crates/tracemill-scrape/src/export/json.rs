//! `server_metrics_export.json`, written one series at a time and one series to a line.
//!
//! Slices are nearly all of the file, so they are formatted by hand: the keys of the buckets are escaped once per
//! series, and whole numbers skip the general float printer.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::{Map, Value, json};
use tracemill_measure::stats::{mean, percentile};
use tracemill_measure::{PRODUCER, RunInfo, local_time};

use super::history::{Endpoint, History};
use super::stats::{self, Frame, Series, SliceStats, Stats};
use super::table::Row;
use super::units::unit_of;
use super::window::{Phases, Slice, Window};
use crate::entry::{Kind, Labels};

/// Finer slices than this would hold no sample, and only make the file larger.
const MIN_SLICE_SECONDS: f64 = 0.01;

/// Returns the profiling phase's statistics, for the CSV file.
pub(super) fn write<'a>(
    out: &mut dyn Write,
    history: &'a History,
    info: &RunInfo,
    phases: Phases,
    utc_offset_seconds: i32,
) -> io::Result<Vec<Row<'a>>> {
    let slice_ns = info.slice_seconds.map(|seconds| (seconds.max(MIN_SLICE_SECONDS) * 1e9) as u64);
    let windows = |of: fn(&Phases, &[u64]) -> Option<Window>| -> Vec<_> {
        history.endpoints.iter().map(|endpoint| of(&phases, &endpoint.sent_ns)).collect()
    };
    write!(out, "{{\n\"schema_version\": \"1.1\",\n\"aiperf_version\": {},\n", json!(PRODUCER))?;
    let summary = summary(history, phases, utc_offset_seconds);
    write!(out, "\"benchmark_id\": {},\n\"summary\": {summary:#},\n", json!(info.benchmark_id))?;
    write!(out, "\"metrics_phase\": \"profiling\",\n\"metrics\": ")?;
    let rows = write_metrics(out, history, &windows(Phases::profiling_window), slice_ns)?;
    let warmup = windows(Phases::warmup_window);
    if warmup.iter().any(Option::is_some) {
        write!(out, ",\n\"warmup_metrics\": ")?;
        write_metrics(out, history, &warmup, slice_ns)?;
    }
    let input_config = if info.input_config.is_null() { &json!({}) } else { &info.input_config };
    write!(out, ",\n\"input_config\": {input_config:#}\n}}\n")?;
    Ok(rows)
}

fn summary(history: &History, phases: Phases, utc_offset_seconds: i32) -> Value {
    let answered = || history.endpoints.iter().filter(|endpoint| !endpoint.updated_ns.is_empty());
    let first_ns = answered().filter_map(|endpoint| endpoint.answered_ns.first().copied()).min().unwrap_or(0);
    let (start_ns, end_ns) = phases.profiling.or(phases.warmup).unwrap_or((first_ns, first_ns));
    let ranges =
        [("profiling", phases.profiling), ("warmup", phases.warmup)].into_iter().filter_map(|(name, range)| {
            let (start_ns, end_ns) = range.filter(|(start_ns, end_ns)| start_ns < end_ns)?;
            Some((name.to_owned(), json!({"start_ns": start_ns, "end_ns": end_ns})))
        });
    json!({
        "endpoints_configured": history.endpoints.iter().map(|endpoint| &endpoint.url).collect::<Vec<_>>(),
        "endpoints_successful": answered().map(|endpoint| &endpoint.url).collect::<Vec<_>>(),
        "start_time": local_time(start_ns, utc_offset_seconds),
        "end_time": local_time(end_ns, utc_offset_seconds),
        "endpoint_info": answered().map(|endpoint| (endpoint.url.clone(), endpoint_info(endpoint))).collect::<Map<_, _>>(),
        "phase_time_ranges": ranges.collect::<Map<_, _>>(),
    })
}

fn endpoint_info(endpoint: &Endpoint) -> Value {
    let Endpoint { sent_ns, answered_ns, updated_ns, .. } = endpoint;
    let milliseconds = |(from, to): (&u64, &u64)| (to - from) as f64 / 1e6;
    let latencies: Vec<f64> = sent_ns.iter().zip(answered_ns).map(milliseconds).collect();
    let mut intervals: Vec<f64> = updated_ns.iter().zip(&updated_ns[1..]).map(milliseconds).collect();
    intervals.sort_unstable_by(f64::total_cmp);
    let mut info = json!({
        "total_fetches": answered_ns.len(),
        "first_fetch_ns": answered_ns.first(),
        "last_fetch_ns": answered_ns.last(),
        "avg_fetch_latency_ms": mean(&latencies),
        "unique_updates": updated_ns.len(),
        "first_update_ns": updated_ns.first(),
        "last_update_ns": updated_ns.last(),
        "duration_seconds": (updated_ns[updated_ns.len() - 1] - updated_ns[0]) as f64 / 1e9,
        "avg_update_interval_ms": 0.0,
    });
    if !intervals.is_empty() {
        info["avg_update_interval_ms"] = mean(&intervals).into();
        info["median_update_interval_ms"] = percentile(&intervals, 50.0).into();
    }
    info
}

fn write_metrics<'a>(
    out: &mut dyn Write,
    history: &'a History,
    windows: &[Option<Window>],
    slice_ns: Option<u64>,
) -> io::Result<Vec<Row<'a>>> {
    let (mut rows, mut text, mut previous_name) = (Vec::new(), Text::default(), None);
    out.write_all(b"{")?;
    for (&(ref name, kind), metric) in &history.metrics {
        // The counter `x_total` and the gauge `x` would share a key.
        let is_taken = previous_name.replace(name) == Some(name);
        let name = if is_taken { format!("{name}_{}", kind.name()) } else { name.clone() };
        let (unit, rows_before) = (unit_of(&name, &metric.help), rows.len());
        let mut ordered: Vec<_> = metric.series.iter().collect();
        ordered.sort_by_key(|((endpoint, _), _)| &history.endpoints[*endpoint].url);
        for ((endpoint, labels), parts) in ordered {
            let Some(window) = &windows[*endpoint] else { continue };
            let Endpoint { url, answered_ns, .. } = &history.endpoints[*endpoint];
            let frame = Frame { window, times_ns: answered_ns, slice_ns };
            let Some(series) = Series::load(kind, parts, &history.columns, &frame)? else { continue };
            text.0.clear();
            if rows.len() == rows_before {
                text.raw(if rows.is_empty() { "\n" } else { ",\n" }).open_metric(&name, kind, &metric.help, unit);
            } else {
                text.raw(",");
            }
            let stats = series.stats();
            text.open_series(url, labels, kind, &stats).slices(&series).raw("}");
            out.write_all(&text.0)?;
            rows.push(Row { url, name: name.clone(), kind, unit, help: &metric.help, labels, stats });
        }
        if rows.len() > rows_before {
            out.write_all(b"\n]}")?;
        }
    }
    out.write_all(b"\n}")?;
    Ok(rows)
}

#[derive(Default)]
struct Text(Vec<u8>);

impl Text {
    fn raw(&mut self, text: &str) -> &mut Self {
        self.0.extend_from_slice(text.as_bytes());
        self
    }

    fn value(&mut self, value: impl Serialize) -> &mut Self {
        serde_json::to_writer(&mut self.0, &value).expect("strings and numbers serialise, and memory takes them");
        self
    }

    fn integer(&mut self, value: u64) -> &mut Self {
        match u8::try_from(value) {
            Ok(digit @ 0..10) => self.0.push(b'0' + digit),
            _ => _ = self.raw(itoa::Buffer::new().format(value)),
        }
        self
    }

    fn float(&mut self, value: f64) -> &mut Self {
        if value < 1e15 && value as u64 as f64 == value {
            self.integer(value as u64).raw(".0")
        } else {
            self.value(value)
        }
    }

    fn open_metric(&mut self, name: &str, kind: Kind, help: &str, unit: Option<&str>) {
        self.value(name).raw(": {\"type\":").value(kind).raw(",\"description\":").value(help);
        if let Some(unit) = unit {
            self.raw(",\"unit\":").value(unit);
        }
        self.raw(",\"series\":[");
    }

    fn open_series(&mut self, url: &str, labels: &Labels, kind: Kind, stats: &Stats) -> &mut Self {
        self.raw("\n{\"endpoint_url\":").value(url);
        if !labels.is_empty() {
            self.raw(",\"labels\":").object(labels.iter().map(|(name, value)| (name.as_str(), json!(value))));
        }
        let known = stats::names(kind).iter().zip(&stats.values).filter(|(_, value)| value.is_finite());
        let number = |name, value: f64| if name == "count" { json!(value as u64) } else { json!(value) };
        self.raw(",\"stats\":").object(known.map(|(&name, &value)| (name, number(name, value))));
        if !stats.buckets.is_empty() {
            self.raw(",\"buckets\":").object(stats.buckets.iter().map(|(bound, count)| (bound.as_str(), json!(count))));
        }
        self
    }

    fn object<'a>(&mut self, members: impl Iterator<Item = (&'a str, Value)>) {
        self.value(members.map(|(name, value)| (name.to_owned(), value)).collect::<Map<_, _>>());
    }

    fn slices(&mut self, series: &Series) -> &mut Self {
        let key = |(index, bound)| format!("{}{}:", if index == 0 { ",\"buckets\":{" } else { "," }, json!(bound));
        let bucket_keys: Vec<String> = series.bounds().enumerate().map(key).collect();
        let mut is_open = false;
        series.for_each_slice(|slice, stats| {
            self.raw(if std::mem::replace(&mut is_open, true) { "," } else { ",\"timeslices\":[" });
            self.slice(slice, stats, &bucket_keys);
        });
        self.raw(if is_open { "]" } else { "" })
    }

    fn slice(&mut self, slice: &Slice, stats: SliceStats, bucket_keys: &[String]) {
        self.raw("{\"start_ns\":").integer(slice.start_ns).raw(",\"end_ns\":").integer(slice.end_ns);
        if !slice.is_complete {
            self.raw(",\"is_complete\":false");
        }
        match stats {
            SliceStats::Gauge { avg, min, max } => {
                self.raw(",\"avg\":").float(avg).raw(",\"min\":").float(min).raw(",\"max\":").float(max)
            }
            SliceStats::Counter { total, rate } => self.raw(",\"total\":").float(total).raw(",\"rate\":").float(rate),
            SliceStats::Histogram { count, sum, avg, buckets } => {
                self.raw(",\"count\":").integer(count as u64).raw(",\"sum\":").float(sum).raw(",\"avg\":").float(avg);
                for (key, &count) in bucket_keys.iter().zip(buckets) {
                    self.raw(key).integer(count);
                }
                self.raw(if buckets.is_empty() { "" } else { "}" })
            }
        }
        .raw("}");
    }
}
