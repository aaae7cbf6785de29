# Two pods of 8 GPUs each. The queue label is all that Roadstead needs.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
  labels:
    roadstead.io/queue: gpu
spec:
  parallelism: 2
  completions: 2
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: train
          image: nvidia/cuda:12.6.3-base-ubuntu24.04
          command: [nvidia-smi]
          resources:
            requests: {cpu: 32, memory: 256Gi}
            limits: {nvidia.com/gpu: 8}
