"""For examples/demo: four workers share a table of 200 MiB, and each takes 100 MiB more."""

import multiprocessing
import time

MIB = 1 << 20
WORKERS = 4

forking = multiprocessing.get_context("fork")
everyone = forking.Barrier(WORKERS)
table = b"\1" * (200 * MIB)


def work(number: int) -> None:
    time.sleep(0.5 * (number + 1))
    part = table[number * MIB : (number + 100) * MIB]
    everyone.wait()
    time.sleep(0.5)
    del part


workers = [forking.Process(target=work, args=(number,)) for number in range(WORKERS)]
for worker in workers:
    worker.start()
for worker in workers:
    worker.join()
time.sleep(0.5)
