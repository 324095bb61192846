use futures::stream;
use jiff::{SignedDuration, Timestamp};
use object_store::ObjectStoreExt;

use super::{
    codec::tests::{snapshot, unpacked},
    leader::next_tick,
    *,
};
use crate::{
    agent::Error,
    domain::{ClusterId, EtcdVersion},
    protocol::{BackupReason, BackupRequest, Manifest},
};

pub fn config(instance: &str) -> Backups {
    Backups {
        url: "s3://b/etcd".into(),
        options: <_>::default(),
        recipients: vec![],
        schedule: Some("0 * * * *".into()),
        log_interval: None,
        keep: 1,
        max_age: None,
        daily: 0,
        weekly: 0,
        pins: vec![],
        cluster: "default/prod".into(),
        instance: instance.into(),
        requests: vec![],
    }
}

pub fn at(hour: i64) -> Timestamp {
    Timestamp::from_second(hour * 3600).unwrap()
}

fn request(id: &str, reason: BackupReason) -> BackupRequest {
    BackupRequest { id: id.into(), reason }
}

pub fn draft(instance: &str, epoch: u64, hour: i64, request: Option<&BackupRequest>) -> Manifest {
    Manifest {
        format: catalog::FORMAT,
        file: catalog::name(&config(instance), epoch, at(hour), request),
        reason: request.map_or(BackupReason::Scheduled, |request| request.reason),
        time: at(hour),
        revision: 1,
        at_most: None,
        crc32c: None,
        epoch,
        etcd_version: EtcdVersion::new(6, 17),
        cluster: "default/prod".into(),
        instance: instance.into(),
        cluster_id: ClusterId(1),
        bytes: 0,
        snapshot_bytes: 0,
        encrypted: false,
        recipients: Vec::new(),
    }
}

pub async fn add(folder: &Folder, draft: Manifest) -> Manifest {
    upload::store(folder, stream::iter([Ok(snapshot(1))]), &[], draft).await.unwrap()
}

async fn put(folder: &Folder, name: &str, content: Vec<u8>) {
    folder.store.put(&folder.path_of(name).unwrap(), content.into()).await.unwrap();
}

async fn listed(folder: &Folder) -> Catalog {
    let mut catalog = Catalog::default();
    catalog.refresh(folder).await.unwrap();
    catalog
}

fn objects(manifests: &[&Manifest]) -> Vec<String> {
    manifests.iter().flat_map(|m| [manifest_name(&m.file), m.file.clone()]).collect()
}

#[tokio::test]
async fn a_snapshot_of_several_parts_comes_back_as_it_was() {
    let (folder, plain) = (Folder::in_memory(), snapshot(22_000));
    let chunks = stream::iter(plain.chunks(32 << 10).map(|chunk| Ok(chunk.to_vec())));
    let manifest = upload::store(&folder, chunks, &[], draft("a", 0, 1, None)).await.unwrap();
    assert_eq!(manifest.file, "0000000000-19700101T010000.000Z-a-scheduled.db.zst");
    assert_eq!(manifest.snapshot_bytes, plain.len() as u64);
    assert!(listed(&folder).await.holds(&manifest));
    let stored = folder.read(&manifest.file).await.unwrap().unwrap();
    assert!(unpacked(&stored, None).unwrap() == plain);
}

#[tokio::test]
async fn a_snapshot_that_is_cut_or_fails_leaves_nothing() {
    let folder = Folder::in_memory();
    let cut = || Ok(snapshot(4)[..1024].to_vec());
    for chunks in [vec![cut()], vec![cut(), Err(Error::Etcd("gone".into()))]] {
        upload::store(&folder, stream::iter(chunks), &[], draft("a", 0, 1, None)).await.unwrap_err();
    }
    let left = folder.store.list_with_delimiter(Some(&folder.prefix)).await.unwrap();
    assert_eq!(left.objects, []);
}

#[tokio::test]
async fn the_latest_is_never_of_an_old_epoch_or_from_before_a_restore() {
    let (folder, before) = (Folder::in_memory(), request("r", BackupReason::BeforeRestore));
    let latest = add(&folder, draft("a", 7, 2, None)).await;
    add(&folder, draft("a", 0, 5, None)).await;
    let answer = add(&folder, draft("a", 7, 6, Some(&before))).await;
    let other = add(&folder, draft("b", 9, 4, None)).await;
    let catalog = listed(&folder).await;
    assert_eq!(catalog.latest("a"), Some(&latest));
    assert_eq!(catalog.latest_to_restore(Some("a"), &[]), Ok(Some(&latest)));
    assert_eq!(catalog.latest_to_restore(Some("b"), &[]), Ok(Some(&other)));
    assert_eq!(catalog.last_epoch("a"), Some(7));
    assert_eq!(catalog.answer("a", &before), Some(&answer));
    assert_eq!(catalog.answer("a", &request("s", BackupReason::BeforeRestore)), None);
}

#[tokio::test]
async fn scheduled_and_other_backups_are_counted_apart_and_the_latest_never_expires() {
    let (folder, asked) = (Folder::in_memory(), request("r", BackupReason::Requested));
    let requested = add(&folder, draft("a", 0, 1, Some(&asked))).await;
    let older = add(&folder, draft("a", 0, 2, None)).await;
    add(&folder, draft("a", 0, 3, None)).await;
    add(&folder, draft("b", 0, 0, None)).await;
    let catalog = listed(&folder).await;
    assert_eq!(catalog.expired(&config("a"), at(9)), objects(&[&older]));
    let aged = Backups { keep: 9, max_age: Some(SignedDuration::from_hours(1)), ..config("a") };
    assert_eq!(catalog.expired(&aged, at(9)), objects(&[&older, &requested]));
    let open = Backups { requests: vec![asked], ..aged };
    assert_eq!(catalog.expired(&open, at(9)), objects(&[&older]));
}

#[tokio::test]
async fn a_damaged_backup_displaces_no_good_one_and_is_not_passed_over_by_a_restore() {
    let folder = Folder::in_memory();
    let good = add(&folder, draft("a", 0, 1, None)).await;
    let damaged = add(&folder, draft("a", 0, 2, None)).await;
    put(&folder, &damaged.file, vec![0]).await;
    let catalog = listed(&folder).await;
    assert_eq!(catalog.latest("a"), Some(&good));
    assert!(catalog.expired(&config("a"), at(9)).is_empty());
    assert_eq!(catalog.latest_to_restore(Some("a"), &[]), Ok(Some(&damaged)));
}

#[tokio::test]
async fn of_what_is_not_a_known_backup_only_our_own_old_orphans_expire() {
    let folder = Folder::in_memory();
    add(&folder, Manifest { format: 2, ..draft("a", 3, 1, None) }).await;
    let orphan = draft("a", 0, 2, None).file;
    for name in [orphan.as_str(), &draft("b", 0, 2, None).file, "mine.db.zst", "notes.json"] {
        put(&folder, name, vec![0]).await;
    }
    let (catalog, now) = (listed(&folder).await, Timestamp::now());
    assert!(catalog.expired(&config("a"), now).is_empty());
    assert_eq!(catalog.expired(&config("a"), now + SignedDuration::from_hours(25)), [orphan]);
    assert_eq!((catalog.latest("a"), catalog.last_epoch("a")), (None, Some(3)));
}

#[test]
fn a_backup_is_due_at_the_tick_after_the_latest_and_at_once_in_a_new_epoch() {
    let latest = draft("a", 0, 1, None);
    assert_eq!(next_tick(&config("a"), 0, Some(&latest)).unwrap(), Some(at(2)));
    assert_eq!(next_tick(&config("a"), 1, Some(&latest)).unwrap(), Some(Timestamp::MIN));
    assert_eq!(next_tick(&Backups { schedule: None, ..config("a") }, 0, None).unwrap(), None);
}

#[tokio::test]
async fn a_folder_stands_for_a_backup_only_if_one_store_can_be_meant() {
    let (folder, prod) = (Folder::in_memory(), ["default/prod".to_owned()]);
    add(&folder, Manifest { cluster: "default/staging".into(), ..draft("s", 0, 9, None) }).await;
    assert!(
        listed(&folder).await.latest_to_restore(None, &prod).unwrap_err().contains("is of EtcdCluster default/staging")
    );
    let full = add(&folder, draft("a", 0, 1, None)).await;
    assert_eq!(listed(&folder).await.latest_to_restore(None, &prod), Ok(Some(&full)));
    let empty = add(&folder, draft("b", 0, 2, None)).await;
    let refusal = listed(&folder).await.latest_to_restore(None, &prod).unwrap_err();
    assert!(refusal.contains("2 stores") && refusal.contains(&full.file) && refusal.contains(&empty.file), "{refusal}");
}

#[tokio::test]
async fn older_backups_are_thinned_out_and_a_pinned_one_outlasts_any_limit() {
    let (folder, mut all) = (Folder::in_memory(), Vec::new());
    for hour in (0..21 * 24).step_by(12) {
        all.push(add(&folder, draft("a", 0, hour, None)).await);
    }
    let catalog = listed(&folder).await;
    let left = |config: Backups| {
        let expired = catalog.expired(&config, at(21 * 24));
        all.iter().filter(|m| !expired.contains(&m.file)).map(|m| m.time.as_second() / 3600 / 12).collect::<Vec<_>>()
    };
    assert_eq!(left(Backups { keep: 2, daily: 3, weekly: 3, ..config("a") }), [13, 27, 37, 39, 40, 41]);
    let (pins, max_age) = (vec![Backups::pin(&all[0].file)], Some(SignedDuration::from_hours(1)));
    assert_eq!(left(Backups { weekly: 3, pins, max_age, ..config("a") }), [0, 41]);
}

#[tokio::test]
async fn a_foreign_name_that_cannot_be_parsed_hides_neither_backups_nor_logs() {
    const NAMES: [&str; 3] = ["etcd/2027.db", "etcd/log-1/", "etcd/notes\t.txt"];
    let list = async |uri: axum::http::Uri| {
        let query = form_urlencoded::parse(uri.query().unwrap().as_bytes());
        let prefix = query.into_owned().find(|(name, _)| name == "prefix").unwrap().1;
        let entries = NAMES.iter().filter(|name| name.starts_with(&prefix)).map(|name| match name.ends_with('/') {
            true => format!("<CommonPrefixes><Prefix>{name}</Prefix></CommonPrefixes>"),
            false => format!(
                "<Contents><Key>{name}</Key><Size>1</Size><LastModified>2027-01-01T00:00:00Z</LastModified></Contents>"
            ),
        });
        format!("<ListBucketResult>{}</ListBucketResult>", entries.collect::<String>())
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async move { axum::serve(listener, axum::Router::new().fallback(list)).await });
    let options = [
        ("AWS_ACCESS_KEY_ID", "id"),
        ("AWS_SECRET_ACCESS_KEY", "key"),
        ("AWS_REGION", "here"),
        ("AWS_ENDPOINT_URL", &endpoint),
    ];
    let options = options.map(|(name, value)| (name.to_owned(), crate::domain::Redacted::new(value)));
    let folder = Folder::open("s3://b/etcd", &options.into()).await.unwrap();
    assert!(folder.store.list_with_delimiter(Some(&"etcd".into())).await.is_err(), "the library takes that name");
    assert_eq!(
        folder.list().await.unwrap().iter().map(|found| found.location.as_ref()).collect::<Vec<_>>(),
        [NAMES[0]]
    );
    assert_eq!(folder.subfolders().await.unwrap(), ["log-1"]);
}
