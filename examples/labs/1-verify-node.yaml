# Lab 1: checks every GPU of one node, and the links between them.
apiVersion: v1
kind: ConfigMap
metadata:
  name: verify-node
data:
  run.sh: |
    set -eu
    nvidia-smi
    # One process for each GPU that the pod was given.
    exec torchrun --standalone --nproc-per-node gpu /lab/verify.py
  verify.py: |
    import os
    import time

    import torch
    import torch.distributed as dist

    SIDE = 8192
    ELEMENTS = 2**26
    ROUNDS = 20


    def seconds_per_round(work):
        work()
        torch.cuda.synchronize()
        started = time.perf_counter()
        for _ in range(ROUNDS):
            work()
        torch.cuda.synchronize()
        return (time.perf_counter() - started) / ROUNDS


    device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
    torch.cuda.set_device(device)
    dist.init_process_group("nccl", device_id=device)
    rank, gpus = dist.get_rank(), dist.get_world_size()

    ones = torch.ones(SIDE, SIDE, dtype=torch.float16, device=device)
    assert (ones @ ones == SIDE).all(), f"GPU {rank} multiplies wrongly"
    tflops = 2 * SIDE**3 / seconds_per_round(lambda: ones @ ones) / 1e12
    print(f"GPU {rank}: {torch.cuda.get_device_name()}, {tflops:.0f} TFLOP/s", flush=True)

    values = torch.full((ELEMENTS,), rank + 1.0, device=device)
    dist.all_reduce(values)
    assert (values == gpus * (gpus + 1) / 2).all(), f"GPU {rank} got a wrong sum"
    values.zero_()
    seconds = seconds_per_round(lambda: dist.all_reduce(values))
    if rank == 0:
        bus = 2 * (gpus - 1) / gpus * values.nbytes / seconds / 1e9
        print(f"PASS: all-reduce over {gpus} GPUs, bus bandwidth {bus:.0f} GB/s")
    dist.destroy_process_group()
---
apiVersion: batch/v1
kind: Job
metadata:
  name: verify-node
  labels:
    roadstead.io/queue: labs
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: verify
          image: nvcr.io/nvidia/pytorch:25.01-py3
          command: [sh, /lab/run.sh]
          resources:
            requests: {cpu: 16, memory: 64Gi}
            limits: {nvidia.com/gpu: 8}
          volumeMounts:
            - {name: lab, mountPath: /lab}
            - {name: shm, mountPath: /dev/shm}
      volumes:
        - name: lab
          configMap: {name: verify-node}
        # NCCL needs more shared memory than a container's 64 MB.
        - name: shm
          emptyDir: {medium: Memory}
