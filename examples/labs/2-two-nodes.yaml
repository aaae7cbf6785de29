# Lab 2: trains one model on two nodes. It gets both nodes on one cluster, or neither.
apiVersion: v1
kind: Service
metadata:
  name: two-nodes
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app: two-nodes
  ports:
    - {name: rendezvous, port: 29500}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: two-nodes
data:
  run.sh: |
    set -eu
    # An Indexed Job's pod has the DNS name JOB-INDEX.SUBDOMAIN.
    exec torchrun --nnodes 2 --node-rank "$JOB_COMPLETION_INDEX" --nproc-per-node gpu \
      --master-addr two-nodes-0.two-nodes --master-port 29500 /lab/train.py
  train.py: |
    import os

    import torch
    import torch.distributed as dist
    from torch import nn

    WIDTH = 1024
    BATCH = 512
    STEPS = 200

    device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
    torch.cuda.set_device(device)
    dist.init_process_group("nccl", device_id=device)
    rank, gpus = dist.get_rank(), dist.get_world_size()

    layers = nn.Sequential(nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH))
    model = nn.parallel.DistributedDataParallel(layers.to(device), device_ids=[device])
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)

    # Each rank has its own data, so the weights stay equal only if gradients are exchanged.
    torch.manual_seed(rank)
    losses = []
    for step in range(STEPS):
        batch = torch.randn(BATCH, WIDTH, device=device)
        loss = nn.functional.mse_loss(model(batch), batch.flip(1))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
        if rank == 0 and step % 20 == 0:
            print(f"step {step}: loss {losses[-1]:.4f}", flush=True)

    weights = nn.utils.parameters_to_vector(model.parameters()).detach()
    first_ranks = weights.clone()
    dist.broadcast(first_ranks, src=0)
    assert torch.allclose(weights, first_ranks), f"rank {rank} has drifted"
    assert losses[-1] < losses[0], "the loss did not fall"
    if rank == 0:
        print(f"PASS: trained on {gpus} GPUs, loss {losses[0]:.4f} to {losses[-1]:.4f}")
    dist.destroy_process_group()
---
apiVersion: batch/v1
kind: Job
metadata:
  name: two-nodes
  labels:
    roadstead.io/queue: labs
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  backoffLimit: 0
  template:
    metadata:
      labels:
        app: two-nodes
    spec:
      subdomain: two-nodes
      restartPolicy: Never
      containers:
        - name: train
          image: nvcr.io/nvidia/pytorch:25.01-py3
          command: [sh, /lab/run.sh]
          env:
            - {name: NCCL_DEBUG, value: INFO}
          resources:
            requests: {cpu: 16, memory: 64Gi}
            limits: {nvidia.com/gpu: 8}
          volumeMounts:
            - {name: lab, mountPath: /lab}
            - {name: shm, mountPath: /dev/shm}
      volumes:
        - name: lab
          configMap: {name: two-nodes}
        # NCCL needs more shared memory than a container's 64 MB.
        - name: shm
          emptyDir: {medium: Memory}
