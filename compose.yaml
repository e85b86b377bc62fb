# A collector with PostgreSQL. See "In a container" in docs/running.md.
services:
  cacheblame:
    build: .
    environment:
      CACHEBLAME_DATABASE: postgresql://postgres@database/cacheblame
      PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
    ports: ["127.0.0.1:8471:8471"]
    depends_on:
      database: {condition: service_healthy}
    restart: unless-stopped

  database:
    image: docker.io/library/postgres:15
    environment:
      POSTGRES_DB: cacheblame
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1]
      interval: 2s
      retries: 30
    restart: unless-stopped

volumes:
  database:
