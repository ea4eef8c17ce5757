//! A plan as a dry run shows it.

use serde_json::{Value, json};

use super::model::Plan;
use crate::executor::slurm;
use crate::job::{self, Job, Launch, Measure};
use crate::word::{self, Slot, Word};

/// A job's commands as a shell would take them. `${PORT}` and its like are known only once the job runs.
struct Shown {
    variables: Vec<String>,
    /// sbatch's command and its script.
    batch: Option<(String, String)>,
    recipe: Option<String>,
    commands: Vec<String>,
}

impl Shown {
    fn of(job: &Job) -> Self {
        let slots = job.slots();
        let line = |words: &[Word]| word::line(&words.iter().map(|word| word.fill(&slots)).collect::<Vec<_>>());
        let mut commands = match &job.launch {
            Launch::Running { .. } => Vec::new(),
            Launch::Server { command, .. } => vec![line(command) + " &"],
            Launch::Script { command } | Launch::Srtctl { command, .. } => vec![line(command)],
        };
        let prefix: Vec<Word> = job.allocation.iter().flat_map(slurm::client_prefix).collect();
        for point in &job.points {
            if let (Measure::Eval { exam, .. }, Launch::Server { .. }) = (&point.measure, &job.launch) {
                let tools = exam.commands(&job::open_url(), &job::open_folder_of(point.concurrency));
                commands.extend(tools.iter().flatten().map(|words| line(words)));
            }
            commands.extend((!point.client.is_empty()).then(|| line(&[&prefix[..], &point.client].concat())));
            commands.extend((!point.aggregate.is_empty()).then(|| line(&point.aggregate)));
        }
        let assignment =
            |(name, value): (&String, &Word)| format!("{}={}", word::quote(name), value.fill(&slots).quoted());
        Self {
            variables: job.variables.iter().map(assignment).collect(),
            batch: job
                .allocation
                .as_ref()
                .map(|allocation| (line(&slurm::submission(job, allocation)), slurm::script(&[]))),
            recipe: job.recipe_file(),
            commands,
        }
    }
}

impl Plan {
    pub fn describe(&self) -> String {
        let file = |name: &str, text: &str| {
            format!("# ${{DIR}}/{name}:\n") + &text.lines().map(|line| format!("#   {line}\n")).collect::<String>()
        };
        let mut text = String::new();
        for job in self.jobs.iter().map(|planned| &planned.job) {
            let shown = Shown::of(job);
            text.extend(job.points.iter().map(|point| format!("# point {}\n", point.name)));
            text.extend(shown.batch.map(|(command, script)| format!("# {command}\n{}", file("job.sbatch", &script))));
            text.extend(shown.recipe.map(|recipe| file(Job::RECIPE_FILE, &recipe)));
            let folder = match job.launch {
                Launch::Script { .. } => Word::own(format!("{}/{}", Slot::Dir, Job::WORKSPACE_FOLDER)),
                _ => Word::of(job.workspace.display()),
            };
            text += &format!("cd {}\n", folder.quoted());
            text.extend((!shown.variables.is_empty()).then(|| format!("export {}\n", shown.variables.join(" "))));
            text += &(shown.commands.join("\n") + "\n\n");
        }
        let points: usize = self.jobs.iter().map(|planned| planned.job.points.len()).sum();
        text + &format!(
            "# jobs: {}  points: {points}  cannot be launched: {}",
            self.jobs.len(),
            self.unlaunchable.len()
        )
    }

    pub fn to_json(&self) -> Value {
        let jobs = self.jobs.iter().map(|planned| {
            let Shown { variables, batch, recipe, commands } = Shown::of(&planned.job);
            let (sbatch, batch_script) = batch.unzip();
            json!({
                "config_key": planned.config_key,
                "points": planned.job.points.iter().map(|point| &point.name).collect::<Vec<_>>(),
                "is_eval": planned.artifacts.is_eval,
                "variables": variables,
                "sbatch": sbatch,
                "batch_script": batch_script,
                "recipe": recipe,
                "commands": commands,
            })
        });
        let skipped = self
            .unlaunchable
            .iter()
            .map(|entry| json!({"config_key": entry.config_key, "point": entry.name, "reason": entry.reason}));
        json!({"jobs": jobs.collect::<Vec<_>>(), "unlaunchable": skipped.collect::<Vec<_>>()})
    }
}
