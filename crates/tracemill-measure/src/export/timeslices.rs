//! The JSON and CSV files of the time slices, written a few slices at a time.

use std::io::{self, Write};

use rayon::prelude::*;
use serde::Serialize;

use super::tables::{TIMESLICE_HEADER, timeslice_rows};
use crate::atomic::AtomicFile;
use crate::curves::{Cursor, Timeline, curve_metrics};
use crate::figures::Figures;
use crate::folder::RunFile;
use crate::metrics::{CHUNK_GAPS, Metrics, window_metrics};
use crate::report::Report;
use crate::sample::Sample;
use crate::tally::SliceGaps;

/// How many slices are in memory as text, at about 90 KB each.
const BATCH_SLICES: usize = 32;

struct Slice<'a> {
    number: usize,
    bounds_ns: (u64, u64),
    is_complete: bool,
    samples: &'a [Sample],
    cursor: Cursor<'a>,
    gaps: Option<Figures>,
}

#[derive(Serialize)]
struct SliceJson<'a> {
    start_ns: u64,
    end_ns: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    is_complete: Option<bool>,
    #[serde(flatten)]
    metrics: &'a Metrics,
}

/// The samples must be sorted by their start. A phase without records gets no files.
pub(crate) fn write_timeslices(
    report: &Report,
    samples: &[Sample],
    timeline: &Timeline,
    gaps: SliceGaps,
) -> io::Result<()> {
    let Some((grid, gaps)) = gaps.finish() else { return Ok(()) };
    let latest_end_ns = samples.iter().map(Sample::end_ns).max().unwrap_or(0);
    let mut cursor = timeline.cursor(0);
    let mut rest = samples;
    let mut slices = (0..).map_while(|number| {
        let start_ns = grid.start_of(rest.first()?.start_ns);
        let full_end_ns = start_ns.saturating_add(grid.width_ns);
        let samples = rest.split_off(..rest.partition_point(|sample| sample.start_ns < full_end_ns).max(1))?;
        cursor.advance(start_ns);
        Some(Slice {
            number,
            bounds_ns: (start_ns, full_end_ns.min(latest_end_ns)),
            is_complete: full_end_ns <= latest_end_ns,
            samples,
            cursor: cursor.clone(),
            gaps: gaps.get(&start_ns).copied().flatten(),
        })
    });

    let mut json = AtomicFile::create(&RunFile::TimeslicesJson.path(&report.dir, &report.info))?;
    let mut csv = AtomicFile::create(&RunFile::TimeslicesCsv.path(&report.dir, &report.info))?;
    json.write_all(b"{\n  \"timeslices\": [")?;
    csv.write_all(TIMESLICE_HEADER.as_bytes())?;
    let mut texts: Vec<(Vec<u8>, Vec<u8>)> = Vec::new();
    loop {
        // One batch is written while the next is computed.
        let (written, next) = rayon::join(
            || texts.iter().try_for_each(|(object, rows)| json.write_all(object).and_then(|()| csv.write_all(rows))),
            || {
                let batch: Vec<Slice> = slices.by_ref().take(BATCH_SLICES).collect();
                batch.par_iter().map(|slice| slice.texts(&report.info.goodput)).collect::<io::Result<Vec<_>>>()
            },
        );
        texts = written.and(next)?;
        if texts.is_empty() {
            break;
        }
    }
    let input_config = serde_json::to_string_pretty(&report.info.input_config)?.replace('\n', "\n  ");
    write!(json, "\n  ],\n  \"input_config\": {input_config}\n}}\n")?;
    json.commit().and(csv.commit())
}

impl Slice<'_> {
    /// Its part of the JSON file and its rows of the CSV file.
    fn texts(&self, goodput: &[(String, f64)]) -> io::Result<(Vec<u8>, Vec<u8>)> {
        let (start_ns, end_ns) = self.bounds_ns;
        let mut metrics = window_metrics(self.samples, end_ns - start_ns, goodput);
        metrics.add(curve_metrics(&self.cursor, end_ns));
        metrics.add(self.gaps.map(|figures| CHUNK_GAPS.with(figures)));
        let is_complete = (!self.is_complete).then_some(false);
        let mut object = Vec::with_capacity(20 << 10);
        object.extend_from_slice(if self.number == 0 { b"\n    " } else { b",\n    " });
        serde_json::to_writer(&mut object, &SliceJson { start_ns, end_ns, is_complete, metrics: &metrics })?;
        Ok((object, timeslice_rows(self.number, self.bounds_ns, &metrics)))
    }
}
