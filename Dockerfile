# CPU:  docker build -t gmat .
# CUDA: docker build -t gmat:cuda --build-arg TORCH=cuda .
ARG PYTHON_IMAGE=python:3.11-slim-bookworm

FROM ${PYTHON_IMAGE} AS build
ARG TORCH=cpu
ARG EXTRAS=text,photos
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PATH=/opt/gmat/bin:$PATH
RUN python -m venv /opt/gmat
WORKDIR /src

# torch has a layer of its own, since it is large and seldom changes. PyPI's build is the CUDA one.
COPY requirements.lock ./
RUN case "$TORCH" in \
      cpu) pip install -c requirements.lock --no-deps --index-url https://download.pytorch.org/whl/cpu torch ;; \
      cuda) pip install -c requirements.lock torch ;; \
      *) echo "TORCH must be cpu or cuda" >&2; exit 1 ;; \
    esac

COPY pyproject.toml README.md ./
COPY gmat gmat
COPY app app
COPY worker worker
COPY migrations migrations
RUN pip install -c requirements.lock ".${EXTRAS:+[$EXTRAS]}"

FROM ${PYTHON_IMAGE}
RUN useradd --uid 10001 --create-home gmat && install -d -o gmat -g gmat /data /cache
COPY --from=build /opt/gmat /opt/gmat
ENV PATH=/opt/gmat/bin:$PATH PYTHONUNBUFFERED=1 GMAT_DATA_DIR=/data HF_HOME=/cache
USER 10001
WORKDIR /home/gmat
EXPOSE 8000
CMD ["gmat", "serve", "--host", "0.0.0.0"]
