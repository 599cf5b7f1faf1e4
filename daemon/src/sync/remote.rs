//! The name that a project has on every machine: its git remote, however that is spelt, and without credentials.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use percent_encoding::percent_decode_str;

const MAX_FILE_BYTES: u64 = 1 << 20;
/// What hosts put before their name for SSH, or for browsers.
const HOST_PREFIXES: [&str; 3] = ["ssh.", "altssh.", "www."];

/// That of the project in this folder of a main checkout, if it has a remote. It reads files alone, and blocks.
pub fn name(folder: &Path, home: Option<&Path>) -> Option<String> {
    let mut below_home = folder.ancestors().take_while(|above| *above == folder || home != Some(above));
    let is_bare = |top: &Path| top.join("HEAD").is_file() && top.join("objects").is_dir();
    let top = below_home.find(|top| top.join(".git").exists() || is_bare(top))?;
    let linked = read(&top.join(".git")).strip_prefix("gitdir:").map(|git| top.join(git.trim()));
    let own = read(&linked.unwrap_or_else(|| top.join(if is_bare(top) { "" } else { ".git" })).join("config"));
    let of_user = |file| home.map(|home| read(&home.join(file))).unwrap_or_default();
    let config = [of_user(".config/git/config"), of_user(".gitconfig"), own].join("\n");
    let repository = spelt_once(&url(&config)?, top, &of_user(".ssh/config"))?;
    Some(match folder.strip_prefix(top).ok()?.to_string_lossy().as_ref() {
        "" => repository,
        inner => format!("{repository}#{inner}"),
    })
}

fn read(file: &Path) -> String {
    let mut bytes = Vec::new();
    if let Some(Ok(file)) = file.is_file().then(|| File::open(file)) {
        let _ = file.take(MAX_FILE_BYTES).read_to_end(&mut bytes);
    }
    String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned()
}

/// That of `origin`, else of the first remote, with `insteadOf` applied.
fn url(config: &str) -> Option<String> {
    let (mut section, mut remotes, mut aliases) = ((String::new(), ""), Vec::new(), Vec::new());
    for line in config.lines().map(str::trim) {
        if let Some((header, _)) = line.strip_prefix('[').and_then(|line| line.rsplit_once(']')) {
            let (kind, name) = header.split_once(char::is_whitespace).unwrap_or((header, ""));
            section = (kind.to_lowercase(), name.trim().trim_matches('"'));
        } else if let Some((key, value)) = line.split_once('=') {
            let value = value.split(" #").next()?.split(" ;").next()?.trim().trim_matches('"');
            match (section.0.as_str(), key.trim().to_lowercase().as_str()) {
                ("remote", "url") => remotes.push((section.1, value)),
                ("url", "insteadof") => aliases.push((value, section.1)),
                _ => {}
            }
        }
    }
    let (_, url) = *remotes.iter().find(|(name, _)| *name == "origin").or(remotes.first())?;
    // A whole URL is what other machines have too, wherever this one fetches it from.
    let alias =
        aliases.iter().filter(|(short, _)| url.starts_with(short) && !url.contains("://") && !url.contains('@'));
    Some(alias.max_by_key(|(short, _)| short.len()).map_or(url.into(), |(short, long)| url.replacen(short, long, 1)))
}

fn spelt_once(url: &str, top: &Path, ssh_config: &str) -> Option<String> {
    let bare = |path: &str| path.trim_matches('/').trim_end_matches(".git").trim_end_matches('/').to_owned();
    let (host, path) = match url.split_once("://") {
        Some(("file", path)) => ("", path),
        // A token that was not escaped may hold a slash.
        Some((_, rest)) => rest.rsplit('@').next()?.split(['?', '#']).next()?.split_once('/')?,
        None => url.rsplit('@').next()?.split_once(':').filter(|(host, _)| !host.contains('/')).unwrap_or(("", url)),
    };
    if host.is_empty() {
        let path = bare(&top.join(path).canonicalize().unwrap_or(top.join(path)).to_string_lossy());
        return Some(format!("{}~{}", path.rsplit('/').next()?, &blake3::hash(path.as_bytes()).to_hex()[..8]));
    }
    let host = host.rsplit_once(':').filter(|(_, port)| !port.ends_with(']')).map_or(host, |(host, _)| host);
    let host = real_host(host, ssh_config).unwrap_or(host).to_lowercase();
    let host = HOST_PREFIXES.iter().find_map(|prefix| host.strip_prefix(prefix)).unwrap_or(&host);
    let path = bare(&percent_decode_str(path).decode_utf8_lossy().to_lowercase());
    // Azure DevOps and Bitbucket Server have one path for SSH and another for HTTPS.
    let path = path.strip_prefix(if host == "dev.azure.com" { "v3/" } else { "scm/" }).unwrap_or(&path);
    Some(format!("{host}/{}", path.replace("/_git/", "/")))
}

/// Those with two accounts at one host give it two names of their own. An address is no better a name.
fn real_host<'a>(alias: &str, ssh_config: &'a str) -> Option<&'a str> {
    let lines = ssh_config.lines().map(|line| line.split([' ', '\t', '=']).filter(|word| !word.is_empty()).collect());
    let is = |line: &Vec<&str>, key: &str| line.first().is_some_and(|word| word.eq_ignore_ascii_case(key));
    let block = lines.skip_while(|line| !(is(line, "host") && line[1..].contains(&alias))).skip(1);
    let line = block.take_while(|line| !is(line, "host") && !is(line, "match")).find(|line| is(line, "hostname"))?;
    line.get(1).copied().filter(|host| !host.contains('%') && host.parse::<std::net::IpAddr>().is_err())
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn named(config: &str, inner: &str) -> Option<String> {
        let home = tempfile::tempdir().unwrap();
        for (file, text) in [
            ("api/.git/config", config),
            (".git/config", "[remote \"origin\"]\nurl = https://github.com/ann/dotfiles"),
            (".gitconfig", "[url \"git@github.com:\"]\n\tinsteadOf = gh:\n"),
            (".ssh/config", "Host other\n  HostName example.com\nHost work\n  User git\n  HostName=github.com\n"),
        ] {
            fs::create_dir_all(home.path().join(file).parent().unwrap()).unwrap();
            fs::write(home.path().join(file), text).unwrap();
        }
        name(&home.path().join(inner), Some(home.path()))
    }

    fn of(url: &str) -> String {
        named(&format!("[remote \"fork\"]\r\n\turl = x:y\r\n[remote \"origin\"]\r\n\turl = {url}\r\n"), "api").unwrap()
    }

    #[test]
    fn every_spelling_of_a_remote_gives_one_name() {
        for url in [
            "https://github.com/acme/api",
            "https://ann:to/k@en@GitHub.com:443/Acme/API.git/",
            "https://www.github.com/acme/api.git?access_token=secret",
            "git@github.com:acme/api.git",
            "\"github.com:/acme/api\" # mine",
            "ssh://git@ssh.github.com:443/acme/api.git",
            "git://github.com/acme/api",
            "gh:acme/api",
            "git@work:acme/api.git",
        ] {
            assert_eq!(of(url), "github.com/acme/api", "{url}");
        }
        assert_eq!(of("git@ssh.dev.azure.com:v3/acme/shop/api"), of("https://acme@dev.azure.com/acme/shop/_git/api"));
    }

    #[test]
    fn a_remote_on_a_disk_gives_away_no_path() {
        assert_eq!(of("/srv/secret/api.git"), of("file:///srv/secret/api"));
        assert!(of("/srv/secret/api.git").starts_with("api~") && of("/srv/secret/api.git") != of("/srv/other/api.git"));
    }

    #[test]
    fn a_project_is_told_from_its_repository_and_from_the_home_folders() {
        assert_eq!(named("[remote \"up\"]\nurl = a.dev:api", "api/web").unwrap(), "a.dev/api#web");
        assert_eq!((named("[core]", "api"), named("", "notes")), (None, None));
    }
}
