from jobseal.base import limits
from jobseal_worker.slices import SliceSizer


def after(count, seconds, tool="a", sizer=None):
    sizer = sizer or SliceSizer()
    for _ in range(count):
        sizer.observe(tool, seconds)
    return sizer


def test_a_slice_is_ten_milliseconds_of_jobs_up_to_the_limit():
    assert after(1000, 0.0019).next() == (5, "a")
    assert after(1000, 0.0001).next() == (limits.SLICE_JOBS, "a")


def test_there_is_no_slice_without_a_run_of_short_jobs():
    assert after(15, 0.0001).next() is None
    assert after(1000, 0.003).next() is None
    sizer = after(1000, 0.0001)
    sizer.start_over()
    assert sizer.next() is None


def test_one_long_job_keeps_its_tool_out_and_no_other():
    sizer = after(100, 0.0001, "b", after(1000, 0.0001))
    assert after(50, 0.0001, "b", after(1, 1, "b", sizer)).next().tools == "a"


def test_a_new_tool_is_judged_by_more_than_one_slightly_slow_job():
    assert set(after(1, 0.015, "b", after(1000, 0.0001)).next().tools.split(",")) == {"a", "b"}
    assert after(2, 0.015, "b", after(1000, 0.0001)).next().tools == "a"


def test_slices_shrink_each_time_that_one_is_broken_off():
    sizer, sizes = after(10_000, 0.0001), []
    for _ in range(3):
        sizer.back_off()
        sizes.append(sizer.next())
    assert sizes == [(8, "a"), (2, "a"), None]
