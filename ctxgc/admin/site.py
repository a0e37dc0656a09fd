"""The admin site's titles and its sign-in redirect."""

from django.conf import settings
from django.contrib import admin
from django.contrib.auth.decorators import login_not_required
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect

admin.site.site_header = admin.site.site_title = "ctxgc admin"
admin.site.index_title = "Admin"
admin.site.enable_nav_sidebar = False  # the lists need the room


@login_not_required
def sign_in(request: HttpRequest) -> HttpResponse:
    """Replaces the admin's sign-in page, to which Django sends everyone who is not an admin."""
    if request.user.is_authenticated and not request.user.is_staff:
        raise PermissionDenied("the admin is for admins only")
    return HttpResponseRedirect(f"{settings.LOGIN_URL}?{request.GET.urlencode()}")
