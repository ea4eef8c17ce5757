//! Opening a store, and the version of its schema.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};

use crate::error::{Error, Result};

/// Each step takes the schema from the version that is its index to the next. A released step never changes.
const MIGRATIONS: [&str; 1] = [include_str!("schema-1.sql")];
const VERSION: i64 = MIGRATIONS.len() as i64;
/// `TMIL`, in the header field that tells one program's SQLite files from another's.
const APPLICATION_ID: i64 = 0x544d_494c;
/// How long a writer waits for another. Files are read before the lock is taken, so none holds it for long.
const WRITER_PATIENCE: Duration = Duration::from_secs(120);

/// One connection. Each method sees the store as it was at one instant, and changes all of it or none.
pub struct Store {
    connection: Connection,
}

impl Store {
    /// Opens a store for writing, and makes it if there is none.
    pub fn create(path: &Path) -> Result<Self> {
        if let Some(folder) = path.parent() {
            fs_err::create_dir_all(folder).map_err(|error| unopenable(path, error))?;
        }
        let (connection, version) = connect(path, OpenFlags::SQLITE_OPEN_CREATE)?;
        Self::migrated(connection, version, path)
    }

    /// Opens a store that exists, for writing.
    pub fn open(path: &Path) -> Result<Self> {
        let (connection, version) = connect_to_existing(path)?;
        Self::migrated(connection, version, path)
    }

    /// Opens a store that exists. It follows later ingests, and is never blocked by one.
    pub fn open_read_only(path: &Path) -> Result<Self> {
        let store = Self::open(path)?;
        store.connection.pragma_update(None, "query_only", true)?;
        Ok(store)
    }

    pub fn in_memory() -> Result<Self> {
        Self::migrated(Connection::open_in_memory()?, 0, Path::new(":memory:"))
    }

    fn migrated(mut connection: Connection, version: i64, path: &Path) -> Result<Self> {
        connection.set_prepared_statement_cache_capacity(64);
        if version < VERSION {
            use_write_ahead_log(&connection)?;
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            // Another process may have been quicker.
            let version = check_version(&transaction, path)?;
            MIGRATIONS.iter().skip(version as usize).try_for_each(|step| transaction.execute_batch(step))?;
            transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
            transaction.pragma_update(None, "user_version", VERSION)?;
            transaction.commit()?;
        }
        Ok(Self { connection })
    }

    pub(super) fn read<T>(&self, query: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        query(&*self.connection.unchecked_transaction()?)
    }

    /// Commits if `change` succeeds and `keep` then agrees.
    pub(super) fn write_if<T>(
        &mut self,
        change: impl FnOnce(&Connection) -> Result<T>,
        keep: impl FnOnce(&T) -> bool,
    ) -> Result<T> {
        // In KiB. A reader is quicker with the small default, since it needs most pages only once.
        self.connection.pragma_update(None, "cache_size", -131_072)?;
        let transaction = self.connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let outcome = change(&transaction)?;
        if keep(&outcome) {
            transaction.commit()?;
        }
        Ok(outcome)
    }

    pub(super) fn write<T>(&mut self, change: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        self.write_if(change, |_| true)
    }
}

/// Whether the path is a store, or any other file of SQLite.
pub fn is_database(path: &Path) -> bool {
    let mut header = [0; 16];
    path.is_file()
        && std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut header)).is_ok()
        && header == *b"SQLite format 3\0"
}

/// This switch does not wait for a lock as other statements do.
fn use_write_ahead_log(connection: &Connection) -> Result<()> {
    for _ in 0..200 {
        match connection.pragma_update(None, "journal_mode", "wal").map_err(Error::from) {
            Err(Error::Busy) => std::thread::sleep(Duration::from_millis(25)),
            outcome => return outcome,
        }
    }
    Err(Error::Busy)
}

fn connect_to_existing(path: &Path) -> Result<(Connection, i64)> {
    match path.exists().then(|| connect(path, OpenFlags::empty())).transpose()? {
        None | Some((_, 0)) => Err(Error::NoStore(path.to_owned())),
        Some(connected) => Ok(connected),
    }
}

fn connect(path: &Path, flags: OpenFlags) -> Result<(Connection, i64)> {
    if path.exists() && !path.is_file() {
        return Err(Error::NotAStore(path.to_owned()));
    }
    // An absolute path is never taken for a URI or for `:memory:`.
    let absolute = std::path::absolute(path).map_err(|error| unopenable(path, error))?;
    let has_log = log_path(&absolute).exists();
    let flags = flags | OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let mut connection = Connection::open_with_flags(&absolute, flags).map_err(|error| unopenable(path, error))?;
    connection.busy_timeout(WRITER_PATIENCE)?;
    let first_read = connection.pragma_query_value(None, "user_version", |row| row.get::<_, i64>(0));
    match first_read.err().and_then(|error| error.sqlite_error_code()) {
        Some(ErrorCode::NotADatabase) => return Err(Error::NotAStore(path.to_owned())),
        // In a folder that cannot be written, SQLite cannot make the log's index. Without a log it needs none.
        Some(ErrorCode::CannotOpen | ErrorCode::ReadOnly) if !has_log => connection = open_immutable(&absolute)?,
        _ => {}
    }
    let version = check_version(&connection, path);
    if version.is_err() && has_log {
        // Closing would otherwise fold the log into a file that is not ours to change.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    }
    Ok((connection, version?))
}

fn open_immutable(absolute: &Path) -> Result<Connection> {
    let escaped: String = absolute.as_os_str().as_encoded_bytes().iter().map(|byte| format!("%{byte:02x}")).collect();
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
    Connection::open_with_flags(format!("file:{escaped}?immutable=1"), flags).map_err(|e| unopenable(absolute, e))
}

/// Returns 0 for an empty database.
fn check_version(connection: &Connection, path: &Path) -> Result<i64> {
    let sql = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
        FROM pragma_application_id, pragma_user_version";
    match connection.query_row(sql, [], |row| <(i64, i64, i64)>::try_from(row))? {
        (0, 0, 0) => Ok(0),
        (APPLICATION_ID, found @ 1..=VERSION, _) => Ok(found),
        (APPLICATION_ID, found, _) if found > VERSION => {
            Err(Error::Newer { path: path.to_owned(), found, known: VERSION })
        }
        _ => Err(Error::NotAStore(path.to_owned())),
    }
}

fn log_path(path: &Path) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push("-wal");
    name.into()
}

fn unopenable(path: &Path, cause: impl ToString) -> Error {
    Error::Unopenable { path: path.to_owned(), cause: cause.to_string() }
}
