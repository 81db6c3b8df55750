from jobseal_worker.pool import _Pool


def test_a_new_slot_gets_pipes_even_if_a_dead_one_still_owns_the_last():
    pool = _Pool.__new__(_Pool)
    pool.synack = False
    pool._queues = {(taken := pool.create_process_queues()): "a dead slot"}
    pipes = pool.get_process_queues()
    assert pipes is not taken and pool.get_process_queues() is pipes
    assert len(pool._queues) == 2
