//! Everything in a journal, arranged by metric and series.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::path::Path;

use tracemill_measure::{Warning, varint};

use super::columns::{Columns, MEMORY_BYTES};
use crate::delta;
use crate::entry::{Entry, Family, Kind, Labels, Part, Scrape};
use crate::health::Health;
use crate::journal::{FILE_NAME, Reader};
use crate::target::page_identity;

pub(super) struct History {
    pub endpoints: Vec<Endpoint>,
    pub metrics: BTreeMap<(String, Kind), Metric>,
    pub columns: Columns,
}

#[derive(Default)]
pub(super) struct Endpoint {
    pub url: String,
    /// When each scrape was asked for.
    pub sent_ns: Vec<u64>,
    /// When its answer began, which is the time of its samples.
    pub answered_ns: Vec<u64>,
    /// The times of the scrapes that changed something.
    pub updated_ns: Vec<u64>,
    families: Vec<Family>,
    /// From the endpoint's own numbers to those of [`Columns`].
    columns: Vec<usize>,
}

#[derive(Default)]
pub(super) struct Metric {
    pub help: String,
    /// By endpoint and labels.
    pub series: BTreeMap<(usize, Labels), Vec<(Part, usize)>>,
}

impl History {
    pub(super) fn read(dir: &Path) -> io::Result<Option<(Self, Vec<Warning>)>> {
        let Some(mut reader) = Reader::open(dir)? else { return Ok(None) };
        let mut history =
            Self { endpoints: Vec::new(), metrics: BTreeMap::new(), columns: Columns::new(dir, MEMORY_BYTES) };
        let (mut health, mut is_finished, mut is_sound) = (Health::default(), false, true);
        while is_sound && let Some(entry) = reader.next_entry()? {
            health.observe(&entry);
            is_finished = matches!(entry, Entry::Finished);
            is_sound = history.apply(entry).is_some();
            history.columns.spill_if_full()?;
        }
        history.drop_repeated_pages();
        let mut warnings = if is_finished { Vec::new() } else { health.warnings() };
        if !is_sound || reader.damaged_bytes() > 0 {
            let message = format!(
                "{} is damaged, and the server metrics end where the damage begins; restore the file if you have a copy",
                dir.join(FILE_NAME).display()
            );
            warnings.push(Warning::new("server_metrics_damaged", message));
        }
        Ok(Some((history, warnings)))
    }

    /// An endpoint can move to a page that another has, whose figures would then be counted twice.
    fn drop_repeated_pages(&mut self) {
        let mut pages = HashSet::new();
        let mut repeats = HashSet::new();
        for (number, endpoint) in self.endpoints.iter_mut().enumerate() {
            if !endpoint.updated_ns.is_empty() && !pages.insert(page_identity(&endpoint.url)) {
                endpoint.updated_ns.clear();
                repeats.insert(number);
            }
        }
        for metric in self.metrics.values_mut() {
            metric.series.retain(|(endpoint, _), _| !repeats.contains(endpoint));
        }
    }

    /// `None` if the entry refers to something that the journal has not defined.
    fn apply(&mut self, entry: Entry) -> Option<()> {
        match entry {
            Entry::Endpoint { url, .. } => self.endpoints.push(Endpoint { url, ..Endpoint::default() }),
            Entry::Moved { endpoint, url } => self.endpoints.get_mut(endpoint)?.url = url,
            Entry::Scrape(scrape) => self.add_scrape(scrape)?,
            Entry::Failure { .. } | Entry::Finished => {}
        }
        Some(())
    }

    fn add_scrape(&mut self, scrape: Scrape) -> Option<()> {
        let endpoint = self.endpoints.get_mut(scrape.endpoint)?;
        let answered_ns = scrape.sent_ns.checked_add(scrape.waited_ns)?;
        // Rising times keep every duration positive.
        let answered_ns = answered_ns.max(endpoint.answered_ns.last().map_or(0, |last| last.saturating_add(1)));
        endpoint.families.extend(scrape.families);
        for column in scrape.columns {
            let Family { name, kind, help } = endpoint.families.get(column.family)?;
            let metric = self.metrics.entry((name.clone(), *kind)).or_default();
            if metric.help.is_empty() {
                metric.help.clone_from(help);
            }
            let number = self.columns.add();
            endpoint.columns.push(number);
            metric.series.entry((scrape.endpoint, column.labels)).or_default().push((column.part, number));
        }
        let (mut changes, mut position) = (scrape.changes.as_slice(), 0usize);
        while !changes.is_empty() {
            position = position.checked_add(varint::take(&mut changes)?.try_into().ok()?)?;
            let value = delta::take_value_bytes(&mut changes)?;
            self.columns.push(*endpoint.columns.get(position)?, endpoint.sent_ns.len(), value);
        }
        endpoint.sent_ns.push(scrape.sent_ns);
        endpoint.answered_ns.push(answered_ns);
        if !scrape.changes.is_empty() {
            endpoint.updated_ns.push(answered_ns);
        }
        Some(())
    }
}
