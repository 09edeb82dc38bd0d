"""SQS's limits, and ours. To change one that the machine uses takes a new `machine.VERSION`."""

MESSAGE_BYTES_MAX = 1_048_576
BATCH_ENTRIES_MAX = 10
MESSAGE_ATTRIBUTES_MAX = 10
DELAY_S_MAX = 900
WAIT_S_MAX = 20
VISIBILITY_S_MAX = 43_200
RETENTION_S_MAX = 1_209_600
LIST_RESULTS_MAX = 1000
RECEIVE_COUNT_MAX = 1000
TAGS_MAX = 200
POLICY_BYTES_MAX = 20_480
POLICY_ACTIONS_MAX = 7
MOVE_RATE_MAX = 500
MOVE_TASKS_KEPT = 10

QUEUES_MAX = 100_000
IN_FLIGHT_MAX = 500_000  # for each queue

RETRY_WINDOW_MS = 120_000
DEDUPLICATION_WINDOW_MS = 300_000
SCOPE_CHANGE_DELAY_MS = 60_000

# Expiry, purge and redrive work in steps of one message, so that no entry stalls the loop.
STEPS_PER_ENTRY = 3000
STEPS_PER_COMMAND_MIN = 20
REVEAL_STEPS = 4  # ending a delay or timeout takes about as long as four expiries
ACCESS_KEY_USES_KEPT = 10_000  # secrets whose last use is remembered

TOPICS_MAX = 100_000
SUBSCRIPTIONS_MAX = 100_000
SUBSCRIPTIONS_PER_TOPIC_MAX = 1000  # `shares.COPY_BITS` must have room for this
FILTERS_PER_TOPIC_MAX = 200
FILTER_SIZE_PER_TOPIC_MAX = 1 << 20  # in characters, as is the next
FILTER_SIZE_MAX = 32 << 20
# An entry's size in bytes is what limits how long applying it takes. A publish is small but stores
# many copies, so it is padded to this many bytes for each.
LOG_BYTES_PER_COPY = 100
LONG_DELAY_S_MAX = 365 * 86400
PAUSE_S_MAX = 365 * 86400
QUEUE_LIMIT_MAX = 10**15  # of MaximumMessages and MaximumBytes; JavaScript holds it exactly
RECEIVE_RATE_MIN, RECEIVE_RATE_MAX = "0.00001", "1000000"  # the first is about one a day
