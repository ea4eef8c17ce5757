//! A fresh server for one draft length.

use std::net::TcpListener;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::probe::{self, Probe};
use crate::process::{self, Process, Strays};
use crate::settings::Settings;
use crate::word::{self, Variables, Word};

/// Stops when it is dropped.
pub struct Server {
    pub url: String,
    // They are dropped in this order.
    _process: Process,
    _strays: Strays,
    _folder: TempDir,
}

impl Server {
    /// Fails where [`Self::start`] would fail to fill in the command.
    pub fn check(template: &[String]) -> Result<(), String> {
        let [(own, _), (other, _)] = [render(template, 1, 1)?, render(template, 2, 1)?];
        if own == other && !template.iter().any(|word| word.contains("DRAFT_LENGTH")) {
            return Err("the server's command does not use {draft_length}".to_owned());
        } else if own == render(template, 1, 2)?.0 && !template.iter().any(|word| word.contains("PORT")) {
            return Err("the server's command does not use {port}".to_owned());
        }
        Ok(())
    }

    /// Returns once it is ready. Its output goes to stderr.
    pub fn start(template: &[String], draft_length: u32, interrupted: &AtomicBool) -> Result<Self, String> {
        let address = TcpListener::bind("127.0.0.1:0").and_then(|listener| listener.local_addr());
        let address = address.map_err(|error| format!("cannot find a free port: {error}"))?;
        let (words, variables) = render(template, draft_length, address.port())?;
        let folder = tempfile::tempdir().map_err(|error| format!("cannot make a temporary folder: {error}"))?;
        let (words, strays) = (process::with_container_id(words, &Word::of(folder.path().display())), Strays::adopt());
        let mut command = Command::new(words[0].as_str());
        command.args(words[1..].iter().map(Word::as_str)).stdout(std::io::stderr());
        command.envs(variables.iter().map(|(name, value)| (name, value.as_str())));
        tracemill_catalog::Engine::forcing_variables().for_each(|name| _ = command.env_remove(name));
        let mut process =
            Process::spawn(command).map_err(|error| format!("cannot run {}: {error}", words[0].quoted()))?;
        let (url, started) = (address.to_string(), Instant::now());
        let probe = Probe::new(&url, None, probe::TIMEOUT)?;
        while probe.get("/health").is_none() {
            if let Some(status) = process.wait_at_most(Duration::from_millis(100)) {
                return Err(format!("the server exited before it was ready with {status}"));
            } else if interrupted.load(Ordering::SeqCst) {
                return Err("interrupted".to_owned());
            } else if started.elapsed().as_secs() >= Settings::READY_SECONDS.into() {
                return Err(format!("the server did not answer /health within {} s", Settings::READY_SECONDS));
            }
        }
        Ok(Self { url, _process: process, _strays: strays, _folder: folder })
    }
}

fn render(template: &[String], draft_length: u32, port: u16) -> Result<(Vec<Word>, Variables), String> {
    let values = [("DRAFT_LENGTH", draft_length), ("DRAFT_TOKENS", draft_length + 1), ("PORT", port.into())];
    let variables: Variables = values.map(|(name, value)| (name.to_owned(), Word::of(value))).into();
    Ok((word::render(template, &variables)?, variables))
}
