from ctxgc.jobs.sending import TASKS
from ctxgc.jobs.tasks import queue_task
from ctxgc.lab.work import run_next_experiment
from ctxgc.models import Experiment

run_experiments = queue_task(TASKS[Experiment], run_next_experiment)
