"""mpi4py's pool of workers, which receives by matched probes what it sends synchronously."""

from mpi4py.futures import MPIPoolExecutor

if __name__ == "__main__":
    with MPIPoolExecutor() as workers:
        print("lengths", *workers.map(len, ["a", "b" * 100, "c" * 1000000]), flush=True)
