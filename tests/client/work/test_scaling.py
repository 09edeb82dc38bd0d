from quorumq.client.work.scaling import Obtainable, Scaler


def scaler(minimum=0):
    return Scaler(minimum, maximum=20, target_wait_s=5, idle_s=30)


def free(backlog):
    return Obtainable(backlog, backlog)


def size_for(busy, **attributes):
    counts = {"ApproximateNumberOfMessages": 5000, "ApproximateNumberOfMessagesNotVisible": busy}
    pool = scaler()
    work = pool.obtainable({name: str(value) for name, value in (counts | attributes).items()})
    return pool.size(0, work, busy, seconds_per_message=1)


def test_the_pool_grows_to_what_works_off_the_backlog_in_the_target_wait():
    pool, sizes = scaler(), [0]
    for tick in range(6):
        sizes.append(pool.size(tick, free(100), busy=sizes[-1], seconds_per_message=0.5))
    assert sizes == [0, 1, 3, 7, 10, 10, 10]


def test_quick_jobs_need_one_worker_and_slow_ones_no_more_than_one_each():
    assert scaler().size(0, free(1000), busy=1, seconds_per_message=0.001) == 1
    assert scaler().size(0, free(2), busy=5, seconds_per_message=600) == 7
    assert scaler().size(0, free(1000), busy=20, seconds_per_message=600) == 20


def test_a_backlog_that_only_one_worker_can_touch_does_not_fill_the_pool():
    assert scaler().size(0, free(10_000), busy=1, seconds_per_message=1) == 3


def test_bursts_do_not_make_it_flap_and_quiet_takes_it_to_the_minimum():
    pool = scaler(minimum=2)
    for second in range(101):
        backlog, busy = (0, 0) if second % 20 else (40, 8)
        assert pool.size(second, free(backlog), busy, seconds_per_message=1) == 8
    assert pool.size(130, free(0), 0, 1) == 8
    assert pool.size(131, free(0), 0, 1) == 2


def test_it_does_not_grow_for_messages_that_it_may_not_have():
    assert size_for(busy=4) == 9
    assert size_for(busy=4, MaximumMessagesInFlight=5) == 5
    assert size_for(busy=4, MaximumReceivesPerSecond=6) == 6
    assert size_for(busy=0, PausedTimestamp=1) == 0
