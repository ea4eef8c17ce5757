-- Columns named `json` hold the JSON of one Rust type, which is named beside them.

CREATE TABLE runs (
    key INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    official INTEGER NOT NULL,
    -- The next three, and then the key, order runs from the oldest to the newest.
    date TEXT NOT NULL,
    time_us INTEGER NOT NULL,
    number INTEGER NOT NULL,
    last_attempt INTEGER NOT NULL,
    json TEXT NOT NULL -- Run
) STRICT;

CREATE TABLE deployments (key INTEGER PRIMARY KEY, json TEXT NOT NULL UNIQUE /* Deployment */) STRICT;
CREATE TABLE curves (key INTEGER PRIMARY KEY, json TEXT NOT NULL UNIQUE /* Curve */) STRICT;
CREATE TABLE metric_names (key INTEGER PRIMARY KEY, json TEXT NOT NULL UNIQUE /* sorted names */) STRICT;

-- The part of one curve that one attempt of a run measured.
CREATE TABLE segments (
    key INTEGER PRIMARY KEY,
    curve INTEGER NOT NULL REFERENCES curves,
    run INTEGER NOT NULL REFERENCES runs,
    attempt INTEGER NOT NULL,
    -- Copies of the run's, by which the newest segment of a curve is found without a look at its history.
    official INTEGER NOT NULL,
    date TEXT NOT NULL,
    time_us INTEGER NOT NULL,
    number INTEGER NOT NULL,
    UNIQUE (run, attempt, curve)
) STRICT;
CREATE INDEX segments_in_order ON segments (curve, official, date, time_us, number, run);
CREATE TRIGGER segments_follow_their_run AFTER UPDATE OF official, date, time_us, number ON runs BEGIN
    UPDATE segments SET (official, date, time_us, number) = (new.official, new.date, new.time_us, new.number)
    WHERE run = new.key;
END;

CREATE TABLE points (
    key INTEGER PRIMARY KEY,
    id INTEGER NOT NULL UNIQUE,
    segment INTEGER NOT NULL REFERENCES segments,
    deployment INTEGER NOT NULL REFERENCES deployments,
    concurrency INTEGER NOT NULL,
    image TEXT,
    recipe_fingerprint TEXT,
    metric_names INTEGER NOT NULL REFERENCES metric_names,
    metric_values BLOB NOT NULL, -- one little-endian double for each name
    quality TEXT, -- Quality
    has_detail INTEGER NOT NULL,
    job TEXT
) STRICT;
CREATE INDEX points_by_segment ON points (segment);

-- What only a point's own page shows.
CREATE TABLE point_pages (
    point INTEGER PRIMARY KEY REFERENCES points,
    provenance TEXT NOT NULL,
    detail BLOB -- Detail, gzipped
) STRICT;

CREATE TABLE evals (
    key INTEGER PRIMARY KEY,
    id INTEGER NOT NULL UNIQUE,
    run INTEGER NOT NULL REFERENCES runs,
    date TEXT,
    json TEXT NOT NULL -- Scores
) STRICT;
CREATE INDEX evals_by_run ON evals (run);

CREATE TABLE eval_samples (
    eval INTEGER NOT NULL REFERENCES evals,
    doc_id INTEGER NOT NULL,
    passed INTEGER,
    prompt TEXT NOT NULL,
    target TEXT NOT NULL,
    response TEXT NOT NULL,
    answer TEXT NOT NULL,
    PRIMARY KEY (eval, doc_id)
) STRICT;

CREATE TABLE jobs (run INTEGER PRIMARY KEY REFERENCES runs, json TEXT NOT NULL /* a list of Job */) STRICT;

CREATE TABLE job_counts (
    run INTEGER NOT NULL REFERENCES runs,
    hardware TEXT NOT NULL,
    succeeded INTEGER NOT NULL,
    total INTEGER NOT NULL,
    PRIMARY KEY (run, hardware)
) STRICT;

CREATE TABLE published_job_counts (
    date TEXT NOT NULL,
    hardware TEXT NOT NULL,
    succeeded INTEGER NOT NULL,
    total INTEGER NOT NULL,
    PRIMARY KEY (date, hardware)
) STRICT;

CREATE TABLE listings (json TEXT PRIMARY KEY /* Listing */) STRICT;

-- A purge deletes nothing. It covers a run, one attempt of it, or one of its points or evals.
CREATE TABLE purges (
    key INTEGER PRIMARY KEY,
    run INTEGER NOT NULL REFERENCES runs,
    attempt INTEGER,
    item INTEGER,
    reason TEXT NOT NULL,
    purged_at TEXT NOT NULL,
    restored_at TEXT,
    follows INTEGER REFERENCES purges -- the purge of the same measurement in another run, with which it ends
) STRICT;

CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL) STRICT;
