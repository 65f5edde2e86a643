"""The bridge's limits, each with its reason. Times are in seconds."""

from recado.limits import CALLS_RUNNING, KIB, MIB, MINUTE, TEXT_BYTES

JSON_BYTES = TEXT_BYTES - 8 * KIB  # of a request, a response or an event; the rest is our wrapping
HTTP_BYTES = 8 * MIB  # of the same as it is read, where escapes and indentation make it longer
ID_CHARS = 256  # of a task's or a context's id, which is stored
SUMMARY_CHARS = 2000  # of a description or a progress report; it has to fit in a tool result
EXTENSIONS_CHARS = 2000  # of the header A2A-Extensions; servers refuse long headers

READ_WAIT = 30  # for which a read waits for events, holding one of the friend's running tasks
LINK_PATIENCE = 10 * MINUTE  # for which a call that has begun outlives a cut link
BUFFER_BYTES = 4 * MIB  # of one stream's unread events; then the agent waits for the reader
KEEP_ALIVE = 2  # between comments on a silent stream; httpx gives up after 5 by default

SHORT_CALLS = 4  # at once from one endpoint, so that a cancel never waits behind streams
LONG_CALLS = CALLS_RUNNING - SHORT_CALLS  # messages and streams, likewise; the rest wait their turn
OPEN_CALLS = 2 * CALLS_RUNNING  # of either kind, for each friend; some are only waiting to close

PAGE_SIZE = 50  # of a list that names none, as A2A has it
LARGEST_PAGE = 100  # likewise
LIST_PAGES = 200  # of the agent's own list, all of which is read to find one friend's tasks
SKILL_TASKS = 1000  # of a bus agent that an endpoint remembers, newest first
KEPT_BYTES = 16_000  # of an answer that stays in the history of the side that exposes
