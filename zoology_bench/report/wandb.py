"""A report in W&B: its tables and figures as one run, and a workspace with the usual panels."""

from typing import Any

from zoology_bench.config.nested import Config
from zoology_bench.report.write import Report
from zoology_bench.runs.wandb import import_wandb, open_run

SIZES = {"params_total": "parameters", "state_bytes": "state size", "d_model": "width"}


def publish(report: Report, logger: Config, sweep: str) -> None:
    """Logs the report as one run in the sweep's group."""
    wandb, folder = import_wandb(), report.page.parent
    items = {f"figures/{p.stem}": wandb.Image(str(p)) for p in sorted(folder.glob("*.png"))}
    for table in report.tables:
        rows = table.numbers.astype(object).where(table.numbers.notna(), None)
        items[f"tables/{table.name}"] = wandb.Table([*rows.columns], rows.values.tolist())
    if summary := items.get("tables/summary"):
        for column, name in SIZES.items():
            title = f"Test recall against {name}"
            items[f"charts/{column}"] = wandb.plot.line(
                summary, column, "test_recall", "model", title
            )
    with open_run(logger, folder, group=sweep, job_type="report", name=f"{sweep}-report") as run:
        run.log(items)


def workspace(entity: str, project: str) -> Any:
    """The workspace, not yet saved."""
    import_wandb()
    from wandb_workspaces import workspaces as ws
    from wandb_workspaces.reports import v2 as panels

    def scatter(column: str, name: str) -> Any:
        x, y = panels.Config(column), panels.SummaryMetric("test_recall")
        return panels.ScatterPlot(title=f"Test recall against {name}", x=x, y=y, log_x=True)

    curves = [panels.LinePlot(y=[name]) for name in ("valid_recall", "valid_loss", "train_loss")]
    recall = [scatter(*axis) for axis in (SIZES | {"lr": "learning rate"}).items()]
    sections = {"Recall": recall, "Training": curves}
    return ws.Workspace(
        entity=entity,
        project=project,
        name="zoology-bench",
        sections=[ws.Section(name=name, panels=p, is_open=True) for name, p in sections.items()],
    )
