FROM python:3.11-slim-bookworm AS python-build
WORKDIR /source
COPY constraints.txt LICENSE pyproject.toml README.md ./
COPY bot bot
COPY tools tools
ENV PIP_CONSTRAINT=constraints.txt PIP_BUILD_CONSTRAINT=constraints.txt
RUN python -m venv /opt/threadhand \
    && /opt/threadhand/bin/pip install --no-cache-dir '.[postgres,mysql,cluster,otel]'
# For MCP servers that start with uvx. In an environment of its own, apart from the bot's.
RUN python -m venv /opt/uv && /opt/uv/bin/pip install --no-cache-dir uv==0.13.15

FROM node:22-bookworm-slim AS node-build
RUN npm install --global --no-audit --no-fund pnpm@10.34.10

FROM python:3.11-slim-bookworm
RUN apt-get update \
    && apt-get install --yes --no-install-recommends bubblewrap ca-certificates curl git openssh-client ripgrep tini \
    && rm -rf /var/lib/apt/lists/*
COPY --from=node-build /usr/local/bin/node /usr/local/bin/
COPY --from=node-build /usr/local/lib/node_modules /usr/local/lib/node_modules
COPY --from=python-build /opt/threadhand /opt/threadhand
COPY --from=python-build /opt/uv/bin/uv /opt/uv/bin/uvx /usr/local/bin/
# Linked, not put on PATH, so that the agent's `python` is not the bot's own environment.
RUN ln -s /opt/threadhand/bin/threadhand /usr/local/bin/threadhand \
    && ln -s ../lib/node_modules/npm/bin/npm-cli.js /usr/local/bin/npm \
    && ln -s ../lib/node_modules/npm/bin/npx-cli.js /usr/local/bin/npx \
    && ln -s ../lib/node_modules/pnpm/bin/pnpm.cjs /usr/local/bin/pnpm \
    && useradd --uid 1000 --create-home threadhand \
    && install -d -o threadhand -g threadhand -m 700 /data

USER 1000:1000
WORKDIR /home/threadhand
ENV THREADHAND_HOME=/data THREADHAND_HEALTH_PORT=8471
VOLUME /data
HEALTHCHECK --interval=30s --timeout=5s --start-period=60s \
    CMD curl --fail --silent --show-error --noproxy '*' "http://127.0.0.1:$THREADHAND_HEALTH_PORT/health"
# tini collects the processes that commands leave behind.
ENTRYPOINT ["tini", "--", "threadhand"]
CMD ["serve"]
