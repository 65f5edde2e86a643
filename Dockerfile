FROM python:3.12-slim
COPY pyproject.toml README.md LICENSE requirements.lock /build/
COPY src /build/src
RUN pip install --no-cache-dir --constraint /build/requirements.lock "/build[postgres]" \
    && useradd --system recado && install -d -o recado /data
USER recado
WORKDIR /data
VOLUME /data
EXPOSE 8737
HEALTHCHECK CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8737/readyz')"]
ENTRYPOINT ["recado", "relay"]
CMD ["--host", "0.0.0.0"]
