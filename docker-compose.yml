# Replicas behind nginx, on 127.0.0.1:50051: docker compose up --build
name: dragoman

services:
  dragoman:
    build: .
    deploy:
      replicas: 3
    environment:
      DRAGOMAN_WORKERS: "2"
    healthcheck:
      test: [CMD, python, -m, dragoman.server.probe, "127.0.0.1:50052"]
      interval: 10s
      timeout: 5s
      start_period: 20s
    # Longer than --drain-seconds.
    stop_grace_period: 35s
    restart: unless-stopped
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

  proxy:
    image: nginx:1.28-alpine
    depends_on:
      dragoman:
        condition: service_healthy
        # nginx looks the replicas up only as it starts.
        restart: true
    ports: ["127.0.0.1:50051:50051"]
    volumes: ["./deploy/nginx.conf:/etc/nginx/nginx.conf:ro"]
    healthcheck:
      test: [CMD, nc, -z, 127.0.0.1, "50051"]
      interval: 10s
      timeout: 5s
    stop_grace_period: 35s
    restart: unless-stopped
