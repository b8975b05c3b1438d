"""A Django site for gunicorn to run. Its view uses two clients, and then its own database."""

import os

import django
from django.conf import settings
from django.core.handlers.wsgi import WSGIHandler
from django.db import connection
from django.http import JsonResponse
from django.urls import path

import regretless as rl

database = {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}
settings.configure(ROOT_URLCONF=__name__, DATABASES={"default": database}, ALLOWED_HOSTS=["*"])
django.setup()
deciding, rewarding = (
    rl.Client(os.environ["SERVICE"], timeout=30, ca=os.environ["SERVICE_CA"]) for _ in range(2)
)


def visit(_, bandit):
    choice = deciding.decide(bandit)
    rewarding.reward(bandit, choice.id, 1)
    if not os.environ["SKIP_DATABASE"]:
        connection.cursor().execute("SELECT 1")
    return JsonResponse({"is_default": choice.is_default})


urlpatterns, application = [path("<bandit>", visit)], WSGIHandler()
