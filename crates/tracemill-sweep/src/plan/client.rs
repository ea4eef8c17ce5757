//! The commands that load a server and make a row.

use tracemill_catalog::Lengths;
use tracemill_replay::{agentic, fixed};
use tracemill_workload::datasets::{self, SCENARIO_ALIAS};

use crate::job::open_folder_of;
use crate::source::Source;
use crate::word::{Slot, Word, own_words};

/// InferenceX's quick look at an agentic point.
pub(super) const FAST_SECONDS: u32 = 1200;
pub(super) const FAST_WARMUP: &str = "--warmup-requests-per-lane=1";
const CORPUS_FLAGS: [&str; 3] = ["--input-file", "--public-dataset", "--hf-weka-dataset"];

pub(super) struct Load<'a> {
    pub(super) url: &'a Word,
    pub(super) model: Option<&'a str>,
    pub(super) concurrency: u32,
    /// The user's, which win over those before them.
    pub(super) args: &'a [String],
}

/// The last value of a flag, written in either form.
pub(super) fn value_of<'a>(args: &'a [String], flag: &str) -> Option<&'a str> {
    let value_at = |(index, arg): (usize, &'a String)| match arg.strip_prefix(flag)? {
        "" => args.get(index + 1).map(String::as_str),
        rest => rest.strip_prefix('='),
    };
    args.iter().enumerate().rev().find_map(value_at)
}

fn point_folder(concurrency: u32) -> String {
    open_folder_of(concurrency).as_str().to_owned()
}

pub(super) fn names_corpus(args: &[String]) -> bool {
    CORPUS_FLAGS.iter().any(|flag| value_of(args, flag).is_some())
}

/// A replay would add such a model to the sweep's own.
pub(super) fn names_model(args: &[String]) -> bool {
    ["--model", "--model-names", "-m"].iter().any(|flag| value_of(args, flag).is_some())
}

/// The path of the traces that a replay's flags name, if they are on disk.
pub(super) fn local_corpus(args: &[String]) -> Option<&str> {
    value_of(args, "--input-file")
}

pub(super) fn hub_corpus(args: &[String]) -> Option<Source> {
    let by_alias = || Some(datasets::by_alias(value_of(args, "--public-dataset").unwrap_or(SCENARIO_ALIAS))?.repo);
    let name = value_of(args, "--hf-weka-dataset").map(str::to_owned).or_else(by_alias);
    name.filter(|_| local_corpus(args).is_none()).map(|name| Source::Corpus { name })
}

impl Load<'_> {
    fn start(&self, text: &str) -> Vec<Word> {
        let mut words: Vec<Word> = own_words(&format!("{} {text}", Slot::Tracemill)).collect();
        words.push(Word::own(format!("--url={}", self.url.as_str())));
        words.extend(self.model.filter(|_| !names_model(self.args)).map(|model| Word::of(format!("--model={model}"))));
        words
    }

    fn refuse(&self, flags: &[&str]) -> Result<(), String> {
        let given = flags.iter().find(|flag| value_of(self.args, flag).is_some());
        given.map_or(Ok(()), |flag| Err(format!("the sweep sets {flag} for each point; leave it out")))
    }

    pub(super) fn agentic(&self, duration_s: Option<u32>, is_shared: bool) -> Result<Vec<Word>, String> {
        self.refuse(&[
            "--url",
            "-u",
            "--concurrency",
            "--output-artifact-dir",
            "--artifact-dir",
            "--profile-export-prefix",
            "--profile-export-file",
        ])?;
        if is_shared && value_of(self.args, "--cache-bust").is_some_and(|target| target.eq_ignore_ascii_case("none")) {
            return Err(
                "with --cache-bust none, each point would hit the cache entries of the one before it".to_owned()
            );
        }
        let (concurrency, folder) = (self.concurrency, point_folder(self.concurrency));
        let mut words =
            self.start(&format!("profile --concurrency {concurrency} --output-artifact-dir {folder}/aiperf_artifacts"));
        if !names_corpus(self.args) {
            words.extend(own_words(&format!("--scenario agentx --public-dataset {SCENARIO_ALIAS}")));
        }
        words.extend(duration_s.iter().flat_map(|seconds| own_words(&format!("--benchmark-duration {seconds}"))));
        self.finish::<agentic::Flags>(words)
    }

    /// With the flags that InferenceX gives its client.
    pub(super) fn fixed(&self, Lengths { input, output }: Lengths, needs_template: bool) -> Result<Vec<Word>, String> {
        self.refuse(&[
            "--url",
            "--base-url",
            "--max-concurrency",
            "--result-dir",
            "--result-filename",
            "--seed",
            "--random-input-len",
            "--random-output-len",
        ])?;
        let (level, folder) = (u64::from(self.concurrency), point_folder(self.concurrency));
        let mut words = self.start(&format!(
            "bench --max-concurrency {level} --num-prompts {} --num-warmups {} --random-input-len {input} \
             --random-output-len {output} --random-range-ratio 0.8 --ignore-eos --seed {} --result-dir {folder} \
             --result-filename result.json",
            10 * level,
            2 * level,
            Slot::Seed
        ));
        words.extend(needs_template.then(|| Word::own("--use-chat-template")));
        self.finish::<fixed::Flags>(words)
    }

    /// Adds the user's flags. A slip in them must not wait for a server to start.
    fn finish<Flags: clap::Args>(&self, mut words: Vec<Word>) -> Result<Vec<Word>, String> {
        if !self.args.is_empty() {
            let parser = Flags::augment_args(clap::Command::new("client").no_binary_name(true).disable_help_flag(true));
            parser.try_get_matches_from(self.args).map_err(|error| {
                let text = error.to_string();
                let lines: Vec<_> = text.lines().take_while(|line| !line.starts_with("Usage")).map(str::trim).collect();
                let lines: Vec<_> =
                    lines.into_iter().filter(|line| !line.is_empty() && !line.starts_with("For more")).collect();
                format!("in the flags for `{}`: {}", words[1].as_str(), lines.join("; ").trim_start_matches("error: "))
            })?;
        }
        words.extend(self.args.iter().map(Word::of));
        Ok(words)
    }
}

/// It takes the rest from the job's variables, and writes `agg_result.json`.
pub(super) fn aggregate(concurrency: u32, is_agentic: bool, load_args: &[String]) -> Vec<Word> {
    let (program, folder) = (Slot::Tracemill, point_folder(concurrency));
    if !is_agentic {
        return own_words(&format!("{program} aggregate fixed {folder}/result.json")).collect();
    }
    let text = format!(
        "{program} aggregate agentic {folder} --conc {concurrency} --agentic-output-dir {folder} --result-filename agg_result"
    );
    let threshold = value_of(load_args, "--failed-request-threshold");
    own_words(&text).chain(threshold.map(|share| Word::of(format!("--failed-request-threshold={share}")))).collect()
}
