import gc
import weakref

from flower.events import EventsState

from jobseal_worker.dashboard import tasks


def test_a_task_that_flower_drops_is_freed_without_a_collection(cluster):
    job, state, shown = cluster.tools.add.submit(1).info(), EventsState(max_tasks_in_memory=3), []
    gc.disable()
    try:
        for id in "abcdefgh":
            tasks.show(state, {id: job.model_copy(update={"id": id})})
            shown.append(weakref.ref(state.tasks.data[id]))
        assert [task.uuid for each in shown if (task := each())] == list("fgh")
    finally:
        gc.enable()
