# A Redis Cluster, the dashboard, a load generator and consumers, on one machine. Start it with ./up, which also
# writes the secrets to .env. docs/deploying.md lists the settings.

x-redis: &redis
  image: ${REDIS_IMAGE:-redis:8}
  entrypoint: [sh, /etc/fairshard/start-node]
  user: "999"
  working_dir: /data
  environment:
    REDISCLI_AUTH: ${FAIRSHARD_REDIS_PASSWORD:?start the stack with deploy/up}
    REDIS_MAXMEMORY: ${REDIS_MAXMEMORY:-512mb}
  networks: [backend]
  cap_drop: [ALL]
  restart: unless-stopped
  stop_grace_period: 20s

x-settings: &settings
  FAIRSHARD_REDIS: redis://redis-1:6379?addr=redis-2:6379&addr=redis-3:6379&addr=redis-4:6379&addr=redis-5:6379&addr=redis-6:6379
  FAIRSHARD_REDIS_PASSWORD: ${FAIRSHARD_REDIS_PASSWORD:?start the stack with deploy/up}

x-fairshard: &fairshard
  build:
    context: ..
    dockerfile: deploy/Dockerfile
    args:
      GO_IMAGE: ${GO_IMAGE:-golang:1.26}
      BASE_IMAGE: ${BASE_IMAGE:-scratch}
  environment: *settings
  depends_on:
    form-cluster:
      condition: service_completed_successfully
  networks: [backend]
  read_only: true
  cap_drop: [ALL]
  restart: unless-stopped
  stop_grace_period: 40s # longer than a consumer's --grace
  logging:
    driver: json-file
    options: {max-size: 20m, max-file: "2"}

services:
  redis-1: {<<: *redis, hostname: redis-1, volumes: ["redis-1:/data", &scripts "./redis:/etc/fairshard:ro"]}
  redis-2: {<<: *redis, hostname: redis-2, volumes: ["redis-2:/data", *scripts]}
  redis-3: {<<: *redis, hostname: redis-3, volumes: ["redis-3:/data", *scripts]}
  redis-4: {<<: *redis, hostname: redis-4, volumes: ["redis-4:/data", *scripts]}
  redis-5: {<<: *redis, hostname: redis-5, volumes: ["redis-5:/data", *scripts]}
  redis-6: {<<: *redis, hostname: redis-6, volumes: ["redis-6:/data", *scripts]}

  form-cluster:
    <<: *redis
    entrypoint: [sh, /etc/fairshard/form-cluster]
    command: &nodes [redis-1, redis-2, redis-3, redis-4, redis-5, redis-6]
    depends_on: *nodes
    volumes: [*scripts]
    restart: "no"

  dashboard:
    <<: *fairshard
    command: serve --listen :8080 --top-tenants 10
    environment:
      <<: *settings
      FAIRSHARD_TOKEN: ${FAIRSHARD_TOKEN:?start the stack with deploy/up}
    networks: [backend, published]
    ports: ["127.0.0.1:${DASHBOARD_PORT:-8080}:8080"]

  load:
    <<: *fairshard
    command: bench produce demo --timeout 60s --rate ${LOAD_RATE:-200} --ledger

  consumer:
    <<: *fairshard
    command: bench consume demo --timeout 60s --listen :9090 --job-time ${JOB_TIME:-100ms} --fail 0.01 --grace 25s --ledger
    deploy:
      replicas: 2

networks:
  backend:
    internal: true
  published: {}

volumes: {redis-1: {}, redis-2: {}, redis-3: {}, redis-4: {}, redis-5: {}, redis-6: {}}
