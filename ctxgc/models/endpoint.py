"""Summarizer endpoints, their sampling presets, and the calls made to them."""

from django.core.exceptions import ValidationError
from django.core.validators import MinValueValidator
from django.db import models
from django.utils import timezone

from ctxgc.models.job import Job
from ctxgc.models.key_variables import key_variable_error, validate_base_url, validate_key_variable

# A policy names this endpoint to use the built-in summarizer even when a default one is set.
BUILT_IN_SUMMARIZER = "extractive"
DEFAULT_ENDPOINT = "default"
_RESERVED_PARAMETERS = ("messages", "model", "n", "stream", "tools", "tool_choice", "functions")


class Endpoint(models.Model):
    """An OpenAI-compatible service, which a policy can name."""

    name = models.CharField(max_length=200, unique=True)
    url = models.CharField(
        "URL",
        max_length=500,
        validators=[validate_base_url],
        help_text="The SDK's base_url, such as https://api.openai.com/v1.",
    )
    model = models.CharField(max_length=200, blank=True, help_text="A policy may name another.")
    key_variable = models.CharField(
        max_length=100,
        blank=True,
        validators=[validate_key_variable],
        help_text="The environment variable that holds the API key. Keys are never stored.",
    )
    window = models.PositiveIntegerField(
        null=True, blank=True, help_text="In tokens, if the model's name does not give it."
    )
    daily_cap = models.FloatField(
        null=True,
        blank=True,
        validators=[MinValueValidator(0)],
        help_text="US dollars a day (UTC).",
    )
    input_price = models.FloatField(
        null=True,
        blank=True,
        validators=[MinValueValidator(0)],
        help_text="US dollars for a million tokens, if the model's name does not give it.",
    )
    output_price = models.FloatField(null=True, blank=True, validators=[MinValueValidator(0)])

    def __str__(self) -> str:
        return self.name

    def clean(self) -> None:
        if self.name == BUILT_IN_SUMMARIZER:
            raise ValidationError({"name": "To a policy, this name means the built-in summarizer."})
        if self.name == DEFAULT_ENDPOINT:
            raise ValidationError({"name": "This is the name of CTXGC_SUMMARIZER_URL's endpoint."})
        if cause := key_variable_error(self.key_variable, self.url):
            raise ValidationError({"key_variable": f"{cause}."})


class Preset(models.Model):
    """Sampling parameters, which a policy can name."""

    name = models.CharField(max_length=200, unique=True)
    parameters = models.JSONField(default=dict, help_text='Such as {"temperature": 0.2}.')

    def __str__(self) -> str:
        return self.name

    def clean(self) -> None:
        if not isinstance(self.parameters, dict):
            raise ValidationError({"parameters": "Give a JSON object."})
        if reserved := [name for name in _RESERVED_PARAMETERS if name in self.parameters]:
            raise ValidationError({"parameters": f"ctxgc itself decides on {', '.join(reserved)}."})


class Call(models.Model):
    """One request to a model. Rejected replies are recorded too, since they are billed.

    Under a daily cap, the row is created before the request, with no job, no tokens and the maximum
    possible cost. It stays that way if no answer comes.
    """

    endpoint = models.CharField(max_length=200)
    job = models.ForeignKey(Job, models.SET_NULL, null=True, blank=True, related_name="calls")
    time = models.DateTimeField(default=timezone.now)
    input_tokens = models.PositiveIntegerField()
    output_tokens = models.PositiveIntegerField()
    cost = models.FloatField(null=True, blank=True)

    class Meta:
        indexes = [models.Index(name="call_by_day", fields=["endpoint", "time"])]

    def __str__(self) -> str:
        return f"Call to {self.endpoint} at {self.time:%Y-%m-%d %H:%M:%S}"
