"""Every rank reports to rank 0, as torchrun's would. Put your own script in its place."""

import os
import socket
import time

rank, world_size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
master = (os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]))
greeting = f"rank {rank} of {world_size} on {socket.gethostname()}"


def hear_everyone() -> None:
    with socket.create_server(master) as server:
        for _ in range(world_size - 1):
            connection, _address = server.accept()
            with connection:
                print("heard from", connection.makefile().read())


def report() -> None:
    for _ in range(300):
        try:
            with socket.create_connection(master) as connection:
                return connection.sendall(greeting.encode())
        except ConnectionRefusedError:
            time.sleep(0.2)
    raise SystemExit("rank 0 never listened")


print(greeting)
if rank == 0:
    hear_everyone()
else:
    report()
