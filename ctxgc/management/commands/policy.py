import re
from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from ctxgc.engine.policy import DEFAULT_POLICY, read_policy
from ctxgc.errors import BadInput
from ctxgc.formats import policy as policy_file
from ctxgc.llm.failures import PermanentFailure
from ctxgc.management import base
from ctxgc.management.report import printable
from ctxgc.models import Policy
from ctxgc.sessions.lookups import get_policy
from ctxgc.sessions.policies import save_policy
from ctxgc.summaries.calls import check_summarizer
from ctxgc.summaries.endpoints import endpoint_for, preset_parameters
from ctxgc.summaries.recovery import retry_summaries_using


class Command(base.Command):
    help = "List, import and export policies, or test one's summarizer"

    def add_arguments(self, parser: CommandParser) -> None:
        verbs = parser.add_subparsers(dest="verb", required=True)
        verbs.add_parser("list", help="list the policies")
        read = verbs.add_parser("import", help="create or replace a policy, and print its name")
        read.add_argument("file", type=Path, metavar="FILE", help="TOML, or a JSON workflow node")
        read.add_argument("--name", help="default: the name in the file, or the file's own")
        for verb, help in (
            ("export", "print a policy as TOML"),
            ("test", "ask its summarizer for a word"),
        ):
            named = verbs.add_parser(verb, help=help)
            named.add_argument("name", nargs="?", default=DEFAULT_POLICY, metavar="NAME")

    def handle(self, *, verb: str, **options: Any) -> None:
        if verb == "list":
            for policy in Policy.objects.all():
                self.stdout.write(f"{policy.name:<12} {printable(policy.description)}")
        elif verb == "import":
            self.load(options["file"], options["name"])
        else:
            policy = get_policy(options["name"])
            settings = read_policy(policy.settings)
            if verb == "export":
                self.stdout.write(policy_file.render(policy.name, policy.description, settings))
            else:
                self.stdout.write(printable(check_summarizer(settings)))
                retry_summaries_using("endpoint", settings.endpoint)

    def load(self, path: Path, name: str | None) -> None:
        text = base.read_text(path)
        try:
            file = policy_file.parse(text)
            name = name or file.name or re.sub(r"[^\w-]+", "-", path.stem, flags=re.ASCII)
            prior = get_policy(file.base) if file.base else Policy.objects.filter(name=name).first()
            settings = {**(prior.settings if prior else {}), **file.settings}
            policy = save_policy(name, settings, file.description or None)
        except BadInput as error:
            raise error.within(str(path)) from None
        if file.ignored:
            ignored = printable(", ".join(file.ignored))
            self.tell(f"These have no meaning here, and are left out: {ignored}")
        for look_up in (endpoint_for, preset_parameters):
            try:
                look_up(read_policy(policy.settings))
            except PermanentFailure as missing:
                self.tell(printable(f"Summaries will fail for now: {missing}"))
        self.stdout.write(policy.name)
