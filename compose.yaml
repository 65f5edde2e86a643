# A public relay: Caddy for TLS, two relay processes and PostgreSQL. See docs/relay.md.
services:
  proxy:
    image: caddy:2
    command: ["caddy", "reverse-proxy", "--from", "${DOMAIN:?}", "--to", "relay:8737"]
    # IPv4 alone: through Docker's own proxy, all IPv6 clients would have one address.
    ports: ["0.0.0.0:80:80", "0.0.0.0:443:443"]
    volumes: ["certificates:/data"]
    restart: unless-stopped

  relay:
    build: .
    command: ["--host", "0.0.0.0", "--url", "https://${DOMAIN:?}", "--proxy", "172.29.87.0/24", "--metrics-port", "9737"]
    environment:
      RECADO_RELAY_DB: postgresql://recado@database/recado
      PGPASSWORD: ${DATABASE_PASSWORD:?}
      RECADO_REGISTRATION_SECRET: ${REGISTRATION_SECRET:-}
    deploy:
      replicas: 2
    depends_on:
      database:
        condition: service_healthy
    restart: unless-stopped

  database:
    image: postgres:15
    environment:
      POSTGRES_USER: recado
      POSTGRES_PASSWORD: ${DATABASE_PASSWORD:?}
    healthcheck:
      test: ["CMD", "pg_isready", "-h", "127.0.0.1", "-U", "recado"]
      interval: 2s
      retries: 30
    volumes: ["mail:/var/lib/postgresql/data"]
    restart: unless-stopped

networks:
  default:
    ipam:
      config:
        - subnet: 172.29.87.0/24

volumes:
  certificates:
  mail:
