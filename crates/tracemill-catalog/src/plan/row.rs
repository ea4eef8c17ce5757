//! A point as a row of InferenceX's matrix. Which fields a row has is part of the format, quirks included.

use super::json::Object;
use super::point::{EvalConcurrency, Point, Workload};
use crate::layout::Layout;
use crate::master::Identity;
use crate::master::{Component, ScenarioType};
use crate::topology::{Parallelism, Pool, Topology};

#[derive(Clone, Copy)]
pub(super) struct Style {
    pub layout: Layout,
    /// Agentic rows have `run-eval` only if evals were chosen at all.
    pub evals_were_chosen: bool,
    /// The plan of a change fills in some defaults.
    pub with_defaults: bool,
}

pub(super) fn row(point: &Point, style: Style) -> Object<'_> {
    let setup = &*point.setup;
    let (is_fixed, is_multinode) = (setup.workload.lengths().is_some(), setup.topology.is_multinode());
    let mut row = Object::default();
    let Identity { image, model, model_prefix, precision, framework, runner } = &setup.identity;
    row.set("image", &**image).set("model", &**model).set("model-prefix", &**model_prefix);
    row.set("precision", &**precision).set("framework", &**framework).set("runner", &**runner);
    match &setup.topology {
        Topology::SingleNode(server) => set_degrees(&mut row, server).set("conc", point.highest()),
        Topology::MultiNode { prefill, decode } => row
            .set("prefill", pool(prefill, style))
            .set("decode", pool(decode, style))
            .set("conc", &point.concurrencies[..]),
    };
    row.set("spec-decoding", setup.spec_decoding.name());
    match &setup.workload {
        Workload::Fixed { lengths, require_power } => {
            row.set("isl", lengths.input).set("osl", lengths.output).set("max-model-len", lengths.max_model_len());
            row.set_flag("require-power", *require_power && point.is_throughput(), false);
        }
        Workload::Agentic { duration_s, offload, dram_gb } => {
            row.set("kv-offloading", if offload.is_some() { "dram" } else { "none" });
            row.set_some("kv-offload-backend", offload.as_ref().map(component)).set_some("total-cpu-dram-gb", *dram_gb);
            row.set("duration", *duration_s).set("scenario-type", ScenarioType::Agentic.name());
        }
    }
    row.set("exp-name", &*point.name).set_flag("disagg", setup.disagg, is_fixed || is_multinode);
    row.set_some("router", setup.router.as_ref().map(component))
        .set_some("kv-p2p-transfer", setup.kv_transfer.as_deref());
    row.set_some("srt-recipe", setup.srt_recipe.as_deref())
        .set_some("eval-srt-recipe", setup.eval_srt_recipe.as_deref());
    row.set_some("node-count", setup.node_count).set_flag("power", setup.power, false);

    row.set_flag("run-eval", point.eval.is_some(), is_fixed || style.evals_were_chosen);
    row.set_flag("eval-only", !point.is_throughput(), is_fixed && style.with_defaults);
    let eval_concurrency = point.eval.map(|eval| eval.concurrency).filter(|_| is_multinode);
    if let Some(EvalConcurrency::One(concurrency)) = eval_concurrency {
        row.set("eval-conc", concurrency);
    }
    row.set_flag(
        "eval-all-concs",
        eval_concurrency == Some(EvalConcurrency::All),
        is_fixed && is_multinode && style.with_defaults,
    );
    if let (Some(eval), Layout::Later) = (point.eval, style.layout) {
        row.set("eval-framework", eval.suite.framework).set("eval-suite", eval.suite.name);
    }
    row.set_some("recipe-fingerprint", point.fingerprint.as_deref());
    row
}

fn set_degrees<'a, 'b>(object: &'a mut Object<'b>, degrees: &Parallelism) -> &'a mut Object<'b> {
    object.set("tp", degrees.tp).set("pp", degrees.pp).set("dcp-size", degrees.dcp).set("pcp-size", degrees.pcp);
    object.set("ep", degrees.ep).set("dp-attn", degrees.dp_attention);
    object.set_some("dwdp-size", degrees.dwdp).set_some("gpus-per-worker", degrees.stated_gpus)
}

fn pool(pool: &Pool, style: Style) -> Object<'_> {
    let mut object = Object::default();
    set_degrees(object.set("num-worker", pool.workers), &pool.parallelism)
        .set_some("hardware", pool.hardware.as_deref());
    let settings = pool.settings.as_ref().map(|settings| settings.iter().map(String::as_str).collect());
    object.set_some("additional-settings", settings.or_else(|| style.with_defaults.then(Vec::new)));
    object
}

fn component(component: &Component) -> Object<'_> {
    let mut object = Object::default();
    object.set("name", &*component.name).set_some("version", component.version.as_deref());
    object
}
