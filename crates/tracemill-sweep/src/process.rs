//! Child processes that cannot outlive their parent, however that ends.

use std::ffi::OsString;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill, killpg};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;

use crate::files;
use crate::word::Word;

/// For a client to export what it has, and a server to free its GPUs.
const GRACE: Duration = Duration::from_secs(30);
/// For what is left of a group whose leader has gone. Unless this process adopts and reaps them, that may be only
/// zombies, which no signal removes.
const GRACE_OF_THE_REST: Duration = Duration::from_secs(3);
const PAUSE: Duration = Duration::from_millis(20);
const END_GROUP: &str = r#"read -r _
kill -s TERM -- "-$1"
for _ in 1 2 3 4 5 6 7 8 9 10; do kill -s 0 -- "-$1" || break; sleep 0.5; done
kill -s 0 -- "-$1" && kill -s KILL -- "-$1"
[ -s "$3" ] && "$2" kill "$(cat "$3")" >/dev/null"#;
/// Makes Docker or Podman write the id of the container that it starts.
const CONTAINER_ID_FLAG: &str = "--cidfile=";

/// Docker or Podman, if the command starts one.
pub(crate) fn container_runtime(command: &[Word]) -> Option<&str> {
    command.iter().map(Word::as_str).find(|word| matches!(files::name(Path::new(word)), "docker" | "podman"))
}

/// With its id in `folder`, a container can be ended that has ignored the signal to its command.
pub(crate) fn with_container_id(mut command: Vec<Word>, folder: &Word) -> Vec<Word> {
    let starts_one =
        command.get(1).is_some_and(|verb| verb.as_str() == "run") && container_runtime(&command[..1]).is_some();
    if starts_one && !command.iter().any(|word| word.as_str().starts_with("--cidfile")) {
        command.insert(2, Word::own(format!("{CONTAINER_ID_FLAG}{}/container-id", folder.as_str())));
    }
    command
}

/// A container is a child of its runtime's daemon, and outlives a command that is killed.
struct Container {
    runtime: OsString,
    id_file: PathBuf,
}

impl Container {
    fn of(command: &Command) -> Option<Self> {
        let id_file = command.get_args().nth(1)?.to_str()?.strip_prefix(CONTAINER_ID_FLAG)?.into();
        Some(Self { runtime: command.get_program().to_owned(), id_file })
    }
}

impl Drop for Container {
    fn drop(&mut self) {
        if let Ok(id) = std::fs::read_to_string(&self.id_file) {
            let mut command = Command::new(&self.runtime);
            command.args(["kill", id.trim()]);
            // It fails for one that has ended, as most have.
            answer(command, GRACE);
        }
    }
}

/// Ends a process group if this process dies without dropping it.
struct Guard(Child);

impl Guard {
    fn new(group: u32, container: Option<&Container>) -> io::Result<Self> {
        // A local worker's stdin is the lock of its try, which must stay taken until the clean-up is over.
        let lock = io::stdin().as_fd().try_clone_to_owned().map_or_else(|_| Stdio::null(), Stdio::from);
        let mut command = Command::new("/bin/sh");
        command.arg("-c").arg(END_GROUP).args(["sh", &group.to_string()]);
        command.args(container.iter().flat_map(|container| [&*container.runtime, container.id_file.as_os_str()]));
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
pub(crate) struct Process {
    child: Child,
    container: Option<Container>,
    guard: Option<Guard>,
}

impl Process {
    /// Appends its output to the two files.
    pub(crate) fn start(mut command: Command, stdout: &Path, stderr: &Path) -> io::Result<Self> {
        let open =
            |path: &Path| fs_err::OpenOptions::new().create(true).append(true).open(path).map(fs_err::File::into_file);
        command.stdout(open(stdout)?).stderr(open(stderr)?);
        Self::spawn(command)
    }

    pub(crate) fn spawn(mut command: Command) -> io::Result<Self> {
        let child = command.stdin(Stdio::null()).process_group(0).spawn()?;
        let mut process = Self { child, container: Container::of(&command), guard: None };
        process.guard = Some(Guard::new(process.child.id(), process.container.as_ref())?);
        Ok(process)
    }

    /// `None` if it still runs when `is_over` says so.
    pub(crate) fn wait_unless(&mut self, is_over: impl Fn() -> bool) -> Option<ExitStatus> {
        while self.status().is_none() && !is_over() {
            std::thread::sleep(PAUSE);
        }
        self.status()
    }

    pub(crate) fn wait_at_most(&mut self, time: Duration) -> Option<ExitStatus> {
        let started = Instant::now();
        self.wait_unless(|| started.elapsed() > time)
    }

    pub(crate) fn status(&mut self) -> Option<ExitStatus> {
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
                reap(Pid::from_raw(-group.as_raw()));
                if killpg(group, None).is_err() {
                    return;
                }
                if !Strays::are_adopted() {
                    deadline = deadline.min(Instant::now() + GRACE_OF_THE_REST);
                }
            }
            std::thread::sleep(PAUSE);
        }
        let _ = killpg(group, Signal::SIGKILL);
        let _ = self.child.wait();
    }
}

/// The short answer of a command that succeeds in time.
pub(crate) fn answer(mut command: Command, time_max: Duration) -> Option<String> {
    command.stdout(Stdio::piped()).stderr(Stdio::null());
    let mut process = Process::spawn(command).ok()?;
    process.wait_at_most(time_max).filter(ExitStatus::success)?;
    let (mut stdout, mut text) = (process.child.stdout.take()?, String::new());
    drop(process);
    stdout.read_to_string(&mut text).ok().map(|_| text.trim().to_owned())
}

fn reap(children: Pid) {
    while waitpid(children, Some(WaitPidFlag::WNOHANG)).is_ok_and(|status| status != WaitStatus::StillAlive) {}
}

/// On Linux, adopts the descendants that leave their group, as with `setsid`, and ends them when it is dropped. It must
/// outlive every other child of this process.
pub(crate) struct Strays;

impl Strays {
    pub(crate) fn adopt() -> Self {
        #[cfg(target_os = "linux")]
        let _ = nix::sys::prctl::set_child_subreaper(true);
        Self
    }

    fn are_adopted() -> bool {
        #[cfg(target_os = "linux")]
        return nix::sys::prctl::get_child_subreaper().unwrap_or(false);
        #[cfg(not(target_os = "linux"))]
        false
    }

    fn living() -> Vec<Pid> {
        reap(Pid::from_raw(-1));
        let threads = std::fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
        let lists: String =
            threads.flat_map(|thread| std::fs::read_to_string(thread.path().join("children"))).collect();
        lists.split_whitespace().flat_map(str::parse).map(Pid::from_raw).collect()
    }
}

impl Drop for Strays {
    fn drop(&mut self) {
        let (started, mut asked) = (Instant::now(), Vec::new());
        // The children of each that ends are adopted in turn.
        while let strays @ [_, ..] = &Self::living()[..]
            && started.elapsed() < GRACE + GRACE_OF_THE_REST
        {
            for &stray in strays {
                if started.elapsed() > GRACE {
                    let _ = kill(stray, Signal::SIGKILL);
                } else if !asked.contains(&stray) {
                    asked.push(stray);
                    let _ = kill(stray, Signal::SIGTERM);
                }
            }
            std::thread::sleep(PAUSE);
        }
    }
}
