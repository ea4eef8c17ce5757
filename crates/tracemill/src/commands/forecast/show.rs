//! How a forecast reads in a terminal.

use serde_json::Value;
use tracemill_forecast::{Fit, Forecast, Point, Source};
use tracemill_measure::one_line;

use crate::terminal::table;

const COLUMNS: usize = 120;
/// The hit rate is shown for these multiples of the larger cache.
const CACHE_MULTIPLES: [f64; 5] = [0.25, 0.5, 1.0, 2.0, 4.0];

/// The two lines of a heading, and a point's cell.
type Column<'a> = (&'a str, &'a str, &'a dyn Fn(&Point) -> String);

pub(super) fn render(forecast: &Forecast) -> String {
    let Forecast { traces, duration_seconds, random_seed, points, .. } = forecast;
    let label = format!(
        "Forecast from a model, not a measurement: {traces} traces for {duration_seconds} s, seed {random_seed}\n{}",
        flags(forecast)
    );
    let parts = [Some(label), forecast.fit.as_ref().map(fit)].into_iter().flatten();
    parts.chain([load(points), cache(forecast), service(points), peak(forecast)]).collect::<Vec<_>>().join("\n")
}

fn flags(forecast: &Forecast) -> String {
    let mut lines = vec![String::new()];
    for (flag, value) in &forecast.deployment {
        let value = value.as_f64().map_or_else(|| value.as_str().unwrap_or_default().to_owned(), |own| own.to_string());
        match lines.last_mut() {
            Some(line) if line.len() + flag.len() + value.len() + 4 < COLUMNS => *line += &format!(" --{flag} {value}"),
            _ => lines.push(format!(" --{flag} {value}")),
        }
    }
    lines.iter().map(|line| format!(" {line}\n")).collect()
}

fn fit(fit: &Fit) -> String {
    let speeds = fit.speeds.iter().map(|speed| {
        let source = match speed.source {
            Source::Estimated { standard_error: Some(error) } => format!("estimated, ± {}", percent(Some(error))),
            Source::Estimated { standard_error: None } => "estimated to cost nothing".to_owned(),
            Source::Given => "given".to_owned(),
            Source::Default { reason } => format!("not estimated: {reason}"),
        };
        vec![format!("  --{}", speed.flag), speed.value.to_string(), source]
    });
    let errors = [("times to first token", fit.first_token), ("decode times", fit.decode)].map(|(times, errors)| {
        errors.map_or_else(String::new, |errors| {
            let (median, p90) = (percent(Some(errors.median_error)), percent(Some(errors.p90_error)));
            format!("  The model misses {} {times} by {median} in the median, and {p90} at p90.\n", errors.intervals)
        })
    });
    format!(
        "Fitted to {} requests of {}\n{}{}  Sizes, workers and --host-rate are never estimated. The run decoded up to {} \
         requests at once.\n",
        fit.requests,
        one_line(&fit.records),
        table(&speeds.collect::<Vec<_>>(), 3),
        errors.concat(),
        fit.peak_batch
    )
}

fn by_point(title: &str, points: &[Point], columns: &[Column]) -> String {
    let row =
        |first: String, cell: &dyn Fn(&Column) -> String| [first].into_iter().chain(columns.iter().map(cell)).collect();
    let headings = [row(title.to_owned(), &|own| own.0.to_owned()), row("Lanes".to_owned(), &|own| own.1.to_owned())];
    let rows = points.iter().map(|point| row(point.concurrency.to_string(), &|own| own.2(point)));
    table(&headings.into_iter().chain(rows).collect::<Vec<Vec<String>>>(), 1)
}

fn load(points: &[Point]) -> String {
    let columns: [Column; 10] = [
        ("Offered", "req/s", &|point| figure(point.offered.requests_per_second)),
        ("Offered", "tokens/s", &|point| figure(point.offered.total_tokens_per_second)),
        ("In flight", "mean", &|point| figure(point.in_flight.mean)),
        ("In flight", "peak", &|point| point.in_flight.peak.to_string()),
        ("Waiting", "mean", &|point| figure(point.waiting.mean)),
        ("Warmup", "requests", &|point| point.warmup.requests.to_string()),
        ("Warmup", "time", &|point| time(point.warmup.seconds)),
        ("Client", "cores", &|point| format!("{:.2}", point.client.cores)),
        ("Up", "MB/s", &|point| figure(point.client.upload_bytes_per_second / 1e6)),
        ("Down", "MB/s", &|point| figure(point.client.download_bytes_per_second / 1e6)),
    ];
    by_point("Load", points, &columns)
}

fn cache(forecast: &Forecast) -> String {
    let setting = |flag: &str| forecast.deployment.get(flag).and_then(Value::as_f64).unwrap_or_default();
    let host_tokens = setting("host-cache-tokens");
    let sizes = CACHE_MULTIPLES.map(|multiple| multiple * setting("cache-tokens").max(host_tokens));
    let titles = sizes.map(figure);
    let cells = sizes.map(|size| move |point: &Point| percent(point.cache.hit_rate_at(size)));
    let host: Column = ("From", "host", &|point| percent(point.cache.host_hit_rate));
    let mut columns: Vec<Column> = Vec::new();
    columns.push(("Working set", "per worker", &|point| figure(point.cache.working_set_tokens as f64)));
    columns.push(("Hit", "rate", &|point| percent(point.cache.hit_rate)));
    columns.extend((host_tokens > 0.0).then_some(host));
    columns.extend(titles.iter().zip(&cells).map(|(size, cell)| ("With", size.as_str(), cell as _)));
    columns.push(("With no", "limit", &|point| percent(point.cache.possible_hit_rate)));
    by_point("Cache", &forecast.points, &columns)
}

fn service(points: &[Point]) -> String {
    let or_none = |cell: Option<String>| cell.unwrap_or_else(|| "-".to_owned());
    let columns: [Column; 9] = [
        ("Requests", "ended", &|point| point.requests.succeeded.to_string()),
        ("Requests", "open", &|point| point.requests.unfinished.to_string()),
        ("", "req/s", &|point| figure(point.throughput.requests_per_second)),
        ("Total", "tokens/s", &|point| figure(point.throughput.total_tokens_per_second)),
        ("Output", "tokens/s", &|point| figure(point.throughput.output_tokens_per_second)),
        ("TTFT", "p50", &|point| or_none(point.ttft_ms.map(|ttft| time(ttft.p50 / 1e3)))),
        ("TTFT", "p90", &|point| or_none(point.ttft_ms.map(|ttft| time(ttft.p90 / 1e3)))),
        ("Tokens/s/user", "p50", &|point| or_none(point.interactivity.map(|rate| figure(rate.p50)))),
        ("Tokens/s/user", "p90", &|point| or_none(point.interactivity.map(|rate| figure(rate.p90)))),
    ];
    by_point("Served", points, &columns)
}

fn peak(forecast: &Forecast) -> String {
    let (peak, list) = (forecast.peak.concurrency, &forecast.peak.conc_list);
    let rate = figure(forecast.peak.total_tokens_per_second);
    let advice = "Leave out --concurrency to search for it.";
    match forecast.peak.is_bracketed {
        true => format!("Throughput peaks at concurrency {peak}, with {rate} tokens/s.\nconc-list: {list:?}"),
        false if forecast.points.len() == 1 => format!("One concurrency shows no peak. {advice}"),
        false => format!(
            "Throughput is highest at concurrency {peak}, with {rate} tokens/s, but the peak may lie beyond these.\n\
             conc-list: {list:?}"
        ),
    }
}

/// With three digits.
fn figure(value: f64) -> String {
    let scales = [(1e9, "G"), (1e6, "M"), (1e3, "k")];
    let (scale, prefix) = scales.into_iter().find(|(scale, _)| value >= scale * 0.9995).unwrap_or((1.0, ""));
    let value = value / scale;
    format!("{value:.*}{prefix}", usize::from(value < 99.95) + usize::from(value < 9.995))
}

fn time(seconds: f64) -> String {
    match seconds {
        ..0.9995 => format!("{} ms", figure(seconds * 1e3)),
        ..120.0 => format!("{} s", figure(seconds)),
        ..7200.0 => format!("{} min", figure(seconds / 60.0)),
        _ => format!("{} h", figure(seconds / 3600.0)),
    }
}

fn percent(share: Option<f64>) -> String {
    share.map_or_else(|| "-".to_owned(), |share| format!("{:.1}%", share * 100.0))
}
