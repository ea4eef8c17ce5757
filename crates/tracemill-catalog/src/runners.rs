//! `runners.yaml`: which nodes a label stands for, and what hardware they have.

use std::sync::Arc;

use crate::fault::Defect;
use crate::layout::Layout;
use crate::source::Place;
use crate::yaml::{Document, Fields, Node, Reader};

pub(crate) const CLUSTER_PREFIX: &str = "cluster:";

#[derive(Default)]
pub(crate) struct Runners {
    /// `None` if there is no file, or no labels could be read from it.
    pub labels: Option<Vec<Label>>,
    hardware: Vec<(String, Hardware)>,
    /// There is a file, and what it lacks may only be hidden by a defect.
    pub is_damaged: bool,
    /// The file has the later layout's `clusters`.
    pub has_clusters: bool,
    /// Container names that a cluster replaces by the master's image.
    pub image_aliases: Vec<String>,
}

pub(crate) struct Label {
    pub name: Arc<str>,
    pub nodes: Vec<(Arc<str>, Place)>,
}

#[derive(Clone, Copy)]
pub(crate) struct Hardware {
    pub gpus_per_node: u32,
    pub dram_mib: Option<u32>,
}

impl Runners {
    pub(crate) fn read(document: &Document, layout: Layout) -> (Self, Vec<Defect>) {
        let reader = Reader::new(&document.source, "");
        let known: &[&str] =
            if layout == Layout::Later { &["labels", "hardware", "clusters"] } else { &["labels", "hardware"] };
        let file = document.root.as_ref().and_then(|root| reader.fields("runners.yaml", root, known));
        let runners = file.map(|file| Self::from_fields(&file)).unwrap_or_default();
        let defects = [document.defects.clone(), reader.finish()].concat();
        (Self { is_damaged: !defects.is_empty(), ..runners }, defects)
    }

    fn from_fields(file: &Fields) -> Self {
        const GPUS: &str = "gpus-per-node";
        const DRAM: &str = "available-cpu-dram-mib";
        file.require(&["labels"]);
        let labels = file.mapping("labels").map(|labels| labels.names().map(|name| label(&labels, name)).collect());
        let mut hardware = Vec::new();
        let mut add = |label: String, record: Option<Fields>, required: &[&str]| {
            let Some(record) = record else { return };
            record.require(required);
            let dram_mib = record.count(DRAM, 1);
            hardware.extend(record.count(GPUS, 1).map(|gpus_per_node| (label, Hardware { gpus_per_node, dram_mib })));
        };
        if let Some(records) = file.mapping("hardware") {
            records.require(&records.names().collect::<Vec<_>>());
            records.names().for_each(|name| add(name.to_owned(), records.fields(name, &[GPUS, DRAM]), &[GPUS, DRAM]));
        }
        if let Some(records) = file.mapping("clusters") {
            records.require(&records.names().collect::<Vec<_>>());
            records.names().for_each(|name| add(format!("{CLUSTER_PREFIX}{name}"), records.mapping(name), &[GPUS]));
        }
        let clusters = file.node.get("clusters").map(Node::fields).unwrap_or_default().iter();
        let aliases = clusters.filter_map(|cluster| cluster.node.at(&["slurm", "srt-slurm", "container-aliases"]));
        let image_aliases = aliases.flat_map(Node::items).filter_map(Node::text).map(str::to_owned).collect();
        Self { labels, hardware, has_clusters: file.has("clusters"), image_aliases, is_damaged: false }
    }

    pub(crate) fn labels(&self) -> &[Label] {
        self.labels.as_deref().unwrap_or_default()
    }

    pub(crate) fn label(&self, name: &str) -> Option<&Label> {
        self.labels().iter().find(|label| &*label.name == name)
    }

    pub(crate) fn label_names(&self) -> impl Iterator<Item = &str> {
        self.labels().iter().map(|label| &*label.name)
    }

    pub(crate) fn hardware(&self, label: &str) -> Option<Hardware> {
        self.hardware.iter().find(|(name, _)| name == label).map(|(_, hardware)| *hardware)
    }

    /// From the label's own record, or else from the records for the same kind of GPU if they agree.
    pub(crate) fn gpus_per_node(&self, label: &str) -> Option<u32> {
        self.hardware(label).map(|hardware| hardware.gpus_per_node).or_else(|| {
            let same_gpu = self.hardware.iter().filter(|(name, _)| gpu_name(name) == gpu_name(label));
            let mut counts = same_gpu.map(|(_, hardware)| hardware.gpus_per_node);
            counts.next().filter(|first| counts.all(|count| count == *first))
        })
    }
}

fn label(labels: &Fields, name: &str) -> Label {
    labels.require(&[name]);
    let nodes = labels
        .filled_list(name)
        .unwrap_or_default()
        .iter()
        .filter_map(|node| Some((labels.reader.filled_text(name, node)?.into(), labels.reader.place(node.line))));
    Label { name: name.into(), nodes: nodes.collect() }
}

/// `b200-dgxc` for the node `b200-dgxc_03`.
pub(crate) fn launcher_name(node: &str) -> &str {
    let node = node.strip_prefix(CLUSTER_PREFIX).unwrap_or(node);
    node.split_once('_').map_or(node, |(launcher, _)| launcher)
}

/// `b200` for a label, launcher or node that starts with `b200-`.
pub(crate) fn gpu_name(name: &str) -> &str {
    let launcher = launcher_name(name);
    launcher.split_once('-').map_or(launcher, |(gpu, _)| gpu)
}
