FROM python:3.11-slim AS build
RUN python -m venv /opt/ctxgc
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY ctxgc ctxgc
COPY templates templates
COPY static static
RUN /opt/ctxgc/bin/pip install --no-cache-dir --disable-pip-version-check -c constraints.txt .

FROM python:3.11-slim
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /data ctxgc \
    && install -d -o ctxgc -g ctxgc -m 700 /data
COPY --from=build /opt/ctxgc /opt/ctxgc
ENV PATH=/opt/ctxgc/bin:$PATH CTXGC_HOME=/data PYTHONUNBUFFERED=1
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=10s --start-period=60s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/healthz'); exit(c.getresponse().status != 200)"]
ENTRYPOINT ["ctxgc"]
CMD ["serve", "--host", "0.0.0.0", "--no-link"]
