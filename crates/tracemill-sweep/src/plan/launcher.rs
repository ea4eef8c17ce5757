//! The command of each preset, and a launcher's command for one point.

use std::path::Path;

use tracemill_catalog::{Parallelism, Point, SpecDecoding, Topology};

use super::means::Means;
use crate::job::Job;
use crate::process::{self, container_runtime};
use crate::settings::{Launcher, Preset};
use crate::source::Source;
use crate::word::{self, Slot, Variables, Word};

impl Preset {
    fn template(self, point: &Point) -> Result<String, String> {
        // An agentic point needs the model's whole context.
        let context = |flag: &str| match point.setup.workload.lengths() {
            Some(_) => format!(" {flag} {{max_model_len}}"),
            None => String::new(),
        };
        let server = match &point.setup.topology {
            Topology::SingleNode(server) => Ok(server),
            Topology::MultiNode { .. } => {
                Err("this preset starts one node; give the point a recipe, a script or a `command`")
            }
        };
        Ok(match self {
            Self::Vllm => vllm(server?) + &context("--max-model-len"),
            Self::Sglang => sglang(server?) + &context("--context-length"),
            Self::LlamaCpp => {
                server?;
                let level = u64::from(point.concurrencies.iter().copied().max().unwrap_or(1));
                // Its context is divided among the slots.
                let tokens = point.setup.workload.lengths().map(|lengths| level * u64::from(lengths.max_model_len()));
                let context = tokens.map(|tokens| format!(" --ctx-size {tokens}")).unwrap_or_default();
                "llama-server --model {weights} --alias {model} --host {host} --port {port} --metrics --parallel {conc}"
                    .to_owned()
                    + &context
            }
            Self::Sim => "{tracemill} sim --model {model} --host {host} --port {port}".to_owned(),
            Self::Script => "bash {script}".to_owned(),
            Self::Srtctl => "srtctl apply -f {recipe} -o {dir}/outputs --json".to_owned(),
        })
    }
}

fn vllm(d: &Parallelism) -> String {
    let mut text =
        "vllm serve {weights} --served-model-name {model} --host {host} --port {port} --enable-prompt-tokens-details"
            .to_owned();
    text += if d.dp_attention { " --data-parallel-size {tp}" } else { " --tensor-parallel-size {tp}" };
    let options = [
        (d.pp > 1, " --pipeline-parallel-size {pp_size}"),
        (d.dcp > 1, " --decode-context-parallel-size {dcp_size}"),
        (d.pcp > 1, " --prefill-context-parallel-size {pcp_size}"),
        (d.ep > 1, " --enable-expert-parallel"),
    ];
    text.extend(options.into_iter().filter_map(|(applies, option)| applies.then_some(option)));
    text
}

fn sglang(d: &Parallelism) -> String {
    let mut text = "python3 -m sglang.launch_server --model-path {weights} --served-model-name {model} --host {host} \
                    --port {port} --enable-metrics --enable-cache-report --tp-size {tp}"
        .to_owned();
    let options = [
        (d.pp > 1, " --pp-size {pp_size}"),
        (d.dcp > 1, " --dcp-size {dcp_size}"),
        (d.ep > 1, " --ep-size {ep_size}"),
        (d.dp_attention, " --enable-dp-attention --dp-size {tp}"),
    ];
    text.extend(options.into_iter().filter_map(|(applies, option)| applies.then_some(option)));
    text
}

pub(super) fn image(command: &[Word], point: &Point) -> Option<Source> {
    let runtime = container_runtime(command)?.to_owned();
    Some(Source::Image { runtime, name: point.setup.identity.image.to_string() })
}

/// The command of a launcher. Its `env`, and what its means need, are added to the variables.
pub(super) fn command(
    launcher: &Launcher,
    Means { preset, script, .. }: &Means,
    point: &Point,
    catalog: &Path,
    variables: &mut Variables,
) -> Result<Vec<Word>, String> {
    let in_try = |name: &str| Word::own(format!("{}/{name}", Slot::Dir));
    let named = |(name, value): (&str, Word)| (name.to_owned(), value);
    let (catalog, port, file) = (Word::of(catalog.display()), Word::own(Slot::Port), in_try(Job::VARIABLES_FILE));
    let (added, placeholders) = match preset {
        Some(Preset::Srtctl) => {
            (vec![("INFMAX_WORKSPACE", catalog.clone())], vec![("RECIPE", in_try(Job::RECIPE_FILE))])
        }
        Some(Preset::Script) => {
            let (results, workspace) = (in_try(Job::RESULTS_FOLDER), in_try(Job::WORKSPACE_FOLDER));
            let mut added = vec![
                ("RESULT_DIR", results.clone()),
                ("AGENTIC_OUTPUT_DIR", results),
                // The script removes this one.
                ("EVAL_RESULT_DIR", in_try(&format!("{}/eval", Job::RESULTS_FOLDER))),
                ("INFMAX_CONTAINER_WORKSPACE", workspace.clone()),
            ];
            // With its default port, a script could load the server of another job on its node.
            added.extend((!point.setup.topology.is_multinode()).then_some(("PORT", port)));
            let script = Word::of(script.as_deref().unwrap_or_default());
            (added, vec![("SCRIPT", script), ("WORKSPACE", workspace), ("ENV_FILE", file)])
        }
        _ => {
            let host = Word::own(Slot::Host);
            (vec![("PORT", port), ("SERVER_HOST", host.clone())], vec![("HOST", host), ("ENV_FILE", file)])
        }
    };
    variables.extend(added.into_iter().map(named));
    let mut known = variables.clone();
    let common = [("TRACEMILL", Word::own(Slot::Tracemill)), ("DIR", Word::own(Slot::Dir)), ("CATALOG", catalog)];
    known.extend(common.into_iter().chain(placeholders).map(named));
    let weights = word::render_one(launcher.weights.as_deref().unwrap_or("{model}"), &known, false)?;
    known.insert("WEIGHTS".to_owned(), weights);
    for (name, template) in &launcher.env {
        if name.is_empty() || name.contains(['=', '\0']) {
            return Err(format!("`{name}` cannot be the name of a variable"));
        }
        variables.insert(name.clone(), word::render_one(template, &known, false)?);
    }
    let own = match preset {
        Some(preset) if launcher.command.is_empty() => preset.template(point)?.split(' ').map(str::to_owned).collect(),
        _ => launcher.command.clone(),
    };
    let speculative =
        if point.setup.spec_decoding == SpecDecoding::None { &[][..] } else { &launcher.speculative_args };
    let command = word::render(&[&launcher.prefix[..], &own, &launcher.args, speculative].concat(), &known)?;
    Ok(process::with_container_id(command, &Word::own(Slot::Dir.to_string())))
}
