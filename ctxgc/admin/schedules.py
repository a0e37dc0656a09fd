"""django-celery-beat's pages, cut down to what an admin of ctxgc has a use for."""

from datetime import timedelta
from typing import Any

from django import forms
from django.contrib import admin
from django.http import HttpRequest
from django.utils import timezone
from django_celery_beat.admin import CrontabScheduleAdmin, IntervalScheduleAdmin, PeriodicTaskAdmin
from django_celery_beat.models import (
    ClockedSchedule,
    CrontabSchedule,
    IntervalSchedule,
    PeriodicTask,
    SolarSchedule,
)

from ctxgc.admin.base import MergingAdmin

MAX_INTERVAL = timedelta(days=366)

admin.site.unregister(
    [ClockedSchedule, CrontabSchedule, IntervalSchedule, PeriodicTask, SolarSchedule]
)


class IntervalForm(forms.ModelForm[Any]):
    def clean(self) -> dict[str, Any] | None:
        super().clean()
        if not self.errors:
            unit = timedelta(**{self.cleaned_data["period"]: 1})
            if not timedelta(seconds=1) / unit <= self.cleaned_data["every"] <= MAX_INTERVAL / unit:
                self.add_error("every", "Give an interval from one second to one year.")
        return self.cleaned_data


class CrontabForm(forms.ModelForm[Any]):
    def _post_clean(self) -> None:
        super()._post_clean()  # type: ignore[misc]
        if not self.errors:
            try:
                self.instance.schedule.remaining_estimate(timezone.now())
            except (RuntimeError, ValueError):  # it found no such day
                self.add_error(None, "No date fits this schedule, so it would never run.")


@admin.register(IntervalSchedule)
class IntervalAdmin(MergingAdmin[Any], IntervalScheduleAdmin):  # type: ignore[misc]
    form = IntervalForm


@admin.register(CrontabSchedule)
class CrontabAdmin(MergingAdmin[Any], CrontabScheduleAdmin):  # type: ignore[misc]
    form = CrontabForm

    def formfield_for_choice_field(self, *args: Any, **options: Any) -> Any:
        """Without this, the hidden initial time zone would be opened as a file, unvalidated."""
        return super().formfield_for_choice_field(*args, **options, show_hidden_initial=False)


@admin.register(PeriodicTask)
class ScheduleAdmin(MergingAdmin[Any], PeriodicTaskAdmin):  # type: ignore[misc]
    """The tasks are ctxgc's own, so only when they run can be changed."""

    form = forms.ModelForm
    change_form_template = None  # the library's has an inline script
    date_hierarchy = None
    list_display = ["name", "enabled", "scheduler", "last_run_at"]
    list_filter = ["enabled"]
    actions = ["enable_tasks", "disable_tasks"]
    readonly_fields = ["name", "task", "last_run_at"]
    fieldsets = [
        (None, {"fields": ["name", "task", "enabled", "interval", "crontab", "last_run_at"]})
    ]

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False
