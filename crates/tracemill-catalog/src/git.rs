//! Asks the `git` program about revisions. Paths are relative to the catalog's root, which may lie below the top.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use crate::fault::Error;

pub(crate) struct Git {
    root: PathBuf,
}

/// The paths in which the working tree differs from a commit, each with the commit's content if it has the file.
pub(crate) type Differences = BTreeMap<String, Option<Vec<u8>>>;

impl Git {
    pub(crate) fn at(root: &Path) -> Self {
        Self { root: root.to_owned() }
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new("git");
        command.arg("-C").arg(&self.root).args(arguments).env("LC_ALL", "C").stdin(Stdio::null());
        command
    }

    fn output(&self, arguments: &[&str]) -> Result<Output, Error> {
        self.command(arguments).output().map_err(cannot_run)
    }

    fn run(&self, arguments: &[&str]) -> Result<Vec<u8>, Error> {
        let output = self.output(arguments)?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        let cause = String::from_utf8_lossy(&output.stderr);
        Err(Error::Refused(format!("`git {}` failed in {}: {}", arguments[0], self.root.display(), cause.trim())))
    }

    /// The one line of a command that may fail.
    fn line(&self, arguments: &[&str]) -> Option<String> {
        Some(String::from_utf8_lossy(&self.run(arguments).ok()?).trim_end_matches('\n').to_owned())
    }

    pub(crate) fn find_commit(&self, revision: &str) -> Option<String> {
        self.line(&["rev-parse", "--verify", "--quiet", "--end-of-options", &format!("{revision}^{{commit}}")])
    }

    pub(crate) fn commit(&self, revision: &str) -> Result<String, Error> {
        if let Some(commit) = self.find_commit(revision) {
            return Ok(commit);
        }
        self.run(&["rev-parse", "--git-dir"])?;
        Err(Error::Refused(format!(
            "the repository at {} has no revision `{revision}`; check the name, or fetch it if the clone is shallow",
            self.root.display()
        )))
    }

    /// The branch that changes are usually merged into.
    pub(crate) fn main_branch(&self) -> Option<&'static str> {
        let names = ["upstream/main", "origin/HEAD", "origin/main", "origin/master", "main", "master"];
        names.into_iter().find(|name| self.find_commit(name).is_some())
    }

    /// The web address of the repository that pull requests go to, as far as the remotes tell.
    pub(crate) fn web_address(&self) -> Option<String> {
        let url = |remote: &str| self.line(&["remote", "get-url", remote]);
        web_address(&url("upstream").or_else(|| url("origin"))?)
    }

    pub(crate) fn current_branch(&self) -> Option<String> {
        self.line(&["symbolic-ref", "--quiet", "--short", "HEAD"])
    }

    /// A branch is checked out, and it is not the main one.
    pub(crate) fn is_on_side_branch(&self) -> bool {
        self.current_branch().is_some_and(|branch| !["main", "master"].contains(&&*branch))
    }

    /// The last commit that `commit` shares with the working tree, counting a merge in progress. If their histories
    /// are unrelated, it is `commit`.
    pub(crate) fn fork_point(&self, commit: &str) -> Result<String, Error> {
        let with_merge = self.line(&["merge-base", commit, "HEAD", "MERGE_HEAD"]);
        if let Some(fork) = with_merge.or_else(|| self.line(&["merge-base", commit, "HEAD"])) {
            return Ok(fork);
        }
        // A shallow clone hides the parents of its commits, but their objects still name them.
        let head = self.line(&["cat-file", "commit", "HEAD"]).unwrap_or_default();
        let mut header = head.lines().take_while(|line| !line.is_empty());
        let is_parent = header.any(|line| line.strip_prefix("parent ") == Some(commit));
        if is_parent || self.line(&["rev-parse", "--is-shallow-repository"]).as_deref() != Some("true") {
            return Ok(commit.to_owned());
        }
        Err(Error::Refused(format!(
            "the clone at {} is too shallow to tell where this branch left its base; run `git fetch --unshallow`, \
             or check out with `fetch-depth: 0`",
            self.root.display()
        )))
    }

    /// The way from the repository's top to the catalog's root: empty, or ending in `/`.
    pub(crate) fn prefix(&self) -> String {
        self.line(&["rev-parse", "--show-prefix"]).unwrap_or_default()
    }

    /// A file in a commit, or in a stage of the index such as `:2`.
    pub(crate) fn file(&self, commit: &str, path: &str) -> Result<Option<Vec<u8>>, Error> {
        let output = self.output(&["cat-file", "blob", &format!("{commit}:./{path}")])?;
        Ok(output.status.success().then_some(output.stdout))
    }

    /// Every file that git tracks or would add.
    pub(crate) fn files(&self) -> Result<Vec<String>, Error> {
        Ok(paths(&self.run(&["ls-files", "-z", "--cached", "--others", "--exclude-standard"])?).collect())
    }

    pub(crate) fn differences(&self, commit: &str) -> Result<Differences, Error> {
        let untracked = self.run(&["ls-files", "-z", "--others", "--exclude-standard"])?;
        let mut differences: Differences = paths(&untracked).map(|path| (path, None)).collect();
        let flags = ["--raw", "-z", "--no-abbrev", "--no-renames", "--relative", "--ignore-submodules"];
        let raw = self.run(&[&["diff"], &flags[..], &[commit, "--"]].concat())?;
        let mut parts = paths(&raw);
        let mut objects = Vec::new();
        // Each record is ":old-mode new-mode old-object new-object status", then the path.
        while let (Some(record), Some(path)) = (parts.next(), parts.next()) {
            match record.split(' ').nth(2).filter(|object| object.bytes().any(|digit| digit != b'0')) {
                Some(object) => objects.push((path, object.to_owned())),
                None => drop(differences.insert(path, None)),
            }
        }
        self.read_objects(objects, &mut differences).map_err(cannot_run)?;
        Ok(differences)
    }

    fn read_objects(&self, objects: Vec<(String, String)>, into: &mut Differences) -> std::io::Result<()> {
        let mut git = self.command(&["cat-file", "--batch"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let read = git.stdin.take().zip(git.stdout.take()).map_or(Ok(()), |(mut requests, replies)| {
            let mut replies = BufReader::new(replies);
            for (path, object) in objects {
                let mut header = String::new();
                requests.write_all(format!("{object}\n").as_bytes())?;
                replies.read_line(&mut header)?;
                let size: Option<usize> = header.split_whitespace().nth(2).and_then(|size| size.parse().ok());
                let size =
                    size.ok_or_else(|| std::io::Error::other(format!("the base's {path} is not in the clone")))?;
                let mut content = vec![0; size + 1];
                replies.read_exact(&mut content)?;
                content.pop();
                into.insert(path, Some(content));
            }
            Ok(())
        });
        git.wait().and(read)
    }
}

fn cannot_run(error: std::io::Error) -> Error {
    Error::Refused(format!("cannot read revisions with git: {error}; git must be installed and on PATH"))
}

fn paths(output: &[u8]) -> impl Iterator<Item = String> {
    output.split(|&byte| byte == 0).filter(|path| !path.is_empty()).map(|path| String::from_utf8_lossy(path).into())
}

/// Without the user name or token that a remote's address may hold.
fn web_address(remote: &str) -> Option<String> {
    let (host, path) = match remote.split_once("://") {
        Some(("https", rest)) => rest.split_once('/')?,
        Some(("ssh", rest)) => {
            rest.split_once('/').map(|(host, path)| (host.split(':').next().unwrap_or(host), path))?
        }
        Some(_) => return None,
        None => remote.split_once(':').filter(|(host, _)| host.contains('@'))?,
    };
    let host = host.rsplit_once('@').map_or(host, |(_, host)| host);
    Some(format!("https://{host}/{}", path.trim_matches('/').trim_end_matches(".git")))
}

#[cfg(test)]
mod tests {
    #[test]
    fn remotes_give_their_web_address() {
        for remote in ["git@git.test:a/b.git", "ssh://git@git.test:22/a/b", "https://user:token@git.test/a/b.git/"] {
            assert_eq!(super::web_address(remote).as_deref(), Some("https://git.test/a/b"), "{remote}");
        }
        assert_eq!([super::web_address("/srv/a/b.git"), super::web_address("file:///srv/b")], [None, None]);
    }
}
