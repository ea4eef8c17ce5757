//! How each series changed over time.

use std::collections::{BTreeMap, BTreeSet};

use jiff::civil::Date;
use serde::Serialize;

use super::latest::{end_of, resolve, with_official_runs};
use super::load::Loader;
use super::store::Store;
use crate::analysis::axes::Axes;
use crate::analysis::frontier::{Series, frontiers};
use crate::analysis::prices::Pricing;
use crate::error::Result;
use crate::model::deployment::Curve;
use crate::model::point::Point;
use crate::model::run::Change;
use crate::query::Filter;

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct History {
    pub series: Series,
    /// From the oldest.
    pub steps: Vec<Step>,
}

/// A series at the end of a day on which it got new points or lost some.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Step {
    pub date: Date,
    /// Absent if the frontier of that day does not reach the chosen x.
    pub y: Option<f64>,
    pub x_range: Option<(f64, f64)>,
    /// Those of the day's new points.
    pub runs: BTreeSet<String>,
    pub images: BTreeSet<String>,
    pub changes: Vec<Change>,
}

/// The live points of each run of a curve, newest first.
type Runs = Vec<Vec<Point>>;

impl Store {
    /// The y of each official series at one x, such as an interactivity, on each date. One set of prices serves for
    /// all dates, so that only performance moves the line.
    pub fn history(&self, filter: &Filter, axes: Axes, x: f64, pricing: &Pricing) -> Result<Vec<History>> {
        let mut histories: BTreeMap<Series, Vec<Step>> = BTreeMap::new();
        for curves in self.families(filter)?.into_values() {
            let dates: BTreeSet<Date> = curves.iter().flatten().map(|points| points[0].run.date).collect();
            let mut sizes: BTreeMap<Series, usize> = BTreeMap::new();
            for date in dates {
                let mut points = Vec::new();
                for runs in &curves {
                    let until_then = &runs[runs.partition_point(|run| run[0].run.date > date)..];
                    points.extend(resolve(until_then.iter().cloned().map(Ok))?);
                }
                points.retain(|point| filter.allows_point(point));
                let mut sizes_before = std::mem::take(&mut sizes);
                for frontier in frontiers(&points, axes, pricing).into_iter().filter(|each| !each.marks.is_empty()) {
                    let size_before = sizes_before.remove(&frontier.series);
                    sizes.insert(frontier.series.clone(), frontier.marks.len());
                    let new: Vec<&Point> =
                        frontier.marks.iter().map(|mark| mark.point).filter(|point| point.run.date == date).collect();
                    if new.is_empty() && size_before == Some(frontier.marks.len()) {
                        continue;
                    }
                    let step = Step {
                        date,
                        y: frontier.at(x).filter(|estimate| !estimate.clamped).map(|estimate| estimate.y),
                        x_range: frontier.x_range(),
                        runs: new.iter().map(|point| point.run.id.clone()).collect(),
                        images: new.iter().filter_map(|point| point.image.clone()).collect(),
                        changes: changes(&new, &frontier.series),
                    };
                    histories.entry(frontier.series).or_default().push(step);
                }
                for replaced in sizes_before.into_keys() {
                    histories.entry(replaced).or_default().push(Step { date, ..Step::default() });
                }
            }
        }
        Ok(histories.into_iter().map(|(series, steps)| History { series, steps }).collect())
    }

    /// The curves that can share a series.
    fn families(&self, filter: &Filter) -> Result<BTreeMap<Curve, Vec<Runs>>> {
        self.read(|db| {
            let mut loader = Loader::new(db)?;
            let mut families: BTreeMap<Curve, Vec<Runs>> = BTreeMap::new();
            for (key, curve) in loader.curves()?.into_iter().filter(|(_, curve)| filter.allows_curve(curve)) {
                let mut runs: Runs = with_official_runs(&mut loader, key, &end_of(Date::MAX), |runs| runs.collect())?;
                runs.retain(|points| !points.is_empty());
                families.entry(Curve { disagg: None, kv_offload: None, ..curve }).or_default().push(runs);
            }
            Ok(families)
        })
    }
}

/// A run may change many configs. Their keys name a chip by custom, so entries for other chips are left out where
/// that leaves any.
fn changes(points: &[&Point], series: &Series) -> Vec<Change> {
    let runs: BTreeMap<&str, &[Change]> =
        points.iter().map(|point| (point.run.id.as_str(), point.run.changelog.as_slice())).collect();
    let names_chip = |key: &String| key.contains('*') || key.split('-').any(|part| part == series.hardware);
    let concerns = |change: &Change| change.config_keys.iter().any(names_chip);
    let mut changes = Vec::new();
    for changelog in runs.into_values() {
        let is_selective = changelog.iter().any(concerns);
        changes.extend(changelog.iter().filter(|change| !is_selective || concerns(change)).cloned());
    }
    changes
}
