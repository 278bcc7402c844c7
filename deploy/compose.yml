# One server with Redis. From the root of a checkout:
#   RETRIAL_PUBLIC_URL=https://retrial.example.com docker compose -f deploy/compose.yml up
# Put a proxy with TLS in front of port 8080. Metrics are at server:9464, on Compose's network only.
name: retrial

services:
  server:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      target: server
    environment:
      RETRIAL_PUBLIC_URL: ${RETRIAL_PUBLIC_URL:?set it to the address at which GitHub reaches the server}
      RETRIAL_REDIS_URL: redis://redis:6379/0
      RETRIAL_METRICS_LISTEN: ":9464"
    ports:
      - 127.0.0.1:8080:8080
    networks: [default, store]
    volumes:
      - data:/data
      - /tmp
    depends_on:
      redis:
        condition: service_healthy
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 45s
    restart: unless-stopped

  redis:
    image: redis:7
    command: [redis-server, --appendonly, "yes", --appendfsync, always, --maxmemory-policy, noeviction]
    networks: [store]
    volumes:
      - redis:/data
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 5s
      start_period: 2m
    restart: unless-stopped

networks:
  store:
    internal: true

volumes:
  data:
  redis:
