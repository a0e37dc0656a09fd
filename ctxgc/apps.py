from typing import Any

from django.apps import AppConfig
from django.conf import settings
from django.db.models.signals import post_migrate

from ctxgc.tasks.background import send_soon


class CtxgcConfig(AppConfig):
    name = "ctxgc"
    verbose_name = "ctxgc"

    def ready(self) -> None:
        from ctxgc.actions.experiments import experiment_queued  # as below
        from ctxgc.actions.queueing import job_queued
        from ctxgc.actions.uploads import upload_queued

        post_migrate.connect(_install_defaults, sender=self)
        if settings.REDIS_URL:
            job_queued.connect(_send_jobs)
            upload_queued.connect(_send_uploads)
            experiment_queued.connect(_send_experiments)


def _install_defaults(**_: Any) -> None:
    from ctxgc.actions.policies import install_built_in  # models can't load before the apps have
    from ctxgc.actions.schedules import install_schedules

    install_built_in()
    install_schedules()


def _send_jobs(**_: Any) -> None:
    from ctxgc.tasks.summaries import send_jobs  # Celery is loaded only once there is a job

    send_soon(send_jobs)


def _send_uploads(**_: Any) -> None:
    from ctxgc.tasks.queues import send_uploads

    send_soon(send_uploads)


def _send_experiments(**_: Any) -> None:
    from ctxgc.tasks.queues import send_experiments

    send_soon(send_experiments)
