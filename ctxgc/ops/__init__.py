"""Running an installation: health, alerts, logs, backups and the doctor."""
