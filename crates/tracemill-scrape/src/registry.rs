//! Numbers the lines of one endpoint's pages, and finds what changed from one page to the next.

use rustc_hash::{FxHashMap, FxHashSet};
use tracemill_measure::varint;

use crate::delta::{self, ABSENT};
use crate::entry::{Column, Family, Kind, Part, Scrape};
use crate::prometheus::{self, Page, Sample, Type};

pub(crate) const MAX_COLUMNS: usize = 100_000;
/// Lower than the total, so that a family with ever-new labels leaves room for the others.
pub(crate) const MAX_COLUMNS_PER_FAMILY: usize = 20_000;
pub(crate) const MAX_LABEL_NAMES: usize = 512;
/// Of the names, labels and help texts that are kept.
pub(crate) const MAX_TEXT_BYTES: usize = 32 << 20;

#[derive(Default)]
pub(crate) struct Registry {
    by_text: FxHashMap<Box<str>, usize>,
    /// Finds a column whose labels come in a new order.
    by_meaning: FxHashMap<Column, usize>,
    families: FxHashMap<(String, Kind), usize>,
    family_sizes: Vec<usize>,
    label_names: FxHashSet<String>,
    text_bytes: usize,
    previous: Vec<f64>,
    /// The last value that each column had, for those that must never fall.
    floors: Vec<Option<f64>>,
}

enum LeftOut {
    NotExported,
    Malformed,
    PastLimits,
}

impl Registry {
    /// The caller fills in the endpoint and the times.
    pub(crate) fn absorb(&mut self, page: &Page) -> Scrape {
        let mut scrape = Scrape::default();
        scrape.skipped.malformed = page.malformed_lines;
        let mut current = vec![ABSENT; self.previous.len()];
        for sample in &page.samples {
            let known = self.by_text.get(sample.series).copied();
            match known.map_or_else(|| self.register(page, sample, &mut scrape), Ok) {
                Ok(column) => {
                    current.resize(self.by_meaning.len(), ABSENT);
                    if !sample.value.is_finite() {
                        scrape.skipped.not_finite += 1;
                        continue;
                    }
                    current[column] = sample.value;
                    if self.has_fallen(column, sample.value) {
                        scrape.fallen.get_or_insert_with(|| sample.name().to_owned());
                    }
                }
                Err(LeftOut::NotExported) => {}
                Err(LeftOut::Malformed) => scrape.skipped.malformed += 1,
                Err(LeftOut::PastLimits) => scrape.skipped.past_limits += 1,
            }
        }
        self.previous.resize(current.len(), ABSENT);
        let mut last_changed = 0;
        for (column, (&old, &new)) in self.previous.iter().zip(&current).enumerate() {
            if old.to_bits() != new.to_bits() {
                varint::put((column - last_changed) as u64, &mut scrape.changes);
                delta::put_value(&mut scrape.changes, old, new);
                last_changed = column;
            }
        }
        self.previous = current;
        scrape
    }

    /// Also makes the value the column's new floor.
    fn has_fallen(&mut self, column: usize, value: f64) -> bool {
        self.floors[column].as_mut().is_some_and(|floor| std::mem::replace(floor, value) > value)
    }

    fn register(&mut self, page: &Page, sample: &Sample, scrape: &mut Scrape) -> Result<usize, LeftOut> {
        let declared = page.family(sample);
        let (name, kind) = exported_as(sample.name(), &declared).ok_or(LeftOut::NotExported)?;
        let key = (name.to_owned(), kind);
        let family = self.families.get(&key).copied().unwrap_or(self.families.len());
        // Checked before the labels are parsed, which keeps a runaway family cheap.
        if self.by_meaning.len() >= MAX_COLUMNS
            || self.family_sizes.get(family).is_some_and(|&size| size >= MAX_COLUMNS_PER_FAMILY)
            || self.text_bytes + sample.series.len() > MAX_TEXT_BYTES
        {
            return Err(LeftOut::PastLimits);
        }
        let column = column_of(sample, family, kind, declared.suffix).ok_or(LeftOut::Malformed)?;
        let new_names: Vec<_> = column.labels.iter().filter(|(name, _)| !self.label_names.contains(name)).collect();
        if self.label_names.len() + new_names.len() > MAX_LABEL_NAMES {
            return Err(LeftOut::PastLimits);
        }
        self.label_names.extend(new_names.into_iter().map(|(name, _)| name.clone()));
        if family == self.families.len() {
            let help = page.help(&declared);
            self.text_bytes += help.len();
            scrape.families.push(Family { name: name.to_owned(), kind, help });
            self.families.insert(key, family);
            self.family_sizes.push(0);
        }
        let next = self.by_meaning.len();
        let number = *self.by_meaning.entry(column).or_insert_with_key(|column| {
            scrape.columns.push(column.clone());
            self.family_sizes[family] += 1;
            // llama.cpp also declares averages as counters, but gives them no such suffix.
            let only_rises = column.part == Part::Count || (kind == Kind::Counter && sample.name().ends_with("_total"));
            self.floors.push(only_rises.then_some(f64::MIN));
            next
        });
        self.text_bytes += sample.series.len();
        self.by_text.insert(sample.series.into(), number);
        Ok(number)
    }
}

/// Upstream's export has no summaries, creation times or uptimes, and its counters lose their `_total`.
fn exported_as<'a>(sample_name: &'a str, family: &prometheus::Family<'a>) -> Option<(&'a str, Kind)> {
    let (name, kind) = match family.kind {
        Type::Counter => (family.name.strip_suffix("_total").unwrap_or(family.name), Kind::Counter),
        Type::Histogram => (family.name, Kind::Histogram),
        Type::Gauge => (sample_name, Kind::Gauge),
        Type::Unknown => (sample_name, Kind::Unknown),
        Type::Summary | Type::GaugeHistogram => return None,
    };
    let is_about_time = sample_name.ends_with("_created") || name.ends_with("_uptime") || name.contains("_uptime_");
    (!is_about_time).then_some((name, kind))
}

fn column_of(sample: &Sample, family: usize, kind: Kind, suffix: &str) -> Option<Column> {
    let mut labels = sample.labels()?;
    let part = match (kind, suffix) {
        (Kind::Histogram, "_sum") => Part::Sum,
        (Kind::Histogram, "_count") => Part::Count,
        (Kind::Histogram, "_bucket") => {
            let (_, bound) = labels.remove(labels.iter().position(|(name, _)| name == "le")?);
            bound.parse::<f64>().ok().filter(|bound| !bound.is_nan())?;
            Part::Bucket(bound)
        }
        (Kind::Histogram, _) => return None,
        _ => Part::Value,
    };
    Some(Column { family, labels, part })
}
