# Push the image of Dockerfile.cuda to your registry and name it below. Then:
#   kubectl create secret generic hunch --from-literal=VLLM_API_KEY=... --from-literal=HF_TOKEN=...
#   kubectl apply -f deploy/kubernetes.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: hunch
spec:
  replicas: 1
  # A second pod would wait for the first one's GPU and volume.
  strategy: {type: Recreate}
  progressDeadlineSeconds: 3900
  selector:
    matchLabels: {app: hunch}
  template:
    metadata:
      labels: {app: hunch}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8000"}
    spec:
      # Above preStop and --shutdown-timeout together.
      terminationGracePeriodSeconds: 135
      containers:
        - name: hunch
          image: hunch:cuda
          args:
            - --model=kosbu/Llama-3.3-70B-Instruct-AWQ
            - --kv-cache-dtype=fp8_e4m3
            - --max-model-len=32768
            - --max-num-seqs=256
            - --gpu-memory-utilization=0.8
            - --speculative-model=joshmiller656/Llama3.2-3B-Instruct-AWQ-INT4
            - --num-speculative-tokens=5
            - --shutdown-timeout=120
          envFrom:
            - secretRef: {name: hunch}
          ports:
            - {name: http, containerPort: 8000}
          resources:
            requests: {cpu: "4", memory: 16Gi}
            limits: {nvidia.com/gpu: 1}
          volumeMounts:
            - {name: models, mountPath: /root/.cache/huggingface}
            - {name: shm, mountPath: /dev/shm}
          # An hour to download and load.
          startupProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 10
            failureThreshold: 360
          readinessProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 5
          livenessProbe:
            httpGet: {path: /live, port: http}
            timeoutSeconds: 5
          # The pod leaves the service's endpoints before it starts to refuse requests.
          lifecycle:
            preStop:
              exec: {command: [sleep, "5"]}
      volumes:
        - name: models
          persistentVolumeClaim: {claimName: hunch-models}
        # With several GPUs, NCCL needs more than the default of 64 MB.
        - name: shm
          emptyDir: {medium: Memory, sizeLimit: 1Gi}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: hunch-models
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 100Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: hunch
spec:
  selector: {app: hunch}
  ports:
    - {name: http, port: 8000, targetPort: http}
