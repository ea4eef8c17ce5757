//! Jobs in which tracemill runs the load: on a server that it starts, or on one that is up.

use std::hash::{BuildHasher, RandomState};
use std::path::Path;
use std::time::{Duration, Instant};

use super::context::{Context, Halt};
use super::{conclude, power};
use crate::attempt::Outcome;
use crate::eval::{Exam, Sitting};
use crate::executor::slurm;
use crate::failure::{Cause, Failure};
use crate::files;
use crate::job::{self, Measure, Point};
use crate::probe::{self, Probe};
use crate::process::Process;
use crate::word::{Slot, Word};

/// Gauges lag behind, so one reading of 0 proves little.
const IDLE_READINGS: u32 = 3;
const IDLE_PAUSE: Duration = Duration::from_millis(300);
/// Energy needs a sample on each side of the measured window.
const SAMPLE_MARGIN: Duration = Duration::from_millis(1500);

struct Server {
    probe: Probe,
    /// `None` for a server that is not this job's.
    process: Option<Process>,
    /// It may have served requests, and have their prefixes cached.
    is_used: bool,
}

pub(super) fn running(context: &mut Context, url: &str) -> Result<(), Halt> {
    context.tick()?;
    let probe = Probe::new(url, std::env::var("TRACEMILL_API_KEY").ok(), probe::TIMEOUT).map_err(cannot_start)?;
    measure_all(context, Server { probe, process: None, is_used: true })
}

pub(super) fn own(context: &mut Context, command: &[Word], health: &str) -> Result<(), Halt> {
    context.tick()?;
    let address = context.choose_address(&host(context)?)?;
    for point in &context.attempt.job.points {
        if let Measure::Eval { exam, .. } = &point.measure {
            sitting(context, exam, &context.attempt.files_of(point)).check()?;
        }
    }
    let (log, seconds) = (context.attempt.server_log(), context.attempt.job.limits.ready_seconds);
    let probe = Probe::new(&address.to_string(), None, probe::TIMEOUT).map_err(cannot_start)?;
    let process = context.start(context.command(command), &log, &log)?;
    let (mut server, started) = (Server { probe, process: Some(process), is_used: false }, Instant::now());
    while server.probe.get(health).is_none() {
        if started.elapsed().as_secs() >= seconds.into() {
            let reason = format!("the server did not answer {health} within {seconds} s; see `ready-seconds`");
            return Err(Failure::new(Cause::NotReady, reason).explained_by(&[log]).into());
        }
        server.pause(context, Duration::from_millis(100).max(started.elapsed() / 50))?;
    }
    measure_all(context, server)
}

fn cannot_start(reason: String) -> Failure {
    Failure::new(Cause::CannotStart, reason)
}

/// On loopback, unless the client or other workers are on other nodes.
fn host(context: &Context) -> Result<String, Failure> {
    let allocation = context.attempt.job.allocation.as_ref();
    let is_spread = allocation.is_some_and(|allocation| allocation.has_client_node || allocation.nodes > 1);
    if is_spread { slurm::own_address().map_err(cannot_start) } else { Ok("127.0.0.1".to_owned()) }
}

fn sitting<'a>(context: &'a Context, exam: &'a Exam, folder: &'a Path) -> Sitting<'a> {
    Sitting { exam, workspace: &context.attempt.job.workspace, folder, variables: context.variables() }
}

fn measure_all(context: &mut Context, mut server: Server) -> Result<(), Halt> {
    let attempt = context.attempt;
    let is_own = server.process.is_some();
    // A point that has not been tried on a server that is lost deserves a new one.
    let defer = |points: &[Point]| {
        points.iter().filter(|_| is_own).try_for_each(|point| attempt.record(point, &Outcome::NotReached))
    };
    for (index, point) in attempt.job.points.iter().enumerate() {
        // InferenceX's seed gives its lengths. On a used server it would also repeat prompts that are cached.
        let seed = if server.is_used { RandomState::new().hash_one(&point.name) as u32 } else { 0 };
        context.set(Slot::Seed, seed);
        let (untried, ended) = match server.await_idle(context) {
            Ok(()) => (index + 1, server.run(context, point)),
            lost => (index, lost),
        };
        if let Err(Halt::Failed(_)) = ended {
            defer(&attempt.job.points[untried..])?;
        }
        ended?;
    }
    Ok(())
}

impl Server {
    fn check(&mut self, context: &Context) -> Result<(), Halt> {
        let Some(status) = self.process.as_mut().and_then(Process::status) else { return Ok(()) };
        let when = if self.is_used { "under load" } else { "before it was ready" };
        let failure = Failure::new(Cause::ServerExited, format!("the server exited {when} with {status}"));
        Err(failure.explained_by(&[context.attempt.server_log(), context.attempt.job_log()]).into())
    }

    fn pause(&mut self, context: &Context, length: Duration) -> Result<(), Halt> {
        let started = Instant::now();
        while started.elapsed() < length {
            self.check(context)?;
            context.tick()?;
        }
        Ok(())
    }

    fn await_idle(&mut self, context: &Context) -> Result<(), Halt> {
        let (seconds, started, mut readings) = (context.attempt.job.limits.idle_seconds, Instant::now(), 0);
        let mut known = None;
        while self.is_used && seconds > 0 && readings < IDLE_READINGS {
            // A server that is too busy to tell its load again is not idle.
            known = self.probe.load().or(known);
            match known.filter(|&load| load > 0.0) {
                None => readings += 1,
                Some(load) if started.elapsed().as_secs() >= seconds.into() => {
                    let reason = format!("the server still has {load} requests after {seconds} s; see `idle-seconds`");
                    return Err(Failure::new(Cause::NotIdle, reason).into());
                }
                Some(_) => readings = 0,
            }
            self.pause(context, IDLE_PAUSE)?;
        }
        Ok(())
    }

    /// An error ends the job. A failure of the point alone is recorded.
    fn run(&mut self, context: &Context, point: &Point) -> Result<(), Halt> {
        self.is_used = true;
        fs_err::create_dir_all(context.attempt.files_of(point))?;
        let measured = match &point.measure {
            Measure::Eval { exam, .. } => self.examine(context, point, exam)?,
            _ => self.measure(context, point)?,
        };
        let result = match measured.and_then(|()| conclude::point(context, point, None)) {
            Err(failure) if failure.cause != Cause::BelowThreshold => {
                let failure = context.confirm(failure)?;
                self.check(context)?;
                Err(failure)
            }
            verdict => verdict,
        };
        Ok(context.record(point, result)?)
    }

    fn examine(&mut self, context: &Context, point: &Point, exam: &Exam) -> Result<Result<(), Failure>, Halt> {
        let folder = context.attempt.files_of(point);
        let log = folder.join("client.log");
        let mut run = |command| context.wait(context.start(command, &log, &log)?, || self.check(context));
        let sat = sitting(context, exam, &folder).sit(&context.text(&job::open_url()), &mut run)?;
        Ok(sat.map_err(|failure| failure.explained_by(&[log])))
    }

    /// The outer error ends the job, and the inner one only the point.
    fn measure(&mut self, context: &Context, point: &Point) -> Result<Result<(), Failure>, Halt> {
        let (job, folder) = (&context.attempt.job, context.attempt.files_of(point));
        let is_sampled = job.sampled_gpus > 0;
        let variable =
            |name: &str| job.variables.get(name).map(|word| context.text(word)).or_else(|| std::env::var(name).ok());
        let sampler = is_sampled
            .then(|| power::sample(&power::commands(job.sampled_gpus, &variable), &folder, variable("TZ").as_deref()))
            .flatten();
        let margin = if sampler.is_some() { SAMPLE_MARGIN } else { Duration::ZERO };
        self.pause(context, margin)?;

        let log = folder.join("client.log");
        let words: Vec<Word> =
            job.allocation.iter().flat_map(slurm::client_prefix).chain(point.client.clone()).collect();
        let client = context.start(context.command(&words), &log, &log)?;
        let status = context.wait(client, || self.check(context))?;
        std::thread::sleep(margin);
        drop(sampler);
        // The row takes the size of the KV cache from it.
        files::link_tree(&context.attempt.server_log(), &folder.join("server.log"))?;
        if status.success() {
            return Ok(Ok(()));
        }
        let printed = files::tail(&log, 64 << 10);
        let last = |start: &str| printed.lines().rev().find_map(|line| line.strip_prefix(start)?.split_once(": "));
        let failure = match (last("FAILED"), last("error")) {
            (Some((_, verdict)), _) => Failure::new(Cause::TooManyErrors, verdict),
            (_, Some((_, message))) => Failure::new(Cause::LoadFailed, message),
            _ => Failure::new(Cause::LoadFailed, format!("the client ended with {status}")),
        };
        Ok(Err(failure.explained_by(&[log])))
    }
}
