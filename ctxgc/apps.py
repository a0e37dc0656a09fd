from typing import Any

from django.apps import AppConfig
from django.conf import settings
from django.db.backends.signals import connection_created
from django.db.models.signals import post_migrate

from ctxgc.jobs.signals import work_queued


class CtxgcConfig(AppConfig):
    name = "ctxgc"
    verbose_name = "ctxgc"

    def ready(self) -> None:
        from ctxgc.models.write_queue import join_write_queue

        _fill_hooks()
        connection_created.connect(join_write_queue)
        post_migrate.connect(_install_defaults, sender=self)
        if settings.REDIS_URL:
            work_queued.connect(_send_soon)


def _fill_hooks() -> None:
    from ctxgc.purge.bans import check_not_purged
    from ctxgc.purge.screen import BanScreen, screen_archive
    from ctxgc.search.indexing import index_parts, reindex_part
    from ctxgc.sessions.hooks import hooks  # models can't load before the apps have
    from ctxgc.summaries.editing import give_summary_to_branch, give_summary_to_child
    from ctxgc.summaries.queueing import queue_compression, queue_summary
    from ctxgc.summaries.recovery import forget_summary_failures

    hooks.screen = BanScreen
    hooks.check_not_purged = check_not_purged
    hooks.screen_archive = screen_archive
    hooks.index_parts = index_parts
    hooks.reindex_part = reindex_part
    hooks.queue_summary = queue_summary
    hooks.queue_compression = queue_compression
    hooks.forget_summary_failures = forget_summary_failures
    hooks.give_summary_to_branch = give_summary_to_branch
    hooks.give_summary_to_child = give_summary_to_child


def _install_defaults(**_: Any) -> None:
    from ctxgc.accounts.projects import install_default_project
    from ctxgc.jobs.schedules import install_schedules
    from ctxgc.sessions.policies import install_built_in_policies

    install_built_in_policies()
    install_default_project()
    install_schedules()


def _send_soon(sender: Any, **_: Any) -> None:
    from ctxgc.jobs.sending import send_soon  # Celery is loaded only once there is work

    send_soon(sender)
