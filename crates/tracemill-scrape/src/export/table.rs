//! `server_metrics_export.csv`: a table for each type of metric.

use std::collections::BTreeSet;
use std::io::{self, Write};

use tracemill_measure::{PRODUCER, cell_text};

use super::stats::{self, Stats};
use crate::entry::{Kind, Labels};

/// One series in the profiling phase.
pub(super) struct Row<'a> {
    pub url: &'a str,
    pub name: String,
    pub kind: Kind,
    pub unit: Option<&'static str>,
    pub help: &'a str,
    pub labels: &'a Labels,
    pub stats: Stats,
}

type Table<'a> = csv::Writer<&'a mut dyn Write>;

pub(super) fn write(out: &mut dyn Write, rows: &[Row], benchmark_id: &str) -> io::Result<()> {
    write!(out, "# Server metrics of the profiling phase\n# aiperf_version: {PRODUCER}\n")?;
    write!(out, "# schema_version: 1.0\n# benchmark_id: {}\n#\n", benchmark_id.escape_debug())?;
    // These gauges carry settings in their labels, which would make the table of gauges very wide.
    let (settings, measured): (Vec<_>, Vec<_>) =
        rows.iter().partition(|row| row.kind == Kind::Gauge && row.name.ends_with("_info"));
    let by_kind = [Kind::Gauge, Kind::Counter, Kind::Histogram, Kind::Unknown]
        .map(|kind| (Some(kind), measured.iter().copied().filter(|row| row.kind == kind).collect::<Vec<_>>()));
    let groups = by_kind.into_iter().chain([(None, settings)]).filter(|(_, rows)| !rows.is_empty());
    for (index, (kind, rows)) in groups.enumerate() {
        if index > 0 {
            out.write_all(b"\r\n")?;
        }
        let mut table: Table = csv::WriterBuilder::new().terminator(csv::Terminator::CRLF).from_writer(&mut *out);
        match kind {
            Some(kind) => write_statistics(&mut table, kind, &rows)?,
            None => write_settings(&mut table, &rows)?,
        }
        table.flush()?;
    }
    Ok(())
}

fn write_statistics(table: &mut Table, kind: Kind, rows: &[&Row]) -> io::Result<()> {
    let label_names: BTreeSet<&str> = rows.iter().flat_map(|row| row.labels).map(|(name, _)| name.as_str()).collect();
    let stat_names = stats::names(kind);
    let header = ["Endpoint", "Type", "Metric", "Unit"].iter().chain(stat_names).chain(&label_names);
    let header = header.chain(&["Description"]).chain((kind == Kind::Histogram).then_some(&"buckets"));
    table.write_record(header.map(|name| cell_text(name)))?;
    for row in rows {
        let mut cells =
            [endpoint(row.url), kind.name(), &row.name, row.unit.unwrap_or_default()].map(cell_text).to_vec();
        cells.extend(stat_names.iter().enumerate().map(|(index, &name)| {
            let value = row.stats.values.get(index).filter(|value| value.is_finite());
            value.map(|value| format!("{value:.*}", if name == "count" { 0 } else { 4 })).unwrap_or_default()
        }));
        cells.extend(label_names.iter().map(|wanted| {
            row.labels.iter().find(|(name, _)| name == wanted).map(|(_, value)| cell_text(value)).unwrap_or_default()
        }));
        cells.push(cell_text(row.help));
        if kind == Kind::Histogram {
            let buckets: Vec<_> = row.stats.buckets.iter().map(|(bound, count)| format!("{bound}={count}")).collect();
            cells.push(cell_text(&buckets.join(";")));
        }
        table.write_record(cells)?;
    }
    Ok(())
}

fn write_settings(table: &mut Table, rows: &[&Row]) -> io::Result<()> {
    table.write_record(["Endpoint", "Metric", "Key", "Value", "Description"])?;
    for row in rows {
        for (key, value) in row.labels {
            table.write_record([endpoint(row.url), &row.name, key, value, row.help].map(cell_text))?;
        }
    }
    Ok(())
}

fn endpoint(url: &str) -> &str {
    let address = url.split_once("://").map_or(url, |(_, address)| address);
    address.strip_suffix("/metrics").unwrap_or(address)
}
