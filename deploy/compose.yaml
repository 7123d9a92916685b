# docker compose -f deploy/compose.yaml up
# The API is on port 8000, Grafana on 3000 and Prometheus on 9090, each on loopback only.
name: hunch

services:
  hunch:
    image: hunch:cuda
    build:
      context: ..
      dockerfile: deploy/Dockerfile.cuda
    command:
      - --model=kosbu/Llama-3.3-70B-Instruct-AWQ
      - --kv-cache-dtype=fp8_e4m3
      - --max-model-len=32768
      - --max-num-seqs=256
      - --gpu-memory-utilization=0.8
      - --speculative-model=joshmiller656/Llama3.2-3B-Instruct-AWQ-INT4
      - --num-speculative-tokens=5
    environment: [HF_TOKEN, VLLM_API_KEY]
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["~/.cache/huggingface:/root/.cache/huggingface"]
    # With several GPUs, NCCL needs more than the default of 64 MB.
    shm_size: 1g
    # Above --shutdown-timeout, so that open streams can finish.
    stop_grace_period: 30s
    restart: on-failure:3
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: 1, capabilities: [gpu]}

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./alerts.yml:/etc/prometheus/alerts.yml:ro

  grafana:
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/datasources.yml:/etc/grafana/provisioning/datasources/hunch.yml:ro
      - ./grafana/dashboards.yml:/etc/grafana/provisioning/dashboards/hunch.yml:ro
      - ./grafana/hunch.json:/etc/grafana/boards/hunch.json:ro
