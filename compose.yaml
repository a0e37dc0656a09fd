# The full stack. docs/operations.md says how to make the .env that it needs.
name: ctxgc

x-ctxgc: &ctxgc
  build: .
  init: true
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # /tmp is a volume and not memory, because large uploads pass through it.
  volumes: ["data:/data", "/tmp"]
  env_file: .env
  environment:
    CTXGC_DATABASE_URL: postgresql://ctxgc:${POSTGRES_PASSWORD:?set it in .env}@postgres/ctxgc
    CTXGC_REDIS_URL: redis://:${REDIS_PASSWORD:?set it in .env}@redis/0
    CTXGC_SECRET_KEY: ${CTXGC_SECRET_KEY:?set it in .env}
    CTXGC_LOG_FORMAT: ${CTXGC_LOG_FORMAT:-json}
    CTXGC_LOG_LEVEL: ${CTXGC_LOG_LEVEL:-info}
  depends_on:
    migrate: { condition: service_completed_successfully }
    redis: { condition: service_healthy }

services:
  web:
    <<: *ctxgc
    command: ["serve", "--host", "0.0.0.0", "--no-link", "--processes", "${WEB_PROCESSES:-2}"]
    ports: ["${WEB_ADDRESS:-127.0.0.1:8000}:8000"]

  worker:
    <<: *ctxgc
    command: ["worker"]
    stop_grace_period: 30s
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - |
          import socket
          from ctxgc.jobs.app import app
          names = [name for reply in app.control.ping(timeout=3) for name in reply]
          exit(not any(name.endswith("@" + socket.gethostname()) for name in names))
      interval: 60s
      timeout: 30s
      start_period: 60s

  beat:
    <<: *ctxgc
    command: ["beat"]
    healthcheck: { disable: true } # web's check fails once its heartbeats stop

  migrate:
    <<: *ctxgc
    command: ["migrate"]
    restart: "no"
    healthcheck: { disable: true }
    depends_on:
      postgres: { condition: service_healthy }

  postgres:
    image: postgres:15
    restart: unless-stopped
    user: postgres
    shm_size: 256mb
    environment:
      POSTGRES_USER: ctxgc
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, on which the server that runs during the first start does not listen.
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "ctxgc"]
      interval: 5s
      start_period: 60s

  redis:
    image: redis:7
    restart: unless-stopped
    user: redis
    # It need save nothing: jobs are rows, and are sent again.
    command: ["redis-server", "--save", "", "--requirepass", "${REDIS_PASSWORD:?set it in .env}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env}
    healthcheck:
      test: ["CMD-SHELL", "redis-cli ping | grep -q PONG"]
      interval: 5s

volumes:
  data:
  postgres:
