"""Groups the commands and the options in `--help` by the job that they do."""

from typing import Any

from typer.core import TyperCommand, TyperGroup

COMMANDS_BY_JOB = {
    "Make a model": ("record", "train", "shrink"),
    "Put a model in your firmware": ("fit", "export"),
    "Run and measure a model": ("deploy", "update", "predict", "inspect"),
    "Compare tree layouts": ("study", "models"),
    "Look after boards and tools": ("boards", "restore", "doctor", "setup"),
}
"""Each command is the function, or the Typer group, of that name in the file of that name."""

_OPTIONS_BY_JOB = {
    "Cutting samples into windows": "window hop rate recording scale channels time",
    "How the model learns": "learner recipe trees depth learning-rate bins trials metric seed",
    "A network's layers and training": "hidden shape epochs device",
    "Splitting the rows": "group folds fold-by mean-of-folds",
    "The chip and the budgets": (
        "board output strategy flash max-instructions max-loss ram input tensors partitions"
    ),
    "Failing a build": "profile min-accuracy max-error",
    "Running on a watch's accelerometer": "live gravity",
    "A board on a serial port": "port baud yes",
    "When the model and the table leave a doubt": "header missing rounds classes width trust-pickle",
    "What is printed": "verbose json help",
}
_JOB_OF_FLAG = {f"--{name}": job for job, names in _OPTIONS_BY_JOB.items() for name in names.split()}
_OWN_JOBS = {("deploy", "--max-instructions"): "Failing a build"}
"""In these commands, an option has another job than usual."""
_FEW_OPTIONS = 8
"""A command with no more options than this lists them together."""


class Application(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for job, names in COMMANDS_BY_JOB.items():
            with formatter.section(job):
                formatter.write_dl([(name, self.commands[name].get_short_help_str(200)) for name in names])


class Command(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        options = [option for option in self.get_params(ctx) if option.get_help_record(ctx)]
        by_job: dict[str, list[Any]] = {job: [] for job in ("Options", *_OPTIONS_BY_JOB)}
        for option in options:
            flag = max(option.opts, key=len)
            job = _OWN_JOBS.get((str(self.name), flag), _JOB_OF_FLAG.get(flag))
            by_job[job if job and len(options) > _FEW_OPTIONS else "Options"].append(
                option.get_help_record(ctx)
            )
        for job, records in by_job.items():
            if records:
                with formatter.section(job):
                    formatter.write_dl(records)
