# The Prefect server on PostgreSQL, a worker, and an optional vLLM server. See docs/scaling.md.
name: factloom

x-cpu: &cpu
  build: { context: .., dockerfile: docker/Dockerfile.cpu }
  restart: unless-stopped

services:
  database:
    image: postgres:17
    user: postgres
    restart: unless-stopped
    environment:
      POSTGRES_USER: prefect
      POSTGRES_PASSWORD: ${DATABASE_PASSWORD:?set it in docker/.env, in letters and digits}
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, prefect]
      interval: 3s
      retries: 20

  server:
    <<: *cpu
    entrypoint: [prefect, server, start, --host, 0.0.0.0, --port, "4200"]
    environment:
      PREFECT_SERVER_DATABASE_CONNECTION_URL: postgresql+asyncpg://prefect:${DATABASE_PASSWORD}@database:5432/prefect
      PREFECT_SERVER_API_AUTH_STRING: admin:${UI_PASSWORD:?set it in docker/.env}
      PREFECT_SERVER_API_CSRF_PROTECTION_ENABLED: "true"
      PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS: http://127.0.0.1:4200
      PREFECT_SERVER_UI_API_URL: /api
      PREFECT_SERVER_UI_STATIC_DIRECTORY: /tmp/prefect-ui
      PREFECT_SERVER_ANALYTICS_ENABLED: "false"
      DO_NOT_TRACK: "1"
    ports: ["127.0.0.1:4200:4200"]
    depends_on:
      database: { condition: service_healthy }
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:4200/api/health')"]
      interval: 5s
      retries: 36

  worker:
    <<: *cpu
    command: [serve]
    environment:
      PREFECT_API_URL: http://server:4200/api
      PREFECT_API_AUTH_STRING: admin:${UI_PASSWORD}
      OPENAI_API_KEY: ${VLLM_API_KEY:-}
      HF_TOKEN: ${HF_TOKEN:-}
    volumes: ["./work:/work", "cache:/home/factloom/.cache"]
    shm_size: 8gb
    depends_on:
      server: { condition: service_healthy }

  vllm:
    profiles: [vllm]
    build: { context: .., dockerfile: docker/Dockerfile.gpu }
    entrypoint: [vllm, serve]
    command: ["${VLLM_MODEL:-HuggingFaceTB/SmolLM2-135M-Instruct}"]
    environment:
      VLLM_API_KEY: ${VLLM_API_KEY:-}
      VLLM_NO_USAGE_STATS: "1"
      HF_TOKEN: ${HF_TOKEN:-}
    volumes: ["cache:/home/factloom/.cache"]
    shm_size: 8gb
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, count: all, capabilities: [gpu] }]

volumes:
  database:
  cache:
