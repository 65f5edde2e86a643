-- Processes of earlier formats may still have the home open, so this only adds what they can ignore.

-- Inboxes with a name. `folder` is NULL for one that only RECADO_PROJECT has named.
CREATE TABLE projects (
    id     INTEGER PRIMARY KEY,
    name   TEXT NOT NULL UNIQUE,
    folder TEXT UNIQUE
);

-- Friends who may address a project. With `is_only`, no other project sees their mail.
CREATE TABLE project_shares (
    peer    INTEGER NOT NULL,
    project INTEGER NOT NULL,
    is_only INTEGER NOT NULL,
    is_told INTEGER NOT NULL,
    PRIMARY KEY (peer, project)
) WITHOUT ROWID;

-- Processes that read for a project, by their locks. One that RECADO_PROJECT has named also notes
-- its host's process and its folder, since that host's hooks may not see the variable.
CREATE TABLE project_readers (
    lock    TEXT PRIMARY KEY,
    project INTEGER NOT NULL,
    process INTEGER,
    folder  TEXT
) WITHOUT ROWID;

CREATE TABLE session_projects (
    session TEXT PRIMARY KEY,
    project INTEGER NOT NULL,
    folder  TEXT
) WITHOUT ROWID;

-- Each project's part of the `turns` of a conversation.
CREATE TABLE project_turns (
    peer    INTEGER NOT NULL,
    project INTEGER NOT NULL,
    turns   INTEGER NOT NULL,
    PRIMARY KEY (peer, project)
) WITHOUT ROWID;

-- Set on the peer that stands for one of our own projects as a sender. Its state stays 'removed',
-- so that nothing ever tries to deliver to it.
ALTER TABLE peers ADD COLUMN own_project INTEGER;
CREATE UNIQUE INDEX own_projects ON peers (own_project) WHERE own_project IS NOT NULL;

-- The project that wrote a message, or that it is for. 0 and NULL are the common inbox.
ALTER TABLE messages ADD COLUMN project INTEGER;
-- For a reply: the id of the message that began its thread.
ALTER TABLE messages ADD COLUMN thread BLOB;
CREATE INDEX threads ON messages (thread) WHERE thread IS NOT NULL;
-- Texts that an earlier release has stored, and that have the key `reply_to`, `asks` or `project`.
CREATE INDEX unthreaded ON messages (n) WHERE project IS NULL AND kind = 'text'
    AND (instr(body, x'a87265706c795f746f') OR instr(body, x'a461736b73')
        OR instr(body, x'a770726f6a656374'));
CREATE INDEX project_lists ON messages (peer) WHERE kind = 'projects' AND NOT outgoing;

-- Questions that have no reply. `talk` is 0 between our own projects, and `asker` is 0 for ours.
CREATE TABLE questions (
    n     INTEGER PRIMARY KEY,
    id    BLOB NOT NULL,
    talk  INTEGER NOT NULL,
    asker INTEGER NOT NULL
);
CREATE INDEX questions_by_id ON questions (id);

-- Replies that an MCP server has just handed out. `session` is set if a subagent of it took them.
CREATE TABLE handed (
    n       INTEGER PRIMARY KEY,
    project INTEGER NOT NULL,
    at      REAL NOT NULL,
    session TEXT
);

-- The message by which an invitation to a room is in the inbox.
CREATE TABLE invitation_mail (
    room INTEGER PRIMARY KEY,
    n    INTEGER NOT NULL
);

-- A room's earlier messages, ready for an invitee who has yet to join.
CREATE TABLE guest_history (
    room INTEGER NOT NULL,
    peer INTEGER NOT NULL,
    item BLOB NOT NULL
);
