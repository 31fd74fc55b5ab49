-- Times are seconds since 1970. A column that names a record holds it as JSON.

CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);

CREATE TABLE accounts (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE COLLATE NOCASE,
    role TEXT NOT NULL,
    password TEXT,  -- Its Argon2 hash
    created REAL NOT NULL
);

CREATE TABLE secrets (
    digest TEXT PRIMARY KEY,
    kind TEXT NOT NULL,  -- A token, a session or an invitation
    account INTEGER REFERENCES accounts,  -- None for the first administrator's invitation
    expires REAL
);

CREATE TABLE visits (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    uid TEXT NOT NULL,  -- Random. The ids of its reports follow from it.
    scope TEXT NOT NULL,
    patient TEXT NOT NULL,
    folded TEXT NOT NULL,  -- The patient, as `words.folded` gives it
    visit TEXT NOT NULL,
    camera TEXT NOT NULL,  -- This and the next two are its first photograph's.
    month TEXT NOT NULL,
    arrived REAL NOT NULL,
    chance REAL NOT NULL,  -- That it is read if it is cleared
    is_drawn INTEGER NOT NULL,
    version INTEGER NOT NULL DEFAULT 0,  -- Every change raises it.
    changed REAL NOT NULL,
    state TEXT NOT NULL,
    waiting INTEGER NOT NULL DEFAULT 0,  -- Its photographs that are not graded yet
    by_grader TEXT,  -- Verdict
    standing TEXT,  -- Verdict: the one that is reported
    place INTEGER,  -- In the readers' queue
    sent TEXT,  -- The header of the last report that the archive took, as DICOM's JSON
    issuer TEXT NOT NULL DEFAULT ''  -- Of the id, by DICOM tags. A scope may be a folder instead.
);
CREATE INDEX visits_by_patient ON visits (folded);
CREATE INDEX visits_by_camera ON visits (camera, month);
CREATE INDEX visits_in_queue ON visits (place, id) WHERE place IS NOT NULL;

CREATE TABLE photographs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    visit INTEGER NOT NULL REFERENCES visits ON DELETE CASCADE,
    sameness TEXT NOT NULL UNIQUE,  -- A digest of its pixels and of whose it is said to be
    file TEXT NOT NULL,
    camera TEXT NOT NULL,
    arrived REAL NOT NULL,
    result TEXT NOT NULL,  -- Result
    graded REAL,  -- This and the rest are there once it has been looked at.
    is_ungradable INTEGER,
    model TEXT,  -- The card's digest
    adjustment INTEGER REFERENCES adjustments,
    row TEXT,  -- As in grades.csv
    unadjusted TEXT,  -- Examined, and the model's own Answer
    projection BLOB,
    overlay TEXT,
    digest TEXT,  -- From here on, they are the keys by which `screening.groups` finds a group.
    id_key TEXT,
    study_key TEXT,
    person_key TEXT,
    candidates TEXT  -- A list of the keys of the patients whose it may be
);
CREATE INDEX photographs_by_visit ON photographs (visit);
CREATE INDEX photographs_by_camera ON photographs (camera, model);
CREATE INDEX photographs_in_order ON photographs (camera);
CREATE INDEX photographs_by_digest ON photographs (digest) WHERE digest IS NOT NULL;
CREATE INDEX photographs_by_id ON photographs (id_key) WHERE id_key IS NOT NULL;
CREATE INDEX photographs_by_study ON photographs (study_key) WHERE study_key IS NOT NULL;
CREATE INDEX photographs_by_person ON photographs (person_key) WHERE person_key IS NOT NULL;
CREATE INDEX photographs_in_doubt ON photographs (visit, candidates) WHERE candidates IS NOT NULL;

CREATE TABLE backlog (
    photograph INTEGER PRIMARY KEY REFERENCES photographs ON DELETE CASCADE,
    lane TEXT NOT NULL,
    turn INTEGER NOT NULL
);
CREATE INDEX backlog_by_turn ON backlog (turn);
CREATE INDEX backlog_by_lane ON backlog (lane, turn);

CREATE TABLE readings (
    id INTEGER PRIMARY KEY,
    visit INTEGER NOT NULL REFERENCES visits ON DELETE CASCADE,
    verdict TEXT NOT NULL,  -- Verdict
    last_photograph INTEGER NOT NULL DEFAULT 0  -- The newest that the visit had when it was signed
);
CREATE INDEX readings_by_visit ON readings (visit);

CREATE TABLE adjustments (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    camera TEXT NOT NULL,
    model TEXT NOT NULL,
    state TEXT NOT NULL,
    created REAL NOT NULL,
    decision TEXT NOT NULL,  -- Decision
    fit TEXT,  -- A calibration's scale, biases and kernel. Anchoring has none.
    effect TEXT  -- A calibration's cross-validated scores
);

CREATE TABLE dust (
    camera TEXT PRIMARY KEY,
    maps BLOB NOT NULL,  -- A safetensors file, which is empty for a clean camera
    since REAL NOT NULL,  -- When it got its first map, or 0
    last_photograph INTEGER NOT NULL,  -- The newest that was looked at
    num_photographs INTEGER NOT NULL
);

CREATE TABLE audits (
    month TEXT NOT NULL,
    camera TEXT NOT NULL,
    changes INTEGER NOT NULL DEFAULT 1,  -- Since its figures were computed
    figures TEXT,
    PRIMARY KEY (month, camera)
);

CREATE TABLE outbox (
    visit INTEGER PRIMARY KEY REFERENCES visits ON DELETE CASCADE,
    due REAL NOT NULL,
    tries INTEGER NOT NULL DEFAULT 0,
    fault TEXT NOT NULL DEFAULT ''
);
CREATE INDEX outbox_by_due ON outbox (due);

-- Who did what. It knows a visit by its number alone, and so outlives an erasure.
CREATE TABLE events (
    id INTEGER PRIMARY KEY,
    at REAL NOT NULL,
    actor TEXT NOT NULL,
    action TEXT NOT NULL,
    visit INTEGER
);
CREATE INDEX events_by_visit ON events (visit);

-- Files that are being written or erased. The next start deletes any that a crash has left.
CREATE TABLE pending_deletes (file TEXT PRIMARY KEY);

-- Each version of a file that was taken from a watched folder
CREATE TABLE watched (
    stamp TEXT PRIMARY KEY,  -- A digest of its name, size and time of modification
    name TEXT,  -- A digest of its name
    changed INTEGER,  -- Its time of change, in nanoseconds
    content TEXT,  -- A digest of its bytes; empty if a table lists it and it is not there
    is_listed INTEGER,
    photograph INTEGER REFERENCES photographs ON DELETE SET NULL
) WITHOUT ROWID;
CREATE INDEX watched_by_name ON watched (name);
CREATE INDEX watched_by_photograph ON watched (photograph);
CREATE INDEX watched_by_content ON watched (content);
