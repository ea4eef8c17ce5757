//! One spelling for each model, chip and engine. A name that is not known here is kept.

use super::deployment::UNKNOWN;

const PRECISIONS: [&str; 9] = ["fp4", "fp8", "nvfp4", "mxfp4", "mxfp8", "int4", "int8", "bf16", "fp16"];
/// What else follows a model's name in the path of one of its checkpoints.
const CHECKPOINT_TAGS: [&str; 4] = ["v2", "preview", "instruct", "0528"];
const MODEL_PATHS: [(&str, &str); 9] = [
    ("deepseek-r1", "dsr1"),
    ("deepseek-v4-pro", "dsv4"),
    ("gpt-oss-120b", "gptoss120b"),
    ("llama-3.3-70b", "llama70b"),
    ("qwen3.5-397b-a17b", "qwen3.5"),
    ("minimax-m2.5", "minimaxm2.5"),
    ("kimi-k2.5", "kimik2.5"),
    ("glm-5", "glm5"),
    ("glm-5.1", "glm5.1"),
];

/// The key of a catalog's `model-prefix`.
pub fn model(prefix: &str) -> String {
    match without_tags(&prefix.trim().to_lowercase(), &[]) {
        "gptoss" => "gptoss120b".to_owned(),
        other => other.to_owned(),
    }
}

/// The key of a checkpoint such as `nvidia/DeepSeek-R1-0528-FP4`, for a row that has no prefix.
pub(crate) fn model_of_path(path: &str) -> String {
    let name = path.rsplit('/').next().unwrap_or(path).to_lowercase();
    let name = without_tags(&name, &CHECKPOINT_TAGS);
    MODEL_PATHS.iter().find(|(known, _)| *known == name).map_or(path, |(_, key)| key).to_owned()
}

fn without_tags<'a>(mut name: &'a str, tags: &[&str]) -> &'a str {
    while let Some((rest, tag)) = name.rsplit_once('-')
        && (PRECISIONS.contains(&tag) || tags.contains(&tag))
    {
        name = rest;
    }
    name
}

/// The chip of a runner label. What follows the part with the chip's number names a cluster, so `cluster:b200-nv`
/// is `b200`, while `rtx-4090` stays whole. The parts that name another product, as in `h100-pcie`, stay too.
pub fn hardware(runner: &str) -> String {
    let label = runner.rsplit(':').next().unwrap_or(runner).trim().to_lowercase();
    let number = label.find(|c: char| c.is_ascii_digit());
    let end = number.and_then(|at| Some(at + label[at..].find('-')?));
    let (chip, rest) = label.split_at(end.unwrap_or(label.len()));
    let is_memory = |part: &str| part.strip_suffix("gb").is_some_and(|size| size.parse::<u32>().is_ok());
    let variants = rest.split('-').filter(|part| ["pcie", "nvl"].contains(part) || is_memory(part));
    std::iter::once(chip).chain(variants).collect::<Vec<_>>().join("-")
}

pub fn framework(name: &str) -> String {
    let aliases = [
        ("", UNKNOWN),
        ("trtllm", "trt"),
        ("dynamo-trtllm", "dynamo-trt"),
        ("sglang-disagg", "mori-sglang"),
        ("atom-disagg", "mooncake-atom"),
    ];
    resolve(name, &aliases)
}

pub fn precision(name: &str) -> String {
    resolve(name, &[("", UNKNOWN), ("nvfp4", "fp4"), ("mxfp4", "fp4")])
}

pub fn spec_method(name: &str) -> String {
    resolve(name, &[("", "none")])
}

/// Enroot writes `#` between the registry and the image.
pub(crate) fn image(name: &str) -> String {
    name.replace('#', "/")
}

fn resolve(name: &str, aliases: &[(&str, &str)]) -> String {
    let name = name.trim().to_lowercase();
    aliases.iter().find(|(alias, _)| *alias == name).map_or(name, |(_, key)| (*key).to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_runner_label_gives_its_chip() {
        let cases = [
            ("B200-TRT", "b200"),
            ("cluster:mi355x-amds_3", "mi355x"),
            ("rtx-4090-lab", "rtx-4090"),
            ("sim-fast", "sim-fast"),
        ];
        cases.iter().for_each(|(runner, chip)| assert_eq!(hardware(runner), *chip));
    }

    #[test]
    fn only_the_same_model_shares_a_key() {
        assert_eq!(model("gptoss-fp4"), "gptoss120b");
        assert_eq!(model("my-model"), "my-model");
        assert_eq!(model_of_path("amd/DeepSeek-R1-0528-MXFP4-Preview"), "dsr1");
        assert_eq!(model_of_path("x/DeepSeek-R1-Distill-Qwen-7B"), "x/DeepSeek-R1-Distill-Qwen-7B");
    }
}
