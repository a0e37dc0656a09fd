from django.urls import path

from ctxgc.lab.views import experiments, losses, proofs, results

urlpatterns = [
    path("", experiments.lab, name="lab"),
    path("<int:id>/", results.experiment, name="experiment"),
    path("<int:id>/results.json", results.results_json, name="experiment-json"),
    path("<int:id>/cancel/", experiments.cancel, name="experiment-cancel"),
    path("<int:id>/delete/", experiments.delete, name="experiment-delete"),
    path("<int:id>/apply/", experiments.apply, name="experiment-apply"),
    path("<int:id>/proofs/", proofs.proofs, name="proofs"),
    path("<int:id>/proofs/<int:number>/", proofs.proof, name="proof"),
    path("<int:id>/proofs/<int:number>/start/", proofs.start, name="proof-start"),
    path("<int:id>/proofs/<int:number>/cancel/", proofs.cancel, name="proof-cancel"),
    path("<int:id>/losses/<int:place>/", losses.losses, name="losses"),
    path("<int:id>/losses/<int:place>/<int:conversation>/<int:number>/", losses.loss, name="loss"),
]
