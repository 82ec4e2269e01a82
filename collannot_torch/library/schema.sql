-- Format 2 of the index. docs/file-formats.md describes it. Paths are bytes, since a file's name need not be text.

-- A recording, or one track of an album that is one file. A song from format 1 has no identity until a scan meets it.
CREATE TABLE songs (id INTEGER PRIMARY KEY, identity BLOB UNIQUE, duration REAL);

-- A file as it was when it was last read, or one track of it. Track 0 is the whole file. The tags are the owner's.
CREATE TABLE files (
    id INTEGER PRIMARY KEY, path BLOB NOT NULL, size INTEGER NOT NULL, modified_ns INTEGER NOT NULL,
    changed_ns INTEGER NOT NULL, sheet INTEGER NOT NULL DEFAULT 0, song INTEGER NOT NULL,
    track INTEGER NOT NULL DEFAULT 0, start REAL, end REAL, missing INTEGER NOT NULL DEFAULT FALSE,
    title TEXT, artist TEXT, album TEXT, album_artist TEXT, year INTEGER, genre TEXT, mood TEXT, bpm REAL, key TEXT,
    UNIQUE (path, track)
);
CREATE INDEX files_by_song ON files (song, missing);

-- The SHA-256 of whole files, by which format 1 knew the songs that have no identity yet.
CREATE TABLE contents (digest BLOB PRIMARY KEY, size INTEGER NOT NULL, song INTEGER NOT NULL) WITHOUT ROWID;
CREATE INDEX contents_by_size ON contents (size);
CREATE INDEX contents_by_song ON contents (song);

-- One feature set's streams for a song. `heard` is the number of seconds that were listened to, or NULL for all.
CREATE TABLE recipes (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE);
CREATE TABLE summaries (
    song INTEGER NOT NULL, recipe INTEGER NOT NULL, heard REAL, streams BLOB NOT NULL, UNIQUE (song, recipe)
);

-- `used` rises with each model that tags, so of two that had one path, the greater has replaced the other.
CREATE TABLE models (
    id INTEGER PRIMARY KEY, identity TEXT NOT NULL UNIQUE, path BLOB NOT NULL, vocabulary TEXT NOT NULL,
    modified_ns INTEGER, used INTEGER NOT NULL
);

-- `scores` and `targets` are little-endian float32 and `chosen` is one bit for each label, in the vocabulary's order.
CREATE TABLE results (
    model INTEGER NOT NULL, song INTEGER NOT NULL, duration REAL, bpm REAL, key TEXT,
    chosen BLOB NOT NULL, targets BLOB NOT NULL, scores BLOB NOT NULL,
    UNIQUE (model, song)
);

CREATE TABLE settings (name TEXT PRIMARY KEY, value) WITHOUT ROWID;

-- The owner's answers, as JSON, from which a result was inferred. A result without a row here had none.
CREATE TABLE evidence (model INTEGER, song INTEGER, known TEXT NOT NULL, PRIMARY KEY (model, song)) WITHOUT ROWID;
CREATE TRIGGER evidence_of_results AFTER DELETE ON results
    BEGIN DELETE FROM evidence WHERE (model, song) = (old.model, old.song); END;

-- For `similar`: principal axes that were fitted when some features were stored for `songs` songs, and the songs'
-- places on them. Page p has 128 signed bytes for each id from 512 p on. Both are made again when missing.
CREATE TABLE spaces (
    id INTEGER PRIMARY KEY AUTOINCREMENT, features TEXT NOT NULL UNIQUE, songs INTEGER NOT NULL, axes BLOB NOT NULL
);
CREATE TABLE vectors (space INTEGER NOT NULL, page INTEGER NOT NULL, vectors BLOB NOT NULL, UNIQUE (space, page));
