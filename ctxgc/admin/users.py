from typing import Any

from django import forms
from django.contrib import admin
from django.contrib.auth import admin as auth
from django.contrib.auth.forms import UserChangeForm
from django.contrib.auth.models import Group
from django.db.models import QuerySet
from django.http import HttpRequest

from ctxgc.accounts.users import check_not_last_admin
from ctxgc.admin.base import MergingAdmin
from ctxgc.errors import Refused
from ctxgc.models import User

admin.site.unregister(Group)


class UserForm(UserChangeForm[User]):
    def clean(self) -> None:
        super().clean()
        if self.errors:
            return
        if self.cleaned_data["role"] != User.Role.ADMIN or not self.cleaned_data["is_active"]:
            try:
                check_not_last_admin(self.instance)
            except Refused as refusal:
                raise forms.ValidationError(f"Nothing was saved: {refusal}.") from None


@admin.register(User)
class UserAdmin(MergingAdmin[User], auth.UserAdmin[User]):
    form = UserForm
    list_display = ["username", "role", "is_active", "last_login"]
    list_filter = ["role", "is_active"]
    search_fields = ["username"]
    filter_horizontal = ()
    readonly_fields = ["last_login", "date_joined"]
    fieldsets = [
        (None, {"fields": ["username", "role", "is_active", "password", *readonly_fields]})
    ]
    add_fieldsets = [(None, {"fields": ["username", "role", "password1", "password2"]})]

    def rows_to_lock(self, row: User) -> QuerySet[User]:
        """Lock the admins too, in the same order as `check_not_last_admin`, to avoid deadlock."""
        return User.objects.admins() | User.objects.filter(id=row.id).order_by("id")

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        """Sessions and the log name their users, so a user is made inactive instead."""
        return False
