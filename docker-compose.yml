# Needs three secrets, in the environment or in `.env`: see docs/deployment.md.
name: gmat

x-gmat: &gmat
  image: gmat:cpu
  pull_policy: never  # `migrate` builds it. Services that build one image at once can collide
  init: true
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]
  cap_drop: [ALL]
  volumes: ["pretrained:/cache"]
  environment: &settings
    GMAT_DATABASE_URL: postgresql://gmat:${POSTGRES_PASSWORD:?set it to letters and digits}@postgres:5432/gmat
    GMAT_BROKER_URL: redis://:${REDIS_PASSWORD:?set it to letters and digits}@redis:6379/0
    # Passed on if the environment or `.env` sets them.
    GMAT_LOG_LEVEL:
    GMAT_ACCESS_LOG:
    GMAT_MAX_UPLOAD_BYTES:
    GMAT_MAX_UPLOAD_ROWS:
    GMAT_MAX_BODY_BYTES:
    GMAT_MAX_SCORE_ROWS:
    GMAT_MAX_QUEUED_JOBS:
    GMAT_MAX_UPLOADS:
    GMAT_MAX_IN_FLIGHT:
    GMAT_MODEL_MEMORY_BYTES:
    GMAT_KEEP_ALIVE_SECONDS:
    GMAT_KEY_GRACE_SECONDS:
    GMAT_LEASE_SECONDS:
    GMAT_MAX_ATTEMPTS:
    GMAT_JOB_TIMEOUT_SECONDS:
    GMAT_QUERY_HOLD_SECONDS:
    GMAT_JOB_HISTORY_DAYS:
    GMAT_AUDIT_HISTORY_DAYS:
    GMAT_EVENT_HISTORY_DAYS:
    GMAT_SCORING_RESULT_DAYS:
    GMAT_SWEEP_SECONDS:
    GMAT_WEBHOOK_HOSTS:
    GMAT_WEBHOOK_TIMEOUT_SECONDS:
    GMAT_METRICS_NEED_KEY:
    GMAT_WORKER_THREADS:
    HF_ENDPOINT:
    HF_HUB_OFFLINE:
    HF_TOKEN:
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_healthy}

x-worker: &worker
  <<: *gmat
  stop_grace_period: 1m
  healthcheck:
    test: [CMD, gmat, worker, --check]
    interval: 30s
    timeout: 20s
    start_period: 1m

services:
  migrate:
    <<: *gmat
    build: .
    command: [gmat, migrate]
    restart: "no"
    depends_on:
      postgres: {condition: service_healthy}

  api:
    <<: *gmat
    command: [gmat, serve, --host, 0.0.0.0, --port, "8000", --workers, "${API_WORKERS:-2}"]
    environment:
      <<: *settings
      GMAT_ADMIN_KEY: ${GMAT_ADMIN_KEY:?set it to a long random string}
    ports: ["${API_PUBLISH:-127.0.0.1:8000}:8000"]
    stop_grace_period: 20s
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz', timeout=8)"]
      interval: 10s
      timeout: 10s
      start_period: 1m

  worker:
    <<: *worker
    command: [gmat, worker, --device, cpu]

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    image: gmat:cuda
    build:
      context: .
      args: {TORCH: cuda}
    command: [gmat, worker, --device, cuda, --queue, gpu]
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

  postgres:
    image: postgres:15-bookworm
    restart: unless-stopped
    environment:
      POSTGRES_USER: gmat
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it to letters and digits}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, since the server that the image runs while it initialises listens only on its socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, gmat]
      interval: 5s
      retries: 12

  redis:
    image: redis:7-bookworm
    restart: unless-stopped
    command:
      - redis-server
      - --appendonly
      - "yes"
      - --maxmemory-policy
      - noeviction
      - --requirepass
      - ${REDIS_PASSWORD:?set it to letters and digits}
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it to letters and digits}
    volumes: ["redis:/data"]
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 5s
      retries: 12

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./deploy/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./deploy/alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus
    healthcheck:
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:9090/-/ready"]
      interval: 30s

volumes:
  postgres:
  redis:
  prometheus:
  pretrained:
