//! The store's file: its version, and readers beside a writer.

use std::path::Path;

use serde_json::json;
use tracemill_store::{Error, IngestOptions, Query, SampleQuery, Scope, Store, read};

use crate::support::{Rig, rows};

#[test]
fn a_newer_or_foreign_file_is_refused_untouched() {
    let rig = Rig::new();
    let [newer, foreign] = ["newer.db", "foreign.db"].map(|name| rig.dir.path().join(name));
    drop(Store::create(&newer).unwrap());
    rusqlite::Connection::open(&newer).unwrap().pragma_update(None, "user_version", 99).unwrap();
    rusqlite::Connection::open(&foreign).unwrap().execute_batch("CREATE TABLE t (x)").unwrap();
    for (path, is_newer) in
        [(newer, true), (foreign, false), (rig.write("notes.txt", "Not a database, but long enough."), false)]
    {
        let before = fs_err::read(&path).unwrap();
        for open in [Store::create, Store::open, Store::open_read_only] {
            let error = open(&path).err();
            assert!(
                matches!(
                    (&error, is_newer),
                    (Some(Error::Newer { found: 99, .. }), true) | (Some(Error::NotAStore(_)), false)
                ),
                "{error:?}"
            );
        }
        assert!(before == fs_err::read(&path).unwrap(), "{path:?} changed");
    }
    assert!(matches!(Store::open_read_only(&rig.dir.path().join("none.db")), Err(Error::NoStore(_))));
    assert_eq!(rig.dir.path().read_dir().unwrap().count(), 3);
}

#[test]
fn a_reader_sees_none_of_an_ingest_until_it_ends() {
    let rig = Rig::new();
    let db = rig.dir.path().join("results.db");
    let (mut writer, mut reader) = (Store::create(&db).unwrap(), Store::open_read_only(&db).unwrap());
    let batch =
        || read(&[rig.write("rows.json", json!(rows(&[1, 2])).to_string())], &IngestOptions::default()).unwrap();
    let count = |store: &Store| store.points(&Query::default()).unwrap().len();
    for (keep, after) in [(false, 0), (true, 2)] {
        let while_writing = |_: &_| {
            assert_eq!([count(&reader), count(&Store::open_read_only(&db).unwrap())], [0, 0]);
            keep
        };
        writer.ingest_if(batch(), while_writing).unwrap();
        assert_eq!(count(&reader), after);
    }
    assert!(reader.ingest(batch()).is_err());
}

/// The fixture holds made-up rows, a sweep with an eval, a purge and a simulated run. It must never be made again.
#[test]
fn a_store_of_the_first_schema_opens_and_keeps_its_ids() {
    let mut rig = Rig::new();
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/version-1.db");
    rig.store = Store::open(&rig.write("copy.db", fs_err::read(fixture).unwrap())).unwrap();
    assert_eq!(
        [rig.shown(Scope::Runs(vec!["sweep".into()])), rig.shown(Scope::Purged)],
        ["sweep:1 sweep:2", "withdrawn:4"]
    );
    assert_eq!(rig.add("sweep", 1, &rows(&[1, 2])).points.unchanged, 2);
    assert_eq!(rig.store.sweep("sweep").unwrap().planned[1].job.reason.as_deref(), Some("out of memory"));
    let eval = rig.store.evals(&Query::default()).unwrap().remove(0);
    assert_eq!(
        rig.store.eval_samples(eval.id, SampleQuery { only_failed: false, offset: 0, limit: 9 }).unwrap()[0].target,
        "2"
    );
    let simulated = rig.points(Scope::Latest).into_iter().find(|point| point.simulated).unwrap();
    let detail = rig.store.detail(simulated.id).unwrap().unwrap();
    assert!(detail.timeline.is_some() && detail.server.is_some() && simulated.quality.requests.is_some());
    assert!(rig.store.provenance(simulated.id).unwrap().contains_key("corpus"));
    assert_eq!((rig.store.prices().unwrap().tiers, rig.store.purges().unwrap().len()), (vec!["spot".to_owned()], 1));
}
