# Ray Serve on a cluster: `serve deploy serve.yaml`. See docs/serving.md.
# It listens on every interface, so it refuses to start without a key. It speaks plain HTTP: put TLS in front.
http_options:
  host: 0.0.0.0
  port: 8000
  request_timeout_s: 180

applications:
  - name: raygan
    import_path: raygan.serve:app
    args:
      model: s3://YOUR-BUCKET/runs/cub
      require_key: true
      key_file: s3://YOUR-BUCKET/raygan.key
      gpus: 0.5  # For each replica; 0 serves on CPUs.
      max_replicas: 4
