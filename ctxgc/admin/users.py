from typing import Any

from django import forms
from django.contrib import admin
from django.contrib.auth import admin as auth
from django.contrib.auth.forms import AdminUserCreationForm, UserChangeForm
from django.contrib.auth.models import Group
from django.db.models import QuerySet
from django.http import HttpRequest
from django.urls import reverse
from django.utils.safestring import SafeString

from ctxgc.accounts.users import check_not_last_admin
from ctxgc.admin.base import MergingAdmin, has_several_projects
from ctxgc.admin.projects import member_links
from ctxgc.errors import Refused
from ctxgc.models import Membership, Project, User
from ctxgc.models.project import DEFAULT_PROJECT
from ctxgc.models.user import ADMIN

admin.site.unregister(Group)


class RoleForm(forms.ModelForm[User]):
    """With one project, the role is the user's role in it. With several, each has its members."""

    role = forms.ChoiceField(required=False)

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        user, field = self.instance, self.fields["role"]
        assert isinstance(field, forms.ChoiceField)
        self.one_project = Project.objects.count() == 1
        if self.one_project:
            field.choices = [("", "No access"), *Membership.Role.choices, (ADMIN, "Admin")]
            field.help_text = (
                "A viewer reads. An operator also changes sessions. An admin also has the admin."
            )
            role = user.roles.get(DEFAULT_PROJECT, "") if user.pk else Membership.Role.VIEWER
        else:
            field.choices = [("", "Member"), (ADMIN, "Admin")]
            field.help_text = "A member sees only their own projects. An admin sees all."
            role = ""
        self.initial["role"] = ADMIN if user.is_admin else role

    def save_role(self, user: User) -> None:
        role = self.cleaned_data["role"]
        user.is_admin = role == ADMIN
        user.save(update_fields=["is_admin"])
        if self.one_project and role in Membership.Role.values:
            user.memberships.update_or_create(project_id=DEFAULT_PROJECT, defaults={"role": role})
        elif self.one_project:
            user.memberships.all().delete()


class NewUserForm(RoleForm, AdminUserCreationForm[User]):
    pass


class UserForm(RoleForm, UserChangeForm[User]):
    def clean(self) -> None:
        super().clean()
        if self.errors:
            return
        if self.cleaned_data["role"] != ADMIN or not self.cleaned_data["is_active"]:
            try:
                check_not_last_admin(self.instance)
            except Refused as refusal:
                raise forms.ValidationError(f"Nothing was saved: {refusal}.") from None


@admin.register(User)
class UserAdmin(MergingAdmin[User], auth.UserAdmin[User]):
    form, add_form = UserForm, NewUserForm
    list_display = ["username", "access", "is_active", "last_login"]
    list_filter = ["is_admin", "is_active"]
    search_fields = ["username"]
    filter_horizontal = ()
    readonly_fields = ["project_list", "provider", "last_login", "date_joined"]
    add_fieldsets = [(None, {"fields": ["username", "role", "password1", "password2"]})]

    def get_fieldsets(self, request: HttpRequest, obj: User | None = None) -> Any:
        projects = ["project_list"] * has_several_projects(request)
        fields = [
            "username",
            "role",
            *projects,
            "is_active",
            "password",
            *(["provider"] if obj and obj.oidc_subject else []),
            "last_login",
            "date_joined",
        ]
        return [(None, {"fields": fields})] if obj else self.add_fieldsets

    @admin.display(description="Role")
    def access(self, user: User) -> str:
        if user.is_admin:
            return "Admin"
        named = user.roles and Project.objects.count() > 1
        roles = (role.title() + f" in {name}" * bool(named) for name, role in user.roles.items())
        return ", ".join(roles) or "No access"

    @admin.display(description="Projects")
    def project_list(self, user: User) -> SafeString:
        add = f"{reverse('admin:ctxgc_membership_add')}?user={user.id}"
        return member_links(user.memberships.order_by("project"), "project", add)

    @admin.display(description="Single sign-on")
    def provider(self, user: User) -> str:
        return f"Subject {user.oidc_subject} at {user.oidc_issuer}"

    def save_model(self, request: HttpRequest, obj: User, form: Any, change: bool) -> None:
        super().save_model(request, obj, form, change)
        form.save_role(obj)

    def rows_to_lock(self, row: User) -> QuerySet[User]:
        """Lock the admins too, in the same order as `check_not_last_admin`, to avoid deadlock."""
        return User.objects.admins() | User.objects.filter(id=row.id).order_by("id")

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        """Sessions and the log name their users, so a user is made inactive instead."""
        return False
