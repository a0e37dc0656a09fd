from ctxgc.jobs.sending import TASKS
from ctxgc.jobs.tasks import queue_task
from ctxgc.lab.proof.work import run_next_proof
from ctxgc.lab.work import run_next_experiment
from ctxgc.models import Experiment, Proof

run_experiments = queue_task(TASKS[Experiment], run_next_experiment)
run_proofs = queue_task(TASKS[Proof], run_next_proof)
