-- The bytes of each are in a folder beside this database, under its `id`.
CREATE TABLE files (
    id       INTEGER PRIMARY KEY AUTOINCREMENT,
    owner    BLOB NOT NULL,
    file     BLOB NOT NULL,
    size     INTEGER NOT NULL,
    is_whole INTEGER NOT NULL,
    put_at   REAL NOT NULL,
    UNIQUE (owner, file)
);
CREATE INDEX files_by_age ON files (put_at);
