-- `signed` is null once it is withdrawn.
CREATE TABLE listings (
    n          INTEGER PRIMARY KEY AUTOINCREMENT,
    id         BLOB NOT NULL UNIQUE,
    author     BLOB NOT NULL,
    expires_at REAL NOT NULL,
    signed     BLOB
);
CREATE INDEX listings_by_author ON listings (author);
CREATE INDEX listings_by_age ON listings (expires_at);

-- `tags` has one word for its kind, and one for each skill.
CREATE VIRTUAL TABLE directory USING fts5 (
    title, skills, about, tags, tokenize = 'porter unicode61 remove_diacritics 2'
);

CREATE TRIGGER unlist_withdrawn AFTER UPDATE OF signed ON listings BEGIN
    DELETE FROM directory WHERE rowid = OLD.n;
END;

CREATE TRIGGER unlist_expired AFTER DELETE ON listings BEGIN
    DELETE FROM directory WHERE rowid = OLD.n;
END;
