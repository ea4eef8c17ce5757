//! A small catalog in a git repository of its own.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tracemill_catalog::{
    Catalog, ChangeOptions, Error, Evals, Filter, Finding, Location, Proposal, Selection, Severity,
};

pub(crate) const MASTER: &str = "configs/acme-master.yaml";
pub(crate) const LOG: &str = "perf-changelog.yaml";
pub(crate) const RECIPE: &str = "benchmarks/multi_node/srt-slurm-recipes/owl/disagg.yaml";
pub(crate) const FIXED_SCRIPT: &str = "benchmarks/single_node/fixed_seq_len/owl_fp8_h200.sh";
pub(crate) const AGENTIC_SCRIPT: &str = "benchmarks/single_node/agentic/owl_fp8_h200_mtp.sh";
pub(crate) const INFERENCEX: &str = "https://github.com/SemiAnalysisAI/InferenceX";

pub(crate) struct Repo {
    folder: tempfile::TempDir,
}

impl Repo {
    pub(crate) fn empty() -> Self {
        let repo =
            Self { folder: tempfile::Builder::new().prefix("my catalog é").tempdir().expect("a temporary folder") };
        repo.git(&["init", "--quiet", "--initial-branch", "main"]);
        repo
    }

    /// One of the catalogs under `tests/fixtures`, committed on `main`. They have no finding.
    pub(crate) fn of(fixture: &str) -> Self {
        let repo = Self::empty();
        repo.copy(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(fixture));
        repo.commit();
        repo
    }

    pub(crate) fn sample() -> Self {
        Self::of("root")
    }

    /// The sample as an InferenceX checkout, with that project's house rules.
    pub(crate) fn inferencex() -> Self {
        let repo = Self::sample();
        repo.write(LOG, repo.read(LOG).replace("https://git.test/acme/bench", INFERENCEX));
        repo.commit();
        repo
    }

    /// Copies a folder's files in, unpacking those that end in `.gz`.
    pub(crate) fn copy(&self, folder: &Path) {
        for path in files_under(folder) {
            self.write(path.trim_end_matches(".gz"), read_unpacked(&folder.join(&path)));
        }
    }

    pub(crate) fn path(&self, path: &str) -> PathBuf {
        self.folder.path().join(path)
    }

    pub(crate) fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        fs_err::create_dir_all(self.path(path).parent().expect("a folder")).expect("the folder can be made");
        fs_err::write(self.path(path), content).expect("the file can be written");
    }

    pub(crate) fn read(&self, path: &str) -> String {
        fs_err::read_to_string(self.path(path)).expect("the file exists")
    }

    pub(crate) fn remove(&self, path: &str) {
        fs_err::remove_file(self.path(path)).expect("the file exists");
    }

    pub(crate) fn link(&self, path: &str, target: &str) {
        std::os::unix::fs::symlink(target, self.path(path)).expect("the link can be made");
    }

    pub(crate) fn append(&self, path: &str, text: &str) {
        self.write(path, self.read(path) + text);
    }

    /// Replaces the first occurrence.
    #[track_caller]
    pub(crate) fn replace(&self, path: &str, old: &str, new: &str) {
        assert!(self.read(path).contains(old), "{path} lacks {old:?}");
        self.write(path, self.read(path).replacen(old, new, 1));
    }

    /// Appends an entry for pull request 7, with any further fields.
    pub(crate) fn log(&self, keys: &str, fields: &str) {
        self.log_to(LOG, keys, fields);
    }

    pub(crate) fn log_to(&self, path: &str, keys: &str, fields: &str) {
        self.append(path, &format!("\n- config-keys: [{keys}]\n  description: [Tuned]\n  pr-link: XXX\n{fields}"));
    }

    /// Every file with its content.
    pub(crate) fn snapshot(&self) -> Vec<(String, Vec<u8>)> {
        let files = files_under(self.folder.path()).into_iter().filter(|path| !path.starts_with(".git/"));
        files.map(|path| (path.clone(), fs_err::read(self.path(&path)).expect("the file exists"))).collect()
    }

    pub(crate) fn try_git(&self, arguments: &[&str]) -> bool {
        let mut git = Command::new("git");
        git.current_dir(self.folder.path()).env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1");
        git.args(["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]).args(arguments);
        git.output().expect("git is installed").status.success()
    }

    #[track_caller]
    pub(crate) fn git(&self, arguments: &[&str]) {
        assert!(self.try_git(arguments), "git {arguments:?} failed");
    }

    pub(crate) fn commit(&self) {
        self.git(&["add", "--all"]);
        self.git(&["commit", "--quiet", "--allow-empty", "--message", "Change"]);
    }

    pub(crate) fn try_open(&self) -> Result<Catalog, Error> {
        Catalog::open(&Location::of(self.folder.path()))
    }

    pub(crate) fn open(&self) -> Catalog {
        self.try_open().expect("the catalog opens")
    }

    pub(crate) fn try_rows(&self, selection: &Selection, filter: &Filter, evals: Evals) -> Result<Vec<Value>, Error> {
        Ok(serde_json::from_str(&self.try_open()?.plan(selection, filter, evals)?.to_json()).expect("a JSON array"))
    }

    pub(crate) fn rows(&self) -> Vec<Value> {
        self.try_rows(&Selection::all(), &Filter::default(), Evals::Some).expect("the catalog plans")
    }

    /// The plan for the changes that are not committed.
    pub(crate) fn plan_changes(&self, options: ChangeOptions) -> Result<Value, Error> {
        Ok(serde_json::from_str(&self.open().plan_changes("HEAD", None, options)?.to_json()).expect("a JSON object"))
    }

    pub(crate) fn findings(&self, proposal: &Proposal) -> Vec<Finding> {
        self.open().check(proposal).expect("the check runs").findings
    }

    pub(crate) fn check_tree(&self) -> Vec<Finding> {
        self.findings(&Proposal::default())
    }

    /// Checks the changes that are not committed, as pull request 7.
    pub(crate) fn check_change(&self) -> Vec<Finding> {
        self.findings(&pull_request("HEAD", 7))
    }
}

pub(crate) fn pull_request(base_ref: &str, pr: u64) -> Proposal {
    Proposal { base_ref: Some(base_ref.to_owned()), pr: Some(pr), ..Proposal::default() }
}

/// The findings' rules, with `?` after those of warnings.
pub(crate) fn rules(findings: &[Finding]) -> Vec<String> {
    let mark = |finding: &Finding| if finding.severity == Severity::Warning { "?" } else { "" };
    findings.iter().map(|finding| format!("{}{}", finding.rule, mark(finding))).collect()
}

/// Asserts that there is one finding, of this rule, whose printed form has `text`.
#[track_caller]
pub(crate) fn assert_finds(findings: &[Finding], rule: &str, text: &str) {
    let printed = findings.iter().map(|finding| format!("{finding}\n")).collect::<String>();
    assert!(
        rules(findings) == [rule] && printed.contains(text),
        "expected {rule} with {text:?}, but found:\n{printed}"
    );
}

#[track_caller]
pub(crate) fn assert_clean(findings: &[Finding]) {
    assert!(
        findings.is_empty(),
        "found:\n{}",
        findings.iter().map(|finding| format!("{finding}\n")).collect::<String>()
    );
}

#[track_caller]
pub(crate) fn assert_refused<T>(result: Result<T, Error>, text: &str) {
    let message = result.err().map(|error| error.to_string());
    assert!(message.as_ref().is_some_and(|message| message.contains(text)), "expected {text:?}, but got {message:#?}");
}

fn files_under(folder: &Path) -> Vec<String> {
    let files = walkdir::WalkDir::new(folder)
        .sort_by_file_name()
        .into_iter()
        .map(|entry| entry.expect("the folder can be read"));
    let files = files.filter(|entry| entry.file_type().is_file());
    files.map(|entry| entry.path().strip_prefix(folder).expect("inside").to_string_lossy().into_owned()).collect()
}

pub(crate) fn read_unpacked(path: &Path) -> Vec<u8> {
    let mut bytes = fs_err::read(path).expect("the file exists");
    if path.extension().is_some_and(|extension| extension == "gz") {
        let packed = std::mem::take(&mut bytes);
        std::io::copy(&mut flate2::read::GzDecoder::new(&packed[..]), &mut bytes).expect("the file is gzip");
    }
    bytes
}
