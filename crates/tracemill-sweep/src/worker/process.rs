//! Child processes that cannot outlive their worker, however that ends.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

/// For a client to export what it has, and a server to free its GPUs.
const GRACE: Duration = Duration::from_secs(30);
/// For what is left of a group whose leader has gone. That may be only zombies, which no signal removes.
const GRACE_OF_THE_REST: Duration = Duration::from_secs(3);
const END_GROUP: &str = r#"kill -s TERM -- "-$1"
for _ in 1 2 3 4 5 6 7 8 9 10; do kill -s 0 -- "-$1" || exit; sleep 0.5; done
kill -s KILL -- "-$1""#;

/// Runs a fixed piece of shell if this process dies without dropping it.
pub(super) struct Guard(Child);

impl Guard {
    pub(super) fn new(clean_up: &str, argument: &str) -> io::Result<Self> {
        // A local worker's stdin is the lock of its try, which must stay taken until the clean-up is over.
        let lock = io::stdin().as_fd().try_clone_to_owned().map_or_else(|_| Stdio::null(), Stdio::from);
        let mut command = Command::new("/bin/sh");
        command.arg("-c").arg(format!("read -r _\n{clean_up}")).args(["sh", argument]);
        command.stdin(Stdio::piped()).stdout(lock).stderr(Stdio::null()).process_group(0).spawn().map(Self)
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Leads a process group, which ends when this is dropped.
pub(super) struct Process {
    child: Child,
    guard: Option<Guard>,
}

impl Process {
    /// Appends its output to the two files.
    pub(super) fn start(mut command: Command, stdout: &Path, stderr: &Path) -> io::Result<Self> {
        let open =
            |path: &Path| fs_err::OpenOptions::new().create(true).append(true).open(path).map(fs_err::File::into_file);
        let child =
            command.stdin(Stdio::null()).stdout(open(stdout)?).stderr(open(stderr)?).process_group(0).spawn()?;
        let mut process = Self { child, guard: None };
        process.guard = Some(Guard::new(END_GROUP, &process.child.id().to_string())?);
        Ok(process)
    }

    pub(super) fn status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().ok().flatten()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let group = Pid::from_raw(self.child.id().cast_signed());
        let _ = killpg(group, Signal::SIGTERM);
        let mut deadline = Instant::now() + GRACE;
        while Instant::now() < deadline {
            if self.status().is_some() {
                if killpg(group, None).is_err() {
                    return;
                }
                deadline = deadline.min(Instant::now() + GRACE_OF_THE_REST);
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        let _ = killpg(group, Signal::SIGKILL);
        let _ = self.child.wait();
    }
}
