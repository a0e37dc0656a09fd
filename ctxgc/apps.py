from typing import Any

from django.apps import AppConfig
from django.db.models.signals import post_migrate


class CtxgcConfig(AppConfig):
    name = "ctxgc"
    verbose_name = "ctxgc"

    def ready(self) -> None:
        post_migrate.connect(_install_defaults, sender=self)


def _install_defaults(**_: Any) -> None:
    from ctxgc.actions.policies import install_built_in  # models can't load before the apps have

    install_built_in()
