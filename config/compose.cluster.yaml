# One gateway and several workers, with PostgreSQL and Temporal. See docs/deployment.md.
name: threadhand-cluster

x-threadhand: &threadhand
  extends:
    file: compose.yaml
    service: threadhand
  environment:
    THREADHAND_DATABASE_URL: postgresql://threadhand:${POSTGRES_PASSWORD:?set it in config/.env, in letters and digits}@postgres/threadhand
    THREADHAND_TEMPORAL_ADDRESS: temporal:7233
  depends_on:
    postgres:
      condition: service_healthy
    temporal:
      condition: service_healthy

services:
  gateway:
    <<: *threadhand
    command: [serve]

  worker:
    <<: *threadhand
    command: [worker]
    deploy:
      replicas: 2

  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: threadhand
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in config/.env, in letters and digits}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, which stays closed while the image sets up a new database.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=threadhand]
      interval: 5s
      retries: 24

  temporal:
    image: temporalio/temporal:1.7.3
    restart: unless-stopped
    command: [server, start-dev, --headless, --ip=0.0.0.0, --db-filename=/home/temporal/temporal.db]
    volumes:
      - temporal:/home/temporal
    healthcheck:
      test: [CMD, temporal, operator, cluster, health, "--address=127.0.0.1:7233"]
      interval: 5s
      retries: 24

volumes:
  home:
  postgres:
  temporal:
