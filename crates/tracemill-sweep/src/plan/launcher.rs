//! The command of each preset, and a launcher's command for one point.

use tracemill_catalog::{Parallelism, Point, SpecDecoding, Topology};

use crate::job::Job;
use crate::settings::{Launcher, Preset};
use crate::word::{self, Slot, Variables, Word};

impl Preset {
    pub(super) fn of_framework(framework: &str) -> Option<Self> {
        match framework {
            "vllm" => Some(Self::Vllm),
            "sglang" => Some(Self::Sglang),
            "llama.cpp" | "llamacpp" => Some(Self::LlamaCpp),
            "sim" => Some(Self::Sim),
            _ => None,
        }
    }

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

/// The command of a launcher. Its `env` is added to the variables.
pub(super) fn command(
    launcher: &Launcher,
    preset: Option<Preset>,
    point: &Point,
    script: Option<&str>,
    variables: &mut Variables,
) -> Result<Vec<Word>, String> {
    let mut known = variables.clone();
    let mut add = |name: &str, value: String| _ = known.insert(name.to_owned(), Word::own(value));
    add("TRACEMILL", Slot::Tracemill.to_string());
    add("DIR", Slot::Dir.to_string());
    match preset {
        Some(Preset::Script) => add("SCRIPT", Word::of(script.unwrap_or_default()).as_str().to_owned()),
        Some(Preset::Srtctl) => add("RECIPE", format!("{}/{}", Slot::Dir, Job::RECIPE_FILE)),
        _ => add("HOST", Slot::Host.to_string()),
    }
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
    word::render(&[&launcher.prefix[..], &own, &launcher.args, speculative].concat(), &known)
}
