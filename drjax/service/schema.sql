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

-- From `version` on, a visit's columns are computed from its photographs and their readings.
CREATE TABLE visits (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    uid TEXT NOT NULL,  -- Random. The ids of its reports follow from it.
    scope TEXT NOT NULL,
    patient TEXT NOT NULL,
    folded TEXT NOT NULL,  -- The patient, as `words.folded` gives it
    visit TEXT NOT NULL,
    camera TEXT NOT NULL,  -- Its first photograph's
    month TEXT NOT NULL,
    arrived REAL NOT NULL,
    chance REAL NOT NULL,  -- Of being drawn for a reader; 0 until it is first cleared
    is_drawn INTEGER NOT NULL,
    version INTEGER NOT NULL DEFAULT 0,  -- Every change raises it.
    changed REAL NOT NULL,
    waiting INTEGER NOT NULL DEFAULT 0,  -- Its photographs that are not graded yet
    by_grader TEXT,  -- Verdict
    standing TEXT,  -- Verdict: the one that is reported
    place INTEGER,  -- In the readers' queue
    issuer TEXT NOT NULL,  -- Of the id, by DICOM tags. A scope may be a folder instead.
    day TEXT NOT NULL,  -- The one that it is named for, or else that of its arrival
    review TEXT,  -- Review
    is_withdrawn INTEGER NOT NULL DEFAULT 0,  -- All its photographs were withdrawn or moved.
    unseen_eyes TEXT NOT NULL DEFAULT '',  -- Those that need another photograph, between spaces
    report TEXT NOT NULL DEFAULT '',  -- A digest of what its report says
    words TEXT NOT NULL DEFAULT ''  -- What a search looks through
);
CREATE INDEX visits_by_patient ON visits (folded);
CREATE INDEX visits_by_camera ON visits (camera, month);
CREATE INDEX visits_by_month ON visits (month);
CREATE INDEX visits_in_queue ON visits (place, id) WHERE place IS NOT NULL;
CREATE INDEX visits_for_search ON visits (is_withdrawn, id, words);

CREATE TABLE photographs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    visit INTEGER NOT NULL REFERENCES visits ON DELETE CASCADE,
    sameness TEXT NOT NULL UNIQUE,  -- A digest of its pixels and of whose it was said to be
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
    digest TEXT,  -- This and the next four are the keys by which `screening.groups` finds a group.
    id_key TEXT,
    study_key TEXT,
    person_key TEXT,
    candidates TEXT,  -- A list of the keys of the patients whose it may be
    is_withdrawn INTEGER NOT NULL DEFAULT 0,
    flag TEXT NOT NULL DEFAULT '',  -- Why a reader must check whose it is
    correction TEXT,  -- Correction
    size INTEGER NOT NULL DEFAULT 0  -- Its file's bytes, or 0 if that was lost before an upgrade
);
CREATE INDEX photographs_by_visit ON photographs (visit);
CREATE INDEX photographs_by_camera ON photographs (camera, model);
CREATE INDEX photographs_in_order ON photographs (camera);
CREATE INDEX photographs_by_digest ON photographs (digest) WHERE digest IS NOT NULL;
CREATE INDEX photographs_by_id ON photographs (id_key) WHERE id_key IS NOT NULL;
CREATE INDEX photographs_by_study ON photographs (study_key) WHERE study_key IS NOT NULL;
CREATE INDEX photographs_by_person ON photographs (person_key) WHERE person_key IS NOT NULL;
CREATE INDEX photographs_in_doubt ON photographs (visit, candidates) WHERE candidates IS NOT NULL;
CREATE INDEX photographs_corrected ON photographs (visit) WHERE correction IS NOT NULL;

CREATE TABLE backlog (
    photograph INTEGER PRIMARY KEY REFERENCES photographs ON DELETE CASCADE,
    lane TEXT NOT NULL,
    turn INTEGER NOT NULL
);
CREATE INDEX backlog_by_turn ON backlog (turn);
CREATE INDEX backlog_by_lane ON backlog (lane, turn);

-- A reading belongs to the photographs that its reader saw, and goes where they are moved.
CREATE TABLE readings (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    verdict TEXT NOT NULL,  -- Verdict
    pictures TEXT NOT NULL,  -- A list of Picture
    doubts TEXT NOT NULL,  -- A list of the digests of those in spite of which she signed
    is_second INTEGER NOT NULL,
    wants_second INTEGER NOT NULL DEFAULT 0
);

CREATE TABLE seen (
    photograph INTEGER NOT NULL REFERENCES photographs ON DELETE CASCADE,
    reading INTEGER NOT NULL REFERENCES readings ON DELETE CASCADE,
    PRIMARY KEY (photograph, reading)
) WITHOUT ROWID;
CREATE INDEX seen_by_reading ON seen (reading);

CREATE TABLE adjustments (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    camera TEXT NOT NULL,
    model TEXT NOT NULL,
    state TEXT NOT NULL,
    created REAL NOT NULL,
    decision TEXT NOT NULL,  -- Decision
    fit TEXT,  -- A calibration's scale, biases and kernel. Anchoring has none.
    effect TEXT,  -- A calibration's cross-validated scores
    moves TEXT  -- How an anchoring moved the grades from which it was measured
);

CREATE TABLE dust (
    camera TEXT PRIMARY KEY,
    maps BLOB NOT NULL,  -- A safetensors file, which is empty for a clean camera
    since REAL NOT NULL,  -- When it got its first map, or 0
    last_photograph INTEGER NOT NULL,  -- The newest that was looked at
    num_photographs INTEGER NOT NULL
);

-- An empty month or camera stands for all.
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

-- Each report that the archive may have. Its row is committed before it is sent.
CREATE TABLE reports (
    id INTEGER PRIMARY KEY,
    visit INTEGER NOT NULL REFERENCES visits ON DELETE CASCADE,
    version INTEGER NOT NULL,  -- The visit's
    digest TEXT NOT NULL,  -- As `visits.report`
    header TEXT,  -- As DICOM's JSON; none for whatever was sent after a backup was made
    is_taken INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX reports_by_visit ON reports (visit);

-- A referral or a retake is open while its `gravity` is above that at which it was ticked off.
CREATE TABLE follow_ups (
    visit INTEGER NOT NULL REFERENCES visits ON DELETE CASCADE,
    kind TEXT NOT NULL,
    gravity INTEGER NOT NULL,  -- 0 once it is not needed
    due TEXT NOT NULL,  -- A day
    done_gravity INTEGER NOT NULL DEFAULT 0,
    done_at REAL,
    done_by TEXT,
    note TEXT NOT NULL DEFAULT '',
    PRIMARY KEY (visit, kind)
);
CREATE INDEX follow_ups_open ON follow_ups (kind, due, visit) WHERE gravity > done_gravity;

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

-- Digests by which an erased patient's watched files are known wherever they are moved
CREATE TABLE erased (digest TEXT PRIMARY KEY) WITHOUT ROWID;
