//! A command line and its environment, read and amended before it is started.

use std::collections::BTreeMap;
use std::env::{join_paths, split_paths};
use std::ffi::{OsStr, OsString};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use tokio::process::Command;

use super::setup::launchers;
use crate::Cx;

/// No shell is involved: every argument reaches the program as it stands here.
#[derive(Clone, Debug)]
pub struct Invocation {
    pub program: OsString,
    pub args: Vec<OsString>,
    pub env: BTreeMap<OsString, OsString>,
    pub dir: PathBuf,
}

/// One use of an option that takes a value.
struct Use<'a> {
    start: usize,
    end: usize,
    value: &'a str,
}

impl Invocation {
    /// With this process's environment, less any launchers of an older `setup`, which would lead back to Forge.
    pub fn new(program: OsString, args: Vec<OsString>, dir: PathBuf) -> Self {
        let mut line = Self { program, args, env: std::env::vars_os().collect(), dir };
        if let Ok(launchers) = launchers::bin(&line.home()).canonicalize()
            && let Ok(path) =
                join_paths(line.path().filter(|dir| !dir.canonicalize().is_ok_and(|dir| dir == launchers)))
            && !path.is_empty()
        {
            line.set_var("PATH", path);
        }
        line
    }

    /// The user's environment and folder, with no program yet.
    pub fn of_user(cx: &Cx) -> Self {
        Self::new("".into(), Vec::new(), cx.dir.clone().into())
    }

    fn path(&self) -> impl Iterator<Item = PathBuf> {
        self.env.get(OsStr::new("PATH")).into_iter().flat_map(split_paths)
    }

    /// Whether it is on the `PATH`.
    pub fn has_program(&self, name: &str) -> bool {
        let is_program = |file: PathBuf| file.metadata().is_ok_and(|file| file.is_file() && file.mode() & 0o111 != 0);
        self.path().map(|dir| self.dir.join(dir).join(name)).any(is_program)
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.args(&self.args).env_clear().envs(&self.env).current_dir(&self.dir).env("PWD", &self.dir);
        command
    }

    /// The same program, environment and folder with other arguments.
    pub fn with_args(&self, args: &[&str]) -> Self {
        Self { args: args.iter().map(OsString::from).collect(), ..self.clone() }
    }

    /// A variable that is set and not blank.
    pub fn var(&self, name: &str) -> Option<&str> {
        self.env.get(OsStr::new(name))?.to_str().map(str::trim).filter(|value| !value.is_empty())
    }

    pub fn set_var(&mut self, name: &str, value: impl Into<OsString>) {
        self.env.insert(name.into(), value.into());
    }

    /// The folder that `variable` names, else `default` below the home folder.
    pub fn folder(&self, variable: &str, default: &str) -> PathBuf {
        match self.var(variable) {
            Some(folder) => self.dir.join(folder),
            None => self.home().join(default),
        }
    }

    pub fn home(&self) -> PathBuf {
        self.var("HOME").map(PathBuf::from).or_else(std::env::home_dir).unwrap_or_default()
    }

    /// The first of `words` that stands before `--`, alone or as `word=value`.
    pub fn find<'w>(&self, words: &[&'w str]) -> Option<&'w str> {
        let names = |word: &str| self.options().any(|arg| arg.split_once('=').map_or(arg, |(name, _)| name) == word);
        words.iter().copied().find(|word| names(word))
    }

    pub fn has(&self, words: &[&str]) -> bool {
        self.find(words).is_some()
    }

    pub fn starts_with(&self, subcommands: &[&str]) -> bool {
        self.options().next().is_some_and(|first| subcommands.contains(&first))
    }

    /// Each value of the option with these spellings, in order.
    pub fn values(&self, names: &[&str]) -> Vec<&str> {
        self.uses(names).iter().map(|used| used.value).collect()
    }

    /// The value that wins, which is the last.
    pub fn value(&self, names: &[&str]) -> Option<&str> {
        self.values(names).pop()
    }

    pub fn remove(&mut self, names: &[&str]) {
        let spans: Vec<_> = self.uses(names).iter().map(|used| used.start..used.end).collect();
        for span in spans.into_iter().rev() {
            self.args.drain(span);
        }
    }

    pub fn prepend(&mut self, args: impl IntoIterator<Item = impl Into<OsString>>) {
        self.insert_after(&[], args);
    }

    /// Inserts after the last use of an option, else at the front.
    pub fn insert_after(&mut self, names: &[&str], args: impl IntoIterator<Item = impl Into<OsString>>) {
        let at = self.uses(names).last().map_or(0, |used| used.end);
        self.args.splice(at..at, args.into_iter().map(Into::into));
    }

    /// Inserts before `--`, else at the end.
    pub fn append(&mut self, args: impl IntoIterator<Item = impl Into<OsString>>) {
        let at = self.options().count();
        self.args.splice(at..at, args.into_iter().map(Into::into));
    }

    fn options(&self) -> impl Iterator<Item = &str> {
        self.args.iter().map(|arg| arg.to_str().unwrap_or_default()).take_while(|arg| *arg != "--")
    }

    /// Reads `--name value`, `--name=value`, `-n value` and `-nvalue`.
    fn uses(&self, names: &[&str]) -> Vec<Use<'_>> {
        let mut uses = Vec::new();
        let mut args = self.options().enumerate();
        while let Some((start, arg)) = args.next() {
            let joined = |name: &&str| {
                let rest = arg.strip_prefix(*name)?;
                rest.strip_prefix('=').or((name.len() == "-n".len()).then_some(rest))
            };
            if names.contains(&arg) {
                uses.extend(args.next().map(|(at, value)| Use { start, end: at + 1, value }));
            } else if let Some(value) = names.iter().find_map(joined) {
                uses.push(Use { start, end: start + 1, value });
            }
        }
        uses
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn typed(line: &str) -> Invocation {
        Invocation::new("agent".into(), line.split(' ').map(OsString::from).collect(), "/".into())
    }

    #[test]
    fn an_option_is_read_in_each_spelling_up_to_the_double_dash() {
        let line = typed("-m a --model b --model=c -md -m=e --models f -- --model g");
        assert_eq!(line.values(&["-m", "--model"]), ["a", "b", "c", "d", "e"]);
    }

    #[test]
    fn edits_leave_the_other_arguments_in_order() {
        let mut line = typed("exec -c a --model=x hello -m y -- -m z");
        line.remove(&["-m", "--model"]);
        line.insert_after(&["-c"], ["-c", "b"]);
        line.prepend(["--first"]);
        line.append(["--last"]);
        assert_eq!(line.args, typed("--first exec -c a -c b hello --last -- -m z").args);
    }
}
