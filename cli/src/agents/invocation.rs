//! A command line and its environment, read and amended before it is started.

use std::collections::BTreeMap;
use std::env::{join_paths, split_paths};
use std::ffi::{OsStr, OsString};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use tokio::process::Command;

use super::setup::launchers;

/// No shell is involved: every argument reaches the program as it stands here.
#[derive(Clone, Default)]
pub struct Invocation {
    pub program: OsString,
    pub args: Vec<OsString>,
    pub env: BTreeMap<OsString, OsString>,
    pub dir: PathBuf,
}

impl Invocation {
    /// This process's environment in a folder, with no program yet. Any launchers of an older `setup` are left off the
    /// `PATH`, since they would lead back to Forge.
    pub fn in_dir(dir: impl Into<PathBuf>) -> Self {
        let mut line = Self { env: std::env::vars_os().collect(), dir: dir.into(), ..Self::default() };
        if let Ok(launchers) = line.home().join(launchers::FOLDER).join("bin").canonicalize()
            && let Ok(path) = join_paths(line.path().filter(|dir| !dir.canonicalize().is_ok_and(|it| it == launchers)))
            && !path.is_empty()
        {
            line.set_var("PATH", path);
        }
        line
    }

    /// The program without its folder, by which an agent is known.
    pub fn name(&self) -> &str {
        Path::new(&self.program).file_stem().and_then(OsStr::to_str).unwrap_or_default()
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
        self.var(variable).map_or_else(|| self.home().join(default), |folder| self.dir.join(folder))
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
        self.uses(names).into_iter().map(|(_, value)| value).collect()
    }

    /// The value that wins, which is the last.
    pub fn value(&self, names: &[&str]) -> Option<&str> {
        self.values(names).pop()
    }

    pub fn remove(&mut self, names: &[&str]) {
        let spans: Vec<_> = self.uses(names).into_iter().rev().map(|(span, _)| span).collect();
        for span in spans {
            self.args.drain(span);
        }
    }

    /// Gives an option this one value.
    pub fn replace(&mut self, name: &str, value: &str) {
        self.remove(&[name]);
        self.append([name, value]);
    }

    pub fn prepend(&mut self, args: impl IntoIterator<Item = impl Into<OsString>>) {
        self.insert_after(&[], args);
    }

    /// Inserts after the last use of an option, else at the front.
    pub fn insert_after(&mut self, names: &[&str], args: impl IntoIterator<Item = impl Into<OsString>>) {
        let at = self.uses(names).last().map_or(0, |(span, _)| span.end);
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

    /// Each use of an option, with its place among the arguments. It reads `--name value`, `--name=value`, `-n value` and `-nvalue`.
    fn uses(&self, names: &[&str]) -> Vec<(Range<usize>, &str)> {
        let mut uses = Vec::new();
        let mut args = self.options().enumerate();
        while let Some((start, arg)) = args.next() {
            let joined = |name: &&str| {
                let rest = arg.strip_prefix(*name)?;
                rest.strip_prefix('=').or((name.len() == "-n".len()).then_some(rest))
            };
            if names.contains(&arg) {
                uses.extend(args.next().map(|(at, value)| (start..at + 1, value)));
            } else if let Some(value) = names.iter().find_map(joined) {
                uses.push((start..start + 1, value));
            }
        }
        uses
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn typed(line: &str) -> Invocation {
        Invocation { args: line.split(' ').map(OsString::from).collect(), ..Invocation::default() }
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
