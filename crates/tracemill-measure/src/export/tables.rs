//! The two CSV files. Their only text is the metrics' own titles and units, none of which needs quoting, and nothing
//! from a server or a trace goes into them.

use std::io::Write;

use crate::figures::Stat::{self, *};
use crate::metrics::{Metric, Metrics, SKIPPED_OVERFLOWS};
use crate::report::Report;

const COLUMNS: [Stat; 14] = [Avg, Min, Max, Sum, P1, P5, P10, P25, P50, P75, P90, P95, P99, Std];
pub(super) const TIMESLICE_HEADER: &str = "Timeslice,Start_NS,End_NS,Metric,Unit,Stat,Value\r\n";

pub(super) fn summary_csv(report: &Report) -> Vec<u8> {
    let mut metrics = report.metrics.clone();
    let overflowed = report.requests.overflowed;
    metrics.add((overflowed > 0).then(|| SKIPPED_OVERFLOWS.scalar(overflowed as f64)));
    let (distributions, scalars): (Vec<_>, Vec<_>) =
        metrics.iter().partition(|metric| metric.figures.has_percentiles());
    let mut out = Vec::new();
    if !distributions.is_empty() {
        put_table(&mut out, &COLUMNS.map(Stat::name).join(","), &distributions, &COLUMNS);
        out.extend(b"\r\n");
    }
    put_table(&mut out, "Value", &scalars, &[Avg]);
    out
}

fn put_table(out: &mut Vec<u8>, headings: &str, metrics: &[&Metric], columns: &[Stat]) {
    out.extend(format!("Metric,{headings}\r\n").bytes());
    for metric in metrics {
        out.extend(metric.name.title_with_unit().bytes());
        for &stat in columns {
            out.push(b',');
            if let Some(value) = metric.figures.get(stat) {
                put_two_decimals(out, value);
            }
        }
        out.extend(b"\r\n");
    }
}

pub(super) fn timeslice_rows(number: usize, (start_ns, end_ns): (u64, u64), metrics: &Metrics) -> Vec<u8> {
    let mut out = Vec::with_capacity(80 << 10);
    for Metric { name, figures } in metrics.iter() {
        let lead = format!("{number},{start_ns},{end_ns},{},{},", name.title, name.unit);
        for (stat, value) in COLUMNS.into_iter().filter_map(|stat| Some((stat, figures.get(stat)?))) {
            out.extend_from_slice(lead.as_bytes());
            out.extend_from_slice(stat.name().as_bytes());
            out.push(b',');
            put_two_decimals(&mut out, value);
            out.extend_from_slice(b"\r\n");
        }
    }
    out
}

/// Gives what `{:.2}` gives. An hour's slices hold millions of figures, and this is several times faster.
fn put_two_decimals(out: &mut Vec<u8>, value: f64) {
    let hundredths = value * 100.0;
    let nearest = (hundredths + 0.5) as u64;
    // Near a tie, only exact arithmetic knows which way to round.
    if value.is_sign_negative() || hundredths > 1e12 || (hundredths - nearest as f64).abs() > 0.499 {
        return write!(out, "{value:.2}").expect("text goes into memory");
    }
    out.extend_from_slice(itoa::Buffer::new().format(nearest / 100).as_bytes());
    out.extend_from_slice(&[b'.', b'0' + (nearest / 10 % 10) as u8, b'0' + (nearest % 10) as u8]);
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::put_two_decimals;

    #[test]
    fn two_decimals_are_those_of_the_standard_formatter() {
        let mut rng = rand_pcg::Pcg64::seed_from_u64(1);
        let random = (0..20_000).map(|_| 10_f64.powf(rng.random_range(-4.0..16.0)));
        let ties = (0..4000).map(|thousandths| f64::from(thousandths) / 1000.0);
        for value in random.chain(ties).chain([-0.001, -12.345, 1e300]) {
            let mut out = Vec::new();
            put_two_decimals(&mut out, value);
            assert_eq!(String::from_utf8(out).unwrap(), format!("{value:.2}"));
        }
    }
}
