//! The schema of a search-space item.

use std::collections::HashSet;

use super::model::{Component, Concurrency, Item, Located, ScenarioType, SpecDecoding};
use crate::fault::Kind;
use crate::layout::{Layout, recipe_folder};
use crate::topology::{Parallelism, Pool, Topology};
use crate::tree::normalise;
use crate::yaml::{Fields, Node, Reader};

const DEGREES: [&str; 6] = ["tp", "pp", "dcp-size", "pcp-size", "ep", "dp-attn"];
const ROLES: [&str; 3] = ["prefill", "decode", "worker"];

/// What an entry says about all of its items. A flag is `None` if it could not be read.
pub(super) struct Shared<'a> {
    pub layout: Layout,
    entry: &'a Fields<'a>,
    multinode: Option<bool>,
    disagg: Option<bool>,
    router: Option<Component>,
    kv_transfer: Option<&'a str>,
    recipe_folder: Option<&'a str>,
}

impl<'a> Shared<'a> {
    pub(super) fn read(entry: &'a Fields<'a>, layout: Layout, multinode: Option<bool>, disagg: Option<bool>) -> Self {
        let router = component(entry, "router", &["name", "version"]);
        let (kv_transfer, recipe_folder) =
            (entry.filled_text("kv-p2p-transfer"), relative_path(entry, "srt-recipe-dir"));
        Self { layout, entry, multinode, disagg, router, kv_transfer, recipe_folder }
    }

    fn is_later(&self) -> bool {
        self.layout == Layout::Later
    }
}

pub(super) fn read<'a>(reader: &'a Reader<'a>, node: &'a Node, kind: ScenarioType, shared: &Shared) -> Option<Item> {
    let has_workers = ROLES.iter().any(|role| node.get(role).is_some());
    let multinode = has_workers || (node.get("tp").is_none() && shared.multinode == Some(true));
    let fields = reader.fields("search-space", node, &known_fields(kind, multinode, shared.layout))?;
    let agrees = shared.multinode.is_none_or(|stated| stated == multinode);
    if !agrees && multinode {
        let fix = "set `multinode: true`, or describe one server with `tp`";
        fields.reject("prefill", "an item with workers is in an entry with `multinode: false`", fix);
    } else if !agrees {
        let fix = "set `multinode: false`, or describe the workers with `prefill` and `decode`";
        fields.reject("tp", "an item with its own `tp` is in an entry with `multinode: true`", fix);
    }
    for name in ["router", "kv-p2p-transfer"].into_iter().filter(|name| fields.has(name) && shared.entry.has(name)) {
        fields.reject(name, &format!("`{name}` is set on both the entry and an item"), "keep it in one of the two");
    }
    if !multinode && fields.has("kv-p2p-transfer") {
        fields.reject("kv-p2p-transfer", "a single-node item has no `kv-p2p-transfer`", "remove it");
    }
    let modes = [SpecDecoding::None, SpecDecoding::Mtp, SpecDecoding::DraftModel].map(|mode| (mode.name(), mode));
    let mut settings = Vec::new();
    let concurrency = concurrency(&fields, shared);
    let topology = if multinode { workers(&fields, shared, &mut settings) } else { server(&fields) };
    let spec_decoding = fields.choice("spec-decoding", &modes).unwrap_or(SpecDecoding::None);
    let router = component(&fields, "router", &["name", "version"]).or_else(|| shared.router.clone());
    let kv_transfer = fields.filled_text("kv-p2p-transfer").or(shared.kv_transfer).map(str::to_owned);
    let offload = if kind == ScenarioType::Agentic { offload(&fields, multinode) } else { None };
    let [srt_recipe, eval_srt_recipe] =
        ["srt-recipe", "eval-srt-recipe"].map(|name| recipe(&fields, name, shared, multinode));
    let (nodes, power) = (fields.count("num-nodes", 1), fields.flag("power").unwrap_or(false));
    Some(Item {
        place: reader.place(node.line),
        concurrency: concurrency?,
        topology: topology.filter(|_| agrees)?,
        spec_decoding,
        router,
        kv_transfer,
        offload,
        settings,
        srt_recipe,
        eval_srt_recipe,
        nodes,
        power,
    })
}

fn known_fields(kind: ScenarioType, multinode: bool, layout: Layout) -> Vec<&'static str> {
    let (agentic, later) = (kind == ScenarioType::Agentic, layout == Layout::Later);
    let groups: [(bool, &[&str]); 8] = [
        (true, &["conc-list", "conc-start", "conc-end", "spec-decoding", "router", "kv-p2p-transfer"]),
        (!multinode, &DEGREES),
        (multinode, &["prefill", "decode"]),
        (agentic, &["kv-offloading", "kv-offload-backend"]),
        // InferenceX accepts these two here, and ignores them.
        (agentic && multinode, &["ep", "dp-attn"]),
        (later, &["srt-recipe"]),
        (later && !multinode, &["gpus-per-worker"]),
        (later && multinode, &["worker", "num-nodes", "eval-srt-recipe", "power"]),
    ];
    groups.iter().filter(|(applies, _)| *applies).flat_map(|(_, names)| *names).copied().collect()
}

/// A count for which InferenceX accepts 0, so that it is reported but still planned.
pub(super) fn positive(fields: &Fields, name: &str) -> Option<u32> {
    if fields.node.get(name)?.number() == Some(0.0) {
        fields.reader.report(Kind::Range, fields.line(name), &format!("`{name}` is 0"), "make it at least 1");
        return Some(0);
    }
    fields.count(name, 1)
}

fn concurrency(fields: &Fields, shared: &Shared) -> Option<Concurrency> {
    let (start, end) = (fields.count("conc-start", 1), fields.count("conc-end", 1));
    let nodes = fields.list("conc-list");
    let has_list = nodes.map_or(fields.has("conc-list"), |nodes| !nodes.is_empty());
    let fix = "give either a `conc-list`, or both `conc-start` and `conc-end`";
    match (has_list, fields.has("conc-start") && fields.has("conc-end")) {
        (true, true) => fields.reject("conc-list", "the item has both a concurrency list and a range", fix),
        (false, false) => fields.reject("conc-start", "the item has no concurrency list and no whole range", fix),
        (true, false) => {
            let values: Vec<_> = nodes?.iter().map(|node| fields.reader.count("conc-list", node, 1)).collect();
            let values: Vec<u32> = values.into_iter().collect::<Option<_>>()?;
            let mut seen = HashSet::new();
            if let Some(repeat) = values.iter().find(|&&value| shared.is_later() && !seen.insert(value)) {
                fields.reject("conc-list", &format!("`conc-list` repeats {repeat}"), "list each concurrency once");
            }
            return Some(Concurrency::List(values));
        }
        (false, true) => {
            let (start, end) = (start?, end?);
            if start <= end {
                return Some(Concurrency::Range { start, end });
            }
            fields.reject("conc-start", &format!("`conc-start` ({start}) is above `conc-end` ({end})"), "swap them");
        }
    }
    None
}

fn parallelism(fields: &Fields) -> Option<Parallelism> {
    let degree = |name: &str| fields.count(name, 1).unwrap_or(1);
    let (pp, dcp, pcp) = (degree("pp"), degree("dcp-size"), degree("pcp-size"));
    let (tp, ep) = (positive(fields, "tp"), positive(fields, "ep").unwrap_or(1));
    let (dwdp, stated_gpus) = (fields.count("dwdp-size", 1), fields.count("gpus-per-worker", 1));
    let dp_attention = fields.flag("dp-attn").unwrap_or(false);
    let tp = tp?;
    if tp % dcp != 0 {
        let message = format!("`dcp-size` ({dcp}) does not divide `tp` ({tp})");
        fields.reject("dcp-size", &message, "choose a divisor of `tp`");
    }
    if dwdp.is_some_and(|dwdp| dwdp > 1) && [tp, pp, dcp, pcp, ep] != [1; 5] {
        let fix = "set `tp`, `pp`, `dcp-size`, `pcp-size` and `ep` to 1";
        fields.reject("dwdp-size", "`dwdp-size` cannot be combined with other parallelism", fix);
    }
    Some(Parallelism { tp, pp, dcp, pcp, ep, dp_attention, dwdp, stated_gpus })
}

fn server(fields: &Fields) -> Option<Topology> {
    fields.require(&["tp"]);
    parallelism(fields).map(Topology::SingleNode)
}

fn workers(fields: &Fields, shared: &Shared, settings: &mut Vec<Located>) -> Option<Topology> {
    if shared.is_later() && shared.disagg == Some(true) {
        for name in ["worker", "num-nodes"].into_iter().filter(|name| fields.has(name)) {
            let fix = "describe the deployment with `prefill` and `decode` alone";
            fields.reject(name, &format!("a disaggregated entry has no `{name}`"), fix);
        }
    }
    let has_pair = fields.has("prefill") || fields.has("decode");
    if shared.is_later() && (fields.has("worker") || (shared.disagg == Some(false) && !has_pair)) {
        fields.require(&["worker"]);
        if has_pair && shared.disagg != Some(true) {
            fields.reject("worker", "the item has `worker` beside `prefill` or `decode`", "keep only `worker`");
        }
        let prefill = pool(fields, "worker", shared, settings)?;
        let decode = Pool { workers: 0, settings: None, ..prefill.clone() };
        return Some(Topology::MultiNode { prefill, decode });
    }
    if shared.is_later() && shared.disagg == Some(false) {
        let message = "in this layout an aggregated entry has one `worker`, not `prefill` and `decode`";
        let fix = "rename `prefill` to `worker`, and remove `decode`";
        fields.reader.report(Kind::Outdated, fields.line("prefill"), message, fix);
    }
    fields.require(&["prefill", "decode"]);
    let [prefill, decode] = ["prefill", "decode"].map(|role| pool(fields, role, shared, settings));
    let (prefill, decode) = (prefill?, decode?);
    if prefill.hardware.is_some() != decode.hardware.is_some() {
        let lacking = if prefill.hardware.is_some() { "decode" } else { "prefill" };
        fields.reject(lacking, &format!("`hardware` is set for one role, but not for `{lacking}`"), "set it on both");
    }
    Some(Topology::MultiNode { prefill, decode })
}

fn pool(item: &Fields, role: &str, shared: &Shared, all_settings: &mut Vec<Located>) -> Option<Pool> {
    let mut known = [&DEGREES[..], &["num-worker", "hardware", "additional-settings"]].concat();
    known.extend(shared.is_later().then_some("gpus-per-worker"));
    known.extend((shared.is_later() && role == "prefill").then_some("dwdp-size"));
    let fields = item.fields(role, &known)?;
    fields.require(if role == "worker" { &["tp", "ep", "dp-attn"] } else { &["num-worker", "tp", "ep", "dp-attn"] });
    let workers = match role {
        "decode" => fields.count("num-worker", 0),
        "worker" => positive(&fields, "num-worker").or(Some(1)),
        _ => positive(&fields, "num-worker"),
    };
    let settings = fields.list("additional-settings").map(|nodes| {
        let settings: Vec<Located> = nodes.iter().filter_map(|node| setting(fields.reader, node)).collect();
        all_settings.extend_from_slice(&settings);
        settings.into_iter().map(|setting| setting.text).collect()
    });
    let hardware = fields.filled_text("hardware").map(str::to_owned);
    Some(Pool { parallelism: parallelism(&fields)?, workers: workers?, hardware, settings })
}

fn setting<'a>(reader: &Reader<'a>, node: &'a Node) -> Option<Located> {
    let text = reader.text("additional-settings", node)?;
    let is_name = |name: &str| {
        name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    if !text.split_once('=').is_some_and(|(name, _)| is_name(name)) {
        let message = format!("the setting `{text}` does not set a variable");
        reader.report(Kind::Range, node.line, &message, "write `NAME=value`, with no space around `=`");
    }
    Some(Located { text: text.to_owned(), place: reader.place(node.line) })
}

fn offload(fields: &Fields, multinode: bool) -> Option<Component> {
    const BACKEND: &str = "kv-offload-backend";
    if !multinode {
        fields.require(&["kv-offloading"]);
    }
    let to_dram = fields.choice("kv-offloading", &[("none", false), ("dram", true)]);
    let backend = component(fields, BACKEND, &["name"]);
    match (to_dram.or((multinode && !fields.has("kv-offloading")).then_some(false)), fields.has(BACKEND)) {
        (Some(true), false) => {
            let fix = "name the backend, as in `kv-offload-backend: { name: mooncake }`";
            fields.reject("kv-offloading", "`kv-offloading: dram` needs `kv-offload-backend`", fix);
        }
        (Some(false), true) => {
            fields.reject(
                BACKEND,
                "`kv-offload-backend` needs `kv-offloading: dram`",
                "set that, or remove the backend",
            );
        }
        _ => {}
    }
    backend
}

fn component(parent: &Fields, name: &str, required: &[&str]) -> Option<Component> {
    let fields = parent.fields(name, &["name", "version"])?;
    fields.require(required);
    let version = fields.filled_text("version");
    if version.is_some_and(|version| version.starts_with("image:")) {
        fields.reject(
            "version",
            &format!("the version of `{name}` names an image"),
            "give the component's own version",
        );
    }
    Some(Component { name: fields.filled_text("name")?.to_owned(), version: version.map(str::to_owned) })
}

fn relative_path<'a>(fields: &Fields<'a>, name: &str) -> Option<&'a str> {
    let text = fields.filled_text(name)?;
    let path = text.rsplit_once(':').map_or(text, |(path, _)| path);
    if normalise(path).as_deref() != Some(path) || path.contains('\\') {
        let fix = "write it without `..`, `.`, backslashes, or a slash at either end";
        fields.reject(name, &format!("`{name}` must be a plain relative path, but is `{text}`"), fix);
        return None;
    }
    Some(text)
}

fn recipe(fields: &Fields, name: &str, shared: &Shared, multinode: bool) -> Option<Located> {
    let reference = relative_path(fields, name).filter(|_| shared.is_later())?;
    if !shared.entry.has("srt-recipe-dir") {
        fields.reject(name, &format!("`{name}` needs `srt-recipe-dir` on the entry"), "name the recipe's folder there");
    }
    let selector = reference.rsplit_once(':').map(|(_, selector)| selector);
    let is_single = |selector: &str| {
        let is_zip_variant = selector.starts_with("zip_override_") && selector.ends_with(']');
        (selector == "base" || selector.starts_with("override_") || is_zip_variant) && !selector.contains(['*', '?'])
    };
    if let Some(selector) = selector.filter(|selector| !is_single(selector)) {
        let fix = "write `base`, `override_NAME` or `zip_override_NAME[INDEX]`";
        fields.reject(name, &format!("the selector `{selector}` does not name one variant"), fix);
        return None;
    }
    let text = format!("{}/{}/{reference}", recipe_folder(multinode), shared.recipe_folder?);
    Some(Located { text, place: fields.place(name) })
}
