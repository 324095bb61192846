//! `bundle`: all that machines download, in a folder that a mirror can serve as it is.

use std::{
    collections::BTreeSet,
    fs, io,
    path::{Path, PathBuf},
};

use clap::Args;

use super::{Error, screen};
use crate::{
    agent::{self, download},
    domain::{EtcdVersion, listed_checksum},
    manager::{AGENT_FILE, AGENT_RELEASES, ETCD_RELEASES, KINE_RELEASES, http_url},
    protocol::Downloads,
};

#[derive(Args)]
pub struct Flags {
    /// The folder to write. What it holds already is kept
    folder: PathBuf,

    /// Releases of etcd, such as v3.6.17
    #[arg(long, value_name = "VERSION", value_delimiter = ',', value_parser = etcd_version, required_unless_present = "kine")]
    etcd: Vec<EtcdVersion>,

    /// Releases of kine, such as v0.17.6
    #[arg(long, value_name = "VERSION", value_delimiter = ',', value_parser = kine_version)]
    kine: Vec<EtcdVersion>,

    /// A release of the agent that the manager does not carry, such as one that a store is pinned to.
    /// The default is this command's release, which with --from also needs --agent-checksums
    #[arg(long, value_name = "VERSION", value_parser = agent_version)]
    agent: Option<String>,

    /// The machines' architectures
    #[arg(long, value_delimiter = ',', default_value = "amd64,arm64", value_parser = ["amd64", "arm64"])]
    arch: Vec<String>,

    /// A mirror to download from, in place of each project's releases
    #[arg(long, value_name = "URL", value_parser = http_url)]
    from: Option<String>,

    /// The agent's checksums, in place of the SHA256SUMS beside it
    #[arg(long, value_name = "FILE")]
    agent_checksums: Option<PathBuf>,

    /// CAs, in PEM, to trust as well as this computer's
    #[arg(long, value_name = "FILE")]
    ca: Option<PathBuf>,
}

fn etcd_version(text: &str) -> Result<EtcdVersion, &'static str> {
    let version = text.parse().ok().filter(|version: &EtcdVersion| !version.is_kine() && version.is_supported());
    version.ok_or("give a release of etcd that the provider runs, such as v3.6.17")
}

fn kine_version(text: &str) -> Result<EtcdVersion, &'static str> {
    text.parse().ok().filter(|version: &EtcdVersion| version.is_kine()).ok_or("give a release of kine, such as v0.17.6")
}

fn agent_version(text: &str) -> Result<String, &'static str> {
    let bare = text.strip_prefix('v').unwrap_or(text);
    let is_valid = bare.starts_with(|first: char| first.is_ascii_digit())
        && bare.chars().all(|character| character.is_ascii_alphanumeric() || ".-+".contains(character));
    is_valid.then(|| format!("v{bare}")).ok_or("give a release of the provider, such as v0.1.0")
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Item {
    program: &'static str,
    releases: &'static str,
    version: String,
    file: String,
    /// The file beside it that has its checksum.
    list: String,
}

impl Item {
    fn path(&self) -> String {
        format!("{}/{}/{}", self.program, self.version, self.file)
    }

    fn url(&self, mirror: Option<&str>) -> String {
        match mirror {
            Some(mirror) => format!("{mirror}/{}", self.path()),
            None => format!("{}/{}/{}", self.releases, self.version, self.file),
        }
    }
}

fn items(flags: &Flags) -> BTreeSet<Item> {
    let mut items = BTreeSet::new();
    // A mirror need not have the manager's own agent.
    let is_there = if flags.from.is_some() { flags.agent_checksums.is_some() } else { AGENT_RELEASES.is_some() };
    let own = is_there.then(|| format!("v{}", env!("CARGO_PKG_VERSION")));
    for arch in &flags.arch {
        if let Some(version) = flags.agent.clone().or(own.clone()) {
            let (releases, file) = (AGENT_RELEASES.unwrap_or_default(), format!("{AGENT_FILE}{arch}"));
            items.insert(Item { program: "agent", releases, version, file, list: "SHA256SUMS".into() });
        }
        for version in flags.etcd.iter().chain(&flags.kine) {
            let (releases, file) = match version.is_kine() {
                true => (KINE_RELEASES, format!("kine-{arch}")),
                false => (ETCD_RELEASES, format!("etcd-{version}-linux-{arch}.tar.gz")),
            };
            let list = download::checksum_list(*version, arch);
            items.insert(Item { program: version.program(), releases, version: version.to_string(), file, list });
        }
    }
    items
}

pub async fn run(flags: Flags) -> Result<(), Error> {
    if flags.agent.is_some() && flags.from.is_none() && AGENT_RELEASES.is_none() {
        return Err(Error::Usage("this build belongs to no release, so --agent needs --from".into()));
    }
    let read = |path: &PathBuf| {
        fs::read_to_string(path).map_err(|error| Error::Usage(format!("cannot read {}: {error}", path.display())))
    };
    let cas = flags.ca.as_ref().map(read).transpose()?.unwrap_or_default();
    let settings = Downloads { cas, ..Downloads::default() };
    let agent_sums = flags.agent_checksums.as_ref().map(read).transpose()?;
    let failed = |error: agent::Error| match error {
        agent::Error::UntrustedServer(cause) => Error::Failed(format!("{cause}, so put its CA in --ca")),
        other => Error::Failed(other.to_string()),
    };
    for item in items(&flags) {
        let url = item.url(flags.from.as_deref());
        let sum = match agent_sums.as_ref().filter(|_| item.program == "agent") {
            Some(sums) => listed_checksum(sums, &item.file)
                .ok_or_else(|| Error::Usage(format!("--agent-checksums lists no {}; see --arch", item.file)))?,
            None => download::checksum(&url, &item.list, &settings).await.map_err(failed)?,
        };
        let path = flags.folder.join(item.path());
        let unwritable = |error: io::Error| Error::Failed(format!("cannot write {}: {error}", path.display()));
        fs::create_dir_all(path.with_file_name("")).map_err(unwritable)?;
        let draft = path.with_added_extension("draft");
        let file =
            download::to_file(&url, &sum, &settings, &draft).await.inspect_err(|_| drop(fs::remove_file(&draft)));
        file.map_err(failed)?.sync_all().map_err(unwritable)?;
        fs::rename(&draft, &path).map_err(unwritable)?;
        record(&path.with_file_name(&item.list), &item.file, &sum).map_err(unwritable)?;
        screen::print(&format!("{sum}  {}", item.path()))?;
    }
    Ok(())
}

/// Keeps the lines of other files, which an earlier run may have fetched.
fn record(list: &Path, file: &str, sum: &str) -> io::Result<()> {
    let old = if list.exists() { fs::read_to_string(list)? } else { String::new() };
    let others = old.lines().filter(|line| listed_checksum(line, file).is_none());
    let text: String = others.chain([format!("{sum}  {file}").as_str()]).flat_map(|line| [line, "\n"]).collect();
    let draft = list.with_added_extension("draft");
    fs::write(&draft, text)?;
    fs::rename(draft, list)
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Line {
        #[command(flatten)]
        flags: Flags,
    }

    fn parse(line: &str) -> Option<Flags> {
        Line::try_parse_from(line.split(' ')).ok().map(|line| line.flags)
    }

    #[test]
    fn each_program_is_fetched_once_for_each_architecture() {
        let items = items(&parse("bundle out --etcd 3.6.17,v3.6.17 --kine v0.17.6 --agent 0.2.0").unwrap());
        let found: Vec<_> = items.iter().map(|item| format!("{} {}", item.path(), item.list)).collect();
        let wanted = ["amd64", "arm64"].map(|arch| {
            [
                format!("agent/v0.2.0/capi-etcd-agent-linux-{arch} SHA256SUMS"),
                format!("etcd/v3.6.17/etcd-v3.6.17-linux-{arch}.tar.gz SHA256SUMS"),
                format!("kine/v0.17.6/kine-{arch} sha256sum-{arch}.txt"),
            ]
        });
        let mut wanted = wanted.concat();
        wanted.sort();
        assert_eq!(found, wanted);
    }

    #[test]
    fn a_version_that_no_machine_would_ask_for_is_refused() {
        for flags in ["--arch amd64", "--etcd v3.4.0", "--kine v3.6.17", "--etcd v3.6.17 --agent ../x"] {
            assert!(parse(&format!("bundle out {flags}")).is_none(), "{flags}");
        }
    }

    #[test]
    fn a_second_run_replaces_its_own_checksums_and_keeps_the_others() {
        let folder = tempfile::tempdir().unwrap();
        let (list, [a, b, c]) = (folder.path().join("sums"), ["a", "b", "c"].map(|digit| digit.repeat(64)));
        for (file, sum) in [("one", &a), ("two", &b), ("one", &c)] {
            record(&list, file, sum).unwrap();
        }
        assert_eq!(fs::read_to_string(list).unwrap(), format!("{b}  two\n{c}  one\n"));
    }
}
