from typing import Any

from django.apps import AppConfig
from django.conf import settings
from django.db.models.signals import post_migrate

from ctxgc.actions.background.announcing import work_queued


class CtxgcConfig(AppConfig):
    name = "ctxgc"
    verbose_name = "ctxgc"

    def ready(self) -> None:
        post_migrate.connect(_install_defaults, sender=self)
        if settings.REDIS_URL:
            work_queued.connect(_send_soon)


def _install_defaults(**_: Any) -> None:
    from ctxgc.actions.background.schedules import install_schedules
    from ctxgc.actions.policies import install_built_in  # models can't load before the apps have

    install_built_in()
    install_schedules()


def _send_soon(sender: Any, **_: Any) -> None:
    from ctxgc.tasks.sending import send_soon  # Celery is loaded only once there is work

    send_soon(sender)
