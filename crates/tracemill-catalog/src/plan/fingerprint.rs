//! The recipes that a point runs, and the hash that ties its results to a curve.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::expand::{self, Filter};
use super::json;
use super::point::Point;
use super::row::{Style, row};
use crate::catalog::Catalog;
use crate::fault::{Error, Fault};
use crate::master::{Entry, ScenarioType};
use crate::recipe::{self, BOUND_FIELDS, Recipe};
use crate::yaml::{self, Node};

impl Catalog {
    /// The one that a change's plan would give the point.
    pub fn fingerprint(&self, point: &Point) -> Result<String, Error> {
        point.fingerprint.clone().map_or_else(|| fingerprint(self, &Point { eval: None, ..point.clone() }), Ok)
    }

    /// The recipes that a point's job submits, ready to run. A point that runs a script has none.
    pub fn recipes(&self, point: &Point) -> Result<Vec<Recipe>, Error> {
        let reference = point.item.eval_recipe().filter(|_| !point.is_throughput()).or_else(|| point.item.recipe());
        let Some((entry, reference)) = self.entry(&point.key).zip(reference) else { return Ok(Vec::new()) };
        let setup = &*point.setup;
        let variants = recipe::load(self, entry, &reference).map_err(Fault::from)?;
        let variants =
            recipe::variants_for(entry, &point.item, &reference, &variants, point.highest()).map_err(Fault::from)?;
        let Some(shared) = recipe::shared_block(self, setup.workload.scenario_type(), entry.multinode) else {
            return Ok(variants.into_iter().cloned().collect());
        };
        let shared = shared.root.as_ref().ok_or_else(|| Error::Invalid(shared.faults().collect()))?;
        let text = |text: &str| Some(Node::of_text(text, 1));
        let count = |count: Option<u32>| count.map(|count| Node { value: yaml::Value::Int(count.into()), line: 1 });
        let (input, output) = setup.workload.lengths().map(|lengths| (lengths.input, lengths.output)).unzip();
        let values = [
            text(&setup.identity.image),
            text(&setup.identity.model),
            text(&setup.identity.precision),
            count(input),
            count(output),
        ];
        let bind = |variant: &Recipe| {
            let mut recipe = variant.over(shared);
            for (path, value) in BOUND_FIELDS.iter().zip(&values) {
                recipe.node = recipe.node.with(path, value.clone());
            }
            recipe
        };
        Ok(variants.into_iter().map(bind).collect())
    }
}

/// For a throughput point. Only an `srt-recipe` is hashed by its content; any other recipe counts by its path.
pub(super) fn fingerprint(catalog: &Catalog, point: &Point) -> Result<String, Error> {
    let mut identity =
        json!(row(point, Style { layout: catalog.layout, evals_were_chosen: false, with_defaults: false }));
    if let Value::Object(fields) = &mut identity {
        fields.retain(|name, _| !["conc", "exp-name", "recipe-fingerprint"].contains(&name.as_str()));
    }
    if point.setup.srt_recipe.is_some() {
        let content = |recipe: Recipe| recipe.deployment().to_json();
        identity =
            json!({"row": identity, "recipe": catalog.recipes(point)?.into_iter().map(content).collect::<Value>()});
    }
    identity.sort_all_objects();
    Ok(hex::encode(Sha256::digest(json::ascii(&identity))))
}

/// The throughput points of entries, with their fingerprints.
pub(super) fn throughput_points(catalog: &Catalog, entries: &[&Entry], filter: &Filter) -> Result<Vec<Point>, Error> {
    let mut points = expand::points(catalog, entries, filter, true)?;
    for point in &mut points {
        point.fingerprint = Some(fingerprint(catalog, point)?);
    }
    Ok(points)
}

/// What tells the measurements of one scenario type apart. `None` if they cannot be planned.
pub(crate) fn point_identities(
    catalog: &Catalog,
    entry: &Entry,
    kind: ScenarioType,
) -> Option<Vec<(Option<String>, u32)>> {
    let filter = Filter { scenario_types: vec![kind], ..Filter::default() };
    let points = throughput_points(catalog, &[entry], &filter).ok().filter(|_| entry.is_whole)?;
    Some(
        points
            .iter()
            .flat_map(|point| point.concurrencies.iter().map(|&value| (point.fingerprint.clone(), value)))
            .collect(),
    )
}
