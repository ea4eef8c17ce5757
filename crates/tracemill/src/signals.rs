//! Lets a run export what it has when it is told to stop.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;

/// `timeout` and `srun` deliver one signal twice. A person's second Ctrl-C comes later than this.
const ECHO_WINDOW: Duration = Duration::from_millis(200);

#[derive(Default)]
pub(crate) struct Interrupt {
    pub(crate) is_requested: AtomicBool,
    signal: AtomicI32,
}

impl Interrupt {
    /// From now on SIGINT and SIGTERM only set the flag, and a second Ctrl-C quits at once.
    pub(crate) fn listen() -> std::io::Result<Arc<Self>> {
        Self::on(&[SIGINT, SIGTERM])
    }

    /// Also keeps what was measured when the terminal closes. Under `nohup` the run goes on.
    pub(crate) fn listen_with_hangup() -> std::io::Result<Arc<Self>> {
        if is_ignored(SIGHUP) == Some(false) { Self::on(&[SIGINT, SIGTERM, SIGHUP]) } else { Self::listen() }
    }

    fn on(stops: &[i32]) -> std::io::Result<Arc<Self>> {
        // With SIGXFSZ caught, a file past the size limit gives an error like a full disk does.
        let mut signals = Signals::new(stops.iter().chain(&[SIGXFSZ]))?;
        let interrupt = Arc::new(Self::default());
        let shared = Arc::clone(&interrupt);
        std::thread::Builder::new().name("signals".to_owned()).spawn(move || {
            let mut first = None;
            for signal in signals.forever().filter(|&signal| signal != SIGXFSZ) {
                if signal == SIGINT && first.is_some_and(|first: Instant| first.elapsed() > ECHO_WINDOW) {
                    signal_hook::low_level::exit(128 + SIGINT);
                }
                if first.is_none() {
                    first = Some(Instant::now());
                    shared.signal.store(signal, Ordering::SeqCst);
                    shared.is_requested.store(true, Ordering::SeqCst);
                }
            }
        })?;
        Ok(interrupt)
    }

    pub(crate) fn exit_code_of_run(&self, has_succeeded: bool) -> ExitCode {
        self.exit_code().unwrap_or(if has_succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    /// 128 plus the signal's number, if one came.
    pub(crate) fn exit_code(&self) -> Option<ExitCode> {
        self.is_requested.load(Ordering::SeqCst).then(|| ExitCode::from(128 + self.signal.load(Ordering::SeqCst) as u8))
    }
}

/// From now on SIGINT and SIGTERM remove a folder of unfinished files, and then end the process.
pub(crate) fn remove_on_signal(folder: PathBuf) -> std::io::Result<()> {
    const TRIES: usize = 100;
    let mut signals = Signals::new([SIGINT, SIGTERM])?;
    let listen = move || {
        let Some(signal) = signals.forever().next() else { return };
        // Files are still being added.
        let _ = (0..TRIES).any(|_| std::fs::remove_dir_all(&folder).is_ok() || !folder.exists());
        signal_hook::low_level::exit(128 + signal);
    };
    std::thread::Builder::new().name("signals".to_owned()).spawn(listen).map(drop)
}

/// `None` on a system without `/proc`. Asking `sigaction` would take unsafe code.
fn is_ignored(signal: i32) -> Option<bool> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"))?;
    Some(u64::from_str_radix(mask.trim(), 16).ok()? & (1 << (signal - 1)) != 0)
}
