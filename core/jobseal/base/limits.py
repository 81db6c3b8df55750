"""Every fixed size and range, in one place. The ones that a deployment may change are in `settings`."""

KB = 1024
MB = 1024 * KB
DAY = 86_400
SECONDS_IN = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": DAY}

NAME_PATTERN = r"^[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}$"  # apps, tools, versions, queues, tenants and keys

JSON_DEPTH = 64
IDEMPOTENCY_KEY_CHARS = 255
PRIORITY = 100  # from minus this to plus this
DELAY_SECONDS = 3650 * DAY
TIMEOUT_SECONDS = 90 * DAY
CACHE_SECONDS = 3650 * DAY
RETRIES = 1000
CRASHES = 3  # a repeatable job fails at this many
SLICE_JOBS = 32  # that one script claims or finishes, which keeps it to a few milliseconds
REJECTIONS = 6  # a job fails when its provider has turned it away so often, while taking others

INLINE_RESULT_BYTES = 256 * KB  # a larger result becomes an artifact
LEDGER_RESULT_BYTES = 8 * MB  # Redis holds such a result once the store has been away for STORE_BLIP_SECONDS
LEDGER_RESULT_MOST_BYTES = 64 * MB  # the largest result that Redis holds, once the attempt cannot wait longer
RESULT_IN_EVENT_BYTES = 4 * KB  # as in finish.lua
CHECKPOINT_BYTES = 1 * MB
REFERENCE_BYTES = 64 * KB
MESSAGE_CHARS = 4000
TRACEBACK_CHARS = 8000
DETAILS_BYTES = 16 * KB
ARTIFACT_NAME_CHARS = 200
ARTIFACTS_PER_JOB = 1000
NOTES_PER_JOB = 1000  # events of each type: log, progress and artifact
NEWEST_LOG_LINES = 1000  # kept besides the first ones
STREAM_BYTES = 8 * MB  # of one job
COMMAND_STREAM_BYTES = 1 * MB  # of a command's output, unless its `max_output` is more
PAGE_CHUNKS = 2000
CHUNK_BYTES = 256 * KB  # a longer text becomes several chunks
EVENTS_PER_JOB = 5000  # beyond this, the oldest events are dropped

PAGE_ITEMS = 500
TAGS = 20  # of one job, with its tool's and those that it inherits
TAG_CHARS = 200  # of a value
COST_GROUPS = 10_000  # in one answer
INTENT_CHARS = 2000  # also an approver's note
KEY_TOOLS = 1000
MESSAGES = 100  # to one job
STEERING_CHARS = 16_000
SKILLS = 1000  # of one tenant, and of the shared ones
SKILL_VERSIONS = 1000
SKILL_ATTACHMENTS = 200
SKILL_CHARS = 200_000
SKILL_TARGET_PATTERN = rf"^((agent|tool|provider):{NAME_PATTERN[1:-1]}|phase:(decide|refine|respond))$"
SKILL_WANTED_PATTERN = rf"{SKILL_TARGET_PATTERN}|{NAME_PATTERN[:-1]}(@[1-9][0-9]{{0,5}})?$"

BATCH_NAME_PATTERN = r"^\w[\w .()+@=-]{0,127}$"
BATCH_ROWS = 10_000_000
ROW_BYTES = 16 * MB  # in a file. As a job's input it is held to JOBSEAL_MAX_INPUT.
COLUMNS = 16_384
WORKBOOK_BYTES = 2048 * MB  # unpacked
UPSTREAM = 1000  # jobs that one job names in `after`; a batch counts as one
CHILDREN = 100_000  # of one job
GENERATIONS_OF_JOBS = 32  # children, their children, and so on
WORKFLOW_STEPS = 100_000  # of one workflow, with its children, sleeps and waits
TIMELINE_STEPS = 100  # in one answer
STEP_RESULT_BYTES = 8 * KB  # a larger one goes to the artifact store
SIGNALS = 10_000  # to one workflow
SIGNAL_BYTES = 256 * KB
SIGNAL_LINK_SECONDS = 400 * DAY  # it stops working sooner if its workflow ends
RESUMES = 100  # of one job, one after another
REPLACEMENTS = 32  # of one stranded job, one after another
COST = 10**9
RATE = 1_000_000  # starts in a limit's period, each of which is remembered
TOKENS = 10**12  # in a limit's period, in one job's estimate, and in one report
SCHEDULES = 5000  # made through the API
SCHEDULE_BYTES = 64 * KB
URL_CHARS = 2000

LOCAL_PACK_ROWS = 1000  # a worker holds them all in memory, and loses them all with its process
PROVIDER_PACK_ROWS = 100_000
PACK_WAIT_SECONDS = 600
PACK_WAITS = 60  # a provider's pack stays open while rows keep coming, for at most this many times its `wait`
DEFERRALS = 10  # how often a row that its provider did not run goes into a later pack
ROW_NOTES = 20  # log lines, and reports of progress, that one attempt of a row keeps

QUERY_CHARS = 2000
HISTORY_ITEMS = 100
EXPORTED_EVENTS = 1_000_000
RELATIVES = 1000
JOURNAL_ENTRIES = 100_000
REFUSALS_A_MINUTE = 120  # refusals that are journalled each minute for one key
INDEXED_CHARS = 200_000  # a record with more text, or more tokens, is read by every search instead of being indexed
INDEXED_TOKENS = 20_000
FOR_GOOD_SECONDS = 100 * 365 * DAY  # the retention of what is archived

FAILURES_COUNTED = 20_000  # of each state, in one request
FAILURE_MESSAGES = 20  # the different ones that a group of failures lists
BULK_JOBS = 100  # that one request acts on
DENIALS = 10  # the earlier ones that a retry shows its approver
WAIT_SECONDS = 60
ERASURE_PIECE = 100  # selected jobs in one request, each with its family
ERASURE_WAIT_SECONDS = 20  # for the jobs that one piece of an erasure has cancelled to stop

RESOURCE_SETUP_SECONDS = 1800
STORE_BLIP_SECONDS = 10
STORE_WAIT_SECONDS = 3600  # how long an attempt waits for the artifact store to accept its output
CANCEL_SECONDS = 3600  # for a provider to confirm a cancel
REDIRECTS = 5
DATA_URL_BYTES = 20 * MB  # a file that is sent inside a request
UPLOAD_BYTES = 100 * MB  # a file that is uploaded to a provider before the request
ROLE_FAILURES = 8  # how often in a row `find` or `cancel` may fail; `accept` gets at least as many

LATENCY_BUCKETS = (10, 50, 250, 1000, 5000, 30_000, 120_000, 600_000, 3_600_000, 21_600_000)  # milliseconds

CATCH_UP_SECONDS = 15  # for which a restarted Redis starts no job, unless it has been compared with the database
UNREPORTED_FAILURES = 10_000  # that wait for the scheduler to log them and send them to Sentry
