import pytest

from ctxgc.models import User


def test_a_stranger_is_sent_to_the_consoles_sign_in(client, db):
    assert client.get("/admin/", follow=True).redirect_chain[-1][0] == "/login/?next=%2Fadmin%2F"


@pytest.mark.parametrize(("role", "status"), [("viewer", 403), ("operator", 403), ("admin", 200)])
def test_the_role_alone_opens_the_admin(admin, role, status):
    password = "plum-ladder-41"
    form = {"username": "kim", "role": role, "password1": password, "password2": password}
    admin.post("/admin/ctxgc/user/add/", form)
    assert admin.login(username="kim", password=password)
    assert admin.get("/admin/ctxgc/part/", follow=True).status_code == status
    assert ('href="/admin/"' in admin.get("/").text) == (status == 200)


@pytest.mark.parametrize("change", [{"role": "viewer", "is_active": "on"}, {"role": "admin"}])
def test_the_last_admin_cannot_be_locked_out(admin, owner, change):
    page, form = f"/admin/ctxgc/user/{owner.id}/", {"username": "admin", **change}
    assert "the last admin" in admin.post(f"{page}change/", form).text
    assert admin.post(f"{page}delete/", {"post": "yes"}).status_code == 403
    other = User.objects.create_superuser("kim")
    admin.post(f"{page}change/", form)
    assert list(User.objects.admins()) == [other]
