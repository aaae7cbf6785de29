# Lab 3: three jobs of 8 GPUs under a quota of 16. One waits, with no pods and no nodes.
apiVersion: batch/v1
kind: Job
metadata:
  name: contender-a
  labels:
    roadstead.io/queue: labs
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: hold
          image: nvidia/cuda:12.6.3-base-ubuntu24.04
          command: [sh, -c, nvidia-smi --list-gpus && sleep 180]
          resources:
            limits: {nvidia.com/gpu: 8}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: contender-b
  labels:
    roadstead.io/queue: labs
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: hold
          image: nvidia/cuda:12.6.3-base-ubuntu24.04
          command: [sh, -c, nvidia-smi --list-gpus && sleep 180]
          resources:
            limits: {nvidia.com/gpu: 8}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: contender-c
  labels:
    roadstead.io/queue: labs
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: hold
          image: nvidia/cuda:12.6.3-base-ubuntu24.04
          command: [sh, -c, nvidia-smi --list-gpus && sleep 180]
          resources:
            limits: {nvidia.com/gpu: 8}
