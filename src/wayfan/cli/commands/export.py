"""Write a run or an ensemble as one ONNX file, checked against predict."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from wayfan.cli import flags
from wayfan.core.progress import say
from wayfan.core.terminal import table


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a run or an ensemble")
    parser.add_argument(
        "--fold", type=flags.number_or(), metavar="N", help="this fold's network alone (default: the mean of all folds)"
    )
    flags.add_data(parser, "the data to check it on, in place of data_params.root")
    flags.add_out(parser, "the ONNX file (default: exports/RUN.onnx)")


def run(args: Namespace) -> None:
    from wayfan.runs.run import Workspace
    from wayfan.workflows.export import export

    path, graph = export(args.run, Workspace(Path()), args.fold, args.data, args.out)
    say(table(graph.signature, text_columns=4))
    say(f"Wrote {path} ({len(graph.content) / 1e6:.1f} MB). In onnxruntime it is within {graph.error:.1e} of predict.")
