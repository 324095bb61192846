use std::{collections::BTreeMap, io::Write, process::Command};

use serde_saphyr::from_str;

use super::*;
use crate::{
    api::DataDisk,
    bootstrap::{
        AgentSource, MAX_BYTES, PLAIN_BYTES, data, fetch_commands,
        tests::{HOSTILE, cache, config, text},
    },
    protocol::Downloads,
};

fn with_file(encoding: Option<Encoding>) -> MachineTemplate {
    let file = File { path: format!("/{HOSTILE}"), encoding, ..File::default() };
    MachineTemplate { files: vec![file], ..MachineTemplate::default() }
}

/// Every key that we ever write, with users' text wherever it can go.
fn full() -> MachineTemplate {
    let disk: DataDisk = serde_json::from_value(json!({"device": "/dev/sdb"})).unwrap();
    MachineTemplate {
        users: vec![serde_json::from_value(json!({"name": "u", "gecos": HOSTILE})).unwrap()],
        data_disk: Some(disk),
        pre_etcd_commands: vec![format!("printf %s {}", shlex::try_quote(HOSTILE).unwrap())],
        ..with_file(None)
    }
}

fn parsed(template: &MachineTemplate, contents: &[Vec<u8>]) -> Value {
    from_str(&text(template, contents).unwrap()).unwrap()
}

fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// With the real jinja, and the YAML parser that cloud-init uses.
#[test]
fn users_text_comes_through_jinja_unchanged() {
    let data = text(&full(), &[HOSTILE.into()]).unwrap();
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(data.strip_prefix("## template: jinja\n").unwrap().as_bytes()).unwrap();
    let render = "import jinja2, json, sys, yaml
text = jinja2.Template(open(sys.argv[1]).read(), undefined=jinja2.StrictUndefined).render()
assert text.startswith('#cloud-config\\n')
print(json.dumps(yaml.safe_load(text)))";
    let json = output_of(Command::new(cache().join("venv/bin/python")).args(["-c", render]).arg(file.path()));
    let config: Value = serde_json::from_str(&json).unwrap();
    assert_eq!(
        config["write_files"][3],
        json!({"path": format!("/{HOSTILE}"), "encoding": "base64", "content": STANDARD.encode(HOSTILE)})
    );
    assert_eq!(config["users"][1]["gecos"], HOSTILE);
    let command = config["runcmd"][1].as_str().unwrap();
    assert!(!command.contains('{'), "{command}");
    assert_eq!(output_of(Command::new("sh").args(["-c", command])), HOSTILE);
    assert_eq!(config["manage_etc_hosts"], "localhost");

    let script = config["write_files"][1]["content"].as_str().unwrap();
    let variables = script.strip_suffix(&fetch_commands()).unwrap();
    assert_eq!(output_of(Command::new("sh").args(["-c", &format!("{variables}printf %s \"$url\"")])), HOSTILE);
}

type Files = BTreeMap<String, Vec<u8>>;

/// The files and commands that the Docker provider would get from `data`. Its rules:
/// - A block begins at each line that starts with letters or `_` and then a colon.
/// - Only blocks whose first line is exactly `write_files:` or `runcmd:` can be read. Each is parsed
///   alone, and other keys in it are ignored.
/// - Of the encodings, only base64 is undone. No line may be longer than 64 KiB.
fn as_the_docker_provider_reads(data: &str) -> Result<(Files, Vec<String>), String> {
    let mut blocks: Vec<String> = Vec::new();
    for line in data.lines() {
        let key = line.split_once(':').map(|(key, _)| key);
        if key.is_some_and(|key| key.chars().all(|c| c.is_ascii_alphabetic() || c == '_')) {
            blocks.push(String::new());
        }
        assert!(line.len() < 64 * 1024);
        blocks.last_mut().into_iter().for_each(|block| *block += &format!("{line}\n"));
    }
    let (mut files, mut commands) = (BTreeMap::new(), Vec::new());
    for block in blocks {
        let (head, block): (_, Value) = (block.lines().next().unwrap(), from_str(&block).unwrap());
        match head {
            "runcmd:" => commands = serde_json::from_value(block["runcmd"].clone()).unwrap(),
            "write_files:" => {
                for file in block["write_files"].as_array().unwrap() {
                    let content = file["content"].as_str().unwrap();
                    let content = match file["encoding"].as_str() {
                        None => content.into(),
                        Some("base64") => STANDARD.decode(content).unwrap(),
                        Some(other) => return Err(format!("encoding {other}")),
                    };
                    files.insert(file["path"].as_str().unwrap().to_owned(), content);
                }
            }
            other => return Err(format!("block {other}")),
        }
    }
    Ok((files, commands))
}

#[test]
fn the_docker_provider_can_read_it() {
    let data = text(&full(), &[HOSTILE.into()]).unwrap();
    let (files, commands) = as_the_docker_provider_reads(&data).unwrap();
    assert_eq!(files[&format!("/{HOSTILE}")], HOSTILE.as_bytes());
    assert_eq!(files[AgentConfig::PATH], json!(config()).to_string().as_bytes());
    assert_eq!(output_of(Command::new("sh").args(["-c", &commands[1]])), HOSTILE);
    assert!(commands.last().unwrap().ends_with("bootstrap-success.complete"));

    let bare = data.replace(r#""manage_etc_hosts""#, "manage_etc_hosts");
    assert_eq!(as_the_docker_provider_reads(&bare).unwrap_err(), r#"block manage_etc_hosts: "localhost""#);
}

#[test]
fn binary_content_is_encoded_and_bad_base64_refused() {
    let file = &parsed(&with_file(None), &[vec![0xff, 0]])["write_files"][3];
    assert_eq!((&file["content"], &file["encoding"]), (&json!("/wA="), &json!("base64")));
    let result = text(&with_file(Some(Encoding::Base64)), &["not base64!".into()]);
    assert!(matches!(result, Err(Error::NotBase64(_))));
}

#[test]
fn our_files_are_packed_before_a_template_is_refused_and_unpack_to_the_same() {
    let template = with_file(None);
    let room = PLAIN_BYTES - text(&template, &[Vec::new()]).unwrap().len();
    let read = |size| as_the_docker_provider_reads(&text(&template, &[vec![b'x'; size]]).unwrap()).unwrap();
    let ((mut plain, _), (packed, commands)) = (read(room), read(room + 1));
    assert_eq!(commands[1], format!("zcat {PACK}|sh"));

    let root = tempfile::tempdir().unwrap();
    let script = std::io::read_to_string(flate2::read::GzDecoder::new(&packed[PACK][..])).unwrap();
    let script = script.replace("'>/etc/", "'>etc/").replace("644 /etc/", "644 etc/");
    let script = format!("set -e; mkdir -p etc/capi-etcd etc/systemd/system\n{script}stat -c %a etc/*/*.* etc/*/*/*");
    assert_eq!(output_of(Command::new("sh").args(["-c", &script]).current_dir(&root)), "600\n600\n644\n");
    plain.retain(|path, _| path.starts_with("/etc/"));
    assert_eq!(plain.len(), 3);
    for (path, content) in plain {
        assert_eq!(std::fs::read(root.path().join(&path[1..])).unwrap(), content, "{path}");
    }
    assert!(matches!(text(&template, &[vec![b'x'; PLAIN_BYTES]]), Err(Error::TooLarge(_))));
}

/// If less is left, a store whose template used all of it can no longer get a new machine.
#[test]
fn users_have_as_much_room_as_any_release_gave_them() {
    const ROOM: usize = 14_209;
    let sums = ["amd64", "arm64"].map(|arch| (arch, crate::domain::sha256_hex(arch)));
    let source = AgentSource {
        sha256: sums.into(),
        sizes: [("amd64", 12_345_678), ("arm64", 11_234_567)].into(),
        manager: None,
        url_prefix: "https://github.com/cluster-api-provider-etcd/cluster-api-provider-etcd/releases/download/v0.1.0/capi-etcd-agent-linux-".into(),
        members: ["10.1.2.3", "10.4.5.6", "10.7.8.9"].map(|address| address.parse().unwrap()).into(),
    };
    let template = MachineTemplate { files: vec![File { path: "/f".into(), ..File::default() }], ..Default::default() };
    let fits = |size| data(&template, &[vec![b'x'; size]], &config(), &source, &Downloads::default()).is_ok();
    let room = (0..MAX_BYTES).collect::<Vec<_>>().partition_point(|size| fits(*size)) - 1;
    assert!(room >= ROOM, "{room}");
}
