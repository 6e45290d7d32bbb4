# PostgreSQL with three workers. docs/fleet.md is the manual.
#
#   export PGPASSWORD=...
#   docker compose --file deploy/compose.yaml up --build --detach
#   export PLANE_STORE=postgres://plane@127.0.0.1/plane
#   plane workers
name: plane

services:
  database:
    image: postgres:17
    environment:
      POSTGRES_USER: plane
      POSTGRES_PASSWORD: ${PGPASSWORD:?set PGPASSWORD to the password that the database is to have}
    # It has no certificate, so only this machine may reach it.
    ports: ["127.0.0.1:5432:5432"]
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, since the server that lays out a new volume listens only on its socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, plane]
      interval: 2s
      retries: 30
    restart: unless-stopped

  worker:
    build: ..
    command: [worker]
    environment:
      # The network between these containers is private.
      PLANE_STORE: postgres://plane@database/plane?sslmode=disable
      PGPASSWORD: ${PGPASSWORD}
    # The workers share a home, and so a key, a config.toml and compiled code.
    volumes: ["home:/var/lib/plane"]
    depends_on:
      database: { condition: service_healthy }
    deploy: { replicas: 3 }
    # Writes under way get 30 seconds to end.
    stop_grace_period: 45s
    restart: unless-stopped

volumes:
  database:
  home:
