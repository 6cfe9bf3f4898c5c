# Gives the worker vLLM and the GPUs: docker compose -f compose.yaml -f compose.gpu.yaml up
services:
  worker:
    build: { dockerfile: docker/Dockerfile.gpu }
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, count: all, capabilities: [gpu] }]
