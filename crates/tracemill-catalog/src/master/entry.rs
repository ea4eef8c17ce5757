//! The schema of a master file, down to its scenarios.

use std::sync::Arc;

use super::item::{self, Shared};
use super::model::{Entry, Identity, Lengths, Load, Scenario, ScenarioType};
use crate::fault::{Defect, Fault, Kind};
use crate::layout::Layout;
use crate::runners::CLUSTER_PREFIX;
use crate::yaml::{Document, Field, Fields, Node, Reader};

const REQUIRED: [&str; 8] =
    ["image", "model", "model-prefix", "precision", "framework", "runner", "multinode", "scenarios"];
/// A scenario of the later layout that is accepted, but neither checked nor planned.
const VIDEO: &str = "video-generation";

pub(crate) fn read(document: &Document, layout: Layout) -> (Vec<Entry>, Vec<Defect>) {
    let mut defects = document.defects.clone();
    let Some(root) = &document.root else { return (Vec::new(), defects) };
    let file = Reader::new(&document.source, "");
    if document.source.text.trim().is_empty() {
        let fault = Fault::new(&document.source.at(1), "this master file is empty", "restore it, or delete it");
        defects.push(Defect { kind: Kind::Range, fault: fault.doubtful(true) });
    } else if !root.is_map() && !root.is_null() {
        let message = format!("a master file maps config keys to entries, but this one is {}", root.describe());
        file.report(Kind::Schema, root.line, &message, "start each entry with `KEY:` in the first column");
    }
    defects.extend(file.finish());
    let entries = root.fields().iter().map(|field| {
        let reader = Reader::new(&document.source, &field.name);
        let mut entry = entry(&reader, field, layout);
        let own = reader.finish();
        entry.is_whole = !own.iter().any(|defect| defect.kind.stops_planning());
        entry
            .caveats
            .extend(own.iter().filter(|defect| !defect.kind.stops_planning()).map(|defect| defect.fault.clone()));
        if entry.node.at(&["scenarios", VIDEO]).is_some() {
            let message = format!("{}: its `{VIDEO}` scenario is not planned", entry.key);
            entry.caveats.push(Fault::new(&entry.place, message, "run it with InferenceX's own tools"));
        }
        defects.extend(own);
        entry
    });
    (entries.collect(), defects)
}

fn entry<'a>(reader: &'a Reader<'a>, field: &'a Field, layout: Layout) -> Entry {
    if field.name.contains('*') {
        reader.report(Kind::Schema, field.line, "a config key may not contain `*`", "rename the key");
    }
    let mut known = [&REQUIRED[..], &["disagg", "router", "kv-p2p-transfer"]].concat();
    known.extend((layout == Layout::Later).then_some("srt-recipe-dir"));
    let fields = reader.fields("entry", &field.node, &known);
    fields.iter().for_each(|fields| fields.require(&REQUIRED));
    let text = |name: &str| -> Arc<str> {
        let text = fields.as_ref().and_then(|fields| Some((fields.text(name)?, fields.line(name))));
        if let Some(("", line)) = text {
            reader.report(Kind::Range, line, &format!("`{name}` is empty"), "give it a value");
        }
        text.map_or("", |(text, _)| text).into()
    };
    let flag = |name: &str| fields.as_ref().and_then(|fields| fields.flag(name));
    let (multinode, disagg) = (flag("multinode"), flag("disagg"));
    let mut entry = Entry {
        key: Arc::clone(&field.name),
        place: reader.place(field.line),
        node: field.node.clone(),
        identity: Identity {
            image: text("image"),
            model: text("model"),
            model_prefix: text("model-prefix"),
            precision: text("precision"),
            framework: text("framework"),
            runner: text("runner"),
        },
        multinode: multinode.unwrap_or(false),
        disagg: disagg.unwrap_or(false),
        scenarios: Vec::new(),
        is_whole: false,
        caveats: Vec::new(),
    };
    if let Some(fields) = &fields {
        // An unreadable `disagg` has been reported, and must not make every item look wrong.
        let disagg = disagg.or((!fields.has("disagg")).then_some(false));
        entry.scenarios = scenarios(fields, &Shared::read(fields, layout, multinode, disagg));
        check_entry(fields, &entry, multinode);
    }
    entry
}

fn check_entry(fields: &Fields, entry: &Entry, multinode: Option<bool>) {
    if multinode == Some(false) && entry.disagg {
        fields.reject("disagg", "`disagg: true` needs `multinode: true`", "set `multinode: true`, or remove `disagg`");
    }
    if multinode == Some(false) && fields.has("kv-p2p-transfer") {
        fields.reject("kv-p2p-transfer", "a single-node entry has no `kv-p2p-transfer`", "remove it");
    }
    let is_agentic = entry.scenario_node(ScenarioType::Agentic).is_some();
    if is_agentic && !entry.identity.runner.is_empty() && !entry.identity.runner.starts_with(CLUSTER_PREFIX) {
        let message =
            format!("agentic scenarios must run on one cluster, but the runner is `{}`", entry.identity.runner);
        fields.reject("runner", &message, &format!("use a label that starts with `{CLUSTER_PREFIX}`"));
    }
    let lists = ScenarioType::ALL.into_iter().filter_map(|kind| entry.scenario_node(kind));
    let spaces = lists.flat_map(Node::items).filter_map(|scenario| scenario.get("search-space"));
    let on_an_item = spaces.flat_map(Node::items).any(|item| item.get("kv-p2p-transfer").is_some());
    if entry.disagg && multinode != Some(false) && !fields.has("kv-p2p-transfer") && !on_an_item {
        let fix = "set it on the entry or on every item, as in `kv-p2p-transfer: nixl`";
        fields.reject("disagg", "a disaggregated entry needs `kv-p2p-transfer`", fix);
    } else if entry.disagg && !fields.has("kv-p2p-transfer") {
        for (_, item) in entry.items().filter(|(_, item)| on_an_item && item.kv_transfer.is_none()) {
            let message = "this item lacks the `kv-p2p-transfer` that others have";
            fields.reader.report(Kind::Schema, item.place.line, message, "set it on every item, or once on the entry");
        }
    }
}

fn scenarios(entry: &Fields, shared: &Shared) -> Vec<Scenario> {
    let mut known = ScenarioType::ALL.map(ScenarioType::name).to_vec();
    known.extend((shared.layout == Layout::Later).then_some(VIDEO));
    let Some(lists) = entry.fields("scenarios", &known) else { return Vec::new() };
    let is_empty =
        |name: &str| !lists.has(name) || lists.node.get(name).is_some_and(|n| n.is_list() && n.items().is_empty());
    if known.iter().all(|name| is_empty(name)) {
        entry.reject("scenarios", "the entry has no scenario", "add a `fixed-seq-len` or an `agentic-coding` one");
    }
    let mut scenarios = Vec::new();
    for kind in ScenarioType::ALL {
        let nodes = lists.list(kind.name()).unwrap_or_default();
        scenarios.extend(nodes.iter().filter_map(|node| scenario(entry.reader, node, kind, shared)));
    }
    scenarios
}

fn scenario<'a>(reader: &'a Reader<'a>, node: &'a Node, kind: ScenarioType, shared: &Shared) -> Option<Scenario> {
    let known: &[&str] = match (kind, shared.layout) {
        (ScenarioType::Fixed, Layout::Root) => &["search-space", "isl", "osl"],
        (ScenarioType::Fixed, Layout::Later) => &["search-space", "isl", "osl", "require-power"],
        (ScenarioType::Agentic, _) => &["search-space", "dram-utilization"],
    };
    let fields = reader.fields(kind.name(), node, known)?;
    fields.require(&["search-space"]);
    let load = if kind == ScenarioType::Fixed { fixed_load(&fields) } else { Some(agentic_load(&fields)) };
    let nodes = fields.list("search-space")?;
    if nodes.is_empty() {
        reader.report(
            Kind::Range,
            fields.line("search-space"),
            "`search-space` is empty",
            "add an item, or remove the scenario",
        );
    }
    let items: Vec<_> = nodes.iter().filter_map(|node| item::read(reader, node, kind, shared)).map(Arc::new).collect();
    let offloads = nodes.iter().any(|item| item.get("kv-offloading").and_then(Node::text) == Some("dram"));
    if kind == ScenarioType::Agentic && offloads && shared.layout == Layout::Root && !fields.has("dram-utilization") {
        let fix = "add the share of the node's DRAM to use, as in `dram-utilization: 0.80`";
        fields.reject("dram-utilization", "a scenario with `kv-offloading: dram` needs `dram-utilization`", fix);
    }
    Some(Scenario { load: load?, place: reader.place(node.line), items })
}

fn fixed_load(fields: &Fields) -> Option<Load> {
    fields.require(&["isl", "osl"]);
    let (input, output) = (item::positive(fields, "isl"), item::positive(fields, "osl"));
    let require_power = fields.flag("require-power").unwrap_or(false);
    let lengths = Lengths { input: input?, output: output? };
    if require_power && lengths != Lengths::LONG {
        fields.reject("require-power", "`require-power` is only for the lengths 8192 and 1024", "remove it");
    }
    Some(Load::Fixed { lengths, require_power })
}

fn agentic_load(fields: &Fields) -> Load {
    let share = fields.number("dram-utilization");
    let dram_utilization = share.filter(|&share| share > 0.0 && share <= 1.0);
    if let (Some(share), None) = (share, dram_utilization) {
        let message = format!("`dram-utilization` must be above 0 and at most 1, but is {share}");
        fields.reject("dram-utilization", &message, "write a share, such as 0.80");
    }
    Load::Agentic { dram_utilization }
}
