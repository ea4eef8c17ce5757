//! Sorts what the files hold into runs.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::collections::hash_map::Entry;
use std::path::{Path, PathBuf};

use jiff::civil::Date;
use rustc_hash::FxHashMap;

use super::findings::{Findings, Found};
use super::raw::RawRun;
use super::rows::Part;
use crate::batch::{Batch, IngestOptions, NewPoint, NewRun, Skipped};
use crate::error::{Error, Result};
use crate::model::manifest::Manifest;
use crate::model::names;
use crate::model::point::Id;
use crate::model::run::{Job, JobCount, JobState, RunKind, id_in_url};

#[derive(Clone, PartialEq, Eq, Hash)]
enum Key {
    Id(String),
    /// The run gets its id from its content, when that is complete.
    Home(PathBuf),
}

struct Assembly<'a> {
    batch: Batch,
    indices: FxHashMap<Key, usize>,
    manifests: &'a [(PathBuf, Manifest)],
}

pub(super) fn batch(findings: Findings, options: &IngestOptions) -> Result<Batch> {
    let Findings { mut parts, mut raw_runs, mut manifests, job_counts, listings, skipped, .. } = findings;
    // Of two copies of a sweep, the later one describes it.
    manifests.sort_by_key(|(_, manifest)| Reverse(manifest.updated_at));
    options.run.iter().for_each(|given| name_the_only_day(&mut parts, given));
    let job_counts = by_day(job_counts);
    let batch = Batch { skipped, job_counts, listings, options: options.clone(), ..Batch::default() };
    let mut assembly = Assembly { batch, indices: FxHashMap::default(), manifests: &manifests };
    for (_, manifest) in &manifests {
        assembly.run(Key::Id(manifest.id.clone()), || of_manifest(manifest));
    }
    let mut has_row = vec![false; raw_runs.len()];
    for Found { mut part, origin, run } in parts {
        let mut started_at = None;
        if let Part::Point(point) = &mut part
            && let Some(index) = source_of(point, &origin.location, &raw_runs)
        {
            raw_runs[index].complete(point);
            (has_row[index], started_at) = (true, raw_runs[index].started_at());
        }
        let run = match run {
            Some(named) => {
                assembly.named_run(*named, if let Part::Point(point) = &part { Some(point.attempt) } else { None })
            }
            None if assembly.link_to_job(&mut part, &origin.location) => {
                assembly.run_at(&origin.location, &origin.home)
            }
            None => continue,
        };
        run.started_at = run.started_at.into_iter().chain(started_at.filter(|_| run.kind == RunKind::Artifacts)).min();
        add(run, part);
    }
    for (mut raw, _) in raw_runs.into_iter().zip(has_row).filter(|(_, has_row)| !has_row) {
        if let Err(reason) = assembly.add_without_row(&mut raw) {
            assembly.batch.skipped.push(Skipped { place: raw.file.place, reason });
        }
    }
    let mut batch = assembly.batch;
    let rows = |batch: &Batch| {
        batch.skipped.len() + batch.runs.iter().map(|run| run.points.len() + run.evals.len()).sum::<usize>()
    };
    let rows_read = rows(&batch);
    let attempt = options.run.as_deref().and_then(id_in_url).and_then(|(id, attempt)| Some((id, attempt?)));
    for run in &mut batch.runs {
        if let Some((_, attempt)) = attempt.filter(|(id, _)| *id == run.id && run.kind == RunKind::Artifacts) {
            run.points.iter_mut().for_each(|point| point.attempt = attempt);
            run.evals.iter_mut().for_each(|eval| eval.scores.attempt = attempt);
        }
        // Runs of `profile` and `bench` add to a curve under a given id too.
        let is_of_single_runs = !run.points.is_empty() && run.points.iter().all(|point| point.takes_labels);
        run.append_only |= is_of_single_runs && run.kind == RunKind::Artifacts;
        merge_repeats(run, &mut batch.skipped);
        check_one_dataset(run)?;
        if run.id.is_empty() {
            run.id = id_of_content(run);
        }
    }
    // Two copies of one run, such as a folder and its zip, are known only now.
    let mut distinct: Vec<NewRun> = Vec::new();
    let mut indices: FxHashMap<String, usize> = FxHashMap::default();
    for run in std::mem::take(&mut batch.runs) {
        match indices.entry(run.id.clone()) {
            Entry::Vacant(entry) => {
                entry.insert(distinct.len());
                distinct.push(run);
            }
            Entry::Occupied(entry) => absorb(&mut distinct[*entry.get()], run, &mut batch.skipped),
        }
    }
    batch.runs = distinct;
    batch.repeats = rows_read - rows(&batch);
    for run in &batch.runs {
        batch.skipped.extend(run.absent_results().into_iter().map(|what| Skipped {
            place: format!("{what} in {}", run.id),
            reason: "it succeeded, but its files give no result; copy them too, or resume the sweep".to_owned(),
        }));
    }
    Ok(batch)
}

/// Rows with a date and no run take the given id, unless they are of several days.
fn name_the_only_day(parts: &mut [Found], given: &str) {
    let runs = parts.iter_mut().filter_map(|found| found.run.as_deref_mut());
    let days: Vec<_> = runs.filter(|run| run.date.is_some_and(|date| run.id == NewRun::id_of_day(date))).collect();
    if days.iter().all(|run| run.date == days[0].date) {
        days.into_iter().for_each(|run| *run = NewRun { date: run.date, ..given_run(given) });
    }
}

/// From an id, or the URL of a run or of one of its attempts.
fn given_run(given: &str) -> NewRun {
    let (id, url) = id_in_url(given).map_or((given, None), |(id, _)| (id, given.split("/attempts/").next()));
    NewRun { url: url.map(str::to_owned), ..NewRun::new(id, RunKind::Artifacts) }
}

/// Of several runs with the same figures, the one whose path is most like the row's.
fn source_of(point: &NewPoint, location: &Path, raw_runs: &[RawRun]) -> Option<usize> {
    let plain = |path: &Path| path.to_string_lossy().replace("/bmk_", "/");
    let likeness = |raw: &RawRun| {
        plain(&raw.file.location).bytes().zip(plain(location).bytes()).take_while(|(a, b)| a == b).count()
    };
    raw_runs
        .iter()
        .enumerate()
        .filter(|(_, raw)| raw.gave(point))
        .max_by_key(|(_, raw)| likeness(raw))
        .map(|(at, _)| at)
}

impl<'a> Assembly<'a> {
    fn run(&mut self, key: Key, new: impl FnOnce() -> NewRun) -> &mut NewRun {
        let runs = &mut self.batch.runs;
        let index = *self.indices.entry(key).or_insert_with(|| {
            runs.push(new());
            runs.len() - 1
        });
        &mut runs[index]
    }

    /// A run has the last date of its points. Evals have dates of their own, and date only a run without points.
    fn named_run(&mut self, named: NewRun, attempt_of_point: Option<u32>) -> &mut NewRun {
        let date = named.date;
        let run = self.run(Key::Id(named.id.clone()), || named);
        if let Some((attempt, date)) = attempt_of_point.zip(date) {
            run.attempt_dates.entry(attempt).and_modify(|last| *last = date.max(*last)).or_insert(date);
        }
        run.date = match (attempt_of_point.is_some(), run.points.is_empty()) {
            (true, true) => date,
            (false, false) => run.date,
            _ => run.date.max(date),
        };
        run
    }

    /// The innermost sweep around a file, and the job that the file belongs to.
    fn sweep_of(&self, location: &Path) -> Option<(&'a Manifest, Option<&'a Job>)> {
        let around = self.manifests.iter().filter(|(folder, _)| location.starts_with(folder));
        let (folder, manifest) = around.max_by_key(|(folder, _)| folder.as_os_str().len())?;
        let owns = |job: &&Job| job.paths.iter().any(|path| location.starts_with(folder.join(path)));
        Some((manifest, manifest.jobs.iter().find(owns)))
    }

    /// Returns false for the point of a job that did not succeed. An eval below its threshold is still a result.
    fn link_to_job(&mut self, part: &mut Part, location: &Path) -> bool {
        let Some((manifest, job)) = self.sweep_of(location) else { return true };
        match part {
            Part::Eval(eval) => eval.scores.simulated |= manifest.simulated,
            Part::Point(point) => {
                point.measurement.simulated |= manifest.simulated;
                point.job = job.map(|job| job.name.clone());
                let config_key = job.and_then(|job| job.config_key.as_deref());
                point.provenance.extend(config_key.map(|key| ("config_key".to_owned(), key.into())));
                return job.is_none_or(|job| job.state == JobState::Succeeded);
            }
            Part::JobCounts(_) => return manifest.jobs.is_empty(),
            Part::Changelog { .. } => return manifest.changelog.is_empty(),
        }
        true
    }

    fn run_at(&mut self, location: &Path, home: &Path) -> &mut NewRun {
        if let Some((manifest, _)) = self.sweep_of(location) {
            return self.run(Key::Id(manifest.id.clone()), || of_manifest(manifest));
        }
        let name = home.file_name().map(|name| name.to_string_lossy().into_owned());
        match self.batch.options.run.as_deref().map(given_run) {
            Some(given) => self.run(Key::Id(given.id.clone()), || given),
            None => self.run(Key::Home(home.to_owned()), || NewRun { name, ..NewRun::new("", RunKind::Artifacts) }),
        }
    }

    fn add_without_row(&mut self, raw: &mut RawRun) -> Result<(), String> {
        let (location, home) = (raw.file.location.clone(), raw.home.clone());
        let sweep = self.sweep_of(&location);
        // A sweep keeps the files of its failed tries, and its jobs say what became of them.
        if sweep.is_some_and(|(_, job)| job.is_none_or(|job| job.state != JobState::Succeeded)) {
            return Ok(());
        }
        let neighbours = self.indices.get(&Key::Home(home.clone())).map(|&index| &self.batch.runs[index]);
        if raw.file.artifact().is_some() && neighbours.is_some_and(|run| !run.points.is_empty()) {
            return Err(
                "no aggregate row of its artifacts has this run's figures; ingest it alone to keep it".to_owned()
            );
        }
        let lengths = self.batch.options.labels.workload.or(sweep.and_then(|(manifest, _)| manifest.labels.workload));
        let mut part = Part::Point(Box::new(raw.point(lengths)?));
        let (id, started_at) = (raw.id(), raw.started_at());
        let run = if sweep.is_some() || self.batch.options.run.is_some() {
            self.link_to_job(&mut part, &location);
            self.run_at(&location, &home)
        } else {
            self.run(Key::Id(id.clone()), || NewRun { name: raw.name(), ..NewRun::new(&id, RunKind::Single) })
        };
        run.started_at = run.started_at.or(started_at);
        add(run, part);
        Ok(())
    }
}

fn of_manifest(manifest: &Manifest) -> NewRun {
    let mut counts = Vec::new();
    for job in &manifest.jobs {
        let has_ended = matches!(job.state, JobState::Succeeded | JobState::Failed | JobState::Cancelled);
        let (succeeded, total) =
            (u64::from(job.state == JobState::Succeeded), u64::from(job.retries) + u64::from(has_ended));
        counts.push(JobCount { hardware: names::hardware(&job.hardware), succeeded, total });
    }
    NewRun {
        name: manifest.name.clone(),
        started_at: manifest.started_at,
        updated_at: manifest.updated_at,
        unofficial: manifest.unofficial,
        append_only: manifest.append_only,
        url: manifest.url.clone(),
        commit: manifest.commit.clone(),
        branch: manifest.branch.clone(),
        changelog: manifest.changelog.clone(),
        labels: manifest.labels.clone(),
        jobs: manifest.jobs.clone(),
        job_counts: by_hardware(counts),
        ..NewRun::new(&manifest.id, RunKind::Sweep)
    }
}

fn by_hardware(counts: Vec<JobCount>) -> Vec<JobCount> {
    let mut sums: BTreeMap<String, (u64, u64)> = BTreeMap::new();
    for count in counts {
        let sum = sums.entry(count.hardware).or_default();
        *sum = (sum.0 + count.succeeded, sum.1 + count.total);
    }
    sums.into_iter().map(|(hardware, (succeeded, total))| JobCount { hardware, succeeded, total }).collect()
}

/// These rows have no ids. Those of one file add up, while two files are two downloads, of which the fuller counts.
fn by_day(counts: Vec<(PathBuf, Date, JobCount)>) -> Vec<(Date, JobCount)> {
    let mut by_file: BTreeMap<(Date, PathBuf), Vec<JobCount>> = BTreeMap::new();
    counts.into_iter().for_each(|(file, date, count)| by_file.entry((date, file)).or_default().push(count));
    let sums =
        by_file.into_iter().flat_map(|((date, _), counts)| by_hardware(counts).into_iter().map(move |sum| (date, sum)));
    let mut sums: Vec<_> = sums.collect();
    sums.sort_by_key(|(date, sum)| (*date, sum.hardware.clone(), Reverse(sum.total)));
    sums.dedup_by_key(|(date, sum)| (*date, sum.hardware.clone()));
    sums
}

fn add(run: &mut NewRun, part: Part) {
    match part {
        Part::Point(point) => run.points.push(*point),
        Part::Eval(eval) => run.evals.push(*eval),
        Part::JobCounts(counts) => run.job_counts = by_hardware(counts),
        Part::Changelog { changes, append_only, commit } => {
            (run.changelog, run.commit) = (changes, run.commit.take().or(commit));
            run.append_only |= append_only;
        }
    }
}

fn absorb(run: &mut NewRun, mut copy: NewRun, skipped: &mut Vec<Skipped>) {
    run.points.append(&mut copy.points);
    run.evals.append(&mut copy.evals);
    run.changelog.append(&mut copy.changelog);
    run.append_only |= copy.append_only;
    if run.job_counts.is_empty() {
        run.job_counts = copy.job_counts;
    }
    merge_repeats(run, skipped);
}

/// Artifacts hold each row twice, alone and collected. Two rows that disagree are never merged in silence.
fn merge_repeats(run: &mut NewRun, skipped: &mut Vec<Skipped>) {
    let mut indices: FxHashMap<Id, usize> = FxHashMap::default();
    for point in std::mem::take(&mut run.points) {
        let index = *indices.entry(point.measurement.id("", run.kind, point.attempt)).or_insert(run.points.len());
        let Some(first) = run.points.get_mut(index) else {
            run.points.push(point);
            continue;
        };
        if let Some(metric) = first.measurement.metrics.disagreement(&point.measurement.metrics) {
            let reason = format!(
                "it is the same point as {}, with another `{metric}`; if they are of two runs, ingest each on its own",
                first.place
            );
            skipped.push(Skipped { place: point.place, reason });
            continue;
        }
        first.measurement.absorb(point.measurement);
        first.provenance = point.provenance.into_iter().chain(std::mem::take(&mut first.provenance)).collect();
        (first.job, first.detail) = (first.job.take().or(point.job), first.detail.take().or(point.detail));
    }
    indices.clear();
    for mut eval in std::mem::take(&mut run.evals) {
        // Without a source, only its scores tell an eval from its repeat.
        eval.scores.source.get_or_insert_with(|| Id::of(&eval.scores.metrics).to_string());
        let index = *indices.entry(eval.scores.id("")).or_insert(run.evals.len());
        match run.evals.get_mut(index) {
            None => run.evals.push(eval),
            Some(first) if first.scores.metrics.disagreement(&eval.scores.metrics).is_some() => {
                let reason = format!("it is the same eval as {}, with other scores", first.place);
                skipped.push(Skipped { place: eval.place, reason });
            }
            Some(first) if first.samples.is_empty() => *first = eval,
            Some(_) => {}
        }
    }
}

fn check_one_dataset(run: &NewRun) -> Result<()> {
    fn dataset(point: &NewPoint) -> Option<(&str, &str)> {
        Some((point.provenance.get("dataset")?["hf_dataset_name"].as_str()?, &point.place))
    }
    let mut datasets = run.points.iter().filter_map(dataset);
    let Some((first, first_place)) = datasets.next() else { return Ok(()) };
    datasets.find(|(other, _)| *other != first).map_or(Ok(()), |(other, place)| {
        let reason =
            format!("replayed {other}, but {first_place} of the same run replayed {first}; ingest each on its own");
        Err(Error::input(place, reason))
    })
}

/// The same whatever the order and the packaging of the rows, and whether or not power was added to them.
fn id_of_content(run: &NewRun) -> String {
    let of_point = |NewPoint { measurement, .. }: &NewPoint| {
        let figures =
            ["tput_per_gpu", "median_ttft", "median_e2el", "median_intvty"].map(|name| measurement.metrics.get(name));
        Id::of(&(measurement.id("", run.kind, 1), &measurement.image, figures))
    };
    let mut ids: Vec<Id> = run.points.iter().map(of_point).collect();
    if ids.is_empty() {
        ids.extend(run.evals.iter().map(|eval| Id::of(&(eval.scores.id(""), eval.scores.score()))));
    }
    if ids.is_empty() {
        ids.push(Id::of(&(&run.job_counts, &run.changelog)));
    }
    ids.sort_unstable();
    format!("rows-{:.12}", Id::of(&ids).to_string())
}
