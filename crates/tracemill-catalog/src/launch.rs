//! What a sweep needs from the catalog to start a point.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use crate::catalog::Catalog;
use crate::fault::{Error, Fault};
use crate::plan::Point;
use crate::runners::launcher_name;
use crate::source::Source;
use crate::yaml::{self, Node};
use crate::{scripts, settings};

/// `tracemill.toml`, for the crate that reads a table of its own there.
pub struct SettingsFile(Arc<Source>);

impl SettingsFile {
    pub fn text(&self) -> &str {
        &self.0.text
    }

    /// `offset` counts the bytes of the text.
    pub fn fault(&self, offset: usize, message: &str, fix: &str) -> Fault {
        Fault::new(&self.0.at_offset(offset), message, fix)
    }
}

impl Catalog {
    pub fn settings_file(&self) -> Option<SettingsFile> {
        settings::source(&self.tree, self.layout).map(SettingsFile)
    }

    /// The folder in which jobs run, and from which the catalog's own files write their paths.
    pub fn workspace(&self) -> PathBuf {
        self.root().join(self.layout.path("")).components().collect()
    }

    /// The commit and the branch that are checked out.
    pub fn revision(&self) -> (Option<String>, Option<String>) {
        let git = self.tree.git();
        (git.find_commit("HEAD"), git.current_branch())
    }

    pub fn gpus_per_node(&self, label: &str) -> Option<u32> {
        self.runners.gpus_per_node(label)
    }

    /// The point's script from the catalog's root or, if there is none, the names that were tried.
    pub fn script(&self, point: &Point) -> Result<String, Vec<String>> {
        let entry = self.entry(&point.key).ok_or_else(Vec::new)?;
        let mut lookups = scripts::lookups(self, entry, point.setup.workload.scenario_type(), &point.item);
        lookups.sort_by_key(|lookup| lookup.launcher != launcher_name(&point.setup.identity.runner));
        let found = lookups.iter().find_map(|lookup| lookup.found(self).cloned());
        found.ok_or_else(|| lookups.into_iter().next().map(|lookup| lookup.candidates).unwrap_or_default())
    }

    /// The lowest score that passes, for each task that the catalog gives one.
    pub fn thresholds(&self, model_prefix: &str) -> Result<BTreeMap<String, f64>, Error> {
        let Some(document) = self.tree.document(&self.layout.thresholds()) else { return Ok(BTreeMap::new()) };
        Error::unless_empty(crate::check::threshold_defects(&document).into_iter().map(|defect| defect.fault))?;
        let tables = document.root.iter().flat_map(|root| [root.get("default"), root.at(&["models", model_prefix])]);
        let fields = tables.flatten().flat_map(Node::fields);
        Ok(fields.filter_map(|field| Some((field.name.to_string(), field.node.number()?))).collect())
    }
}

/// A value as a YAML file that PyYAML reads back the same.
pub fn to_yaml(value: &serde_json::Value) -> String {
    yaml::block(&Node::of_json(value))
}
