//! A curve on a server that is already up, with no catalog.

use std::path::PathBuf;

use tracemill_catalog::Lengths;
use tracemill_replay::urls;
use tracemill_store::{Combination, Intent, Labels, UNKNOWN, Workload};

use super::client::{self, Load};
use super::digest::{self, Contents};
use super::model::{Artifacts, Plan, Planned};
use crate::Error;
use crate::job::{Job, Launch, Limits, Measure, Point};
use crate::word::{Variables, Word};

pub struct Curve {
    pub url: String,
    pub concurrencies: Vec<u32>,
    /// `None` replays traces.
    pub lengths: Option<Lengths>,
    /// For `profile` or `bench`.
    pub args: Vec<String>,
    pub idle_seconds: u32,
    pub labels: Labels,
}

impl Curve {
    pub(super) fn job(&self, workspace: PathBuf) -> Result<Job, String> {
        urls::parse(&self.url)?;
        let url = Word::of(&self.url);
        let name = self.lengths.map_or_else(|| "agentic".to_owned(), |lengths| lengths.to_string());
        let corpus = client::local_corpus(&self.args).map(|path| Contents::new(&workspace).of(path)).transpose()?;
        let mut points: Vec<Point> = Vec::new();
        for &concurrency in &self.concurrencies {
            if points.iter().any(|point| point.concurrency == concurrency) {
                return Err(format!("the concurrency {concurrency} is given twice"));
            }
            let load = Load { url: &url, model: None, concurrency, args: &self.args };
            let (measure, client) = match self.lengths {
                Some(lengths) => (Measure::Fixed, load.fixed(lengths, false)?),
                None => (Measure::Agentic, load.agentic(None, self.concurrencies.len() > 1)?),
            };
            let digest = digest::of(&(&client, &corpus));
            points.push(Point {
                name: format!("{name}_c{concurrency}"),
                concurrency,
                measure,
                client,
                aggregate: Vec::new(),
                digest,
                sources: client::hub_corpus(&self.args).filter(|_| self.lengths.is_none()).into_iter().collect(),
            });
        }
        Ok(Job {
            name,
            workspace,
            variables: Variables::new(),
            launch: Launch::Running { url: self.url.clone() },
            points,
            limits: Limits { ready_seconds: 0, idle_seconds: self.idle_seconds, total_seconds: None },
            allocation: None,
            sampled_gpus: 0,
        })
    }

    fn intents(&self, workload: Workload) -> Vec<Intent> {
        let Labels { hardware, framework, precision, .. } = &self.labels;
        let [hardware, framework, precision] =
            [hardware, framework, precision].map(|label| label.as_deref().unwrap_or(UNKNOWN));
        let model = client::value_of(&self.args, "--model").unwrap_or_default().to_owned();
        let combination = Combination { model, ..Combination::new("", hardware, framework, precision, "") };
        let intent = Intent { combination, workload, disagg: false, simulated: None, concurrency: 0 };
        self.concurrencies.iter().map(|&concurrency| Intent { concurrency, ..intent.clone() }).collect()
    }

    pub fn plan(self) -> Result<Plan, Error> {
        let job = self.job(std::env::current_dir()?).map_err(Error::Refused)?;
        let artifacts =
            Artifacts { logs: None, files: job.name.clone(), is_shared: true, row: None, power: None, is_eval: false };
        let hardware = self.labels.hardware.clone().unwrap_or_else(|| UNKNOWN.to_owned());
        let planned = Planned { job, config_key: None, hardware, bucket: String::new(), canary_rank: None, artifacts };
        let mut plan = Plan { jobs: vec![planned], ..Plan::default() };
        let workload = self.lengths.map(|lengths| Workload::Fixed { isl: lengths.input, osl: lengths.output });
        plan.intents = self.intents(workload.unwrap_or(Workload::Agentic));
        plan.manifest.labels = Labels { workload, ..self.labels };
        Ok(plan)
    }
}
