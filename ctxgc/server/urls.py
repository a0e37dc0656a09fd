from django.contrib import admin
from django.urls import include, path

from ctxgc.admin.site import sign_in
from ctxgc.api.metrics import metrics
from ctxgc.web.views.error_page import server_error_page

handler500 = server_error_page

urlpatterns = [
    path("admin/login/", sign_in),
    path("admin/", admin.site.urls),
    path("api/v1/", include("ctxgc.api.urls", namespace="api")),
    path("metrics", metrics),
    path("", include("ctxgc.web.urls")),
]
